"""Taking the user to a session."""

import os
import subprocess

from tray.actions.attempt import left_alone
from tray.base.errors import Refused, TrayError
from tray.config import Settings
from tray.model import Outcome, Result, Session, targets
from tray.scanning.machine import scan
from tray.terminal import emulators, raising
from tray.terminal.tmux import client, panes

ACTION = "attach"


def attach(target: str, *, here: bool = False) -> Outcome:
    """With `here`, the caller has a terminal, which is used unless it is a tmux client already."""
    try:
        session = targets.resolve(target, scan().sessions)
    except Refused as error:
        return targets.refusal(target, ACTION, error)
    try:
        return Outcome.of(session, ACTION, Result.DONE, _show(session, here))
    except TrayError as error:
        return left_alone(session, ACTION, error)


def _show(session: Session, here: bool) -> str:
    socket, pane = session.socket, session.pane
    if socket is None or pane is None:
        if session.pid and raising.raise_terminal_of(session.pid):
            return "its terminal was raised"
        raise Refused("it is not in a tmux pane, and its terminal could not be raised")
    listing = panes.list_panes(socket)
    joining = client.argv(socket, "attach-session", "-t", pane)
    if here and not os.environ.get("TMUX"):
        if subprocess.run(joining).returncode:
            raise Refused("tmux could not attach in this terminal")
        return "detached"
    if not listing.clients:
        emulators.open_window(joining, Settings().refresh().terminal)
        return "opened in a new terminal"

    def preference(viewer: panes.Client) -> tuple[bool, bool, int]:
        """The caller's own client, else one on that tmux session, else the last one used."""
        shown, wanted = listing.panes.get(viewer.pane), listing.panes.get(pane)
        is_callers = here and viewer.pane == os.environ.get("TMUX_PANE")
        is_near = bool(shown and wanted and shown.session == wanted.session)
        return is_callers, is_near, viewer.last_input

    viewer = max(listing.clients, key=preference)
    client.script(socket, client.command("switch-client", "-c", viewer.name, "-t", pane))
    is_raised = raising.raise_terminal_of(viewer.pid)
    return "shown, and its terminal raised" if is_raised else f"shown in the client {viewer.name}"
