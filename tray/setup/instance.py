"""This user's running tray, as a command finds, starts, wakes and ends it."""

import contextlib
import os
import signal

from tray.base import identity, opening, paths, processes, waiting
from tray.base.errors import Failed
from tray.base.processes import Process
from tray.store.notes import Notes
from tray.terminal.emulators import OF_OUR_OWN_PANE

POKE = signal.SIGURG  # ignored by default, so it cannot end a tray that is still starting
QUIT_SECONDS = 90  # it finishes what is under way
_START_SECONDS = 20


def machine_name() -> str:
    return identity.this_machine().partition(" ")[0]


def note_running(notes: Notes) -> None:
    """That this process is the tray."""
    me = processes.look(os.getpid())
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
    me = processes.look(os.getpid())
    return me is not None and notes.get("quit") == me.key


def start(notes: Notes) -> None:
    """Start the tray in the background, and wait until it runs."""
    kept = {name: value for name, value in os.environ.items() if name not in OF_OUR_OWN_PANE}
    opening.start([*paths.own_command(), "run"], kept)
    if not waiting.poll(lambda: noted(notes), _START_SECONDS):
        raise Failed(f"the tray did not start; to see why, run: {paths.APP} run")
