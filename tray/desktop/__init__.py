"""The icon, the menu and notifications on each platform."""
