"""This package shows the icon, the menu and notifications on macOS."""
