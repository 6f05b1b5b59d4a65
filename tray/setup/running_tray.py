"""This module keeps one tray running for each user on each machine, in the current login.

The tray holds a lock, and stores its process key in a note. Other commands read that note to find,
wake or end the tray. The tray restarts itself for a new login, or when `Installation` finds that
claude-tray was reinstalled.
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
from tray.terminal import is_inside_tmux
from tray.terminal.windows.opening import TMUX_PANE_VARIABLES

POKE_SIGNAL = signal.SIGURG  # ignored by default, so it cannot end a tray that is still starting

_QUIT_NOTE_NAME = "quit"  # holds the process key of the tray that the user asked to quit
_QUIT_SECONDS = 90  # long, because the tray first finishes the actions that are under way
_START_SECONDS = 20
_LOCK_SECONDS = 0.5
_INSTALLER_SECONDS = 3  # how long to let an installer write the rest of its files


def machine_digest() -> str:
    """Return a digest of this machine's id, or "" if it has none.

    The names of notes and locks include it, since several machines can share a home folder.
    """
    digest, _, _host_name = this_computer.machine_id().partition(" ")
    return digest


def _tray_note_name() -> str:
    """Return the name of the note that holds the process key of this machine's tray."""
    return f"tray {machine_digest()}"


# What other commands do to the tray


def find_process(notes: Notes) -> Process | None:
    """Return the process of the running tray, or None if no tray is running."""
    process_key = notes.get(_tray_note_name())
    return processes.by_key(process_key) if isinstance(process_key, str) else None


def start(notes: Notes) -> None:
    """Start the tray in the background, and wait until it runs.

    Raises Refused if the program fails at once, and Failed if no tray is running in time.
    """
    environment = {
        name: value for name, value in os.environ.items() if name not in TMUX_PANE_VARIABLES
    }
    desktop_session.start_program([*paths.claude_tray_command(), "run"], environment)
    if not waiting.poll(lambda: find_process(notes), _START_SECONDS):
        raise Failed(f"the tray did not start; to see why, run: {paths.APP} run")


def poke(notes: Notes) -> None:
    """Signal the running tray, if any, to read the store again and check for a reinstall.

    This does not wait, and ignores a failure to send the signal.
    """
    if tray := find_process(notes):
        with contextlib.suppress(OSError):
            os.kill(tray.pid, POKE_SIGNAL)


def quit_tray(notes: Notes, tray: Process) -> None:
    """Store a note that the user wants the tray to quit, send it SIGTERM, and wait for its end.

    Raises Failed if the tray still runs after `_QUIT_SECONDS`.
    """
    # The note lets the tray tell this SIGTERM from that of a logout. SIGINT would need no note, but
    # the tray may have been started with SIGINT ignored.
    notes.put(_QUIT_NOTE_NAME, tray.key)
    if not _terminate_and_wait(tray, ignoring=ProcessLookupError):
        raise Failed(f"the tray (pid {tray.pid}) has not ended after {_QUIT_SECONDS} s")


def _terminate_and_wait(tray: Process, *, ignoring: type[OSError]) -> bool:
    """Send the tray SIGTERM, wait up to `_QUIT_SECONDS`, and return True if it has ended.

    `ignoring` is the kind of error from sending the signal that is not raised.
    """
    with contextlib.suppress(ignoring):
        os.kill(tray.pid, signal.SIGTERM)
    return bool(waiting.poll(lambda: not processes.by_key(tray.key), _QUIT_SECONDS))


# What the tray itself does


@contextlib.contextmanager
def only_instance(notes: Notes) -> Iterator[None]:
    """Hold the tray's lock during the block, and store this process's key as the running tray's.

    Raises Refused if another tray is running. A tray from another login, or without a desktop, is
    instead terminated and waited for, if `_end_if_from_earlier_login` allows that.
    """
    digest = machine_digest()
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_tray_lock(digest, _LOCK_SECONDS))
        except Refused:
            if not _end_if_from_earlier_login(find_process(notes)):
                raise
            stack.enter_context(_tray_lock(digest, _QUIT_SECONDS))
        this_process = processes.by_pid(os.getpid())
        notes.put(_tray_note_name(), this_process.key if this_process else None)
        yield


