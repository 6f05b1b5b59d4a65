"""What the kernel knows of the terminal that a process is on, whichever program draws it."""

import contextlib
import fcntl
import os
import struct
import termios
from collections.abc import Iterator

from tray.base import processes
from tray.base.processes import Process, jobs

STEP_SECONDS = 8
_START_UP_SECONDS = 2  # a read that early is the answer to a shell's own query


def last_read(pid: int) -> float:
    """About when input was last read there: Linux dates that in steps of 8 s. 0 if not known."""
    with contextlib.suppress(OSError):
        if path := processes.tty(pid):
            status = os.stat(path)
            made_at = status.st_ctime if processes.HAS_PROC else _opened_at(pid)
            return status.st_atime if status.st_atime > made_at + _START_UP_SECONDS else 0
    return 0


def has_had_no_input_since(pid: int, moment: float) -> bool:
    """Return True only if that is proven. A read is dated only if it is the first in its step."""
    with contextlib.suppress(OSError):
        if processes.HAS_PROC and (path := processes.tty(pid)):
            step_began = os.stat(path).st_atime // STEP_SECONDS * STEP_SECONDS
            return step_began + STEP_SECONDS <= moment
    return False


def _opened_at(pid: int) -> float:
    """On macOS every write moves a terminal's change time, so its first process has to tell."""
    process = processes.look(pid)
    first = process and (processes.look(process.leader) or process)
    return float(first.start) if first else 0


def size_at(pid: int) -> tuple[int, int] | None:
    with contextlib.suppress(OSError, termios.error), _opened(pid) as terminal:
        return termios.tcgetwinsize(terminal)
    return None


def shell_at_its_prompt(leader: int) -> Process | None:
    """One that runs nothing, and waits in its line editor with no input left to read."""
    shell = jobs.shell_in_front(leader)
    with contextlib.suppress(OSError, termios.error), _opened(leader) as terminal:
        if shell and is_editing_a_line(terminal) and not jobs.jobs_of(shell):
            return shell
    return None


def is_editing_a_line(terminal: int) -> bool:
    """A question in a start-up file leaves the echo on."""
    (unread,) = struct.unpack("i", fcntl.ioctl(terminal, termios.FIONREAD, bytes(4)))
    return not (unread or termios.tcgetattr(terminal)[3] & (termios.ICANON | termios.ECHO))


@contextlib.contextmanager
def _opened(pid: int) -> Iterator[int]:
    terminal = os.open(processes.tty(pid) or "", os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        yield terminal
    finally:
        os.close(terminal)
