"""Locks that other processes share."""

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from tray.base import files, paths
from tray.base.errors import Refused, StoreError, reason
from tray.base.waiting import Cancel, poll

_PANE_LOCKS = 251  # panes share a fixed set of lock files, so that the folder cannot grow


@contextmanager
def lock(name: str, seconds: float, busy: str, cancel: Cancel | None = None) -> Iterator[None]:
    """Hold the named lock. The kernel frees it however its holder dies."""
    try:
        folder = files.private_dir(files.private_dir(paths.state_dir()) / "locks")
        descriptor = os.open(folder / name, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise StoreError(f"no lock can be taken: {reason(error)}") from error
    with holding(descriptor, seconds, busy, cancel):
        yield


@contextmanager
def holding(
    descriptor: int, seconds: float, busy: str, cancel: Cancel | None = None
) -> Iterator[None]:
    """Lock an open file, and close it afterwards. Raises Refused(busy) when the time is up."""

    def taken() -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    try:
        if not poll(taken, seconds, cancel=cancel):
            raise Refused(busy)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def pane_lock(pane_pid: int, cancel: Cancel) -> Iterator[None]:
    number = zlib.crc32(str(pane_pid).encode()) % _PANE_LOCKS
    with lock(f"pane-{number}", 30, "another claude-tray is acting on that pane", cancel):
        yield


@contextmanager
def launch_lock(cancel: Cancel) -> Iterator[None]:
    with lock("launch", 900, "another claude-tray is still starting sessions", cancel):
        yield
