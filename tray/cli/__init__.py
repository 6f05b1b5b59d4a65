"""The command line. See docs/commands.md."""
