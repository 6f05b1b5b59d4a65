"""This module puts a tmux pane in front of the user."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tray.base import desktop_session, processes
from tray.base.errors import Failed, Refused
from tray.base.waiting import poll
from tray.terminal.panes import Emulator, Pane, Viewer
from tray.terminal.tmux.client import (
    PANE_VARIABLE,
    SERVER_VARIABLE,
    Client,
    command,
    parse_rows,
    row_format,
    select_rows,
)
from tray.terminal.tmux.listing import list_panes
from tray.terminal.tmux.popups import Popup, find_popups
from tray.terminal.windows import focus, opening

# Set in the environment of a client that was opened because another one could not be raised.
_EXTRA_CLIENT_VARIABLE = "CLAUDE_TRAY_VIEW"
_RECENT_KEYSTROKE_SECONDS = 5
_CLIENT_FIELDS = "client_name session_id"
_PANE_FIELDS = "session_id window_id pane_id"


class _ViewedSession(NamedTuple):
    """The tmux session that a client is on."""

    id: str
    window_of_pane: str | None  # the id of its window that has the pane to show, if it has one


def show(client: Client, pane: Pane, emulator: Emulator, *, here: bool) -> str:
    """Show the pane to the user, and return a phrase that says how. Raises `Refused` or `Failed`.

    With `here`, outside tmux, attach in the caller's terminal and block until the user detaches.
    Otherwise switch an attached client to the pane and raise its window. Open a new terminal window
    if there is no client, or if it cannot be raised or a popup covers it, and then detach any
    earlier extra client.
    """
    listing = list_panes(client, pane.socket)
    if here and not os.environ.get(SERVER_VARIABLE):
        if subprocess.run(_attach_argv(client, pane)).returncode:
            raise Refused("tmux could not attach in this terminal")
        return "detached"

    sessions = _sessions_of_viewers(client, pane)
    popups = find_popups(listing)
    viewers = [
        viewer
        for viewer in listing.viewers
        if viewer.name in sessions and not any(popup.holds(viewer.pid) for popup in popups)
    ]
    if not viewers:
        return _attach_in_new_window(client, pane, emulator)
    viewer, is_in_front = _choose_viewer(viewers, pane, sessions=sessions, here=here)

    session = sessions[viewer.name]
    # A pane's id alone would let tmux move the client to another session of the same group.
    target = pane.id
    if session.window_of_pane:
        target = f"{session.id}:{session.window_of_pane}.{pane.id}"
    client.script(pane.socket, command("switch-client", "-c", viewer.name, "-t", target))

    its_popups = [popup for popup in popups if popup.session_id == session.id]
    if not _clear_popups(client, pane, viewer=viewer, popups=its_popups):
        obstacle = "a popup with a program of yours covers it"
    elif focus.raise_terminal_of(viewer.pid, viewer.name):
        return "shown, and its terminal window was raised"
    elif focus.ask_terminal_to_raise_itself(viewer.pid, emulator.activation_token):
        return "shown, and its terminal window was asked to come forward"
    elif is_in_front or not focus.has_a_desktop():
        return f"shown in the tmux client on {viewer.name}"
    else:
        obstacle = "that window cannot be raised"

    try:
        result = _attach_in_new_window(client, pane, emulator, is_extra=True)
    except Refused as error:
        raise Failed(f"its tmux client is on it now, but {obstacle}, and {error}") from error
    _detach_extra_clients(client, pane, {earlier.pid for earlier in listing.viewers})
    return result


def _sessions_of_viewers(client: Client, pane: Pane) -> dict[str, _ViewedSession]:
    """Ask the server which tmux session each client is on, and return those by client name."""
    output = client.call(
        pane.socket,
        *("list-clients", "-F", row_format(_CLIENT_FIELDS), ";"),
        *("list-panes", "-aF", row_format(_PANE_FIELDS)),
    )
    rows = parse_rows(output)
    windows = {
        session_id: window_id
        for session_id, window_id, pane_id in select_rows(_PANE_FIELDS, rows)
        if pane_id == pane.id
    }
    return {
        # tmux 3.4 escapes the `$` of a session's id.
        name: _ViewedSession(session_id.lstrip("\\"), windows.get(session_id))
        for name, session_id in select_rows(_CLIENT_FIELDS, rows)
    }


def _choose_viewer(
    viewers: Sequence[Viewer], pane: Pane, *, sessions: Mapping[str, _ViewedSession], here: bool
) -> tuple[Viewer, bool]:
    """Return the client to switch to the pane, and True if the user seems to be looking at it.

    The first choice is a client that has just run this command. Next come the caller's client (with
    `here`), a client whose tmux session has the pane, and the client that was used last.
    """
    latest = max(viewers, key=lambda viewer: viewer.last_input)
    if _has_just_run_this_command(latest, pane):
        return latest, True

    def is_callers(viewer: Viewer) -> bool:
        return here and viewer.pane == os.environ.get(PANE_VARIABLE)

    def rank(viewer: Viewer) -> tuple[bool, bool, int]:
        has_the_pane = sessions[viewer.name].window_of_pane is not None
        return is_callers(viewer), has_the_pane, viewer.last_input

    chosen = max(viewers, key=rank)
    return chosen, bool(chosen.has_focus) or is_callers(chosen)


def _clear_popups(client: Client, pane: Pane, *, viewer: Viewer, popups: Sequence[Popup]) -> bool:
    """Close the viewer's popup if that loses nothing. Return False if one stays in the way.

    `popups` were opened on its session. One that runs this command closes when that ends.
    """
    in_the_way = [popup for popup in popups if not popup.holds(os.getpid())]
    if not all(popup.is_unused for popup in in_the_way):
        return False
    if in_the_way:
        client.script(pane.socket, command("display-popup", "-C", "-c", viewer.name))
    return True


def _has_just_run_this_command(viewer: Viewer, pane: Pane) -> bool:
    """Return True if the viewer seems to have started this command, in a pane or by a key binding.

    That is assumed if this process runs under the pane's server, and the viewer has just typed.
    """
    callers_socket, *_ = os.environ.get(SERVER_VARIABLE, "").rsplit(",", 2)
    if callers_socket != pane.socket:
        return False
    return time.time() - viewer.last_input < _RECENT_KEYSTROKE_SECONDS


def _attach_argv(client: Client, pane: Pane) -> list[str]:
    """Return the command line that attaches a new client to the pane."""
    if os.environ.get(desktop_session.SSH_CONNECTION_VARIABLE) and not os.environ.get(
        "SSH_AUTH_SOCK"
    ):
        # claude-tray's ssh forwards no agent or display. -E lets the tmux session keep its own.
        return client.argv(pane.socket, "attach-session", "-E", "-t", pane.id)
    return client.argv(pane.socket, "attach-session", "-t", pane.id)


def _attach_in_new_window(
    client: Client, pane: Pane, emulator: Emulator, *, is_extra: bool = False
) -> str:
    """Open a terminal window that attaches to the pane, and return a phrase that says so.

    `is_extra` marks the new client, so that `_detach_extra_clients` can close it later. Raises
    `Refused` if no window can be opened, or if no client comes up within 15 s. With a configured
    emulator, only an extra client is waited for.
    """

    def client_pids() -> set[int]:
        return {viewer.pid for viewer in list_panes(client, pane.socket).viewers}

    earlier_pids = client_pids()
    argv = _attach_argv(client, pane)
    if is_extra:
        argv = ["env", f"{_EXTRA_CLIENT_VARIABLE}=1", *argv]
    opening.open_window(argv, emulator)

    if emulator.command and not is_extra:  # the user's command need not start a client at all
        return "handed to the terminal that your settings name"
    if not poll(lambda: client_pids() - earlier_pids, opening.OPENING_SECONDS, pause=0.1):
        raise Refused("a terminal was started, but tmux did not attach in it")
    return "opened in a new terminal"


def _detach_extra_clients(client: Client, pane: Pane, earlier_pids: set[int]) -> None:
    """Detach the clients among `earlier_pids` that show this pane and are marked as extra.

    An extra client is one that Show opened because it could not raise another. Without this, every
    such Show would leave another window behind.
    """
    for viewer in list_panes(client, pane.socket).viewers:
        shows_the_same = viewer.pid in earlier_pids and viewer.pane == pane.id
        if shows_the_same and processes.environ(viewer.pid, [_EXTRA_CLIENT_VARIABLE]):
            client.script(pane.socket, command("detach-client", "-t", viewer.name))
