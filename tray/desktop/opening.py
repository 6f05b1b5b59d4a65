"""Opening a terminal, a file or a web page in the user's own program."""

import os
import shlex
import subprocess
import sys
import threading
from collections.abc import Sequence

from tray import paths
from tray.config import Settings
from tray.errors import Refused, reason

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
_IN_TERMINAL_APP = (
    "on run argv",
    'tell application "Terminal"',
    "activate",
    "do script (item 1 of argv)",
    "end tell",
    "end run",
)
_EARLY_SECONDS = 0.5


def osascript(lines: Sequence[str], *arguments: str) -> list[str]:
    """Text goes in as arguments, so it can never become part of the script."""
    return ["osascript", *(word for line in lines for word in ("-e", line)), "--", *arguments]


def terminal(command: Sequence[str]) -> None:
    if chosen := Settings().refresh().terminal:
        _start([*chosen, *command])
    elif sys.platform == "darwin":
        _start(osascript(_IN_TERMINAL_APP, shlex.join(command)))
    elif found := _detected_terminal():
        _start([*found, *command])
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


def document(path_or_url: str) -> None:
    if sys.platform != "darwin":
        _start(["xdg-open", path_or_url])
    else:
        _start(["open", *([] if "://" in path_or_url else ["-t"]), path_or_url])


def _start(command: list[str]) -> None:
    """Let it outlive us, but report one that fails at once."""
    environment = {k: v for k, v in os.environ.items() if k not in ("TMUX", "TMUX_PANE")}
    nowhere = subprocess.DEVNULL
    try:
        process = subprocess.Popen(
            [paths.which(command[0]) or command[0], *command[1:]],
            stdin=nowhere,
            stdout=nowhere,
            stderr=nowhere,
            env=environment,
            start_new_session=True,
        )
        if status := process.wait(_EARLY_SECONDS):
            raise Refused(f"{command[0]} failed with exit status {status}")
    except OSError as error:
        raise Refused(f"it could not be opened: {reason(error)}") from error
    except subprocess.TimeoutExpired:
        threading.Thread(target=process.wait, daemon=True).start()
