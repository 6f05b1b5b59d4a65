"""This module picks the user's terminal app on macOS, and raises a tab or opens a window in it."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tray.base import desktop_session, processes, subprocesses

_BUNDLE_VARIABLE = "__CFBundleIdentifier"  # inherited by every process that an app starts
_CONSENT_SECONDS = 30  # the first time, macOS asks the user for permission to control an app
APP_FOLDERS = ("/Applications", "~/Applications")  # where apps are installed


class App(NamedTuple):
    """A terminal app, with the AppleScript that drives it. A script's argument is `wanted`."""

    name: str
    bundle: str  # the app's bundle id
    select_script: str = ""  # puts the tab of the tty `wanted` in front, and returns true
    open_script: str = ""  # runs the command line `wanted` in a new window
    before_command: tuple[str, ...] = ()  # with no `open_script`, the arguments before a command


_APPLE_TERMINAL = App(
    "Terminal",
    "com.apple.Terminal",
    select_script="""
        repeat with itsWindow in windows
            try
                set selected of (first tab of itsWindow whose tty is wanted) to true
                set miniaturized of itsWindow to false
                set index of itsWindow to 1
                return true
            end try
        end repeat
        return false""",
    open_script="do script wanted",
)
# Having installed one of these is taken as a preference for it over Apple's Terminal.
_THIRD_PARTY_APPS = (
    App(
        "Ghostty",
        "com.mitchellh.ghostty",
        select_script="""
            focus (first terminal whose tty is wanted)
            return true""",
        # Without these, a second Ghostty would copy the first one's windows, and stay in the Dock.
        before_command=(
            "--window-save-state=never",
            "--quit-after-last-window-closed=true",
            "-e",
        ),
    ),
    App(
        "iTerm",
        "com.googlecode.iterm2",
        select_script="""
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
        open_script="create window with default profile command wanted",
    ),
    App("kitty", "net.kovidgoyal.kitty"),
    App("WezTerm", "com.github.wez.wezterm", before_command=("start", "--")),
    App("Alacritty", "org.alacritty", before_command=("-e",)),
)
_APPS_BY_BUNDLE = {app.bundle: app for app in (*_THIRD_PARTY_APPS, _APPLE_TERMINAL)}


def raise_terminal_of(pid: int, tty: str | None) -> bool:
    """Bring the app that the process runs in to the front, and return True if that worked.

    The tty's tab is selected first, if the app has a script for that and the user allows it, which
    can take 30 s. If the script reports that there is no such tab, the app is not raised.
    """
    bundle = _bundle_of(pid)
    if bundle is None:
        return False
    app = _APPS_BY_BUNDLE.get(bundle)
    if app and app.select_script and tty:
        argv = _osascript_argv(app, app.select_script, wanted=tty)
        output = subprocesses.output_of(*argv, seconds=_CONSENT_SECONDS)
        if output and output.strip() == "false":
            return False
    return subprocesses.output_of("open", "-b", bundle) is not None


def new_window_argv(command: Sequence[str]) -> list[str]:
    """Return a command line that runs `command` in a new window of the user's terminal app.

    That is guessed: the app with the most processes, else an installed one, else Apple's Terminal.
    """
    app = _most_used_app() or _installed_app() or _APPLE_TERMINAL
    if app.open_script:
        return _osascript_argv(app, f"{app.open_script}\nactivate", wanted=shlex.join(command))
    return ["open", "-n", "-b", app.bundle, "--args", *app.before_command, *command]


def _bundle_of(pid: int) -> str | None:
    """Return the bundle id of the app that the process was started from, or None."""
    return processes.environ(pid, [_BUNDLE_VARIABLE]).get(_BUNDLE_VARIABLE)


def _most_used_app() -> App | None:
    """Return the known terminal app that the most processes were started from, or None.

    The app need not be running: processes in tmux keep its bundle id after it has quit.
    """
    process_counts = Counter(_bundle_of(process.pid) for process in processes.all_processes())
    for bundle, _ in process_counts.most_common():
        if bundle in _APPS_BY_BUNDLE:
            return _APPS_BY_BUNDLE[bundle]
    return None


def _installed_app() -> App | None:
    """Return the first third-party terminal app that is installed, or None."""
    for app in _THIRD_PARTY_APPS:
        for folder in APP_FOLDERS:
            if os.path.isdir(os.path.expanduser(f"{folder}/{app.name}.app")):
                return app
    return None


def _osascript_argv(app: App, script: str, wanted: str) -> list[str]:
    """Return a command line that has the app run the AppleScript, with `wanted` as a variable."""
    lines = (
        "on run argv",
        "set wanted to item 1 of argv",
        f'tell application id "{app.bundle}"',
        *(line.strip() for line in script.strip().splitlines()),
        "end tell",
        "end run",
    )
    return desktop_session.osascript_command(lines, wanted)
