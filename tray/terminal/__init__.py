"""This package holds everything that talks to a terminal.

`interface` defines what a terminal can be asked, and `panes` the data that passes through it.
`tmux` and `others` implement that interface, and `terminals` combines them. `first_job` starts a
session inside a new shell, and `windows` finds, raises and opens desktop windows.
"""

from tray.terminal.interface import NoAnswer, NoServer, Terminal, TerminalError
from tray.terminal.panes import (
    KITTY,
    POSSIBLY_SELF_RESUMING_TERMINALS,
    SELF_RESUMING_TERMINALS,
    STYLE_ESCAPE,
    TMUX,
    WINDOWED_TERMINALS,
    Ability,
    Address,
    Capture,
    Emulator,
    ExpectedPane,
    Keystroke,
    NewWindow,
    Pane,
    PaneList,
    PaneStart,
    Row,
    ServerFault,
    ServerList,
    TerminalProgram,
    Viewer,
    unstyled,
)
from tray.terminal.terminals import Terminals, TerminalWait, is_inside_tmux, supported_terminals

__all__ = [
    "KITTY",
    "POSSIBLY_SELF_RESUMING_TERMINALS",
    "SELF_RESUMING_TERMINALS",
    "STYLE_ESCAPE",
    "TMUX",
    "WINDOWED_TERMINALS",
    "Ability",
    "Address",
    "Capture",
    "Emulator",
    "ExpectedPane",
    "Keystroke",
    "NewWindow",
    "NoAnswer",
    "NoServer",
    "Pane",
    "PaneList",
    "PaneStart",
    "Row",
    "ServerFault",
    "ServerList",
    "Terminal",
    "TerminalError",
    "TerminalProgram",
    "TerminalWait",
    "Terminals",
    "Viewer",
    "is_inside_tmux",
    "supported_terminals",
    "unstyled",
]
