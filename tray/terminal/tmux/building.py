"""Starting a tmux server, letting tmux-resurrect finish, and opening windows."""

import contextlib
import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tray.base import paths, processes, waiting
from tray.base.errors import Refused
from tray.terminal.tmux import client, panes

_PLACEHOLDER = "claude-tray-starting"
_START_SECONDS = 30  # plugins load before a new server answers
_SETTLE_SECONDS = 1.5
_RESTORE_SECONDS = 120
_RESTORER = re.compile(r"resurrect.*restore\.sh|continuum_restore")
_ESCAPED = re.compile(r"\\([\\$tn]|[0-3][0-7]{2})")


def present_socket(recorded: str | None) -> str:
    """Where that server belongs now. A socket folder can move from one login to the next."""
    if recorded is None:
        return client.default_socket()
    path, usual = Path(recorded), client.socket_dir()
    has_moved = path.parent.name == usual.name and not path.exists()
    return str(usual / path.name) if has_moved else recorded


def listed(socket: str) -> dict[str, panes.Pane]:
    try:
        return panes.list_panes(socket).panes
    except client.NoServer:
        return {}


@contextlib.contextmanager
def server(socket: str) -> Iterator[None]:
    """A running server, started if need be.

    A new one begins with a placeholder, because tmux-resurrect kills the pane of a one-pane server.
    """
    if not listed(socket):
        _start(socket)
    try:
        yield
    finally:
        with contextlib.suppress(client.TmuxError):
            if placeholder := _session_ids(socket).get(_PLACEHOLDER):
                client.script(socket, client.command("kill-session", "-t", placeholder))


def _start(socket: str) -> None:
    folder = Path(socket).parent
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.name.startswith("tmux-") and folder.stat().st_uid != os.getuid():
        raise Refused(f"{folder} belongs to another user")
    opening = ("new-session", "-d", "-s", _PLACEHOLDER, "-c", client.literal(str(Path.home())))
    command = client.argv(socket, *opening, "sleep", "3600")
    # In a scope of its own, or it would die with the systemd unit that runs the tray.
    if (runner := paths.which("systemd-run")) and os.path.isdir("/run/systemd/system"):
        with contextlib.suppress(client.TmuxError):
            scope = (runner, "--user", "--scope", "--collect", "--quiet")
            client.run([*scope, *command], timeout=_START_SECONDS)
    if not listed(socket):
        client.run(command, timeout=_START_SECONDS)


def await_layout(socket: str) -> None:
    """Return once no restore script runs and the pane list has stood still."""
    last: object = None
    since = time.monotonic()

    def has_settled() -> bool:
        nonlocal last, since
        now = listed(socket)
        layout = [(pane.pid, pane.position) for pane in now.values()]
        if layout != last or _is_restoring(now.values()):
            last, since = layout, time.monotonic()
        return time.monotonic() - since >= _SETTLE_SECONDS

    if not waiting.poll(has_settled, _RESTORE_SECONDS, 0.15):
        raise Refused("tmux is still restoring its layout; try again when it has finished")


def _is_restoring(in_server: Collection[panes.Pane]) -> bool:
    servers = filter(None, map(processes.by_key, {pane.server for pane in in_server}))
    leaders = {server.leader for server in servers} | {pane.pid for pane in in_server}
    commands = (" ".join(processes.argv(pid)[:3]) for pid in processes.session_members(*leaders))
    return any(map(_RESTORER.search, commands))


def open_window(
    socket: str, session: str, index: int | None, name: str | None, folder: str, argv: Sequence[str]
) -> str:
    """Run `argv` in a new window, at `index` if that is free. Returns its pane's id."""
    options = ["-dP", "-F", "#{session_id} #{pane_id}", "-c", client.literal(folder)]
    options += ["-n", _as_typed(name)] if name else []
    if session_id := _session_ids(socket).get(session):
        opening = ["new-window", "-t", f"{session_id}:"]
    else:
        opening = ["new-session", "-s", _as_typed(session), "-x", "120", "-y", "40"]
    made = client.script(socket, client.command(*opening, *options, "--", *argv), timeout=10)
    session_id, pane = made.split()[-2:]
    if index is not None:
        with contextlib.suppress(client.TmuxError):
            move = client.command("move-window", "-d", "-s", pane, "-t", f"{session_id}:{index}")
            client.script(socket, move)
    return pane


def _session_ids(socket: str) -> dict[str, str]:
    template = panes.template("session_name session_id version")
    rows = panes.rows(client.run(client.argv(socket, "list-sessions", "-F", template)))
    return {panes.as_stored(row[0], row[2]): row[1].lstrip("\\") for row in rows}


def _as_typed(name: str) -> str:
    """tmux stores a name with escapes, and would escape those again."""

    def undo(found: re.Match[str]) -> str:
        code = found[1]
        return chr(int(code, 8)) if code.isdecimal() else {"t": "\t", "n": "\n"}.get(code, code)

    return client.literal(_ESCAPED.sub(undo, name))
