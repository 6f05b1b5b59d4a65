"""What the kernel knows of the terminal that a process is on, whichever program draws it.

Which program a process's terminal belongs to. Variables are inherited, so ancestry decides.
"""

import contextlib
import fcntl
import itertools
import os
import re
import struct
import termios
from collections.abc import Iterable, Iterator

from tray.base import processes
from tray.base.processes import Process, shells
from tray.base.text import plain
from tray.terminal.panes import CMUX, TerminalProgram

STEP_SECONDS = 8
_START_UP_SECONDS = 2  # a read that early is the answer to a shell's own query


_GO_BETWEENS = ("sudo", "su", "doas", "script")  # each can give its command a terminal of its own
_ADOPTERS = ("systemd", "init", "launchd")
_INTERPRETER = re.compile(r"python[\d.]*|node|gjs|perl")
_HELPERS_PART = re.compile(r"(-mux)?-(server|gui|agent)$|:$")
_NAMES = {"sshd": "ssh", "sshd-session": "ssh", "SCREEN": "screen"}
_IN_CMUX = "CMUX_SURFACE_ID"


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
    process = processes.by_pid(pid)
    first = process and (processes.by_pid(process.leader) or process)
    return float(first.start) if first else 0


def size_at(pid: int) -> tuple[int, int] | None:
    with contextlib.suppress(OSError, termios.error), _opened(pid) as terminal:
        return termios.tcgetwinsize(terminal)
    return None


def shell_at_its_prompt(leader: int) -> Process | None:
    """One that runs nothing, and waits in its line editor with no input left to read."""
    shell = shells.shell_in_front(leader)
    with contextlib.suppress(OSError, termios.error), _opened(leader) as terminal:
        if shell and is_editing_a_line(terminal) and not shells.jobs_of(shell):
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


def terminal_program_of(process: Process) -> TerminalProgram | None:
    if (program := program_behind(process)) is None:
        return None
    name = CMUX if own_variables(process, [_IN_CMUX]) else _name_of(program)
    return None if name in ("", *_ADOPTERS) else TerminalProgram(name, program.key)


def program_behind(process: Process) -> Process | None:
    """That of its terminal, past any sandbox or `sudo` that has given it another."""
    found = _outside_and_inside(process)
    return found[0] if found else None


def own_variables(process: Process, names: Iterable[str]) -> dict[str, str]:
    """As its terminal has set them. Empty where that has only inherited them all."""
    names = tuple(names)
    owner, first = _outside_and_inside(process) or (None, process)
    given = processes.environ(first.pid, names) or processes.environ(process.pid, names)
    return {} if given and owner and processes.environ(owner.pid, names) == given else given


def _outside_and_inside(process: Process) -> tuple[Process, Process] | None:
    """The terminal's program, and what it started."""
    line = itertools.chain([process], processes.ancestors(process))
    for child, parent in itertools.pairwise(line):
        if parent.leader != child.leader:
            argv = processes.argv(parent.pid)
            if not (shells.is_a_sandbox(argv) or shells.name_of(argv) in _GO_BETWEENS):
                return parent, child
    return None


def _name_of(owner: Process) -> str:
    argv = processes.argv(owner.pid) or [""]
    # A program may rewrite its command line, as in `sshd: ann@pts/3`.
    name = shells.name_of([argv[0].partition(": ")[0]])
    if _INTERPRETER.fullmatch(name) and argv[1:] and not argv[1].startswith("-"):
        name = os.path.basename(argv[1])
    name = _HELPERS_PART.sub("", name)
    return plain(_NAMES.get(name, name), 40)
