"""The terminal apps of macOS: which one the user has, raising a tab, and opening a window."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tray.base import desktop_session, processes, subprocesses

_OWNER = "__CFBundleIdentifier"  # which whatever an app starts inherits
_CONSENT_SECONDS = 30  # the first time, macOS asks the user whether we may control that app
FOLDERS = ("/Applications", "~/Applications")


class App(NamedTuple):
    """Its scripts find what they are given in `wanted`."""

    name: str
    bundle: str
    selecting: str = ""  # a script that puts the tab of a tty in front, and returns true
    opening: str = ""  # a script that runs a command line in a new window
    before_command: tuple[str, ...] = ()  # its own arguments, where it has no such script


TERMINAL = App(
    "Terminal",
    "com.apple.Terminal",
    selecting="""
        repeat with itsWindow in windows
            try
                set selected of (first tab of itsWindow whose tty is wanted) to true
                set miniaturized of itsWindow to false
                set index of itsWindow to 1
                return true
            end try
        end repeat
        return false""",
    opening="do script wanted",
)
_CHOSEN_BY_INSTALLING = (
    App(
        "Ghostty",
        "com.mitchellh.ghostty",
        selecting="""
            focus (first terminal whose tty is wanted)
            return true""",
        # A second Ghostty would else copy the windows of the first, and stay in the Dock.
        before_command=(
            "--window-save-state=never",
            "--quit-after-last-window-closed=true",
            "-e",
        ),
    ),
    App(
        "iTerm",
        "com.googlecode.iterm2",
        selecting="""
            repeat with itsWindow in windows
                repeat with itsTab in tabs of itsWindow
                    repeat with itsSession in sessions of itsTab
                        if tty of itsSession is wanted then
                            select itsSession
                            select itsTab
                            select itsWindow
                            return true
                        end if
                    end repeat
                end repeat
            end repeat
            return false""",
        opening="create window with default profile command wanted",
    ),
    App("kitty", "net.kovidgoyal.kitty"),
    App("WezTerm", "com.github.wez.wezterm", before_command=("start", "--")),
    App("Alacritty", "org.alacritty", before_command=("-e",)),
)
_APPS = {app.bundle: app for app in (*_CHOSEN_BY_INSTALLING, TERMINAL)}


def raise_terminal_of(pid: int, tty: str | None) -> bool:
    """Its very tab, where the app tells and the user allows that. Else the app as it stands."""
    if (bundle := _bundle_of(pid)) is None:
        return False
    if (app := _APPS.get(bundle)) and app.selecting and tty:
        said = subprocesses.output_of(*_telling(app, app.selecting, tty), seconds=_CONSENT_SECONDS)
        if said and said.strip() == "false":
            return False
    return subprocesses.output_of("open", "-b", bundle) is not None


def opener_of(command: Sequence[str]) -> list[str]:
    """What runs the command in a new window of the user's terminal."""
    app = _in_use() or _installed() or TERMINAL
    if app.opening:
        return _telling(app, f"{app.opening}\nactivate", shlex.join(command))
    return ["open", "-n", "-b", app.bundle, "--args", *app.before_command, *command]


def _bundle_of(pid: int) -> str | None:
    return processes.environ(pid, [_OWNER]).get(_OWNER)


def _in_use() -> App | None:
    """The one that most processes are in. Those in tmux tell of it after it has quit."""
    bundles = Counter(_bundle_of(process.pid) for process in processes.everyone())
    return next((_APPS[bundle] for bundle, _ in bundles.most_common() if bundle in _APPS), None)


def _installed() -> App | None:
    for app in _CHOSEN_BY_INSTALLING:
        if any(os.path.isdir(os.path.expanduser(f"{at}/{app.name}.app")) for at in FOLDERS):
            return app
    return None


def _telling(app: App, script: str, wanted: str) -> list[str]:
    lines = (
        "on run argv",
        "set wanted to item 1 of argv",
        f'tell application id "{app.bundle}"',
        *map(str.strip, script.strip().splitlines()),
        "end tell",
        "end run",
    )
    return desktop_session.osascript(lines, wanted)
