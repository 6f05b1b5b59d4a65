"""This package holds everything that knows tmux.

`backend` implements `Terminal`, and hands the work to the other modules. All of them talk to tmux
through `client`. Whatever types in a pane or replaces its program goes through `guard`.
"""

from tray.terminal.tmux.backend import Tmux

__all__ = ["Tmux"]
