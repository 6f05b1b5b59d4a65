"""Starting Claude Code in a pane, and choosing that pane."""
