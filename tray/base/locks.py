"""This module provides file locks, which keep claude-tray processes from acting at once."""

import fcntl
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from tray.base import files, paths
from tray.base.errors import Refused, StoreError, describe_error
from tray.base.waiting import Cancel, poll

_PANE_LOCK_COUNT = 251  # panes share a fixed set of lock files, so that the folder cannot grow
_PANE_WAIT_SECONDS = 30
_LAUNCH_WAIT_SECONDS = 900


@contextmanager
def lock(
    name: str, seconds: float, busy_message: str, cancel: Cancel | None = None
) -> Iterator[None]:
    """Hold the lock file `name` in the state folder's `locks/`, waiting up to `seconds` for it.

    Raises Refused with `busy_message` when the time is up, Cancelled on `cancel`, and StoreError if
    the file cannot be created or opened. The kernel releases the lock even if its holder is killed.
    """
    try:
        folder = files.ensure_private_dir(files.ensure_private_dir(paths.state_dir()) / "locks")
        descriptor = os.open(folder / name, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise StoreError(f"no lock can be taken: {describe_error(error)}") from error
    with lock_descriptor(descriptor, seconds=seconds, busy_message=busy_message, cancel=cancel):
        yield


@contextmanager
def lock_descriptor(
    descriptor: int, seconds: float, busy_message: str, cancel: Cancel | None = None
) -> Iterator[None]:
    """Hold a lock on an open file, waiting up to `seconds` for it, and close the file afterwards.

    Raises Refused with `busy_message` when the time is up, and Cancelled on `cancel`. The file is
    closed in those cases too.
    """

    def try_to_lock() -> bool:
        """Take the lock without waiting. Return False if it is held elsewhere."""
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    try:
        if not poll(try_to_lock, seconds, cancel=cancel):
            raise Refused(busy_message)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def pane_lock(pane_pid: int, cancel: Cancel) -> Iterator[None]:
    """Hold the lock for acting on the pane with this process, waiting up to 30 s for it.

    Raises as `lock` does. Two panes can share a lock file, so do not hold two of these at once.
    """
    number = zlib.crc32(str(pane_pid).encode()) % _PANE_LOCK_COUNT
    busy_message = "claude-tray is already doing something in that pane"
    with lock(
        f"pane-{number}", seconds=_PANE_WAIT_SECONDS, busy_message=busy_message, cancel=cancel
    ):
        yield


@contextmanager
def launch_lock(cancel: Cancel) -> Iterator[None]:
    """Hold the one lock for starting sessions, waiting up to 15 min. Raises as `lock` does."""
    busy_message = "claude-tray is still starting other sessions"
    with lock("launch", seconds=_LAUNCH_WAIT_SECONDS, busy_message=busy_message, cancel=cancel):
        yield
