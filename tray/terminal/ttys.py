"""This module asks the kernel about a process's tty, whichever terminal draws it.

The first half reads the tty itself: its last input, its size, and whether a shell waits at its
prompt. The second half finds the terminal program that holds the tty. That is decided by process
ancestry, since environment variables are inherited by nested terminals.
"""

import contextlib
import fcntl
import itertools
import os
import re
import struct
import termios
import time
from collections.abc import Iterable, Iterator

from tray.base import processes
from tray.base.processes import Process, shells
from tray.base.text import one_line
from tray.terminal.panes import CMUX, TerminalProgram

# Linux divides the clock into steps of this length, and updates a tty's access time only for the
# first read in each step.
ATIME_STEP_SECONDS = 8
_START_UP_SECONDS = 2  # a read this early is the terminal's answer to a query from the shell
_LOCAL_MODES = 3  # the index of `lflag` in what `termios.tcgetattr` returns

# Programs that can give their command a new pty, without being a terminal.
_PTY_WRAPPERS = ("sudo", "su", "doas", "script")
# Programs that adopt orphaned processes, and so can be a parent without being a terminal.
_INIT_PROGRAMS = ("systemd", "init", "launchd")
_INTERPRETER = re.compile(r"python[\d.]*|node|gjs|perl")
# The suffix of a terminal's helper process, as in gnome-terminal-server or wezterm-gui.
_HELPER_SUFFIX = re.compile(r"(-mux)?-(server|gui|agent)$|:$")
_FAMILIAR_NAMES = {"sshd": "ssh", "sshd-session": "ssh", "SCREEN": "screen"}
_MAX_NAME_LENGTH = 40
_CMUX_VARIABLE = "CMUX_SURFACE_ID"


def last_input_time(pid: int) -> float:
    """Return roughly when input was last read from the process's tty, as a Unix time.

    0 means either "never" or "unknown", so it does not prove that nobody typed. Reads in the tty's
    first 2 s are ignored. On Linux the time can be up to `ATIME_STEP_SECONDS` too early.
    """
    try:
        path = processes.tty(pid)
        if not path:
            return 0
        status = os.stat(path)
        created_at = status.st_ctime if processes.HAS_PROC else _leader_start_time(pid)
    except OSError:
        return 0
    return status.st_atime if status.st_atime > created_at + _START_UP_SECONDS else 0


def has_had_no_input_since(pid: int, moment: float) -> bool:
    """Return True if it is proven that nothing was read from the process's tty since `moment`.

    `moment` is a Unix time. False also means "unknown", and is always the answer outside Linux.
    """
    if not processes.HAS_PROC:
        return False
    try:
        path = processes.tty(pid)
        if not path:
            return False
        read_at = os.stat(path).st_atime
    except OSError:
        return False
    # Later reads in the same step do not update the time, so the step must be over by `moment`.
    step_began = read_at // ATIME_STEP_SECONDS * ATIME_STEP_SECONDS
    return step_began + ATIME_STEP_SECONDS <= moment


def is_gone(pid: int) -> bool:
    """Return True if the process has no tty, as when it has ended or its terminal has closed."""
    path = processes.tty(pid)
    return path is None or not os.path.exists(path)


