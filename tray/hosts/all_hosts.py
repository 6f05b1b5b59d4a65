"""This machine and every host, as one snapshot."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace

from tray.base import files, processes
from tray.hosts import registry
from tray.hosts.stream import Stream
from tray.model import LOCAL, Activity, Host, Link, Snapshot, Verdict
from tray.scanning.machine import Machine
from tray.scanning.scanner import Scanner
from tray.scanning.schedule import Schedule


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

    def _view(self, stream: Stream, overdue: float, is_offline: bool) -> Snapshot:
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
