"""The user's tmux servers, listed so that a dead or resting one costs next to nothing.

What panes a server has, and what is on them.
"""

import contextlib
import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from tray.base import processes, sockets
from tray.base.text import version_key
from tray.terminal.interface import NoAnswer, NoServer, TerminalError
from tray.terminal.panes import Address, Capture, Pane, PaneList, ServerFault, ServerList, Viewer
from tray.terminal.servers import WatchedServer, server_list_of
from tray.terminal.tmux.client import (
    TIMEOUT,
    Client,
    as_stored,
    rows,
    rows_of,
    socket_dir,
    template,
)

_SERVER = "pid version"
_PANE = (
    "pane_id pane_pid session_id session_name window_index pane_index window_name automatic-rename "
    "window_activity pane_in_mode pane_synchronized pane_input_off pane_dead window_layout"
)
_VIEWER = "client_name client_pid client_activity pane_id client_flags focus-events"
_CAPTURE = "pane_id pane_width cursor_x cursor_y alternate_on"


_RETRY_DEAD_SECONDS = 60
_TRUST_REST_SECONDS = 20


def list_panes(client: Client, socket: str, seconds: float = TIMEOUT) -> PaneList:
    try:
        return _list(client, socket, seconds)
    except (NoAnswer, NoServer):
        raise
    except TerminalError:
        if not client.use_the_servers_program(socket):
            raise
    return _list(client, socket, seconds)


def _list(client: Client, socket: str, seconds: float) -> PaneList:
    output = client.call(
        socket,
        *("display-message", "-p", template(_SERVER), ";"),
        *("list-panes", "-aF", template(_PANE), ";"),
        *("list-clients", "-F", template(_VIEWER)),
        seconds=seconds,
        partly=True,  # a server with no sessions answers only the first
    )
    try:
        return _listing(socket, rows(output))
    except ValueError:
        raise TerminalError("tmux gave an answer that cannot be read") from None


def _listing(socket: str, answer: list[list[str]]) -> PaneList:
    ((server_pid, version),) = rows_of(_SERVER, answer)
    process = processes.by_pid(int(server_pid))
    server, panes, printed_at = process.key if process else "", {}, {}
    # Grouped sessions list a pane once each. The oldest session comes last, and names it.
    for row in sorted(rows_of(_PANE, answer), key=lambda row: -int(row[2].lstrip("\\$"))):
        pane, pid, _, session, window, number, name, is_automatic, activity, *flags, layout = row
        in_mode, synchronized, input_off, dead = (flag not in ("0", "") for flag in flags)
        panes[pane] = Pane(
            socket,
            server,
            pane,
            int(pid),
            as_stored(session, version),
            int(window),
            int(number),
            None if is_automatic == "1" else as_stored(name, version),
            in_mode,
            synchronized,
            input_off,
            dead,
            layout=layout if layout.endswith(("]", "}")) else "",
        )
        printed_at[pane] = int(activity)
    viewers = (
        Viewer(name, int(pid), int(at), pane, _has_focus(flags, is_told == "1", version))
        for name, pid, at, pane, flags, is_told in rows_of(_VIEWER, answer)
    )
    return PaneList(server, panes, printed_at, tuple(viewers))


def _has_focus(flags: str, is_told: bool, version: str) -> bool | None:
    """A client counts as focused until its terminal says otherwise. Before 3.3 there is no flag."""
    if version_key(version) < (3, 3):
        return None
    return (is_told or None) if "focused" in flags.split(",") else False


def capture(
    client: Client, socket: str, panes: Collection[str], with_program: bool
) -> dict[str, Capture]:
    """Each screen with its cursor at that moment."""
    variables = f"{_CAPTURE} pane_current_command" if with_program else _CAPTURE
    header = template(variables)
    commands = (f"display -pt {pane} '{header}' ; capture-pane -ept {pane}" for pane in panes)
    output = client.script(socket, *commands, seconds=TIMEOUT + len(panes) / 50, partly=True)
    whole = (row for row in rows(output) if len(row) == len(variables.split()) + 1)
    return {
        pane: Capture(text[1:], int(width), int(x), int(y), alternate == "1", *program)
        for pane, width, x, y, alternate, *program, text in whole
        if pane in panes and text[1:]
    }


