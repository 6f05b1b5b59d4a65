"""Starting the user's own shell, with a script of ours as its first job. Nothing is typed."""
