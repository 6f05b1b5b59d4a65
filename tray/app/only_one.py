"""One tray for each user on each machine, with the environment of the present desktop."""

import contextlib
import os
import signal
import sys
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from tray.base import darwin, locks, login, paths, processes, waiting
from tray.base.errors import Refused, StoreError
from tray.base.processes import Process
from tray.setup import instance
from tray.store.notes import Notes
from tray.terminal import is_inside_a_pane


@contextlib.contextmanager
def only_instance(notes: Notes) -> Iterator[None]:
    """Raises Refused if another runs. One that is left from another login is ended first."""
    machine = instance.machine_name()
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_locked(machine, 0.5))
        except Refused:
            if not _end_left_over(instance.noted(notes)):
                raise
            stack.enter_context(_locked(machine, instance.QUIT_SECONDS))
        instance.note_running(notes)
        yield


def start_again_in(desktop: Mapping[str, str]) -> None:
    """As the same process, so that whatever started the tray still knows it."""
    outdated = (*login.VARIABLES, login.OVER_SSH)
    kept = {name: value for name, value in os.environ.items() if name not in outdated}
    os.execve(sys.executable, sys.orig_argv, kept | dict(desktop))


@contextlib.contextmanager
def _locked(machine: str, seconds: float) -> Iterator[None]:
    """In two places, since either may be deleted; and for this machine, as a home can be shared."""
    busy, home = "already running", zlib.crc32(os.fsencode(os.path.expanduser("~")))
    temporary = darwin.temp_dir() or tempfile.gettempdir()
    spare = Path(temporary, f"{paths.APP}-{os.getuid()}-{machine}{home:08x}.lock")
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(StoreError):
            stack.enter_context(locks.lock(f"tray-{machine}", seconds, busy))
        with contextlib.suppress(OSError):
            descriptor = os.open(spare, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            if os.fstat(descriptor).st_uid == os.getuid():
                stack.enter_context(locks.holding(descriptor, seconds, busy))
        yield


def _end_left_over(other: Process | None) -> bool:
    if other is None or is_inside_a_pane():  # whose own variables can be of any age
        return False
    theirs = login.variables_in(processes.environ(other.pid, login.VARIABLES))
    if not login.supersedes(login.variables_in(os.environ), theirs):
        return False
    with contextlib.suppress(OSError):
        os.kill(other.pid, signal.SIGTERM)
    return bool(waiting.poll(lambda: not processes.by_key(other.key), instance.QUIT_SECONDS))
