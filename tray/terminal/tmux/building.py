"""Starting a tmux server, letting tmux-resurrect finish, and opening windows."""

import contextlib
import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tray.base import paths, processes, waiting
from tray.base.errors import Refused
from tray.base.waiting import Cancel
from tray.terminal.interface import NoServer, TerminalError
from tray.terminal.panes import NewWindow, Pane
from tray.terminal.tmux.client import Client, default_socket, socket_dir
from tray.terminal.tmux.formats import as_stored, as_typed, command, literal, rows, template
from tray.terminal.tmux.reading import list_panes

_PLACEHOLDER = "claude-tray-starting"
_START_SECONDS = 30  # plugins load before a new server answers
_SETTLE_SECONDS = 1.5
_RESTORE_SECONDS = 120
_RESTORER = re.compile(r"resurrect.*restore\.sh|continuum_restore")


def present_socket(recorded: str | None) -> str:
    """Where that server belongs now. A socket folder can move from one login to the next."""
    if recorded is None:
        return default_socket()
    path, usual = Path(recorded), socket_dir()
    has_moved = path.parent.name == usual.name and not path.exists()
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
            if placeholder := _session_ids(client, socket).get(_PLACEHOLDER):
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
    argv = client.argv(socket, *opening, "sleep", "3600")
    # In a scope of its own, or it would die with the systemd unit that runs the tray.
    if (runner := paths.which("systemd-run")) and os.path.isdir("/run/systemd/system"):
        with contextlib.suppress(TerminalError):
            scope = (runner, "--user", "--scope", "--collect", "--quiet")
            client.run([*scope, *argv], seconds=_START_SECONDS)
    if not _panes(client, socket):
        client.run(argv, seconds=_START_SECONDS)


def await_layout(client: Client, socket: str, cancel: Cancel) -> None:
    """Return once no restore script runs and the pane list has stood still."""
    last: object = None
    since = time.monotonic()

    def has_settled() -> bool:
        nonlocal last, since
        now = _panes(client, socket)
        layout = [(pane.pid, pane.position) for pane in now]
        if layout != last or _is_restoring(now):
            last, since = layout, time.monotonic()
        return time.monotonic() - since >= _SETTLE_SECONDS

    if not waiting.poll(has_settled, _RESTORE_SECONDS, 0.15, cancel):
        raise Refused("tmux is still restoring its layout; try again when it has finished")


def _is_restoring(in_server: Collection[Pane]) -> bool:
    servers = filter(None, map(processes.by_key, {pane.server for pane in in_server}))
    leaders = {server.leader for server in servers} | {pane.pid for pane in in_server}
    commands = (" ".join(processes.argv(pid)[:3]) for pid in processes.session_members(*leaders))
    return any(map(_RESTORER.search, commands))


def open_window(client: Client, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
    socket = window.socket
    options = ["-dP", "-F", "#{session_id} #{pane_id}", "-c", literal(folder)]
    options += ["-n", as_typed(window.name)] if window.name else []
    name = re.sub(r"[.:]", "_", window.session)  # as tmux does, where they part a target
    if session_id := _session_ids(client, socket).get(name):
        opening = ["new-window", "-t", f"{session_id}:"]
    else:
        opening = ["new-session", "-s", as_typed(name), "-x", "120", "-y", "40"]
    made = client.script(socket, command(*opening, *options, "--", *argv), seconds=10)
    session_id, pane = made.split()[-2:]
    if window.number is not None:
        with contextlib.suppress(TerminalError):
            target = f"{session_id}:{window.number}"
            client.script(socket, command("move-window", "-d", "-s", pane, "-t", target))
    return pane


@contextlib.contextmanager
def kept_open(client: Client, pane: Pane) -> Iterator[None]:
    option = ("-p", "-t", pane.id, "remain-on-exit")
    before = client.script(pane.socket, command("show-options", "-qv", *option)).strip()
    client.script(pane.socket, command("set-option", *option, "on"))
    try:
        yield
    finally:
        undo = ("set-option", *option, before) if before else ("set-option", "-u", *option)
        with contextlib.suppress(TerminalError):
            client.script(pane.socket, command(*undo))


def _session_ids(client: Client, socket: str) -> dict[str, str]:
    listed = client.call(socket, "list-sessions", "-F", template("session_name session_id version"))
    return {as_stored(row[0], row[2]): row[1].lstrip("\\") for row in rows(listed)}
