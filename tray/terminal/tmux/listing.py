"""This module lists tmux servers and their panes, and captures what is on those panes.

`list_panes` and `capture` each ask one server. `Servers` finds all of the user's servers for a
scan, and seldom asks one that is dead or idle, since every call costs a process.
"""

import contextlib
import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from tray.base import processes, sockets
from tray.base.text import version_key
from tray.terminal.interface import NoAnswer, NoServer, TerminalError
from tray.terminal.panes import Address, Capture, Pane, PaneList, ServerFault, ServerList, Viewer
from tray.terminal.servers import PaneLister, WatchedServer, list_watched_servers
from tray.terminal.tmux.client import (
    TIMEOUT,
    Client,
    parse_rows,
    row_format,
    select_rows,
    socket_dir,
    stored_name,
)

# The tmux variables to ask for. `select_rows` needs the first three to differ in length.
_SERVER_FIELDS = "pid version"
_PANE_FIELDS = (
    "pane_id pane_pid session_id session_name window_index pane_index window_name automatic-rename "
    "window_activity pane_in_mode pane_synchronized pane_input_off pane_dead window_panes "
    "window_layout"
)
_VIEWER_FIELDS = "client_name client_pid client_activity pane_id client_flags focus-events"
_CAPTURE_FIELDS = "pane_id pane_width cursor_x cursor_y alternate_on"
_SESSION_ID_INDEX = _PANE_FIELDS.split().index("session_id")
_FLAG_OFF = ("0", "")

_FOCUS_FLAG_VERSION = (3, 3)  # the first release in which a client has a "focused" flag
_CAPTURES_PER_SECOND = 50  # a slow rate, from which the timeout for many panes is worked out
_RETRY_DEAD_SECONDS = 60
_TRUST_IDLE_SECONDS = 60


def list_panes(client: Client, socket: str, seconds: float = TIMEOUT) -> PaneList:
    """List a server's panes and viewers. Raises `NoServer`, `NoAnswer` or another `TerminalError`.

    If the tmux on PATH cannot talk to the server, switch `client` to the server's executable, for
    later calls too, and try again.
    """
    try:
        return _request_listing(client, socket, seconds)
    except (NoAnswer, NoServer):
        raise
    except TerminalError:
        if not client.switch_to_servers_executable(socket):
            raise
    return _request_listing(client, socket, seconds)


def _request_listing(client: Client, socket: str, seconds: float) -> PaneList:
    """Ask the server for its pid, panes and clients in one call."""
    output = client.call(
        socket,
        *("display-message", "-p", row_format(_SERVER_FIELDS), ";"),
        *("list-panes", "-aF", row_format(_PANE_FIELDS), ";"),
        *("list-clients", "-F", row_format(_VIEWER_FIELDS)),
        seconds=seconds,
        partly=True,  # a server with no sessions answers only the first command
    )
    try:
        return _parse_listing(socket, parse_rows(output))
    except ValueError:
        raise TerminalError("tmux gave an answer that cannot be read") from None


def _parse_listing(socket: str, rows: list[list[str]]) -> PaneList:
    """Build a `PaneList` from the rows of a server's answer. Raises ValueError if malformed."""
    ((server_pid, version),) = select_rows(_SERVER_FIELDS, rows)
    process = processes.by_pid(int(server_pid))
    server = process.key if process else ""

    panes = {}
    printed_at = {}
    # Grouped sessions each list the same pane. The oldest session comes last, so its name wins.
    for row in sorted(select_rows(_PANE_FIELDS, rows), key=_session_number, reverse=True):
        (
            pane_id,
            pid,
            _session_id,
            session_name,
            window_index,
            pane_index,
            window_name,
            automatic_rename,
            window_activity,
            in_mode,
            synchronized,
            input_off,
            dead,
            pane_count,
            layout,
        ) = row
        panes[pane_id] = Pane(
            socket=socket,
            server=server,
            id=pane_id,
            pid=int(pid or 0),  # tmux 3.8 gives none for a dead pane
            session=stored_name(session_name, version),
            window=int(window_index),
            number=int(pane_index),
            window_name=None if automatic_rename == "1" else stored_name(window_name, version),
            in_mode=in_mode not in _FLAG_OFF,
            synchronized=synchronized not in _FLAG_OFF,
            input_off=input_off not in _FLAG_OFF,
            dead=dead not in _FLAG_OFF,
            layout="" if pane_count == "1" else layout,
        )
        printed_at[pane_id] = int(window_activity)

    viewers = tuple(_parse_viewer(row, version) for row in select_rows(_VIEWER_FIELDS, rows))
    return PaneList(server=server, panes=panes, printed_at=printed_at, viewers=viewers)


def _session_number(pane_row: list[str]) -> int:
    """Return the number in a pane's session id, such as 3 for "$3". tmux 3.4 escapes the `$`."""
    return int(pane_row[_SESSION_ID_INDEX].lstrip("\\$"))


def _parse_viewer(row: list[str], version: str) -> Viewer:
    """Build a `Viewer` from a row of `_VIEWER_FIELDS`. `version` is the server's."""
    name, pid, activity, pane_id, flags, focus_events = row
    return Viewer(
        name=name,
        pid=int(pid),
        last_input=int(activity),
        pane=pane_id,
        has_focus=_client_has_focus(flags, focus_events == "1", version),
    )


def _client_has_focus(flags: str, has_focus_events: bool, version: str) -> bool | None:
    """Return True if a client's terminal has the focus, or None if tmux cannot know."""
    if version_key(version) < _FOCUS_FLAG_VERSION:
        return None
    if "focused" not in flags.split(","):
        return False
    # A client counts as focused until its terminal reports otherwise, which takes `focus-events`.
    return True if has_focus_events else None


