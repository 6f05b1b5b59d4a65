"""This module runs a job inside a new shell, where it waits to be told which program to become.

A `FirstJob` is a small script and two named pipes. The shell runs the script, which reports its pid
and environment on one pipe, and reads its `Order` from the other.

The second half starts shells on a hidden pty, to learn which variables a first job gets, and what
a shell's prompt looks like.
"""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from tray.base import files, paths, processes, waiting
from tray.base.processes import Process, shells
from tray.base.processes.limits import Limits
from tray.base.waiting import Cancel
from tray.terminal import ttys
from tray.terminal.panes import PaneStart

_HOOKS = Path(__file__).with_name("hooks")
_STARTER = shlex.join([sys.executable, "-IS", str(Path(__file__).with_name("starter.py"))])
# The job's script. It undoes enter.sh if no hook has done so, and becomes starter.py.
_JOB_SCRIPT = f"""[ -z "${{CLAUDE_TRAY_HOOKS-}}" ] || . "$CLAUDE_TRAY_HOOKS/leave.sh"
exec {_STARTER} "$0"
"""
_IDLE_CHECK_SECONDS = 1.5  # a shell that is unchanged between two such checks has missed its hook
_LEFT_OVER_SECONDS = 600  # a job's files of this age were left by a claude-tray that was killed
_PIPE_READ_BYTES = 2**16

# Runs a command on the tty in $0. Opening the tty after setsid makes it the controlling one.
_RUN_ON_TTY = 'exec "$@" <>"$0" >&0 2>&0'
# A shell's query for the kind of terminal. fish 4 draws no prompt until it has an answer.
_DEVICE_ATTRIBUTES_QUERY = re.compile(rb"\x1b\[0?c")
_DEVICE_ATTRIBUTES_ANSWER = b"\x1b[?62c"
_HIDDEN_TTY_SIZE = (40, 120)  # rows and columns
_TTY_READ_BYTES = 4096
_KEPT_OUTPUT_BYTES = 2**16
_QUIET_SECONDS = 1

# Starts the given command in place of a shell that missed its hook. Returns the pid of the tty's
# new session leader, or None if the leader is still the same.
StartAgain = Callable[[Sequence[str]], int | None]


class WaitingJob(NamedTuple):
    """A first job that has started inside its shell, and waits for its order."""

    process: Process
    environment: dict[str, str]  # as the job reports it, since macOS may hide it from outside


class Order(NamedTuple):
    """The program that a waiting first job is to become, and how to run it."""

    argv: Sequence[str]
    folder: str
    environment: Mapping[str, str]
    limits: Limits = Limits()


class _IdleShell(NamedTuple):
    """A shell that runs no job of any kind. Two readings are equal if it used no CPU in between."""

    pid: int
    cpu_time: int | None


