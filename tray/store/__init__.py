"""This package keeps claude-tray's state in one SQLite file, the store. See docs/files.md."""
