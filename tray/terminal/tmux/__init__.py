"""Everything that talks to tmux."""
