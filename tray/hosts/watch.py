"""This machine and every host, as one snapshot.

One host's `watch --json` stream, kept open with heartbeats and backoff.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import replace

from tray.base import files, processes
from tray.base.errors import reason
from tray.hosts import answers, commands, registry, ssh
from tray.hosts.registry import Remote
from tray.model import LOCAL, Activity, Host, Link, Snapshot, Verdict
from tray.scanning.machine import Machine
from tray.scanning.scanner import Scanner, Schedule

SILENCE_SECONDS = 12  # two heartbeats missed
_FIRST_PAUSE, _LONGEST_PAUSE, _PAUSE_WHEN_TURNED_AWAY = 1, 20, 300
_STEADY_SECONDS = 10
_BREATH_SECONDS = 0.02  # a host that floods gets only so much of our time


class AllHosts:
    """Calls `on_change`, from other threads, when a snapshot or the settings have changed.

    With `only`, it watches that one host, or `local`.
    """

    def __init__(
        self,
        machine: Machine,
        schedule: Schedule,
        on_change: Callable[[Snapshot], None],
        only: str | None = None,
    ) -> None:
        self._settings, self._on_change, self._only = machine.settings, on_change, only
        self._here: Snapshot | None = None
        self._streams: dict[str, Stream] = {}
        self._stale: dict[str, tuple[object, Snapshot]] = {}
        self._published: object = None
        self._stamp: files.Stamp | None = None
        self._unwatched = Snapshot()
        self._path = registry.registry_path()
        self._lock = threading.RLock()
        self._is_stopped = False
        self._scanner: Scanner | None = None
        if only is None or only == LOCAL:
            self._scanner = Scanner(machine, schedule, self._from_here, [self._path])
        else:
            self._settings.refresh()
            self._here = Snapshot()
            self._connect({only: registry.named(only)})

    def stop(self) -> None:
        self._is_stopped = True
        self._connect({})

    def refresh(self) -> None:
        if self._scanner:
            self._scanner.refresh()
        for stream in list(self._streams.values()):
            stream.retry()

    def _follow_registry(self) -> None:
        files.await_save(self._path, self._stamp)
        if (stamp := files.stamp(self._path)) != self._stamp:
            self._stamp = stamp
            listed = registry.load({name: stream.remote for name, stream in self._streams.items()})
            self._connect(listed.remotes)
            self._unwatched = listed.as_snapshot()

    def _connect(self, remotes: dict[str, registry.Remote]) -> None:
        with self._lock:
            for name, stream in list(self._streams.items()):
                if remotes.get(name) != stream.remote:
                    self._streams.pop(name).stop()
            for name in sorted(remotes.keys() - self._streams.keys()):
                self._streams[name] = Stream(remotes[name], self._publish)
                self._streams[name].start()

    def _from_here(self, snapshot: Snapshot) -> None:
        if self._only is None and not self._is_stopped:
            self._follow_registry()
        self._here = snapshot
        self._publish()

    def _publish(self) -> None:
        with self._lock:
            if self._here is None:
                return
            failing = list(filter(None, (s.failing_since for s in self._streams.values())))
            overdue = processes.uptime() - self._settings.config.host_grace
            # When all fail, this machine is offline, and that is one piece of news.
            is_offline = len(failing) == len(self._streams) and min(failing, default=0) < overdue
            views = (self._view(s, overdue, is_offline) for s in self._streams.values())
            parts = [self._here, self._unwatched, *views]
            if (parts, self._settings.config) != self._published:
                self._published = parts, self._settings.config
                self._on_change(self._as_it_applies_here(Snapshot.merged(parts)))

    def _as_it_applies_here(self, snapshot: Snapshot) -> Snapshot:
        """A host cannot know that the tray here has stopped reconnecting automatically."""
        if self._only == LOCAL or self._settings.config.auto_reconnect:
            return snapshot
        sessions = (
            replace(one, next_try=None) if one.next_try else one for one in snapshot.sessions
        )
        return replace(snapshot, sessions=tuple(sessions))

    def _view(self, stream: "Stream", overdue: float, is_offline: bool) -> Snapshot:
        last, since, name = stream.snapshot or Snapshot(), stream.failing_since, stream.remote.name
        if since is None:
            return last
        error = stream.error if is_offline or since < overdue else None
        if not (last.sessions or error):  # which would read as "no sessions"
            return Snapshot(blind_spots=(f"{name} has not answered yet",), hosts=last.hosts)
        basis = since, error
        if name not in self._stale or self._stale[name][0] != basis:
            began = round(time.time() - (processes.uptime() - since))
            self._stale[name] = basis, _gone_quiet(last, name, error, began)
        return self._stale[name][1]


def _gone_quiet(last: Snapshot, name: str, error: str | None, since: float) -> Snapshot:
    """Its sessions are stale: neither healthy nor lost. `error` is None in the grace period."""
    why = "its host does not answer"
    stale = (
        replace(
            session,
            verdict=Verdict.UNREACHABLE if error else Verdict.UNKNOWN,
            link=Link.UNKNOWN,
            activity=Activity.UNKNOWN,
            evidence=f"{why}; it was last {session.verdict}",
            refusal=why,
            reconnect_refusal=None,
            stuck=False,
            starting=False,
            outage=False,
            next_try=None,
            since=since,
            url=None,
            detail=None,
            stale=True,
        )
        for session in last.sessions
    )
    return Snapshot(
        tuple(stale), hosts=(Host(name, "unreachable", error),) if error else last.hosts
    )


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
                is_futile = isinstance(error, commands.TurnedAway | answers.Unusable)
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
        raise commands.failure(self.remote, connection, exit_status)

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
