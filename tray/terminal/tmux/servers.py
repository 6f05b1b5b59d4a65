"""The user's tmux servers, listed so that a dead or hung one costs the others nothing."""

import contextlib
import os
import stat
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from tray.base import processes, sockets
from tray.terminal.interface import NoAnswer, NoServer, TerminalError
from tray.terminal.panes import Address, Listing, Survey, Trouble
from tray.terminal.tmux.client import Client, socket_dir
from tray.terminal.tmux.reading import list_panes

_RETRY_DEAD_SECONDS = 60
_PROBE_SECONDS = 10
_TRUST_REST_SECONDS = 20


class _Socket(NamedTuple):
    path: str
    birth: tuple[int, int]  # tells it from an earlier one at that path


class Servers:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._servers: dict[_Socket, _Server] = {}

    def survey(self, known: Collection[Address]) -> Survey:
        self._servers = {
            socket: self._servers.get(socket) or _Server(self._client, socket.path)
            for socket in _sockets({address.socket for address in known})
        }
        servers = self._servers.values()
        _refresh_side_by_side([server for server in servers if server.is_due()])
        found = Survey(
            {server.socket: server.listing for server in servers if server.listing},
            tuple(Trouble(server.socket, server.trouble) for server in servers if server.trouble),
        )
        return found._replace(troubles=(*found.troubles, *_cut_off(known, found)))


class _Server:
    def __init__(self, client: Client, socket: str) -> None:
        self.socket = socket
        self.listing: Listing | None = None
        self.trouble: str | None = None
        self._client = client
        self._asked_at = 0.0
        self._is_dead = self._is_hung = False
        self._cpu_at_rest: int | None = None
        self._probe: threading.Thread | None = None

    def is_due(self) -> bool:
        since_asked = time.monotonic() - self._asked_at
        if self._is_dead:
            return since_asked > _RETRY_DEAD_SECONDS
        if self._is_hung:
            self._keep_probing()
            return False
        return since_asked > _TRUST_REST_SECONDS or not self._has_rested()

    def refresh(self) -> None:
        last, self._asked_at = self.listing, time.monotonic()
        self._is_dead, self._cpu_at_rest, self.trouble = False, None, None
        try:
            self.listing = list_panes(self._client, self.socket)
        except NoAnswer as error:
            self._is_hung, self.trouble = True, str(error)
        except NoServer:
            self._is_dead, self.listing = True, None
        except TerminalError as error:
            self.listing, self.trouble = None, str(error)
        else:
            if self.listing == last and (process := processes.by_key(self.listing.server)):
                self._cpu_at_rest = processes.cpu_once_asleep(process.pid)

    def _has_rested(self) -> bool:
        """A server that has used no CPU since it was listed has nothing new to list."""
        if self.listing is None or self._cpu_at_rest is None:
            return False
        process = processes.by_key(self.listing.server)
        is_asleep = process is not None and not process.stopped
        return bool(process and is_asleep and processes.cpu_used(process.pid) == self._cpu_at_rest)

    def _keep_probing(self) -> None:
        def probe() -> None:
            try:
                list_panes(self._client, self.socket, _PROBE_SECONDS)
            except NoAnswer:
                return
            except TerminalError:
                pass
            self._is_hung = False

        if self._probe is None or not self._probe.is_alive():
            self._probe = threading.Thread(target=probe, daemon=True)
            self._probe.start()


def _refresh_side_by_side(servers: list[_Server]) -> None:
    threads = [threading.Thread(target=server.refresh) for server in servers[1:]]
    for thread in threads:
        thread.start()
    if servers:
        servers[0].refresh()
    for thread in threads:
        thread.join()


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
