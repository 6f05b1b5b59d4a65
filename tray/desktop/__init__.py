"""This package shows the tray's icon, menu and notifications on each platform."""
