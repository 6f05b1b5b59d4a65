"""A first job. It waits inside the new shell until it is handed its order, or is called off.

Starting the user's shell out of sight, to learn what it draws and what its first job gets.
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
_IDLE_SECONDS = 3
_LEFT_OVER_SECONDS = 600
_STARTER = shlex.join([sys.executable, "-IS", str(Path(__file__).with_name("starter.py"))])
_STUB = f"""[ -z "${{CLAUDE_TRAY_HOOKS-}}" ] || . "$CLAUDE_TRAY_HOOKS/leave.sh"
exec {_STARTER} "$0"
"""

StartAgain = Callable[[Sequence[str]], int | None]  # gives the pid of the terminal's new leader


# Opening the terminal after setsid makes it the controlling one.
_ON_THE_TERMINAL = 'exec "$@" <>"$0" >&0 2>&0'
# fish 4 draws no prompt until that is answered.
_WHAT_ARE_YOU, _A_PLAIN_TERMINAL = re.compile(rb"\x1b\[0?c"), b"\x1b[?62c"
_KEPT, _REST_SECONDS = 2**16, 1


class WaitingJob(NamedTuple):
    process: Process
    environment: dict[str, str]  # as the job reports it, since macOS may hide it from outside


class Order(NamedTuple):
    """What the job is to become."""

    argv: Sequence[str]
    folder: str
    environment: Mapping[str, str]
    limits: Limits = Limits()


class FirstJob:
    def __init__(self, start: PaneStart) -> None:
        self._start = start
        self._path = _folder() / os.urandom(6).hex()
        self._shell_argv = self._argv_for(start)
        self._report = b""
        # While these are open here, the job knows that we are still there.
        self._pipes = {name: self._new_pipe(name) for name in ("order", "report")}
        self._path.write_bytes(os.fsencode(_STUB))

    def _new_pipe(self, name: str) -> int:
        path = self._path.with_suffix(f".{name}")
        os.mkfifo(path, 0o600)
        return os.open(path, os.O_RDWR | os.O_NONBLOCK)

    @property
    def argv(self) -> list[str]:
        """The command for a new terminal."""
        entering = ["/bin/sh", str(_HOOKS / "enter.sh"), str(self._path)]
        return [*entering, *self._start.on_this_desktop(self._shell_argv)]

    @property
    def line(self) -> str:
        """What starts the job at a shell's prompt.

        The first space keeps it out of most histories, and the last keeps fish from suggesting.
        """
        return f" /bin/sh {_as_typed(self._path)} "

    def wait(
        self, leader: int, seconds: float, start_again: StartAgain, cancel: Cancel | None = None
    ) -> WaitingJob | None:
        """Return the job once the shell has started it; None if time is up, or the shell has gone.

        Start-up files may hand over to a shell that misses its hook. `start_again` is then given
        the command that starts that shell by itself.
        """
        deadline = time.monotonic() + seconds

        def has_come_or_gone() -> bool:
            return self._has_reported() or not processes.by_pid(leader)

        idle_before, may_retry = None, True
        while not waiting.poll(has_come_or_gone, _IDLE_SECONDS / 2, 0.03, cancel):
            if time.monotonic() > deadline:
                return None
            idle = self._idle_stranger(leader) if may_retry else None
            if idle and idle == idle_before:
                shell = processes.executable(idle[0])
                self._shell_argv = self._argv_for(PaneStart(shell))
                leader, may_retry = start_again(self.argv) or leader, False
            idle_before = idle
        if not self._has_reported():
            return None
        report = json.loads(self._report)
        process = processes.by_pid(report["pid"])
        return WaitingJob(process, report["environment"]) if process else None

    def run(self, order: Order) -> None:
        """Hand the job its order. One that is cut short is no JSON, and starts nothing."""
        message = {"argv": list(order.argv), "folder": order.folder, **order.limits._asdict()}
        message["environment"] = dict(order.environment)
        with open(self._path.with_suffix(".order"), "wb") as pipe:
            self._close_pipes()
            pipe.write(json.dumps(message).encode())

    def close(self) -> None:
        """Call the job off, if it has had no order. That leaves the shell at its prompt."""
        for suffix in ("", ".order", ".report"):
            self._path.with_suffix(suffix).unlink(missing_ok=True)
        self._close_pipes()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _close_pipes(self) -> None:
        while self._pipes:
            os.close(self._pipes.popitem()[1])

    def _has_reported(self) -> bool:
        with contextlib.suppress(BlockingIOError):
            while data := os.read(self._pipes["report"], 2**16):
                self._report += data
        return self._report.endswith(b"\n")

    def _idle_stranger(self, leader: int) -> tuple[int, int | None] | None:
        """Return the pid and CPU time of a shell that we did not start, and that runs nothing."""
        shell = shells.shell_in_front(shells.innermost_leader(leader))
        argv = processes.argv(shell.pid) if shell else []
        is_ours = shell and shell.leader == leader and self._shell_argv[-len(argv) :] == argv
        if shell is None or is_ours or shells.jobs_of(shell):
            return None
        return shell.pid, processes.cpu_used(shell.pid)

    def _argv_for(self, start: PaneStart) -> list[str]:
        shell, is_login = start.shell, start.is_login
        if start.command:
            words = start.command.replace("${SHELL}", shell).replace("$SHELL", shell).split()
            program, *options = [word.strip('"') for word in words if word != "exec"] or [""]
            is_login = bool({"-l", "--login"} & set(options))
            if os.path.basename(program) != "bash" or set(options) - {"-l", "--login", "-i"}:
                return start.argv
            shell = program
        name, login = shells.name_of([shell]), ["-l"] * is_login
        if name == "bash":
            rcfile = _HOOKS / ("login.bash" if is_login else "plain.bash")
            return [shell, "--rcfile", str(rcfile), "-i"]
        if name == "zsh":
            return [shell, *login, "-i"]
        if name == "fish":
            hook = "source $CLAUDE_TRAY_HOOKS/first-prompt.fish"
            return ["env", "CLAUDE_TRAY_FISH=1", shell, *login, "-i", "-C", hook]
        job = f"/bin/sh {shlex.quote(str(self._path))}"
        return ["/bin/sh", str(_HOOKS / "other.sh"), shell, job]


def can_be_typed() -> bool:
    """Whether a job's path means the same in every shell and every encoding."""
    return re.fullmatch(r"~?[\w ./-]+", paths.tilde(paths.state_dir()), re.ASCII) is not None