@contextlib.contextmanager
def _tray_lock(digest: str, seconds: float) -> Iterator[None]:
    """Hold the tray's lock for the machine with this digest, during the block.

    Two files are locked, since either may be deleted: one in the state folder and one in the
    temporary folder. Raises Refused if either is still held after a wait of `seconds`. A file that
    cannot be opened, or a temporary file of another user's, is skipped, so no lock may be held.
    """
    busy_message = "already running"
    home_digest = zlib.crc32(os.fsencode(os.path.expanduser("~")))
    temp_folder = macos.temp_dir() or tempfile.gettempdir()
    second_lock = Path(temp_folder, f"{paths.APP}-{os.getuid()}-{digest}{home_digest:08x}.lock")

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(StoreError):
            stack.enter_context(locks.lock(f"tray-{digest}", seconds, busy_message))
        with contextlib.suppress(OSError):
            descriptor = os.open(second_lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            if os.fstat(descriptor).st_uid == os.getuid():
                stack.enter_context(locks.lock_descriptor(descriptor, seconds, busy_message))
            else:
                os.close(descriptor)
        yield


def _end_if_from_earlier_login(other_tray: Process | None) -> bool:
    """Terminate the other tray if it seems to be from an earlier login. Return True once it ends.

    `is_newer_login` decides that from the login variables of both processes. Returns False if there
    is no other tray, if this process runs inside tmux, or if the tray does not end in time.
    """
    # A tmux pane can outlive its login, so inside tmux this process's variables may be the older.
    if other_tray is None or is_inside_tmux():
        return False
    other_environment = processes.environ(other_tray.pid, desktop_session.LOGIN_VARIABLES)
    other_login = desktop_session.login_variables_in(other_environment)
    this_login = desktop_session.login_variables_in(os.environ)
    if not desktop_session.is_newer_login(this_login, other_login):
        return False
    return _terminate_and_wait(other_tray, ignoring=OSError)


def was_told_to_quit(notes: Notes) -> bool:
    """Return True if `quit_tray` asked this process to quit, so that SIGTERM is not a logout."""
    this_process = processes.by_pid(os.getpid())
    return this_process is not None and notes.get(_QUIT_NOTE_NAME) == this_process.key


def restart_in_login(desktop: Mapping[str, str]) -> None:
    """Replace this process with a new tray, whose login variables are those in `desktop`.

    The pid stays the same, so that whatever started the tray can still track it. This never
    returns, but raises OSError if Python cannot be executed.
    """
    outdated = (*desktop_session.LOGIN_VARIABLES, desktop_session.SSH_CONNECTION_VARIABLE)
    environment = {name: value for name, value in os.environ.items() if name not in outdated}
    environment.update(desktop)
    os.execve(sys.executable, sys.orig_argv, environment)


class Installation:
    """The installed copy of claude-tray that this process was started from."""

    def __init__(self) -> None:
        self._installed_at = _installed_at()

    async def was_reinstalled(self) -> bool:
        """Wait for a reinstall to settle, import the new copy, and return True if that works.

        Returns False at once if tray/__init__.py is unchanged or missing, and False too if it
        changes again meanwhile. The import runs in a new Python process, with no timeout.
        """
        installed_at = _installed_at()
        if installed_at is None or installed_at == self._installed_at:
            return False

        await asyncio.sleep(_INSTALLER_SECONDS)
        trial_import = await asyncio.create_subprocess_exec(
            sys.executable,
            "-Pc",
            "import tray.cli.running",
            stdin=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.DEVNULL,
        )
        return await trial_import.wait() == 0 and _installed_at() == installed_at


def _installed_at() -> int | None:
    """Return when tray/__init__.py last changed, in nanoseconds, or None if it is missing.

    Every install writes that file, and editing a checkout seldom does.
    """
    try:
        return os.stat(Path(__file__).parents[1] / "__init__.py").st_ctime_ns
    except OSError:
        return None
