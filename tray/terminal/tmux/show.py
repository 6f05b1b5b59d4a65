"""This module puts a tmux pane in front of the user."""

import os
import subprocess
import time

from tray.base import desktop_session, processes
from tray.base.errors import Failed, Refused
from tray.base.waiting import poll
from tray.terminal.panes import Emulator, Pane, PaneList, Viewer
from tray.terminal.tmux.client import PANE_VARIABLE, SERVER_VARIABLE, Client, command
from tray.terminal.tmux.listing import list_panes
from tray.terminal.windows import focus, opening

# Set in the environment of a client that was opened because another one could not be raised.
_EXTRA_CLIENT_VARIABLE = "CLAUDE_TRAY_VIEW"
_RECENT_KEYSTROKE_SECONDS = 5


def show(client: Client, pane: Pane, emulator: Emulator, *, here: bool) -> str:
    """Show the pane to the user, and return a phrase that says how. Raises `Refused` or `Failed`.

    With `here`, outside tmux, attach in the caller's terminal and block until the user detaches.
    Otherwise switch an attached client to the pane and raise its window. Open a new terminal window
    if there is no client, or if it cannot be raised, and then detach any earlier extra client.
    """
    listing = list_panes(client, pane.socket)
    if here and not os.environ.get(SERVER_VARIABLE):
        if subprocess.run(_attach_argv(client, pane)).returncode:
            raise Refused("tmux could not attach in this terminal")
        return "detached"
    if not listing.viewers:
        return _attach_in_new_window(client, pane, emulator)

    viewer, is_in_front = _choose_viewer(listing, pane, here=here)
    client.script(pane.socket, command("switch-client", "-c", viewer.name, "-t", pane.id))
    if focus.raise_terminal_of(viewer.pid, viewer.name):
        return "shown, and its terminal raised"
    if is_in_front or not focus.has_a_desktop():
        return f"shown in the client {viewer.name}"

    try:
        result = _attach_in_new_window(client, pane, emulator, is_extra=True)
    except Refused as error:
        message = f"its tmux client is on it now, but that window cannot be raised, and {error}"
        raise Failed(message) from error
    _detach_extra_clients(client, pane, {earlier.pid for earlier in listing.viewers})
    return result


def _choose_viewer(listing: PaneList, pane: Pane, *, here: bool) -> tuple[Viewer, bool]:
    """Return the client to switch to the pane, and True if the user seems to be looking at it.

    The first choice is a client that has just run this command. Next come the caller's client (with
    `here`), a client on the pane's tmux session, and the client that was used last.
    """
    latest = max(listing.viewers, key=lambda viewer: viewer.last_input)
    if _has_just_run_this_command(latest, pane):
        return latest, True

    def is_callers(viewer: Viewer) -> bool:
        return here and viewer.pane == os.environ.get(PANE_VARIABLE)

    def is_on_same_session(viewer: Viewer) -> bool:
        pane_in_view = listing.panes.get(viewer.pane)
        return pane_in_view is not None and pane_in_view.session == pane.session

    chosen = max(
        listing.viewers,
        key=lambda viewer: (is_callers(viewer), is_on_same_session(viewer), viewer.last_input),
    )
    return chosen, bool(chosen.has_focus) or is_callers(chosen)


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
        return "passed to the configured terminal"
    if not poll(lambda: client_pids() - earlier_pids, opening.OPENING_SECONDS, pause=0.1):
        raise Refused("a terminal was started, but no tmux client came up in it")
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
