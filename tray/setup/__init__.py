"""Starting at login, and the Claude Code hook: what would change, and changing it."""
