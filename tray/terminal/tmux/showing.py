"""Putting a tmux pane in front of the user."""

import os
import subprocess
from collections.abc import Sequence

from tray.base.errors import Refused
from tray.terminal import emulators, raising
from tray.terminal.panes import Pane, Viewer
from tray.terminal.tmux.client import PANE_VARIABLE, SERVER_VARIABLE, Client
from tray.terminal.tmux.formats import command
from tray.terminal.tmux.reading import list_panes


def show(client: Client, pane: Pane, emulator: Sequence[str], *, here: bool) -> str:
    """The caller's terminal is used, unless it is a tmux client already."""
    listing = list_panes(client, pane.socket)
    joining = client.argv(pane.socket, "attach-session", "-t", pane.id)
    if here and not os.environ.get(SERVER_VARIABLE):
        if subprocess.run(joining).returncode:
            raise Refused("tmux could not attach in this terminal")
        return "detached"
    if not listing.viewers:
        emulators.open_window(joining, emulator)
        return "opened in a new terminal"

    def preference(viewer: Viewer) -> tuple[bool, bool, int]:
        """The caller's own client, else one on that tmux session, else the last one used."""
        shown = listing.panes.get(viewer.pane)
        is_callers = here and viewer.pane == os.environ.get(PANE_VARIABLE)
        return is_callers, bool(shown and shown.session == pane.session), viewer.last_input

    viewer = max(listing.viewers, key=preference)
    client.script(pane.socket, command("switch-client", "-c", viewer.name, "-t", pane.id))
    is_raised = raising.raise_terminal_of(viewer.pid)
    return "shown, and its terminal raised" if is_raised else f"shown in the client {viewer.name}"