class FirstJob:
    """A job for a new shell to run before its first prompt.

    Start a terminal with `argv`, or type `launch_line` at a prompt. Then `wait` for the job, and
    send it an order. Use the job as a context manager, which calls it off unless it has had its
    order.
    """

    def __init__(self, start: PaneStart) -> None:
        """Create the first job's script and pipes on disk, and remove old ones. Starts nothing."""
        self._start = start
        self._path = _prepare_jobs_folder() / os.urandom(6).hex()
        self._shell_argv = self._hooked_shell_argv(start)
        self._report = b""
        # Hold both pipes open. If claude-tray dies they close, and the waiting job then exits.
        self._pipes = {name: self._new_pipe(name) for name in ("order", "report")}
        self._path.write_bytes(os.fsencode(_JOB_SCRIPT))

    def _new_pipe(self, name: str) -> int:
        """Create a named pipe beside the job's script, and return a descriptor for both ends."""
        path = self._path.with_suffix(f".{name}")
        os.mkfifo(path, 0o600)
        return os.open(path, os.O_RDWR | os.O_NONBLOCK)

    @property
    def argv(self) -> list[str]:
        """The command line for a new terminal, which starts the user's shell with this job."""
        enter = ["/bin/sh", str(_HOOKS / "enter.sh"), str(self._path)]
        return [*enter, *self._start.with_login_variables(self._shell_argv)]

    @property
    def launch_line(self) -> str:
        """The text to type at a shell's prompt to start this job, without the Enter.

        The first space keeps it out of most histories, and the last keeps fish from suggesting.
        """
        return f" /bin/sh {_path_for_typing(self._path)} "

    def wait(
        self, leader: int, seconds: float, start_again: StartAgain, cancel: Cancel | None = None
    ) -> WaitingJob | None:
        """Wait up to about `seconds` for the shell to start this first job, and return the job.

        Returns None on a timeout, or if the shell or the job has gone, and raises `Cancelled` on
        `cancel`. `leader` is the pid of the terminal's first process. If start-up files hand over
        to a shell that misses its hook, `start_again` is called once, with a command line that
        starts that shell directly. `argv` is that command line from then on.
        """
        deadline = time.monotonic() + seconds

        def has_reported_or_exited() -> bool:
            return self._has_reported() or not processes.by_pid(leader)

        previous_idle_shell = None
        may_start_again = True
        while not waiting.poll(
            has_reported_or_exited, _IDLE_CHECK_SECONDS, pause=0.03, cancel=cancel
        ):
            if time.monotonic() > deadline:
                return None
            idle_shell = self._other_idle_shell(leader) if may_start_again else None
            if idle_shell and idle_shell == previous_idle_shell:
                executable = processes.executable(idle_shell.pid)
                self._shell_argv = self._hooked_shell_argv(PaneStart(executable))
                leader = start_again(self.argv) or leader
                may_start_again = False
            previous_idle_shell = idle_shell

        if not self._has_reported():
            return None
        report = json.loads(self._report)
        process = processes.by_pid(report["pid"])
        return WaitingJob(process, report["environment"]) if process else None

    def send_order(self, order: Order) -> None:
        """Send the waiting first job its order, which makes it become that program.

        This closes the pipes, and does not wait for the program. Raises OSError if the job has
        gone. An order that is cut short is not valid JSON, and so starts nothing.
        """
        message = {
            "argv": list(order.argv),
            "folder": order.folder,
            **order.limits._asdict(),
            "environment": dict(order.environment),
        }
        with open(self._path.with_suffix(".order"), "wb") as pipe:
            self._close_pipes()
            pipe.write(json.dumps(message).encode())

    def close(self) -> None:
        """Remove the first job's files. If it has had no order, it exits, and its shell prompts."""
        for suffix in ("", ".order", ".report"):
            self._path.with_suffix(suffix).unlink(missing_ok=True)
        self._close_pipes()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _close_pipes(self) -> None:
        while self._pipes:
            _, pipe_fd = self._pipes.popitem()
            os.close(pipe_fd)

    def _has_reported(self) -> bool:
        """Add what the first job has written to `_report`, and return True if that is complete."""
        with contextlib.suppress(BlockingIOError):
            while data := os.read(self._pipes["report"], _PIPE_READ_BYTES):
                self._report += data
        return self._report.endswith(b"\n")

    def _other_idle_shell(self, leader: int) -> _IdleShell | None:
        """Return an idle shell that the start-up files handed over to, and that missed our hook.

        Returns None if there is none. `leader` is the pid of the terminal's first process.
        """
        shell = shells.foreground_shell(shells.innermost_leader(leader))
        if shell is None:
            return None
        running_argv = processes.argv(shell.pid)
        # Compare only the end, since the command line that was started may begin with `env`.
        end_of_started_argv = self._shell_argv[-len(running_argv) :]
        is_the_hooked_shell = shell.leader == leader and end_of_started_argv == running_argv
        if is_the_hooked_shell or shells.jobs_of(shell):
            return None
        return _IdleShell(shell.pid, processes.cpu_used(shell.pid))

    def _hooked_shell_argv(self, start: PaneStart) -> list[str]:
        """Return a command line that starts the pane's shell with the hook that runs the first job.

        A `start.command` is returned as it is, unless it does nothing but start bash.
        """
        if start.command:
            bash_start = _as_plain_bash(start)
            if bash_start is None:
                return start.argv  # the shell that it leads to finds its hook through enter.sh
            start = bash_start

        shell = start.shell
        login_option = ["-l"] if start.is_login else []
        name = shells.program_name([shell])
        if name == "bash":
            rcfile = _HOOKS / ("login.bash" if start.is_login else "plain.bash")
            return [shell, "--rcfile", str(rcfile), "-i"]
        if name == "zsh":  # finds its hook through the ZDOTDIR that enter.sh sets
            return [shell, *login_option, "-i"]
        if name == "fish":
            hook = "source $CLAUDE_TRAY_HOOKS/first-prompt.fish"
            return ["env", "CLAUDE_TRAY_FISH=1", shell, *login_option, "-i", "-C", hook]
        job = f"/bin/sh {shlex.quote(str(self._path))}"
        return ["/bin/sh", str(_HOOKS / "other.sh"), shell, job]


