"""Starting a tmux server, and letting tmux-resurrect finish."""

import contextlib
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tray.base import login, processes, waiting
from tray.base.errors import Refused
from tray.base.waiting import Cancel
from tray.terminal import systemd
from tray.terminal.interface import NoAnswer, NoServer, TerminalError
from tray.terminal.panes import Pane, PaneStart
from tray.terminal.tmux import building
from tray.terminal.tmux.client import SERVER_VARIABLE, Client, default_socket, socket_dir
from tray.terminal.tmux.formats import command, literal, rows, template
from tray.terminal.tmux.reading import list_panes

_PLACEHOLDER = "claude-tray-starting"
_START_SECONDS = 60  # plugins load before a new server answers
_SETTLE_SECONDS = 1.5
_YOUNG_SECONDS = 10
_RESTORE_SECONDS = 120
_RESTORER = re.compile(r"resurrect.*restore\.sh|continuum_restore")


def present_socket(recorded: str | None) -> str:
    """Where that server belongs now. A socket folder can move from one login to the next."""
    if recorded is None:
        return default_socket()
    path, usual = Path(recorded), socket_dir()
    has_moved = path.parent.name == usual.name and not path.exists()
    if sys.platform == "darwin" and "TMUX_TMPDIR" not in os.environ:
        # launchd does not pass on the one that the user's shells set.
        has_moved = has_moved and not path.parent.parent.is_dir()
    return str(usual / path.name) if has_moved else recorded


@contextlib.contextmanager
def started(client: Client, socket: str) -> Iterator[None]:
    """A new one begins with a placeholder: tmux-resurrect kills the pane of a one-pane server."""
    if not _panes(client, socket):
        _start(client, socket)
    try:
        yield
    finally:
        with contextlib.suppress(TerminalError):
            if placeholder := building.session_ids(client, socket).get(_PLACEHOLDER):
                client.script(socket, command("kill-session", "-t", placeholder))


def _panes(client: Client, socket: str) -> list[Pane]:
    try:
        return list(list_panes(client, socket).panes.values())
    except NoServer:
        return []


def _start(client: Client, socket: str) -> None:
    folder = Path(socket).parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.name.startswith("tmux-") and folder.stat().st_uid != os.getuid():
        raise Refused(f"{folder} belongs to another user")
    opening = ("new-session", "-d", "-s", _PLACEHOLDER, "-c", literal(str(Path.home())))
    argv = client.argv(socket, *opening, "sleep", "3600", ";", *building.KEEP_UNATTACHED)
    if scope := systemd.own_scope():
        with contextlib.suppress(TerminalError):
            client.run([*scope, *argv], seconds=_START_SECONDS)
    if not _panes(client, socket):
        client.run(argv, seconds=_START_SECONDS)
    if not _panes(client, socket) or _is_about_to_exit(client, socket):
        raise TerminalError("tmux exits as soon as it has started; is `exit-unattached` on?")


def _is_about_to_exit(client: Client, socket: str) -> bool:
    """Such a server answers for as long as it has anything left to do."""
    try:
        return client.call(socket, "show-options", "-sv", "exit-unattached").strip() == "on"
    except NoServer:
        return True


def await_layout(client: Client, socket: str, cancel: Cancel) -> None:
    """Return once nothing restores it, and no pane has been made for a moment."""
    busy_at = float("-inf")

    def has_settled() -> bool:
        nonlocal busy_at
        panes = _panes(client, socket)
        if _is_restoring(panes):
            busy_at = time.monotonic()
        made = (processes.look(pane.pid) for pane in panes if pane.session != _PLACEHOLDER)
        ages = (processes.age(process) for process in made if process)
        return min([time.monotonic() - busy_at, *ages]) >= _SETTLE_SECONDS

    if not waiting.poll(has_settled, _RESTORE_SECONDS, 0.15, cancel):
        raise Refused("tmux is still restoring its layout; try again when it has finished")


def _is_restoring(panes: list[Pane]) -> bool:
    server = processes.by_key(panes[0].server) if panes else None
    if server is None:
        return False
    plugins = set(processes.session_members(server.leader)) - {server.pid}
    if plugins and processes.age(server) < _YOUNG_SECONDS:  # any of them may start a restore
        return True
    others = processes.session_members(*(pane.pid for pane in panes))
    return any(_RESTORER.search(" ".join(processes.argv(pid)[:3])) for pid in [*plugins, *others])


def pane_start(client: Client, socket: str) -> PaneStart:
    """With no server there, what a new one without settings would start."""
    shell, given, environment = os.environ.get("SHELL") or "/bin/sh", "", client.environment()
    try:
        options = command("display-message", "-p", template("default-shell default-command"))
        answer = client.script(socket, options, command("show-environment", "-g"))
    except NoAnswer:
        raise
    except TerminalError:
        pass
    else:
        ((shell, given, listed),) = rows(answer)
        environment = dict(line.split("=", 1) for line in listed.split("\n") if "=" in line)
    # Start-up files are to see that they are in tmux, and to reach none of the user's panes.
    inside = {SERVER_VARIABLE: "/dev/null,0,0", "TERM": "screen-256color", "SHELL": shell}
    # What a pane has inherited may be of an earlier login.
    desktop = {} if os.environ.get(SERVER_VARIABLE) else login.variables_in(os.environ)
    return PaneStart(shell, given, environment | inside, desktop)
