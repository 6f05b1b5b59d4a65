"""Asking a terminal, at its socket or by its program: with a deadline, and failing as it does."""

import contextlib
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tray.base import processes, sockets
from tray.base.errors import reason
from tray.base.text import plain
from tray.terminal.interface import NoAnswer, NoServer, TerminalError

if TYPE_CHECKING:
    import socket

_MOST_BYTES = 2**26


class Wire:
    def __init__(self, connected: "socket.socket", pid: int | None, deadline: float) -> None:
        self._socket, self._pid, self._deadline = connected, pid, deadline
        self._unread = bytearray()

    @property
    def server(self) -> str:
        """The key of the process at the other end."""
        process = processes.look(self._pid) if self._pid else None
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
def connected(who: str, path: str, seconds: float) -> Iterator[Wire]:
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
            yield Wire(link, peer.pid, deadline)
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
        done = subprocess.run(
            argv, input=b"", capture_output=True, timeout=seconds, cwd=Path.home(), env=environment
        )
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"{who} does not answer") from None
    except OSError as error:
        raise TerminalError(f"{who} cannot be asked: {reason(error)}") from None
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace")
        raise TerminalError(f"{who} says: {plain(said, 200)}")
    return done.stdout
