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
from tray.base.processes import Process
from tray.base.waiting import Cancel
from tray.terminal import ttys
from tray.terminal.first_job.job import FirstJob
from tray.terminal.panes import PaneStart

# Opening the terminal after setsid makes it the controlling one.
_ON_THE_TERMINAL = 'exec "$@" <>"$0" >&0 2>&0'
# fish 4 draws no prompt until that is answered.
_WHAT_ARE_YOU, _A_PLAIN_TERMINAL = re.compile(rb"\x1b\[0?c"), b"\x1b[?62c"
_EVERY_NAME = re.compile(".*")
_KEPT, _REST_SECONDS = 2**16, 1


def rehearse(
    start: PaneStart, folder: str, names: re.Pattern[str], seconds: float, cancel: Cancel | None
) -> dict[str, str] | None:
    """The job's variables of those names. None if the shell did not get as far as a job."""
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(FirstJob(start))

        def run(argv: Sequence[str]) -> int:
            return stack.enter_context(_Hidden(argv, folder, start.environment)).pid

        process = job.wait(run(job.argv), seconds, run, cancel)
        return processes.environ_matching(process.pid, names) if process else None


def draws(
    shell: Process, variables: Mapping[str, str], is_wanted: Callable[[str], bool], seconds: float
) -> bool:
    """Whether another shell like this one prints what is wanted, up to its first prompt."""
    first, *options = processes.argv(shell.pid) or [""]
    argv = [processes.executable(shell.pid), *["-l"] * first.startswith("-"), *options]
    environment = processes.environ_matching(shell.pid, _EVERY_NAME) | dict(variables)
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
        outer, self._inner = os.openpty()
        termios.tcsetwinsize(self._inner, size or (40, 120))
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _ON_THE_TERMINAL, os.ttyname(self._inner), *argv],
            cwd=folder if os.path.isdir(folder) else os.path.expanduser("~"),
            env=dict(environment),
            start_new_session=True,
        )
        self.pid, self.output, self._printed_at = self._process.pid, b"", time.monotonic()
        threading.Thread(target=self._drain, args=[outer], daemon=True).start()

    def has_come_to_rest(self) -> bool:
        if self._process.poll() is not None:
            return True
        is_quiet = time.monotonic() - self._printed_at > _REST_SECONDS
        return is_quiet and ttys.is_editing_a_line(self._inner)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Not SIGHUP, on which a shell would write its history. Nobody else has been here.
        self._process.kill()
        for pid in processes.session_members(self.pid):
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
