"""This package finds, raises and opens the desktop windows of terminal programs."""