def _as_plain_bash(start: PaneStart) -> PaneStart | None:
    """Return the same start without a command, if the command does nothing but start bash.

    An example is `exec $SHELL -l`, where $SHELL is bash. Returns None for any other command.
    """
    command = start.command.replace("${SHELL}", start.shell).replace("$SHELL", start.shell)
    words = [word.strip('"') for word in command.split() if word != "exec"]
    if not words:
        return None

    program, *options = words
    login_options = {"-l", "--login"}
    has_other_options = bool(set(options) - login_options - {"-i"})
    if os.path.basename(program) != "bash" or has_other_options:
        return None
    return start._replace(shell=program, command="", is_login=bool(login_options & set(options)))


def is_launch_line_safe_to_type() -> bool:
    """Return True if the state folder's path means the same in any shell and encoding.

    A first job's `launch_line` holds that path, and must not be typed otherwise.
    """
    return re.fullmatch(r"~?[\w ./-]+", paths.with_tilde(paths.state_dir()), re.ASCII) is not None


def _path_for_typing(path: Path) -> str:
    """Quote a path for a shell, with the home folder as a `~` that stays outside the quotes."""
    tilde_or_empty, _, rest = paths.with_tilde(path).partition("/")
    return f"{tilde_or_empty}/{shlex.quote(rest)}"


def _prepare_jobs_folder() -> Path:
    """Create the first jobs' private folder, delete files over 10 minutes old, and return it."""
    folder = files.ensure_private_dir(files.ensure_private_dir(paths.state_dir()) / "launch")
    for path in folder.iterdir():
        with contextlib.suppress(OSError):
            if abs(time.time() - path.stat().st_mtime) > _LEFT_OVER_SECONDS:
                path.unlink()
    return folder


def environment_of_a_new_shell(
    start: PaneStart, folder: str, seconds: float, cancel: Cancel | None
) -> dict[str, str] | None:
    """Start a hidden shell in the folder, and return the variables that it gives its first job.

    This runs the user's start-up files, and kills the shell afterwards. Returns None if the shell
    exits, or does not start the job within about `seconds`. Raises `Cancelled` on `cancel`.
    """
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(FirstJob(start))
        hidden = stack.enter_context(_HiddenProgram(job.argv, folder, start.environment))

        def start_again(argv: Sequence[str]) -> int | None:
            """Start `argv` as a new hidden shell and return its pid, unless the shell is wrapped.

            For a shell inside another pty, type the launch line if it is idle, and return None.
            """
            inner_leader = shells.innermost_leader(hidden.pid)
            if inner_leader == hidden.pid:
                return stack.enter_context(_HiddenProgram(argv, folder, start.environment)).pid
            # The start-up files have wrapped the shell in another pty. They would wrap a new shell
            # too, so type the job's line at this one.
            if ttys.shell_at_its_prompt(inner_leader):
                hidden.type(f"{job.launch_line}\r")
            return None

        waiting_job = job.wait(hidden.pid, seconds, start_again=start_again, cancel=cancel)
        return waiting_job.environment if waiting_job else None


