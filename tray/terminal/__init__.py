"""Everything that talks to a terminal. Other packages use only the names here."""

from tray.terminal.interface import NoAnswer, NoServer, Terminal, TerminalError
from tray.terminal.panes import (
    ESCAPE,
    TMUX,
    Ability,
    Address,
    Capture,
    Expected,
    Input,
    Key,
    Listing,
    NewWindow,
    Pane,
    PaneStart,
    Survey,
    Trouble,
    Viewer,
    unstyled,
)
from tray.terminal.terminals import Terminals, is_inside_a_pane, supported

__all__ = [
    "ESCAPE",
    "TMUX",
    "Ability",
    "Address",
    "Capture",
    "Expected",
    "Input",
    "Key",
    "Listing",
    "NewWindow",
    "NoAnswer",
    "NoServer",
    "Pane",
    "PaneStart",
    "Survey",
    "Terminal",
    "TerminalError",
    "Terminals",
    "Trouble",
    "Viewer",
    "is_inside_a_pane",
    "supported",
    "unstyled",
]
