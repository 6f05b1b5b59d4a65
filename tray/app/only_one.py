"""One tray for each user on each machine, with the environment of the present desktop."""

import contextlib
import os
import signal
import sys
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from tray.base import identity, locks, login, paths, processes, waiting
from tray.base.errors import Refused, StoreError
from tray.store.notes import Notes
from tray.terminal import is_inside_a_pane

_QUIT_SECONDS = 90  # it finishes what is under way


@contextlib.contextmanager
def only_instance(notes: Notes) -> Iterator[None]:
    """Raises Refused if another runs. One that is left from another login is ended first."""
    machine = _machine()
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_locked(machine, 0.5))
        except Refused:
            if not _end_left_over(notes.get(f"tray {machine}")):
                raise
            stack.enter_context(_locked(machine, _QUIT_SECONDS))
        me = processes.look(os.getpid())
        notes.put(f"tray {machine}", me and me.key)
        yield


def is_running(notes: Notes) -> bool:
    key = notes.get(f"tray {_machine()}")
    return isinstance(key, str) and processes.by_key(key) is not None


def _machine() -> str:
    return identity.this_machine().partition(" ")[0]


def start_again_in(desktop: Mapping[str, str]) -> None:
    """As the same process, so that whatever started the tray still knows it."""
    outdated = (*login.VARIABLES, login.OVER_SSH)
    kept = {name: value for name, value in os.environ.items() if name not in outdated}
    os.execve(sys.executable, sys.orig_argv, kept | dict(desktop))


@contextlib.contextmanager
def _locked(machine: str, seconds: float) -> Iterator[None]:
    """In two places, since either may be deleted; and for this machine, as a home can be shared."""
    busy, home = "already running", zlib.crc32(os.fsencode(os.path.expanduser("~")))
    spare = Path(tempfile.gettempdir(), f"{paths.APP}-{os.getuid()}-{machine}{home:08x}.lock")
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(StoreError):
            stack.enter_context(locks.lock(f"tray-{machine}", seconds, busy))
            # An earlier release takes this one for itself.
            stack.enter_context(locks.lock("tray", seconds, busy, shared=True))
        with contextlib.suppress(OSError):
            descriptor = os.open(spare, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            if os.fstat(descriptor).st_uid == os.getuid():
                stack.enter_context(locks.holding(descriptor, seconds, busy))
        yield


def _end_left_over(key: object) -> bool:
    other = processes.by_key(key) if isinstance(key, str) else None
    if other is None or is_inside_a_pane():  # whose own variables can be of any age
        return False
    theirs = login.variables_in(processes.environ(other.pid, login.VARIABLES))
    if not login.supersedes(login.variables_in(os.environ), theirs):
        return False
    with contextlib.suppress(OSError):
        os.kill(other.pid, signal.SIGTERM)
    return bool(waiting.poll(lambda: not processes.by_key(other.key), _QUIT_SECONDS))
