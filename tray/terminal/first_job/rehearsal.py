"""Starting the user's shell out of sight, to learn what it draws and what its first job gets."""

import contextlib
import os
import re
import signal
import subprocess
import termios
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from tray.base import processes, waiting
from tray.base.processes import Process, jobs
from tray.base.waiting import Cancel
from tray.terminal import ttys
from tray.terminal.first_job.job import FirstJob
from tray.terminal.panes import PaneStart

# Opening the terminal after setsid makes it the controlling one.
_ON_THE_TERMINAL = 'exec "$@" <>"$0" >&0 2>&0'
# fish 4 draws no prompt until that is answered.
_WHAT_ARE_YOU, _A_PLAIN_TERMINAL = re.compile(rb"\x1b\[0?c"), b"\x1b[?62c"
_KEPT, _REST_SECONDS = 2**16, 1


def rehearse(
    start: PaneStart, folder: str, seconds: float, cancel: Cancel | None
) -> dict[str, str] | None:
    """Return the variables that a new shell gives its first job; None if it does not get as far."""
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(FirstJob(start))
        first = stack.enter_context(_Hidden(job.argv, folder, start.environment))

        def start_again(argv: Sequence[str]) -> int | None:
            inner = jobs.innermost_leader(first.pid)
            if inner == first.pid:
                return stack.enter_context(_Hidden(argv, folder, start.environment)).pid
            if ttys.shell_at_its_prompt(inner):  # a new shell would only be wrapped again
                first.type(f"{job.line}\r")
            return None

        waiting_job = job.wait(first.pid, seconds, start_again, cancel)
        return waiting_job.environment if waiting_job else None


def draws(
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
        inner = jobs.innermost_leader(self.pid)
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
