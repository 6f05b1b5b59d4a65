"""Starting a tmux server, and letting tmux-resurrect finish.

Opening, splitting and rearranging windows.
"""

import contextlib
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tray.base import desktop_session, processes, waiting
from tray.base.errors import Refused
from tray.base.waiting import Cancel
from tray.terminal import systemd
from tray.terminal.interface import NoAnswer, NoServer, TerminalError
from tray.terminal.panes import NewWindow, Pane, PaneStart
from tray.terminal.tmux.client import (
    SERVER_VARIABLE,
    Client,
    as_stored,
    as_typed,
    command,
    default_socket,
    literal,
    rows,
    socket_dir,
    template,
)
from tray.terminal.tmux.listing import list_panes

_PLACEHOLDER = "claude-tray-starting"
_START_SECONDS = 60  # plugins load before a new server answers
_SETTLE_SECONDS = 1.5
_YOUNG_SECONDS = 10
_RESTORE_SECONDS = 120
_RESTORER = re.compile(r"resurrect.*restore\.sh|continuum_restore")


# Follows the command that makes a session, which nobody is attached to yet.
KEEP_UNATTACHED = ("if-shell", "-F", "#{destroy-unattached}", "set-option destroy-unattached off")
_SECONDS = 10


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
def server_running(client: Client, socket: str) -> Iterator[None]:
    """A new one begins with a placeholder: tmux-resurrect kills the pane of a one-pane server."""
    if not _panes(client, socket):
        _start(client, socket)
    try:
        yield
    finally:
        with contextlib.suppress(TerminalError):
            if placeholder := session_ids(client, socket).get(_PLACEHOLDER):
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
    argv = client.argv(socket, *opening, "sleep", "3600", ";", *KEEP_UNATTACHED)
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
        made = (processes.by_pid(pane.pid) for pane in panes if pane.session != _PLACEHOLDER)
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
    desktop = (
        {} if os.environ.get(SERVER_VARIABLE) else desktop_session.login_variables_in(os.environ)
    )
    return PaneStart(shell, given, environment | inside, desktop)


def open_window(client: Client, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
    socket = window.socket
    options = ["-dP", "-F", "#{session_id} #{pane_id}", "-c", literal(folder)]
    options += ["-n", as_typed(window.name)] if window.name else []
    name = re.sub(r"[.:]", "_", window.session)  # as tmux does, where they part a target
    if session_id := session_ids(client, socket).get(name):
        line = command("new-window", "-t", f"{session_id}:", *options, "--", *argv)
    else:
        opening = ["new-session", "-s", as_typed(name), "-x", "120", "-y", "40"]
        line = f"{command(*opening, *options, '--', *argv)} ; {command(*KEEP_UNATTACHED)}"
    session_id, pane = client.script(socket, line, seconds=_SECONDS).split()[-2:]
    if window.number is not None:
        with contextlib.suppress(TerminalError):
            target = f"{session_id}:{window.number}"
            client.script(socket, command("move-window", "-d", "-s", pane, "-t", target))
    return pane


def split(
    client: Client, pane: Pane, layout: str, folders: Sequence[str], argv: Sequence[str]
) -> list[str]:
    made = [pane.id]
    with contextlib.suppress(TerminalError):  # a window can be too small for them all
        for folder in folders:
            options = ("-dP", "-F", "#{pane_id}", "-t", made[-1], "-c", literal(folder))
            splitting = command("split-window", *options, "--", *argv)
            making_room = command("select-layout", "-t", pane.id, "tiled")
            made.append(
                client.script(pane.socket, splitting, making_room, seconds=_SECONDS).strip()
            )
        client.script(pane.socket, command("select-layout", "-t", pane.id, layout))
    return made[1:]


def swap(client: Client, pane: Pane, other: Pane) -> None:
    client.script(pane.socket, command("swap-pane", "-dZ", "-s", other.id, "-t", pane.id))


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


def session_ids(client: Client, socket: str) -> dict[str, str]:
    listed = client.call(socket, "list-sessions", "-F", template("session_name session_id version"))
    return {as_stored(row[0], row[2]): row[1].lstrip("\\") for row in rows(listed)}
