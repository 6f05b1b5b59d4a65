"""This module holds what the terminals other than tmux have in common.

`SocketTerminal` is their base class. The rest talks to a terminal, over its socket or by running
its program, with a deadline, and turns every failure into a `TerminalError`. A parameter called
`who` is the terminal's name for those error messages.
"""

import contextlib
import copy
import os
import subprocess
import sys
import time
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from tray.base import desktop_session, processes, sockets, subprocesses
from tray.base.errors import describe_error
from tray.base.processes import Process, shells
from tray.base.text import one_line
from tray.base.waiting import Cancel
from tray.terminal import ttys
from tray.terminal.interface import NoAnswer, NoServer, Terminal, TerminalError
from tray.terminal.panes import (
    Address,
    Capture,
    ExpectedPane,
    Keystroke,
    Pane,
    PaneStart,
    ServerFault,
    ServerList,
    Viewer,
)
from tray.terminal.servers import WatchedServer, list_watched_servers

if TYPE_CHECKING:
    import socket

MAX_ERROR_LENGTH = 200  # how much of a terminal's error message is passed on
_MAX_TIMEOUT_SECONDS = 15  # kept short, since a call cannot be cancelled
_MAX_ANSWER_BYTES = 2**26
_RECEIVE_BYTES = 2**18
_MIN_TIMEOUT_SECONDS = 0.001  # a timeout of 0 would make the socket non-blocking


