"""What outlives a process, in one SQLite file. See docs/files.md."""
