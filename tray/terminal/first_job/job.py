"""A first job. It waits inside the new shell until it is handed its script, or is called off."""

import contextlib
import os
import re
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from tray.base import files, paths, processes, shells, waiting
from tray.base.processes import Process, jobs
from tray.base.waiting import Cancel
from tray.terminal.panes import PaneStart

_HOOKS = Path(__file__).with_name("hooks")
_IDLE_SECONDS = 3
_LEFT_OVER_SECONDS = 600
# Renaming itself is its claim. The script comes through a pipe, so that a secret in it is in no
# file, and so that nothing starts late: once we have gone, the pipe is empty.
_STUB = """[ -z "${CLAUDE_TRAY_HOOKS-}" ] || . "$CLAUDE_TRAY_HOOKS/leave.sh"
[ -p "$0.pipe" ] || exit
exec 3<>"$0.pipe" 4<"$0.pipe" 3>&-
mv -- "$0" "$0.$$" 2>/dev/null || exit
script=$(cat <&4)
exec 4<&-
eval "$script"
"""

StartAgain = Callable[[Sequence[str]], int | None]  # gives the pid of the terminal's new leader


class FirstJob:
    def __init__(self, start: PaneStart) -> None:
        self._start = start
        self._path = _folder() / os.urandom(6).hex()
        self._pipe = self._path.with_suffix(".pipe")
        self._shell_argv = self._argv_for(start)
        os.mkfifo(self._pipe, 0o600)
        self._holder: int | None = os.open(self._pipe, os.O_RDWR)
        self._path.write_text(_STUB)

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
    ) -> Process | None:
        """The job, once the shell has started it. None if the time is up, or the shell has gone.

        Start-up files may hand over to a shell that misses its hook. That one is then started
        by itself, through `start_again`.
        """
        deadline = time.monotonic() + seconds

        def has_come_or_gone() -> bool:
            return bool(self._claim() or not processes.look(leader))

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
        claim = self._claim()
        return processes.look(int(claim.suffix[1:])) if claim else None

    def run(self, script: str) -> None:
        """The braces keep a script that was cut short from running at all."""
        with open(self._pipe, "wb") as pipe:
            self._let_go()
            pipe.write(os.fsencode(f"{{\n{script}\n}}\n"))

    def close(self) -> None:
        """A job that has had no script ends, and leaves the shell at its prompt."""
        self._path.unlink(missing_ok=True)
        for path in self._path.parent.glob(f"{self._path.name}.*"):
            path.unlink(missing_ok=True)
        self._let_go()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _let_go(self) -> None:
        holder, self._holder = self._holder, None
        if holder is not None:
            os.close(holder)

    def _claim(self) -> Path | None:
        return next(self._path.parent.glob(f"{self._path.name}.[0-9]*"), None)

    def _idle_stranger(self, leader: int) -> tuple[int, int | None] | None:
        """The pid and CPU time of a shell that we did not start, and that runs nothing."""
        shell = jobs.shell_in_front(leader)
        argv = processes.argv(shell.pid) if shell else []
        if shell is None or self._shell_argv[-len(argv) :] == argv or jobs.jobs_of(shell):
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
