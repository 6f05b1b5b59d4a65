"""This package shows the icon, the menu and notifications on Linux, over D-Bus or XEmbed."""