def end_of_last_output(pid: int) -> int | None:
    """Return a Unix time that changes whenever the process's tty has printed again, or None.

    The kernel dates only the first write in each step of 8 s. So the result is the end of that
    step, and None until then, or if the tty is unknown.
    """
    try:
        written_at = int(os.stat(processes.tty(pid) or "").st_mtime)
    except OSError:
        return None
    step_ends = (written_at // ATIME_STEP_SECONDS + 1) * ATIME_STEP_SECONDS
    return step_ends - 1 if step_ends < time.time() else None


def _leader_start_time(pid: int) -> float:
    """Return when the first process on this process's tty started, or 0 if the process has gone.

    On macOS this stands in for the tty's creation time. The tty's `st_ctime` cannot serve there,
    since every write updates it.
    """
    process = processes.by_pid(pid)
    if process is None:
        return 0
    leader = processes.by_pid(process.leader) or process
    return float(leader.start)


def window_size(pid: int) -> tuple[int, int] | None:
    """Return the rows and columns of the process's tty, or None if it cannot be read."""
    try:
        with _open_tty(pid) as tty_fd:
            return termios.tcgetwinsize(tty_fd)
    except (OSError, termios.error):
        return None


def shell_at_its_prompt(leader: int) -> Process | None:
    """Return the shell in the foreground of the leader's tty if it is idle at its prompt, or None.

    `leader` is the pid of the tty's first process. An idle shell has no background or suspended
    jobs, and waits in its line editor with no input left to read. Its line may still hold text.
    """
    shell = shells.foreground_shell(leader)
    try:
        with _open_tty(leader) as tty_fd:
            if shell and is_editing_a_line(tty_fd) and not shells.jobs_of(shell):
                return shell
    except (OSError, termios.error):
        return None
    return None


def is_editing_a_line(tty_fd: int) -> bool:
    """Return True if the tty's modes look like a line editor's, and no input is waiting to be read.

    A full-screen program sets the same modes. Raises OSError or `termios.error` on a failure.
    """
    (unread_bytes,) = struct.unpack("i", fcntl.ioctl(tty_fd, termios.FIONREAD, bytes(4)))
    if unread_bytes:
        return False
    # A line editor turns off both line buffering and echo. A start-up file that asks the user a
    # question leaves the echo on.
    local_modes = termios.tcgetattr(tty_fd)[_LOCAL_MODES]
    return not local_modes & (termios.ICANON | termios.ECHO)


@contextlib.contextmanager
def _open_tty(pid: int) -> Iterator[int]:
    """Yield a read-only file descriptor for the process's tty. Raises OSError if it has none."""
    tty_fd = os.open(processes.tty(pid) or "", os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        yield tty_fd
    finally:
        os.close(tty_fd)


def terminal_program_of(process: Process) -> TerminalProgram | None:
    """Return the name and process key of the process's terminal program, or None if it has none.

    An init program, such as systemd, does not count as a terminal program.
    """
    program = terminal_program_process(process)
    if program is None:
        return None
    name = CMUX if variables_set_by_terminal(process, [_CMUX_VARIABLE]) else _program_name(program)
    if not name or name in _INIT_PROGRAMS:
        return None
    return TerminalProgram(name, program.key)


def terminal_program_process(process: Process) -> Process | None:
    """Return the nearest ancestor outside the process's tty, taken to be its terminal, or None.

    A sandbox or a `sudo` that has given the process another pty is skipped. Unlike
    `terminal_program_of`, this can return an init program that has adopted the process.
    """
    program, _ = _terminal_program_and_child(process)
    return program


def variables_set_by_terminal(process: Process, names: Iterable[str]) -> dict[str, str]:
    """Return the named variables as the process's terminal program set them.

    They are read from that program's child, or from the process if the child has none. The result
    is empty if the program has the same values itself, and so got them from an outer terminal.
    """
    names = tuple(names)
    program, child = _terminal_program_and_child(process)
    variables = processes.environ(child.pid, names) or processes.environ(process.pid, names)
    if variables and program and processes.environ(program.pid, names) == variables:
        return {}
    return variables


def _terminal_program_and_child(process: Process) -> tuple[Process | None, Process]:
    """Return the terminal program, and its child that is this process or an ancestor of it.

    The terminal program is the nearest ancestor that has another session leader than its child,
    and is no sandbox or pty wrapper. If there is none, returns None and the process itself.
    """
    ancestry = itertools.chain([process], processes.ancestors(process))
    for child, parent in itertools.pairwise(ancestry):
        if parent.leader != child.leader:
            argv = processes.argv(parent.pid)
            if not (shells.is_a_sandbox(argv) or shells.program_name(argv) in _PTY_WRAPPERS):
                return parent, child
    return None, process


def _program_name(program: Process) -> str:
    """Return the name that the user knows a terminal program by, such as "ssh" or "wezterm"."""
    argv = processes.argv(program.pid) or [""]
    # A program may rewrite its command line, as in `sshd: ann@pts/3`.
    executable, _, _ = argv[0].partition(": ")
    name = shells.program_name([executable])
    if _INTERPRETER.fullmatch(name) and len(argv) > 1 and not argv[1].startswith("-"):
        name = os.path.basename(argv[1])  # the script that the interpreter runs
    name = _HELPER_SUFFIX.sub("", name)
    return one_line(_FAMILIAR_NAMES.get(name, name), _MAX_NAME_LENGTH)
