"""The menu bar and the notifications of macOS."""
