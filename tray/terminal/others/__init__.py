"""This package implements the terminals other than tmux: kitty, the two Herdrs and zellij."""
