"""The tray itself. Nothing outside this package imports a desktop library."""
