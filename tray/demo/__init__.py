"""A stand-in for Claude Code, and a tray to try on it."""
