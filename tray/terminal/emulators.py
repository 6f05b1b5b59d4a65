"""Opening a window of the user's terminal emulator."""

import os
import shlex
from collections.abc import Sequence

from tray.base import login, opening, paths
from tray.base.errors import Refused
from tray.terminal import mac_apps
from tray.terminal.panes import Emulator

OPENING_SECONDS = 15  # for a new window's program to come up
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
_CHOSEN_BY_INSTALLING = ("xdg-terminal-exec", "ghostty", "kitty", "alacritty", "wezterm")
_OF_A_DESKTOP = {
    "gnome": ("ptyxis", "gnome-terminal", "kgx"),
    "kde": ("konsole",),
    "xfce": ("xfce4-terminal",),
}
OF_OUR_OWN_PANE = ("TMUX", "TMUX_PANE")  # with which a client refuses to attach


def open_window(command: Sequence[str], emulator: Emulator | None = None) -> None:
    """Run the command in a new window."""
    chosen, token = emulator or Emulator()
    environment = login.environment_for_terminal()
    if token:
        environment |= {"XDG_ACTIVATION_TOKEN": token, "DESKTOP_STARTUP_ID": token}
    if login.is_at_a_mac() and not chosen:
        opening.start(mac_apps.opener_of(command), environment)
    elif found := chosen or _detected_terminal():
        opening.start([*found, *command], environment)
    else:
        raise Refused(
            f"no terminal can be opened here; set `terminal` in the settings, or run: "
            f"{shlex.join(command)}"
        )


def _detected_terminal() -> list[str] | None:
    has_wayland = bool(os.environ.get("WAYLAND_DISPLAY"))
    if not (has_wayland or os.environ.get("DISPLAY")):
        return None
    desktops = os.environ.get("XDG_CURRENT_DESKTOP", "").lower().split(":")
    its_own = (name for desktop in desktops for name in _OF_A_DESKTOP.get(desktop, ()))
    for name in (os.environ.get("TERMINAL", ""), *_CHOSEN_BY_INSTALLING, *its_own, *_TERMINALS):
        if name and (has_wayland or name != "foot") and (program := paths.which(name)):
            return [program, *_TERMINALS.get(os.path.basename(name), ("-e",))]
    return None
