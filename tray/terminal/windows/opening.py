"""Opening a window of the user's terminal emulator.

Showing a multiplexer that cannot list its clients: they are found among the processes.
"""

import os
import shlex
import subprocess
from collections.abc import Callable, Sequence

from tray.base import desktop_session, paths, processes
from tray.base.errors import Failed, Refused
from tray.base.processes import Process, shells
from tray.base.waiting import poll
from tray.terminal.panes import Emulator
from tray.terminal.windows import focus, macos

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
    environment = desktop_session.environment_for_terminal()
    if token:
        environment |= {"XDG_ACTIVATION_TOKEN": token, "DESKTOP_STARTUP_ID": token}
    if desktop_session.is_at_a_mac() and not chosen:
        desktop_session.start_program(macos.opener_of(command), environment)
    elif found := chosen or _detected_terminal():
        desktop_session.start_program([*found, *command], environment)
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


def bring_forward(
    program: str,
    is_on_it: Callable[[Process], bool],
    joining: Sequence[str],
    emulator: Emulator,
    *,
    here: bool,
) -> str:
    """Raise a client's window. Else run `joining`: in the caller's terminal, or in a new one."""

    def clients() -> set[int]:
        named = (
            p for p in processes.everyone() if shells.name_of(processes.argv(p.pid)) == program
        )
        return {one.pid for one in named if processes.tty(one.pid) and is_on_it(one)}

    if here:
        if subprocess.run(joining).returncode:
            raise Refused(f"{program} could not attach in this terminal")
        return "detached"
    before = clients()
    if any(focus.raise_terminal_of(pid, processes.tty(pid)) for pid in before):
        return "its terminal was raised"
    if before and focus.has_a_desktop():  # a second client would change the first one's size
        raise Failed(f"{program} is open in a terminal that this desktop does not let be raised")
    if before:
        return f"{program} is open in another terminal"
    open_window(joining, emulator)
    if not emulator.command and not poll(clients, OPENING_SECONDS, 0.2):
        raise Refused(f"a terminal was started, but no {program} came up in it")
    return "opened in a new terminal"
