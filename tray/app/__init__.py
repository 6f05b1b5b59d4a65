"""This package is the running tray, which works with or without a desktop."""
