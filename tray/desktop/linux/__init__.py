"""The tray icon, its menu and notifications on Linux, over D-Bus or XEmbed."""
