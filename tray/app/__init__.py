"""The running tray, with or without a desktop."""