def capture(
    client: Client, socket: str, panes: Collection[str], with_program: bool
) -> dict[str, Capture]:
    """Capture the panes in one call, each with its cursor at that moment. Returns them by id.

    A pane that has vanished is left out.
    """
    variables = f"{_CAPTURE_FIELDS} pane_current_command" if with_program else _CAPTURE_FIELDS
    header = row_format(variables)
    commands = (f"display -pt {pane} '{header}' ; capture-pane -ept {pane}" for pane in panes)
    seconds = TIMEOUT + len(panes) / _CAPTURES_PER_SECOND
    output = client.script(socket, *commands, seconds=seconds, partly=True)

    row_length = len(variables.split()) + 1
    captures = {}
    for row in parse_rows(output):
        if len(row) != row_length:
            continue
        pane_id, width, cursor_x, cursor_y, alternate, *program, after_header = row
        screen = after_header[1:]  # without the newline that ends the header
        if pane_id in panes and screen:
            captures[pane_id] = Capture(
                text=screen,
                width=int(width),
                cursor_x=int(cursor_x),
                cursor_y=int(cursor_y),
                alternate=alternate == "1",
                program=program[0] if with_program else "",
            )
    return captures


class _Socket(NamedTuple):
    """A socket file, which is not equal to an earlier one at the same path."""

    path: str
    inode: int
    modified_ns: int


class Servers:
    """The user's tmux servers, whose listings are kept from one scan to the next."""

    def __init__(self, list_panes: PaneLister) -> None:
        self._list_panes = list_panes
        self._servers: dict[_Socket, _TmuxServer] = {}

    def list_servers(self, known: Collection[Address]) -> ServerList:
        """List the servers in tmux's socket folder, and those at the `known` addresses.

        An idle server's last listing is reused for up to 60 s. A known server that still runs, but
        that no socket leads to, is reported as a fault.
        """
        self._servers = {
            socket: self._servers.get(socket) or _TmuxServer(socket.path, self._list_panes)
            for socket in _find_sockets({address.socket for address in known})
        }
        server_list = list_watched_servers(self._servers.values())
        unreachable = _unreachable_servers(known, server_list)
        return server_list._replace(faults=(*server_list.faults, *unreachable))


class _TmuxServer(WatchedServer):
    """A watched tmux server, which is seldom listed while it is dead or idle."""

    _asked_at = float("-inf")
    _is_dead = False
    _idle_cpu_time: int | None = None  # the server's CPU time after a listing with no change

    def is_due(self) -> bool:
        """Return True if this scan should list the server, and probe it in the background if hung.

        A dead or idle server is due every 60 s, a hung one never, and any other always.
        """
        seconds_since_asked = time.monotonic() - self._asked_at
        if self._is_dead:
            return seconds_since_asked > _RETRY_DEAD_SECONDS
        if not super().is_due():
            return False
        return seconds_since_asked > _TRUST_IDLE_SECONDS or not self._has_stayed_idle()

    def refresh(self) -> None:
        """List the server, and note whether it is dead or idle."""
        previous = self.listing
        self._asked_at = time.monotonic()
        self._idle_cpu_time = None
        self._is_dead = False  # a listing that raises has not shown the server to be dead

        super().refresh()

        self._is_dead = not (self.listing or self.fault)
        if previous and self.listing == previous and not self.fault:
            process = processes.by_key(previous.server)
            if process:
                self._idle_cpu_time = processes.cpu_once_asleep(process.pid)

    def _has_stayed_idle(self) -> bool:
        """Return True if the server has used no CPU since a listing that showed no change.

        Such a server has nothing new. One that is stopped by a signal does not count as idle.
        """
        if self.listing is None or self._idle_cpu_time is None:
            return False
        process = processes.by_key(self.listing.server)
        if process is None or process.stopped:
            return False
        return processes.cpu_used(process.pid) == self._idle_cpu_time


def _find_sockets(known_paths: Iterable[str]) -> list[_Socket]:
    """Return the sockets in tmux's socket folder and at `known_paths`, each under one path only."""
    in_folder = []
    with contextlib.suppress(OSError), os.scandir(socket_dir()) as entries:
        in_folder = sorted(entry.path for entry in entries)

    by_file_id: dict[tuple[int, int], _Socket] = {}
    for path in [*in_folder, *sorted(known_paths)]:
        with contextlib.suppress(OSError, ValueError):
            status = os.stat(path)
            if stat.S_ISSOCK(status.st_mode):
                socket = _Socket(path, status.st_ino, status.st_mtime_ns)
                by_file_id.setdefault((status.st_dev, status.st_ino), socket)
    return list(by_file_id.values())


def _unreachable_servers(
    known: Collection[Address], server_list: ServerList
) -> Iterator[ServerFault]:
    """Yield a fault for each known server of this user that runs, but that no socket has led to.

    A server that already has a fault in `server_list` is skipped.
    """
    reached = {listing.server for listing in server_list.listings.values()}
    for socket, server in sorted({(address.socket, address.server) for address in known}):
        if server in reached or server_list.fault_cause(socket, server):
            continue
        process = processes.by_key(server)
        if process and processes.belongs_to_current_user(
            process.pid
        ):  # after `su`, the server is another user's
            yield ServerFault(socket, _why_unreachable(socket, process.pid), server)


def _why_unreachable(socket: str, pid: int) -> str:
    """Return a message that says why the socket does not lead to the server with this pid."""
    listener = sockets.listener_at(socket)
    if listener is None:
        return f"tmux's socket is gone (`kill -USR1 {pid}` makes tmux create it again)"
    if listener.pid not in (None, pid):
        return f"another server has taken the socket of the tmux with pid {pid}"
    return "tmux cannot be asked"
