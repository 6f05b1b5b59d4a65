"""Locks that other processes share."""

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tray.base import files, paths, processes
from tray.base.errors import Refused, StoreError, reason
from tray.base.waiting import Cancel, poll

_PANE_LOCKS = 251  # panes share a fixed set of lock files, so that the folder cannot grow


@contextmanager
def lock(
    name: str,
    seconds: float,
    busy: str,
    cancel: Cancel | None = None,
    *,
    shared: bool = False,
    state: Path | None = None,
) -> Iterator[None]:
    """Hold the named lock. The kernel frees it however its holder dies."""
    try:
        folder = files.private_dir(files.private_dir(state or paths.state_dir()) / "locks")
        descriptor = os.open(folder / name, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise StoreError(f"no lock can be taken: {reason(error)}") from error
    with holding(descriptor, seconds, busy, cancel, shared=shared):
        yield


@contextmanager
def holding(
    descriptor: int,
    seconds: float,
    busy: str,
    cancel: Cancel | None = None,
    *,
    shared: bool = False,
) -> Iterator[None]:
    """Lock an open file, and close it afterwards. Raises Refused(busy) when the time is up."""

    def taken() -> bool:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    try:
        if not poll(taken, seconds, cancel=cancel):
            raise Refused(busy)
        yield
    finally:
        os.close(descriptor)


def holder_of(name: str, state: Path) -> int | None:
    """The pid that has the named lock of this state folder to itself."""
    path = os.path.realpath(state / "locks" / name)
    return _holder_by_proc(path) if processes.HAS_PROC else _holder_by_open_files(path)


def _holder_by_open_files(path: str) -> int | None:
    """No other kernel names it. Of our own programs that have it open, the oldest came first."""
    try:
        with holding(os.open(path, os.O_RDONLY), 0, "taken", shared=True):
            return None
    except OSError:
        return None
    except Refused:
        ours = (one for one in processes.everyone() if _is_our_program(processes.argv(one.pid)))
        opened = [one for one in ours if processes.has_open(one.pid, path)]
        return max(opened, key=processes.age).pid if opened else None


def _is_our_program(argv: list[str]) -> bool:
    return paths.APP in map(os.path.basename, argv[:3]) or argv[1:3] == ["-m", "tray"]


def _holder_by_proc(path: str) -> int | None:
    with suppress(OSError):
        for line in Path("/proc/locks").read_text().splitlines():
            _, kind, _, mode, pid, *_ = line.split()
            opened = (
                Path("/proc", pid, "fd").glob("*") if (kind, mode) == ("FLOCK", "WRITE") else ()
            )
            if any(os.path.realpath(link) == path for link in opened):
                return int(pid)
    return None


@contextmanager
def pane_lock(pane_pid: int, cancel: Cancel) -> Iterator[None]:
    number = zlib.crc32(str(pane_pid).encode()) % _PANE_LOCKS
    with lock(f"pane-{number}", 30, "another claude-tray is acting on that pane", cancel):
        yield


@contextmanager
def launch_lock(cancel: Cancel) -> Iterator[None]:
    with lock("launch", 900, "another claude-tray is still starting sessions", cancel):
        yield