class SocketTerminal(Terminal):
    """A terminal that is reached at a socket, and sets environment variables in its panes.

    Such a terminal cannot check a pane and act on it in one step. A subclass implements
    `list_panes` and `_socket_and_pane`, and for `Ability.KEY` also `capture` and `_write`.
    """

    variables: ClassVar[tuple[str, ...]]  # the names of the variables that locate a process
    timeout_seconds: float = 2

    def __init__(self) -> None:
        self._watched: dict[str, WatchedServer] = {}  # by socket

    @abstractmethod
    def _socket_and_pane(self, variables: Mapping[str, str], server: str) -> tuple[str, str] | None:
        """Return the socket and the pane id that a process's variables point to, or None.

        `server` is the process key of the terminal program that set them, or empty if unknown.
        """

    def _sockets_to_list(self, known: Collection[Address]) -> Iterable[str]:
        """Yield the socket to list for each known address, possibly with repeats.

        That is the address's own while its server runs, and otherwise its `current_socket`.
        """
        for address in known:
            if processes.by_key(address.server):
                yield address.socket
            else:
                yield self.current_socket(address.socket)

    def _write(self, pane: Pane, data: bytes) -> None:
        """Send the bytes to the pane in one write. `send_key` has already checked its screen."""
        raise self._unable("be typed at")

    def locate(self, process: Process) -> Address | None:
        """Return the address in the variables that the process's terminal program set, or None."""
        variables = ttys.variables_set_by_terminal(process, self.variables)
        if not variables:
            return None
        program = ttys.terminal_program_of(process)
        server = program.process_key if program else ""
        socket_and_pane = self._socket_and_pane(variables, server)
        if socket_and_pane is None:
            return None
        socket, pane_id = socket_and_pane
        return Address(terminal=self.name, socket=socket, server=server, pane=pane_id)

    def may_have_servers(self, known: Collection[Address]) -> bool:
        """Return True if there is any socket to list, whether or not a server listens there."""
        return any(self._sockets_to_list(known))

    def list_servers(self, known: Collection[Address]) -> ServerList:
        """List the servers at the sockets from `_sockets_to_list`, and forget any others.

        A known server that still runs, but whose socket is gone, is reported as a fault.
        """
        self._watched = {
            socket: self._watched.get(socket) or WatchedServer(socket, self.list_panes)
            for socket in sorted(set(self._sockets_to_list(known)))
        }
        server_list = list_watched_servers(self._watched.values())
        unreachable = self._unreachable_servers(known, server_list)
        return server_list._replace(faults=(*server_list.faults, *unreachable))

    def _unreachable_servers(
        self, known: Collection[Address], server_list: ServerList
    ) -> Iterator[ServerFault]:
        """Yield a fault for each known server that still runs, but whose socket leads nowhere."""
        reported_sockets = {*server_list.listings}
        reported_sockets.update(fault.socket for fault in server_list.faults)
        reached_servers = {listing.server for listing in server_list.listings.values()}

        missing_sockets = set()
        for address in known:
            if address.socket in reported_sockets or address.server in reached_servers:
                continue
            if processes.by_key(address.server):
                missing_sockets.add(address.socket)
        for path in sorted(missing_sockets):
            yield ServerFault(path, f"{self.name}'s socket is gone")

    def send_key(
        self, pane: Pane, key: Keystroke | bytes, expected: ExpectedPane, pause: float = 0
    ) -> bool:
        """Capture the pane, and send it the bytes if it is as expected. Returns True if sent.

        Only the expected row, cursor and `no_keystroke_since` are checked, and `pause` is ignored.
        A `Keystroke` raises `Refused`, since it could answer a dialog or submit a prompt.
        """
        if isinstance(key, Keystroke):
            raise self._unable("check a pane and type at it in one step")
        capture = self.capture(pane.socket, [pane.id]).get(pane.id)
        if capture is None or not _has_expected_row_and_cursor(capture, expected):
            return False
        if (
            expected.no_keystroke_since
            and ttys.last_input_time(pane.pid) > expected.no_keystroke_since
        ):
            return False
        self._write(pane, key)
        return True

    def with_long_timeouts(self, seconds: float, cancel: Cancel) -> Self:
        """Return a copy whose timeout is `seconds`, but at most 15 s. `cancel` is ignored."""
        terminal = copy.copy(self)
        terminal.timeout_seconds = min(seconds, _MAX_TIMEOUT_SECONDS)
        return terminal

    def pane_start(self, socket: str) -> PaneStart:
        """Return what a new pane starts, judging by the shell in the server's other panes.

        Each terminal has a setting for its shell, so $SHELL is only the fallback.
        """
        shell = self._shell_in_use(socket) or os.environ.get("SHELL") or "/bin/sh"
        environment = desktop_session.environment_for_terminal()
        environment |= {"TERM": "xterm-256color", **self.hidden_shell_variables}
        return PaneStart(shell, environment=environment, is_login=sys.platform == "darwin")

    def _shell_in_use(self, socket: str) -> str | None:
        """List the server's panes, and return the path of the first interactive shell in them.

        Returns None if there is none, or if the server cannot be asked.
        """
        try:
            panes = self.list_panes(socket).panes.values()
        except TerminalError:
            return None
        for pane in panes:
            is_a_shell = shells.is_interactive_shell(processes.argv(pane.pid))
            if is_a_shell and (executable := processes.executable(pane.pid)):
                return executable
        return None


def viewers_of(panes: Iterable[Pane], in_focus: Collection[str] = ()) -> tuple[Viewer, ...]:
    """Return a stand-in viewer for each pane that is known to have had input.

    None of these terminals lists who is looking, so the kernel's time of the last input is used.
    `has_focus` is True for the pane ids in `in_focus`, and otherwise False, never None.
    """
    viewers = []
    for pane in panes:
        if last_input := int(ttys.last_input_time(pane.pid)):
            viewer = Viewer(
                name="",
                pid=pane.pid,
                last_input=last_input,
                pane=pane.id,
                has_focus=pane.id in in_focus,
            )
            viewers.append(viewer)
    return tuple(viewers)


def _has_expected_row_and_cursor(capture: Capture, expected: ExpectedPane) -> bool:
    """Return True if the capture has the expected row and cursor, where either is given.

    The cursor is compared as a whole, so give both of its coordinates or neither.
    """
    if row := expected.row:
        lines = capture.lines
        line = lines[row.number] if row.number < len(lines) else ""
        row_matches = line == row.text if row.is_whole else line.startswith(row.text)
        if not row_matches:
            return False
    if expected.cursor_x is None and expected.cursor_y is None:
        return True
    return expected.cursor_x == capture.cursor_x and expected.cursor_y == capture.cursor_y