def _as_typed(path: Path) -> str:
    start, _, rest = paths.tilde(path).partition("/")
    return f"{start}/{shlex.quote(rest)}"


def _folder() -> Path:
    folder = files.private_dir(files.private_dir(paths.state_dir()) / "launch")
    for left_over in folder.iterdir():  # by a claude-tray that was killed
        with contextlib.suppress(OSError):
            if abs(time.time() - left_over.stat().st_mtime) > _LEFT_OVER_SECONDS:
                left_over.unlink()
    return folder


def environment_of_a_new_shell(
    start: PaneStart, folder: str, seconds: float, cancel: Cancel | None
) -> dict[str, str] | None:
    """Return the variables that a new shell gives its first job; None if it does not get as far."""
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(FirstJob(start))
        first = stack.enter_context(_Hidden(job.argv, folder, start.environment))

        def start_again(argv: Sequence[str]) -> int | None:
            inner = shells.innermost_leader(first.pid)
            if inner == first.pid:
                return stack.enter_context(_Hidden(argv, folder, start.environment)).pid
            if ttys.shell_at_its_prompt(inner):  # a new shell would only be wrapped again
                first.type(f"{job.line}\r")
            return None

        waiting_job = job.wait(first.pid, seconds, start_again, cancel)
        return waiting_job.environment if waiting_job else None


def new_shell_draws(
    shell: Process,
    start: PaneStart,
    *,
    out_of_sight: Mapping[str, str],
    is_wanted: Callable[[str], bool],
    seconds: float,
) -> bool:
    """Return True if another shell like this one prints what is wanted, up to its first prompt."""
    first, *options = processes.argv(shell.pid) or [""]
    argv = [processes.executable(shell.pid), *["-l"] * first.startswith("-"), *options]
    given = processes.whole_environ(shell.pid) or start.environment  # macOS hides a shell's
    environment = {**given, **out_of_sight}
    folder, size = processes.cwd(shell.pid) or "", ttys.size_at(shell.pid)
    with _Hidden(argv, folder, environment | {"PWD": folder}, size) as hidden:

        def has_it() -> bool:
            return is_wanted(hidden.output.decode(errors="replace"))

        waiting.poll(lambda: has_it() or hidden.has_come_to_rest(), seconds, 0.02)
        return has_it()


class _Hidden:
    """A program on a terminal that nobody sees."""

    def __init__(
        self,
        argv: Sequence[str],
        folder: str,
        environment: Mapping[str, str],
        size: tuple[int, int] | None = None,
    ) -> None:
        self._outer, self._inner = os.openpty()
        termios.tcsetwinsize(self._inner, size or (40, 120))
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _ON_THE_TERMINAL, os.ttyname(self._inner), *argv],
            cwd=folder if os.path.isdir(folder) else os.path.expanduser("~"),
            env=dict(environment),
            start_new_session=True,
        )
        self.pid, self.output, self._printed_at = self._process.pid, b"", time.monotonic()
        threading.Thread(target=self._drain, args=[self._outer], daemon=True).start()

    def type(self, text: str) -> None:
        os.write(self._outer, text.encode())

    def has_come_to_rest(self) -> bool:
        if self._process.poll() is not None:
            return True
        is_quiet = time.monotonic() - self._printed_at > _REST_SECONDS
        return is_quiet and ttys.is_editing_a_line(self._inner)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Not SIGHUP, on which a shell would write its history. Nobody else has been here.
        inner = shells.innermost_leader(self.pid)
        others = {inner, *processes.session_members(self.pid, inner)} - {self.pid}
        self._process.kill()
        for pid in others:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._inner)

    def _drain(self, outer: int) -> None:
        with contextlib.suppress(OSError), open(outer, "r+b", buffering=0) as terminal:
            while data := terminal.read(4096):
                self.output, self._printed_at = (self.output + data)[-_KEPT:], time.monotonic()
                if _WHAT_ARE_YOU.search(data):
                    terminal.write(_A_PLAIN_TERMINAL)
