"""Everything that talks to a terminal. Other packages use only the names here."""

from tray.terminal.interface import NoAnswer, NoServer, Terminal, TerminalError
from tray.terminal.panes import (
    ESCAPE,
    TMUX,
    Ability,
    Address,
    Capture,
    Expected,
    Key,
    Listing,
    NewWindow,
    Pane,
    Survey,
    Trouble,
    Viewer,
    unstyled,
)
from tray.terminal.terminals import Terminals, supported

__all__ = [
    "ESCAPE",
    "TMUX",
    "Ability",
    "Address",
    "Capture",
    "Expected",
    "Key",
    "Listing",
    "NewWindow",
    "NoAnswer",
    "NoServer",
    "Pane",
    "Survey",
    "Terminal",
    "TerminalError",
    "Terminals",
    "Trouble",
    "Viewer",
    "supported",
    "unstyled",
]