def hidden_shell_prints(
    shell: Process,
    start: PaneStart,
    *,
    out_of_sight: Mapping[str, str],
    is_wanted: Callable[[str], bool],
    seconds: float,
) -> bool:
    """Start a hidden copy of the shell, and return True if its output satisfies `is_wanted`.

    The copy runs the user's start-up files, and is killed at its first prompt or after `seconds`.
    It has the shell's options, folder, size and environment (that of `start` if hidden), with
    `out_of_sight` on top. Pass the terminal's `hidden_shell_variables` for that.
    """
    program_name, *options = processes.argv(shell.pid) or [""]
    login_option = ["-l"] if program_name.startswith("-") else []  # a login shell is "-bash"
    argv = [processes.executable(shell.pid), *login_option, *options]
    # macOS hides a shell's environment.
    inherited = processes.whole_environ(shell.pid) or start.environment
    folder = processes.cwd(shell.pid) or ""
    environment = {**inherited, **out_of_sight, "PWD": folder}

    with _HiddenProgram(argv, folder, environment, size=ttys.window_size(shell.pid)) as hidden:

        def has_drawn_it() -> bool:
            return is_wanted(hidden.output.decode(errors="replace"))

        waiting.poll(lambda: has_drawn_it() or hidden.has_settled(), seconds, pause=0.02)
        return has_drawn_it()


class _HiddenProgram:
    """A program on a pty that nobody sees. `output` holds the latest part of what it has printed.

    Leaving the context kills the program, and everything else on its pty.
    """

    def __init__(
        self,
        argv: Sequence[str],
        folder: str,
        environment: Mapping[str, str],
        size: tuple[int, int] | None = None,
    ) -> None:
        """Start `argv` on a new pty, in the folder, or in the home folder if that one is missing.

        `size` is the rows and columns, and None means 40 by 120.
        """
        self._master_fd, self._tty_fd = os.openpty()
        termios.tcsetwinsize(self._tty_fd, size or _HIDDEN_TTY_SIZE)
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _RUN_ON_TTY, os.ttyname(self._tty_fd), *argv],
            cwd=folder if os.path.isdir(folder) else os.path.expanduser("~"),
            env=dict(environment),
            start_new_session=True,
        )
        self.pid = self._process.pid
        self.output = b""
        self._printed_at = time.monotonic()
        threading.Thread(target=self._collect_output, daemon=True).start()

    def type(self, text: str) -> None:
        """Send the text to the program as keyboard input. No Enter is added."""
        os.write(self._master_fd, text.encode())

    def has_settled(self) -> bool:
        """Return True if the program has exited, or is in a line editor and silent for 1 s."""
        if self._process.poll() is not None:
            return True
        is_quiet = time.monotonic() - self._printed_at > _QUIET_SECONDS
        return is_quiet and ttys.is_editing_a_line(self._tty_fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Use SIGKILL, since on SIGHUP a shell would write its history. Nobody has used this pty,
        # so no work is lost.
        inner_leader = shells.innermost_leader(self.pid)
        other_pids = {inner_leader, *processes.session_members(self.pid, inner_leader)} - {self.pid}
        self._process.kill()
        for pid in other_pids:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._tty_fd)

    def _collect_output(self) -> None:
        """Read the program's output until the pty closes, and answer its device queries.

        This runs in a thread, and closes the master side of the pty at the end.
        """
        with contextlib.suppress(OSError), open(self._master_fd, "r+b", buffering=0) as master:
            while data := master.read(_TTY_READ_BYTES):
                self.output = (self.output + data)[-_KEPT_OUTPUT_BYTES:]
                self._printed_at = time.monotonic()
                if _DEVICE_ATTRIBUTES_QUERY.search(data):
                    master.write(_DEVICE_ATTRIBUTES_ANSWER)
