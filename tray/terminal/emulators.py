"""Opening a window of the user's terminal emulator."""

import os
import shlex
import sys
from collections.abc import Sequence

from tray.base import opening, paths
from tray.base.errors import Refused

# What stands between each terminal and the command that it is to run.
_TERMINALS = {
    "xdg-terminal-exec": (),
    "ghostty": ("-e",),
    "kitty": (),
    "alacritty": ("-e",),
    "wezterm": ("start", "--"),
    "foot": (),
    "ptyxis": ("--",),
    "gnome-terminal": ("--",),
    "kgx": ("--",),
    "konsole": ("-e",),
    "xfce4-terminal": ("-x",),
    "x-terminal-emulator": ("-e",),
    "xterm": ("-e",),
}
_OF_OUR_OWN_PANE = ("TMUX", "TMUX_PANE")  # with which a client refuses to attach
_IN_TERMINAL_APP = (
    "on run argv",
    'tell application "Terminal"',
    "activate",
    "do script (item 1 of argv)",
    "end tell",
    "end run",
)


def open_window(command: Sequence[str], chosen: Sequence[str] = ()) -> None:
    """Run the command in a new window of the `chosen` emulator, or of one that is found."""
    if chosen:
        opening.start([*chosen, *command], _OF_OUR_OWN_PANE)
    elif sys.platform == "darwin":
        opening.start(opening.osascript(_IN_TERMINAL_APP, shlex.join(command)))
    elif found := _detected_terminal():
        opening.start([*found, *command], _OF_OUR_OWN_PANE)
    else:
        raise Refused(
            f"no terminal can be opened here; set `terminal` in the settings, or run: "
            f"{shlex.join(command)}"
        )


def _detected_terminal() -> list[str] | None:
    has_wayland = bool(os.environ.get("WAYLAND_DISPLAY"))
    if not (has_wayland or os.environ.get("DISPLAY")):
        return None
    for name in (os.environ.get("TERMINAL", ""), *_TERMINALS):
        if name and (has_wayland or name != "foot") and (program := paths.which(name)):
            return [program, *_TERMINALS.get(os.path.basename(name), ("-e",))]
    return None
