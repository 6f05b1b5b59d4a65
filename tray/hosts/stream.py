"""One host's `watch --json` stream, kept open with heartbeats and backoff."""

import threading
from collections.abc import Callable

from tray.base import processes
from tray.base.errors import reason
from tray.hosts import answers, calls, ssh
from tray.hosts.registry import Remote
from tray.model import LOCAL, Snapshot

SILENCE_SECONDS = 12  # two heartbeats missed
_FIRST_PAUSE, _LONGEST_PAUSE, _PAUSE_WHEN_TURNED_AWAY = 1, 20, 300
_STEADY_SECONDS = 10
_BREATH_SECONDS = 0.02  # a host that floods gets only so much of our time


class Stream:
    """`on_news` is called from its thread at each change, and every second while it fails."""

    def __init__(self, remote: Remote, on_news: Callable[[], None]) -> None:
        self.remote = remote
        self.snapshot: Snapshot | None = None
        self.failing_since: float | None = processes.uptime()
        self.error = "it has not answered yet"
        self._on_news, self._skew = on_news, 0
        self._connection: ssh.Connection | None = None
        self._stopped, self._woken = False, threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped = True
        self.retry()
        if self._connection:
            self._connection.kill()

    def retry(self) -> None:
        self._woken.set()

    def _run(self) -> None:
        pause = _FIRST_PAUSE
        while not self._stopped:
            began = processes.uptime()
            try:
                self._connect()
            except Exception as error:  # whatever a host does, it is tried again
                was_steady = not self.failing_since and processes.uptime() - began > _STEADY_SECONDS
                pause = _FIRST_PAUSE if was_steady else pause
                self.error = reason(error)
                self.failing_since = self.failing_since or processes.uptime()
                is_futile = isinstance(error, calls.TurnedAway | answers.Unusable)
                self._wait(_PAUSE_WHEN_TURNED_AWAY if is_futile else pause)
                pause = min(2 * pause, _LONGEST_PAUSE)

    def _wait(self, seconds: int) -> None:
        for _ in range(seconds):
            if not self._stopped:
                self._on_news()
            if self._woken.wait(1):
                break
        self._woken.clear()

    def _connect(self) -> None:
        """A master of the user's comes last: we would hold it open, with all that it forwards."""
        before = self.snapshot
        try:
            self._follow(alone=True)
        except ssh.Unreachable:
            if self.snapshot is not before or self._stopped or not ssh.has_a_master(self.remote):
                raise
            self._follow(alone=False)

    def _follow(self, *, alone: bool) -> None:
        command = ssh.command_line(self.remote, "watch", "--json", "--host", LOCAL)
        connection = self._connection = ssh.Connection(self.remote, command, alone=alone)
        heard, last_line = processes.uptime(), None
        try:
            while not self._stopped:
                lines = connection.lines(1 if self.failing_since else SILENCE_SECONDS / 4)
                if lines is None:
                    break
                # Only the newest matters. After a sleep all are old, and would tell a wrong time.
                for line in () if _has_slept_since(heard) else reversed(lines):
                    if line == last_line or self._take(line):
                        heard, last_line = processes.uptime(), line
                        break
                else:
                    self._check_silence(heard)
                if lines:
                    self._woken.wait(_BREATH_SECONDS)
                    self._woken.clear()
        finally:
            exit_status = connection.close()
        raise calls.failure(self.remote, connection, exit_status)

    def _take(self, line: bytes) -> bool:
        document = answers.document_in(line, self.remote.name)
        if document is None:
            return False
        skew = answers.skew_of(document, self._skew)
        self.snapshot = answers.snapshot_of(document, self.remote.name, skew)
        self.failing_since, self._skew = None, skew
        self._on_news()
        return True

    def _check_silence(self, heard: float) -> None:
        if processes.uptime() - heard > SILENCE_SECONDS:
            # After a sleep, the grace period starts now.
            self.failing_since = self.failing_since or (None if _has_slept_since(heard) else heard)
            raise ssh.Unreachable(f"it has sent nothing for {SILENCE_SECONDS} s")
        if self.failing_since:
            self._on_news()


def _has_slept_since(heard: float) -> bool:
    """Awake, this machine would have found out a silence long before."""
    return processes.uptime() - heard > 2 * SILENCE_SECONDS
