"""Starting the user's shell out of sight, to learn what a new pane's first job would be given."""

import contextlib
import os
import re
import signal
import subprocess
import termios
import threading
from collections.abc import Sequence

from tray.base import processes
from tray.base.waiting import Cancel
from tray.terminal.first_job.job import FirstJob
from tray.terminal.panes import PaneStart

# Opening the terminal after setsid makes it the controlling one.
_ON_THE_TERMINAL = 'exec "$@" <>"$0" >&0 2>&0'


def rehearse(
    start: PaneStart, folder: str, names: re.Pattern[str], seconds: float, cancel: Cancel | None
) -> dict[str, str] | None:
    """The job's variables of those names. None if the shell did not get as far as a job."""
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(FirstJob(start))

        def run(argv: Sequence[str]) -> int:
            return stack.enter_context(_Hidden(argv, folder, start)).pid

        process = job.wait(run(job.argv), seconds, run, cancel)
        return processes.environ_matching(process.pid, names) if process else None


class _Hidden:
    """A program on a terminal that nobody sees."""

    def __init__(self, argv: Sequence[str], folder: str, start: PaneStart) -> None:
        outer, self._inner = os.openpty()
        termios.tcsetwinsize(self._inner, (40, 120))
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _ON_THE_TERMINAL, os.ttyname(self._inner), *argv],
            cwd=folder if os.path.isdir(folder) else os.path.expanduser("~"),
            env=dict(start.environment),
            start_new_session=True,
        )
        threading.Thread(target=_drain, args=[outer], daemon=True).start()

    def __enter__(self) -> subprocess.Popen[bytes]:
        return self._process

    def __exit__(self, *_: object) -> None:
        # Not SIGHUP, on which a shell would write its history. Nobody else has been here.
        for pid in (self._process.pid, *processes.session_members(self._process.pid)):
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._inner)


def _drain(outer: int) -> None:
    with contextlib.suppress(OSError), open(outer, "rb", buffering=0) as terminal:
        while terminal.read(4096):
            pass
