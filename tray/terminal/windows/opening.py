"""This module opens windows of the user's terminal emulator, and shows multiplexers in them."""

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

OPENING_SECONDS = 15  # how long the program in a new window may take to come up

# The known emulators, each with the arguments that go between it and the command to run.
_ARGUMENTS_BEFORE_COMMAND = {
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
# Having installed one of these is taken as a preference for it over the desktop's emulator.
_PREFERRED_EMULATORS = ("xdg-terminal-exec", "ghostty", "kitty", "alacritty", "wezterm")
# The emulators that come with a desktop, by its name in XDG_CURRENT_DESKTOP.
_DESKTOP_EMULATORS = {
    "gnome": ("ptyxis", "gnome-terminal", "kgx"),
    "kde": ("konsole",),
    "xfce": ("xfce4-terminal",),
}
# The variables of the tmux pane that claude-tray runs in. A client refuses to attach with them set.
TMUX_PANE_VARIABLES = ("TMUX", "TMUX_PANE")


def open_window(command: Sequence[str], emulator: Emulator | None = None) -> None:
    """Run the command in a new window of the given terminal emulator, or of a detected one.

    Does not wait for the window. Raises `Refused` if no emulator is found, or if it fails at once.
    """
    emulator = emulator or Emulator()
    environment = desktop_session.environment_for_terminal()
    if token := emulator.activation_token:
        environment |= {"XDG_ACTIVATION_TOKEN": token, "DESKTOP_STARTUP_ID": token}

    if desktop_session.is_on_mac_desktop() and not emulator.command:
        desktop_session.start_program(macos.new_window_argv(command), environment)
        return

    emulator_command = emulator.command or _detect_emulator()
    if not emulator_command:
        raise Refused(
            f"no terminal can be opened here; set `terminal` in the settings, or run: "
            f"{shlex.join(command)}"
        )
    desktop_session.start_program([*emulator_command, *command], environment)


def _detect_emulator() -> list[str] | None:
    """Return the words that run a command in an installed emulator, or None if none can be used."""
    has_wayland = bool(os.environ.get("WAYLAND_DISPLAY"))
    if not (has_wayland or os.environ.get("DISPLAY")):
        return None

    candidates = [os.environ.get("TERMINAL", ""), *_PREFERRED_EMULATORS]
    for desktop in os.environ.get("XDG_CURRENT_DESKTOP", "").lower().split(":"):
        candidates.extend(_DESKTOP_EMULATORS.get(desktop, ()))
    candidates.extend(_ARGUMENTS_BEFORE_COMMAND)

    for name in candidates:
        if not name or (name == "foot" and not has_wayland):  # foot runs only under Wayland
            continue
        if program := paths.which(name):
            return [program, *_ARGUMENTS_BEFORE_COMMAND.get(os.path.basename(name), ("-e",))]
    return None


def show_multiplexer(
    program: str,
    *,
    is_attached: Callable[[Process], bool],
    attach_argv: Sequence[str],
    emulator: Emulator,
    here: bool,
) -> str:
    """Show a multiplexer that cannot list its clients, and return a phrase that says how.

    Its clients are the processes called `program` that have a tty and pass `is_attached`. With
    `here`, run `attach_argv` in the caller's terminal until the user detaches. Otherwise raise a
    client's window, or with no client, run `attach_argv` in a new window. Raises `Refused` if
    attaching fails, and `Failed` if the desktop does not let a client's window be raised.
    """

    def client_pids() -> set[int]:
        pids = set()
        for process in processes.all_processes():
            is_the_program = shells.program_name(processes.argv(process.pid)) == program
            if is_the_program and processes.tty(process.pid) and is_attached(process):
                pids.add(process.pid)
        return pids

    if here:
        if subprocess.run(attach_argv).returncode:
            raise Refused(f"{program} could not attach in this terminal")
        return "detached"

    if pids := client_pids():
        if any(focus.raise_terminal_of(pid, processes.tty(pid)) for pid in pids):
            return "its terminal was raised"
        if any(focus.ask_terminal_to_raise_itself(pid, emulator.activation_token) for pid in pids):
            return "its terminal was asked to come forward"
        # Do not open a second client, which would change the first one's size.
        if focus.has_a_desktop():
            raise Failed(
                f"{program} is open in a terminal, but this desktop does not allow raising it"
            )
        return f"{program} is open in another terminal"

    open_window(attach_argv, emulator)
    if not emulator.command and not poll(client_pids, OPENING_SECONDS, pause=0.2):
        raise Refused(f"a terminal was started, but {program} did not start in it")
    return "opened in a new terminal"
