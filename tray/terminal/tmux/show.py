"""Putting a tmux pane in front of the user."""

import os
import subprocess
import time

from tray.base import desktop_session, processes
from tray.base.errors import Failed, Refused
from tray.base.waiting import poll
from tray.terminal.panes import Emulator, Pane, Viewer
from tray.terminal.tmux.client import PANE_VARIABLE, SERVER_VARIABLE, Client, command
from tray.terminal.tmux.listing import list_panes
from tray.terminal.windows import focus, opening

_OPENED_BY_US = "CLAUDE_TRAY_VIEW"
_JUST_NOW_SECONDS = 5


def show(client: Client, pane: Pane, emulator: Emulator, *, here: bool) -> str:
    """The caller's terminal is used, unless it is a tmux client already."""
    listing = list_panes(client, pane.socket)
    if here and not os.environ.get(SERVER_VARIABLE):
        if subprocess.run(_joining(client, pane)).returncode:
            raise Refused("tmux could not attach in this terminal")
        return "detached"
    if not listing.viewers:
        return _open_on(client, pane, emulator)

    def preference(viewer: Viewer) -> tuple[bool, bool, int]:
        """The caller's own client, else one on that tmux session, else the last one used."""
        shown = listing.panes.get(viewer.pane)
        is_on_it = bool(shown and shown.session == pane.session)
        return here and viewer.pane == os.environ.get(PANE_VARIABLE), is_on_it, viewer.last_input

    latest = max(listing.viewers, key=lambda viewer: viewer.last_input)
    has_asked = _has_just_asked(latest, pane)
    viewer = latest if has_asked else max(listing.viewers, key=preference)
    is_in_front = has_asked or viewer.has_focus or preference(viewer)[0]
    client.script(pane.socket, command("switch-client", "-c", viewer.name, "-t", pane.id))
    if focus.raise_terminal_of(viewer.pid, viewer.name):
        return "shown, and its terminal raised"
    if is_in_front or not focus.has_a_desktop():
        return f"shown in the client {viewer.name}"
    try:
        opened = _open_on(client, pane, emulator, "env", f"{_OPENED_BY_US}=1")
    except Refused as error:
        why = f"its tmux client is on it now, but that window cannot be raised, and {error}"
        raise Failed(why) from error
    _close_earlier_views(client, pane, {viewer.pid for viewer in listing.viewers})
    return opened


def _close_earlier_views(client: Client, pane: Pane, earlier: set[int]) -> None:
    """Those that we opened and that show the same. Each Show would else leave a window behind."""
    for viewer in list_panes(client, pane.socket).viewers:
        is_the_same = viewer.pid in earlier and viewer.pane == pane.id
        if is_the_same and processes.environ(viewer.pid, [_OPENED_BY_US]):
            client.script(pane.socket, command("detach-client", "-t", viewer.name))


def _has_just_asked(viewer: Viewer, pane: Pane) -> bool:
    """Whether a key of theirs has just run this command, from a pane or a key binding."""
    is_from_this_server = os.environ.get(SERVER_VARIABLE, "").rsplit(",", 2)[0] == pane.socket
    return is_from_this_server and time.time() - viewer.last_input < _JUST_NOW_SECONDS


def _joining(client: Client, pane: Pane) -> list[str]:
    """Our ssh forwards no agent or display, so tmux must not drop those that the session has."""
    is_bare = os.environ.get(desktop_session.OVER_SSH) and not os.environ.get("SSH_AUTH_SOCK")
    return client.argv(pane.socket, "attach-session", *["-E"] * bool(is_bare), "-t", pane.id)


def _open_on(client: Client, pane: Pane, emulator: Emulator, *prefix: str) -> str:
    def clients() -> set[int]:
        return {viewer.pid for viewer in list_panes(client, pane.socket).viewers}

    before = clients()
    opening.open_window([*prefix, *_joining(client, pane)], emulator)
    if emulator.command and not prefix:  # the user's own command may do anything with it
        return "passed to the configured terminal"
    if not poll(lambda: clients() - before, opening.OPENING_SECONDS, 0.1):
        raise Refused("a terminal was started, but no tmux client came up in it")
    return "opened in a new terminal"
