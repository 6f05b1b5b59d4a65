"""All knowledge of Claude Code: its files, its screen and its flags."""
