"""The terminals other than tmux: kitty, the two Herdrs and zellij."""