class Connection:
    """An open connection to a terminal's socket, with one deadline for all of its reads.

    Its methods raise OSError or ValueError, which `connect` turns into a `TerminalError`.
    """

    def __init__(self, client: "socket.socket", server_pid: int | None, deadline: float) -> None:
        self._socket = client
        self._server_pid = server_pid
        self._deadline = deadline
        self._unread = bytearray()

    @property
    def server(self) -> str:
        """The process key of the server at the other end; empty if unknown."""
        process = processes.by_pid(self._server_pid) if self._server_pid else None
        return process.key if process else ""

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def read_until(self, end: bytes) -> bytes:
        """Read up to and including `end`, and return what came before it."""
        while end not in self._unread:
            self._receive_more()
        return self.read(self._unread.index(end) + len(end)).removesuffix(end)

    def read(self, size: int) -> bytes:
        """Read exactly `size` bytes."""
        while len(self._unread) < size:
            self._receive_more()
        data = self._unread[:size]
        self._unread = self._unread[size:]
        return bytes(data)

    def _receive_more(self) -> None:
        """Wait for more data, and add it to the buffer of unread bytes.

        Raises TimeoutError at the deadline, ConnectionResetError on a hang-up, and ValueError if
        the answer is too long.
        """
        self._socket.settimeout(max(self._deadline - time.monotonic(), _MIN_TIMEOUT_SECONDS))
        if len(self._unread) > _MAX_ANSWER_BYTES:
            raise ValueError("too long")
        data = self._socket.recv(_RECEIVE_BYTES)
        if not data:
            raise ConnectionResetError
        self._unread += data


@contextlib.contextmanager
def connect(who: str, path: str, seconds: float) -> Iterator[Connection]:
    """Yield a connection to a terminal's socket. A path that starts with "@" is an abstract one.

    Raises `NoServer` if no process of this user listens there, `NoAnswer` on a timeout, and
    `TerminalError` for any other failure. The block also runs inside `parsing_answer`.
    """
    import socket  # noqa: PLC0415 - imported here to keep the hook fast under tmux

    deadline = time.monotonic() + seconds
    try:
        with socket.socket(socket.AF_UNIX) as client, parsing_answer(who):
            client.settimeout(seconds)
            client.connect("\0" + path[1:] if path.startswith("@") else path)
            peer = sockets.peer_of(client, path)
            if (
                not peer.belongs_to_current_user
            ):  # any user can take a name in /tmp, or an abstract one
                raise NoServer(f"{who} is not running at that socket, or belongs to another user")
            yield Connection(client, peer.pid, deadline)
    except (FileNotFoundError, ConnectionRefusedError, PermissionError):
        raise NoServer(f"{who} is not running") from None
    except (TimeoutError, BlockingIOError):
        raise NoAnswer(f"{who} does not answer") from None
    except ConnectionError:
        raise TerminalError(f"{who} hung up") from None
    except OSError as error:
        raise TerminalError(f"{who} cannot be asked: {describe_error(error)}") from None


@contextlib.contextmanager
def parsing_answer(who: str) -> Iterator[None]:
    """Turn the errors from parsing an answer of an unexpected shape into a `TerminalError`."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise TerminalError(f"{who} gave an answer that cannot be read") from None


def run_program(
    who: str, argv: Sequence[str], seconds: float, environment: Mapping[str, str] | None = None
) -> bytes:
    """Run a terminal's command-line program, and return its output.

    Raises `NoAnswer` on a timeout, and `TerminalError` if the program fails or cannot be started.
    """
    try:
        # A server that this starts then holds on to the home folder, not to claude-tray's folder.
        done = subprocesses.run(argv, seconds=seconds, environment=environment, folder=Path.home())
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"{who} does not answer") from None
    except OSError as error:
        raise TerminalError(f"{who} cannot be asked: {describe_error(error)}") from None
    if done.returncode:
        message = (done.stderr or done.stdout).decode(errors="replace")
        raise TerminalError(f"{who} says: {one_line(message, MAX_ERROR_LENGTH)}")
    return done.stdout
