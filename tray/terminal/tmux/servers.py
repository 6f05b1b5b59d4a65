"""The user's tmux servers, listed so that a dead or hung one costs the others nothing."""

import contextlib
import os
import stat
import threading
import time
from collections.abc import Iterable
from typing import NamedTuple

from tray.base import processes
from tray.base.errors import warn_once
from tray.terminal.tmux import client
from tray.terminal.tmux.panes import Listing, list_panes

_RETRY_DEAD_SECONDS = 60
_PROBE_SECONDS = 10
_TRUST_REST_SECONDS = 20


class _Rest(NamedTuple):
    """A server that has used no CPU since it was listed has nothing new to list."""

    server: str
    cpu: int
    since: float

    def holds(self) -> bool:
        process = processes.by_key(self.server)
        if process is None or process.stopped or processes.cpu_used(process.pid) != self.cpu:
            return False
        return time.monotonic() - self.since < _TRUST_REST_SECONDS


def _rest_after(listing: Listing) -> _Rest | None:
    server = next((pane.server for pane in listing.panes.values()), "")
    process = processes.by_key(server)
    cpu = process and processes.cpu_once_asleep(process.pid)
    return _Rest(server, cpu, time.monotonic()) if cpu else None


class Servers:
    def __init__(self) -> None:
        self.listings: dict[str, Listing] = {}  # for a silent server, the last one it gave
        self.silent: dict[str, str] = {}  # socket -> what is wrong
        self._dead: dict[str, tuple[tuple[int, int], float]] = {}
        self._probes: dict[str, threading.Thread] = {}
        self._thawed: set[str] = set()
        self._rests: dict[str, _Rest | None] = {}

    def refresh(self, named: Iterable[str] = ()) -> None:
        """List the servers in the socket folder and those `named`, side by side."""
        sockets = self._sockets(named)
        for known in (self.listings, self.silent, self._dead, self._probes, self._rests):
            for socket in known.keys() - sockets.keys():
                del known[socket]
        due = [item for item in sockets.items() if self._is_due(*item)]
        threads = [threading.Thread(target=self._list, args=item) for item in due[1:]]
        for thread in threads:
            thread.start()
        if due:
            self._list(*due[0])
        for thread in threads:
            thread.join()

    def _sockets(self, named: Iterable[str]) -> dict[str, tuple[int, int]]:
        candidates = []
        with contextlib.suppress(OSError), os.scandir(client.socket_dir()) as entries:
            candidates = sorted(entry.path for entry in entries)
        found: dict[tuple[int, int], tuple[str, tuple[int, int]]] = {}
        for path in [*candidates, *sorted(named)]:
            with contextlib.suppress(OSError, ValueError):
                status = os.stat(path)
                if stat.S_ISSOCK(status.st_mode):
                    birth = status.st_ino, status.st_mtime_ns
                    found.setdefault((status.st_dev, status.st_ino), (path, birth))
        return dict(found.values())

    def _is_due(self, socket: str, birth: tuple[int, int]) -> bool:
        if dead := self._dead.get(socket):
            return dead[0] != birth or time.monotonic() - dead[1] > _RETRY_DEAD_SECONDS
        if rest := self._rests.get(socket):
            return not rest.holds()
        if socket not in self.silent or socket in self._thawed:
            return True
        if socket not in self._probes or not self._probes[socket].is_alive():
            self._probes[socket] = threading.Thread(target=self._probe, args=[socket], daemon=True)
            self._probes[socket].start()
        return False

    def _probe(self, socket: str) -> None:
        try:
            list_panes(socket, timeout=_PROBE_SECONDS)
        except client.NoAnswer:
            return
        except client.TmuxError:
            pass
        self._thawed.add(socket)

    def _list(self, socket: str, birth: tuple[int, int]) -> None:
        self._thawed.discard(socket)
        self._dead.pop(socket, None)
        self._rests.pop(socket, None)
        try:
            last = self.listings.get(socket)
            listing = self.listings[socket] = list_panes(socket, last)
            self._rests[socket] = _rest_after(listing) if listing is last else None
            self.silent.pop(socket, None)
        except client.NoAnswer as error:
            self.silent[socket] = str(error)
        except (client.TmuxError, ValueError) as error:
            if not isinstance(error, client.NoServer):
                warn_once(f"Skipped the tmux server at {socket}: {error}")
            self.listings.pop(socket, None)
            self.silent.pop(socket, None)
            self._dead[socket] = birth, time.monotonic()
