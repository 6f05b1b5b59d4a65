"""What the terminals beyond tmux share. None of them can check a pane and act in one step.

Asking a terminal, at its socket or by its program: with a deadline, and failing as it does.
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
from tray.base.errors import reason
from tray.base.processes import Process, shells
from tray.base.text import plain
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
from tray.terminal.servers import WatchedServer, server_list_of

if TYPE_CHECKING:
    import socket

_MOST_BYTES = 2**26


_MOST_PATIENCE_SECONDS = 15  # a call cannot be cancelled


class Connection:
    def __init__(self, connected: "socket.socket", pid: int | None, deadline: float) -> None:
        self._socket, self._pid, self._deadline = connected, pid, deadline
        self._unread = bytearray()

    @property
    def server(self) -> str:
        """The key of the process at the other end."""
        process = processes.by_pid(self._pid) if self._pid else None
        return process.key if process else ""

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def read_until(self, end: bytes) -> bytes:
        while end not in self._unread:
            self._read_on()
        return self.read(self._unread.index(end) + len(end)).removesuffix(end)

    def read(self, size: int) -> bytes:
        while len(self._unread) < size:
            self._read_on()
        data, self._unread = self._unread[:size], self._unread[size:]
        return bytes(data)

    def _read_on(self) -> None:
        self._socket.settimeout(max(self._deadline - time.monotonic(), 0.001))
        if len(self._unread) > _MOST_BYTES:
            raise ValueError("too long")
        if not (data := self._socket.recv(2**18)):
            raise ConnectionResetError
        self._unread += data


@contextlib.contextmanager
def connected(who: str, path: str, seconds: float) -> Iterator[Connection]:
    """Answers can be taken apart inside, as in `reading`."""
    import socket  # noqa: PLC0415 - the hook in tmux is spared it

    deadline = time.monotonic() + seconds
    try:
        with socket.socket(socket.AF_UNIX) as link, reading(who):
            link.settimeout(seconds)
            link.connect("\0" + path[1:] if path.startswith("@") else path)
            peer = sockets.peer_of(link, path)
            if not peer.is_ours:  # anyone can take a name in /tmp, or an abstract one
                raise NoServer(f"no {who} of yours listens there")
            yield Connection(link, peer.pid, deadline)
    except (FileNotFoundError, ConnectionRefusedError, PermissionError):
        raise NoServer(f"{who} is not running") from None
    except (TimeoutError, BlockingIOError):
        raise NoAnswer(f"{who} does not answer") from None
    except ConnectionError:
        raise TerminalError(f"{who} hung up") from None
    except OSError as error:
        raise TerminalError(f"{who} cannot be asked: {reason(error)}") from None


@contextlib.contextmanager
def reading(who: str) -> Iterator[None]:
    """An answer of another shape than was expected is the terminal's error."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise TerminalError(f"{who} gave an answer that cannot be read") from None


def output_of(
    who: str, argv: Sequence[str], seconds: float, environment: Mapping[str, str] | None = None
) -> bytes:
    """In the home folder, which a server that it starts then holds on to in place of ours."""
    try:
        done = subprocesses.run(argv, seconds=seconds, environment=environment, folder=Path.home())
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"{who} does not answer") from None
    except OSError as error:
        raise TerminalError(f"{who} cannot be asked: {reason(error)}") from None
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace")
        raise TerminalError(f"{who} says: {plain(said, 200)}")
    return done.stdout


class SocketTerminal(Terminal):
    variables: ClassVar[tuple[str, ...]]  # that say where a process runs
    seconds: float = 2

    def __init__(self) -> None:
        self._watched: dict[str, WatchedServer] = {}

    @abstractmethod
    def _socket_and_pane(self, given: Mapping[str, str], owner: str) -> tuple[str, str] | None:
        """From its `variables`, and the key of the process that set them."""

    def _sockets(self, known: Collection[Address]) -> Iterable[str]:
        return (
            one.socket if processes.by_key(one.server) else self.socket_for(one.socket)
            for one in known
        )

    def _write(self, pane: Pane, data: bytes) -> None:
        raise self._unable("be typed at")

    def locate(self, process: Process) -> Address | None:
        if not (given := ttys.own_variables(process, self.variables)):
            return None
        owner = ttys.terminal_program_of(process)
        server = owner.key if owner else ""
        found = self._socket_and_pane(given, server)
        return found and Address(self.name, found[0], server, found[1])

    def may_run(self, known: Collection[Address]) -> bool:
        return any(self._sockets(known))

    def list_servers(self, known: Collection[Address]) -> ServerList:
        self._watched = {
            socket: self._watched.get(socket) or WatchedServer(socket, self.list_panes)
            for socket in sorted(set(self._sockets(known)))
        }
        found = server_list_of(self._watched.values())
        return found._replace(troubles=(*found.troubles, *self._cut_off(known, found)))

    def press(
        self, pane: Pane, key: Keystroke | bytes, expected: ExpectedPane, pause: float = 0
    ) -> bool:
        if isinstance(key, Keystroke):  # which can answer a dialog, or submit a prompt
            raise self._unable("check a pane and type at it in one step")
        capture = self.capture(pane.socket, [pane.id]).get(pane.id)
        if capture is None or not _fits(capture, expected):
            return False
        if expected.no_key_since and ttys.last_read(pane.pid) > expected.no_key_since:
            return False
        self._write(pane, key)
        return True

    def with_long_timeouts(self, seconds: float, cancel: Cancel) -> Self:
        terminal = copy.copy(self)
        terminal.seconds = min(seconds, _MOST_PATIENCE_SECONDS)
        return terminal

    def pane_start(self, socket: str) -> PaneStart:
        """Each has a setting of its own for the shell, and its other panes show which that is."""
        shell = os.environ.get("SHELL") or "/bin/sh"
        with contextlib.suppress(TerminalError):
            pids = (pane.pid for pane in self.list_panes(socket).panes.values())
            running = (pid for pid in pids if shells.is_interactive_shell(processes.argv(pid)))
            shell = next(filter(None, map(processes.executable, running)), shell)
        environment = desktop_session.environment_for_terminal()
        environment |= {"TERM": "xterm-256color", **self.out_of_sight}
        return PaneStart(shell, environment=environment, is_login=sys.platform == "darwin")

    def _cut_off(self, known: Collection[Address], found: ServerList) -> Iterator[ServerFault]:
        """The servers that are known to live, and whose socket leads nowhere."""
        told = {*found.listings, *(trouble.socket for trouble in found.troubles)}
        reached = {listing.server for listing in found.listings.values()}
        lost = (one for one in known if one.socket not in told and one.server not in reached)
        for path in sorted({one.socket for one in lost if processes.by_key(one.server)}):
            yield ServerFault(path, f"{self.name}'s socket is gone")


def viewers_of(panes: Iterable[Pane], in_focus: Collection[str] = ()) -> tuple[Viewer, ...]:
    """None lists who is looking, so the kernel's date of a pane's last input stands in."""
    dated = ((pane, int(ttys.last_read(pane.pid))) for pane in panes)
    return tuple(Viewer("", p.pid, at, p.id, p.id in in_focus) for p, at in dated if at)


def _fits(capture: Capture, expected: ExpectedPane) -> bool:
    lines, row = capture.lines, expected.row
    if row:
        line = lines[row.number] if row.number < len(lines) else ""
        if not (line == row.text if row.is_whole else line.startswith(row.text)):
            return False
    wanted = expected.cursor_x, expected.cursor_y
    return wanted in ((None, None), (capture.cursor_x, capture.cursor_y))
