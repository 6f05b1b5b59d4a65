"""This package keeps claude-tray's state in one SQLite file, the store.

See "The store" in docs/architecture/resuming.md.
"""
