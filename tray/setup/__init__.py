"""This package implements `setup` and `doctor`, and finds, starts and ends the running tray."""
