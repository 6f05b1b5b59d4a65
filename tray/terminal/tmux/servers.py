"""The user's tmux servers, listed so that a dead or resting one costs next to nothing."""

import contextlib
import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from tray.base import processes, sockets
from tray.terminal.panes import Address, Listing, Survey, Trouble
from tray.terminal.tmux.client import socket_dir
from tray.terminal.watched import Watched, survey_of

_RETRY_DEAD_SECONDS = 60
_TRUST_REST_SECONDS = 20


class _Socket(NamedTuple):
    path: str
    birth: tuple[int, int]  # tells it from an earlier one at that path


class Servers:
    def __init__(self, list_panes: Callable[[str, float | None], Listing]) -> None:
        self._list_panes = list_panes
        self._servers: dict[_Socket, _Server] = {}

    def survey(self, known: Collection[Address]) -> Survey:
        self._servers = {
            socket: self._servers.get(socket) or _Server(socket.path, self._list_panes)
            for socket in _sockets({address.socket for address in known})
        }
        found = survey_of(self._servers.values())
        return found._replace(troubles=(*found.troubles, *_cut_off(known, found)))


class _Server(Watched):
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


def _cut_off(known: Collection[Address], found: Survey) -> Iterator[Trouble]:
    """The servers that are known to live, and that no socket has led to."""
    reached = {listing.server for listing in found.listings.values()}
    for socket, server in sorted({(one.socket, one.server) for one in known}):
        is_told = server in reached or found.trouble_with(socket, server)
        process = None if is_told else processes.by_key(server)
        if process and processes.is_ours(process.pid):  # after `su` it is another user's
            yield Trouble(socket, _why_cut_off(socket, process.pid), server)


def _why_cut_off(socket: str, pid: int) -> str:
    listener = sockets.listener_at(socket)
    if listener is None:
        return f"tmux's socket is gone (`kill -USR1 {pid}` makes it anew)"
    if listener.pid not in (None, pid):
        return f"another server has taken the socket of the tmux with pid {pid}"
    return "tmux cannot be asked"