class _Socket(NamedTuple):
    path: str
    birth: tuple[int, int]  # tells it from an earlier one at that path


class Servers:
    def __init__(self, list_panes: Callable[[str, float | None], PaneList]) -> None:
        self._list_panes = list_panes
        self._servers: dict[_Socket, _Server] = {}

    def list_servers(self, known: Collection[Address]) -> ServerList:
        self._servers = {
            socket: self._servers.get(socket) or _Server(socket.path, self._list_panes)
            for socket in _sockets({address.socket for address in known})
        }
        found = server_list_of(self._servers.values())
        return found._replace(troubles=(*found.troubles, *_cut_off(known, found)))


class _Server(WatchedServer):
    """Asking costs a process, so one that is dead or at rest is seldom asked."""

    _asked_at = float("-inf")
    _is_dead = False
    _cpu_at_rest: int | None = None

    def is_due(self) -> bool:
        since_asked = time.monotonic() - self._asked_at
        if self._is_dead:
            return since_asked > _RETRY_DEAD_SECONDS
        return super().is_due() and (since_asked > _TRUST_REST_SECONDS or not self._has_rested())

    def refresh(self) -> None:
        last, self._asked_at, self._cpu_at_rest = self.listing, time.monotonic(), None
        self._is_dead = False  # a listing that raises has not shown the server to be dead
        super().refresh()
        self._is_dead = not (self.listing or self.trouble)
        is_unchanged = last and self.listing == last and not self.trouble
        if last and is_unchanged and (process := processes.by_key(last.server)):
            self._cpu_at_rest = processes.cpu_once_asleep(process.pid)

    def _has_rested(self) -> bool:
        """A server that has used no CPU since it was listed has nothing new to list."""
        if self.listing is None or self._cpu_at_rest is None:
            return False
        process = processes.by_key(self.listing.server)
        is_asleep = process is not None and not process.stopped
        return bool(process and is_asleep and processes.cpu_used(process.pid) == self._cpu_at_rest)


def _sockets(named: Iterable[str]) -> list[_Socket]:
    """Those in the socket folder and the `named` ones, each under one name."""
    in_folder = []
    with contextlib.suppress(OSError), os.scandir(socket_dir()) as entries:
        in_folder = sorted(entry.path for entry in entries)
    found: dict[tuple[int, int], _Socket] = {}
    for path in [*in_folder, *sorted(named)]:
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(path)
            if stat.S_ISSOCK(status.st_mode):
                socket = _Socket(path, (status.st_ino, status.st_mtime_ns))
                found.setdefault((status.st_dev, status.st_ino), socket)
    return list(found.values())


def _cut_off(known: Collection[Address], found: ServerList) -> Iterator[ServerFault]:
    """The servers that are known to live, and that no socket has led to."""
    reached = {listing.server for listing in found.listings.values()}
    for socket, server in sorted({(one.socket, one.server) for one in known}):
        is_told = server in reached or found.trouble_with(socket, server)
        process = None if is_told else processes.by_key(server)
        if process and processes.is_ours(process.pid):  # after `su` it is another user's
            yield ServerFault(socket, _why_cut_off(socket, process.pid), server)


def _why_cut_off(socket: str, pid: int) -> str:
    listener = sockets.listener_at(socket)
    if listener is None:
        return f"tmux's socket is gone (`kill -USR1 {pid}` makes it anew)"
    if listener.pid not in (None, pid):
        return f"another server has taken the socket of the tmux with pid {pid}"
    return "tmux cannot be asked"
