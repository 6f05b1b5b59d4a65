"""Everything that knows tmux."""

from tray.terminal.tmux.backend import Tmux

__all__ = ["Tmux"]
