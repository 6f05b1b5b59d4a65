"""One tray for each user on each machine, with the environment of the present desktop.

This user's running tray, as a command finds, starts, wakes and ends it.

Noticing that claude-tray was installed again under the running tray.
"""

import asyncio
import contextlib
import os
import signal
import sys
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from tray.base import desktop_session, locks, macos, paths, processes, this_computer, waiting
from tray.base.errors import Failed, Refused, StoreError
from tray.base.processes import Process
from tray.store.table import Notes
from tray.terminal import is_inside_a_pane
from tray.terminal.windows.opening import OF_OUR_OWN_PANE

POKE = signal.SIGURG  # ignored by default, so it cannot end a tray that is still starting
QUIT_SECONDS = 90  # it finishes what is under way
_START_SECONDS = 20


_SETTLED_SECONDS = 3  # an installer writes its files one by one


def machine_name() -> str:
    return this_computer.machine_id().partition(" ")[0]


def note_running(notes: Notes) -> None:
    """That this process is the tray."""
    me = processes.by_pid(os.getpid())
    notes.put(f"tray {machine_name()}", me and me.key)


def noted(notes: Notes) -> Process | None:
    """Return the process of the running tray, or None."""
    key = notes.get(f"tray {machine_name()}")
    return processes.by_key(key) if isinstance(key, str) else None


def poke(notes: Notes) -> None:
    """Have it look at the store, and at its own installation."""
    if tray := noted(notes):
        with contextlib.suppress(OSError):
            os.kill(tray.pid, POKE)


def quit_tray(notes: Notes, tray: Process) -> None:
    """SIGINT may be ignored, and SIGTERM alone may mean a logout. So a note goes with it."""
    notes.put("quit", tray.key)
    with contextlib.suppress(ProcessLookupError):
        os.kill(tray.pid, signal.SIGTERM)
    if not waiting.poll(lambda: not processes.by_key(tray.key), QUIT_SECONDS):
        raise Failed(f"the tray (pid {tray.pid}) has not ended after {QUIT_SECONDS} s")


def was_told_to_quit(notes: Notes) -> bool:
    me = processes.by_pid(os.getpid())
    return me is not None and notes.get("quit") == me.key


def start(notes: Notes) -> None:
    """Start the tray in the background, and wait until it runs."""
    kept = {name: value for name, value in os.environ.items() if name not in OF_OUR_OWN_PANE}
    desktop_session.start_program([*paths.own_command(), "run"], kept)
    if not waiting.poll(lambda: noted(notes), _START_SECONDS):
        raise Failed(f"the tray did not start; to see why, run: {paths.APP} run")


@contextlib.contextmanager
def only_instance(notes: Notes) -> Iterator[None]:
    """Raises Refused if another runs. One that is left from another login is ended first."""
    machine = machine_name()
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_locked(machine, 0.5))
        except Refused:
            if not _end_left_over(noted(notes)):
                raise
            stack.enter_context(_locked(machine, QUIT_SECONDS))
        note_running(notes)
        yield


def start_again_in(desktop: Mapping[str, str]) -> None:
    """As the same process, so that whatever started the tray still knows it."""
    outdated = (*desktop_session.LOGIN_VARIABLES, desktop_session.OVER_SSH)
    kept = {name: value for name, value in os.environ.items() if name not in outdated}
    os.execve(sys.executable, sys.orig_argv, kept | dict(desktop))


@contextlib.contextmanager
def _locked(machine: str, seconds: float) -> Iterator[None]:
    """In two places, since either may be deleted; and for this machine, as a home can be shared."""
    busy, home = "already running", zlib.crc32(os.fsencode(os.path.expanduser("~")))
    temporary = macos.temp_dir() or tempfile.gettempdir()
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
    theirs = desktop_session.login_variables_in(
        processes.environ(other.pid, desktop_session.LOGIN_VARIABLES)
    )
    if not desktop_session.is_newer_login(desktop_session.login_variables_in(os.environ), theirs):
        return False
    with contextlib.suppress(OSError):
        os.kill(other.pid, signal.SIGTERM)
    return bool(waiting.poll(lambda: not processes.by_key(other.key), QUIT_SECONDS))


class Installation:
    def __init__(self) -> None:
        self._written_at = _written_at()

    async def was_renewed(self) -> bool:
        """Only once the new one is whole, and can start."""
        written_at = _written_at()
        if written_at in (None, self._written_at):
            return False
        await asyncio.sleep(_SETTLED_SECONDS)
        nowhere = asyncio.subprocess.DEVNULL
        trial = await asyncio.create_subprocess_exec(
            sys.executable, "-Pc", "import tray.cli.run", stdin=nowhere, stderr=nowhere
        )
        return await trial.wait() == 0 and _written_at() == written_at


def _written_at() -> int | None:
    """Of the package's first file, which an edit of a checkout seldom touches."""
    try:
        return os.stat(Path(__file__).parents[1] / "__init__.py").st_ctime_ns
    except OSError:
        return None
