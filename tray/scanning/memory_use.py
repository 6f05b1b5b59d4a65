"""This module measures how much memory each session uses, with all the processes under it.

That takes a sweep of the process table, and the kernel walks each process's pages. So it is no
part of a scan, and a tray or `watch` repeats it only now and then.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tray.base import processes
from tray.base.this_computer import Clock
from tray.model import Session, Snapshot, Turn

_ACTIVE_SECONDS = 60  # between measurements of a session that has started or worked since the last
_RESTING_SECONDS = 600  # between those of any other


class _Measurement(NamedTuple):
    size: int | None  # in bytes; None if it could not be read
    uptime: float
    # When the session's status had last changed, or None at the first measurement, since a session
    # that has just started is yet to start its MCP servers.
    status_at: float | None


class MemoryMeter:
    """Fills in the `memory` of sessions. Keep it between scans, since it reuses its results."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._measurements: dict[str, _Measurement] = {}  # by process key
        # Each session of the last call, with its copy that has `memory`. Reusing the copy keeps
        # the comparison of two snapshots cheap.
        self._copies: dict[str, tuple[Session, Session]] = {}

    def with_memory(self, snapshot: Snapshot) -> Snapshot:
        """Measure the running sessions that are due, and return the snapshot with their memory."""
        running = [session for session in snapshot.sessions if session.pid]
        self._measure([session for session in running if self._is_due(session)])
        self._measurements = {session.key: self._measurements[session.key] for session in running}

        earlier_copies = self._copies
        self._copies = {}
        sessions = []
        for session in snapshot.sessions:
            size = self._measurements[session.key].size if session.pid else None
            original, copy = earlier_copies.get(session.key, (None, session))
            if original is not session or copy.memory != size:
                copy = replace(session, memory=size)
            self._copies[session.key] = (session, copy)
            sessions.append(copy)
        return replace(snapshot, sessions=tuple(sessions))

    def _is_due(self, session: Session) -> bool:
        """Return True if the session was never measured, or its memory may have changed much."""
        last = self._measurements.get(session.key)
        if last is None:
            return True
        is_at_work = session.turn is Turn.WORKING or bool(session.still_running)
        has_rested = last.status_at == _status_at(session) and not is_at_work
        interval = _RESTING_SECONDS if has_rested else _ACTIVE_SECONDS
        # Whole intervals of the uptime, so that the sessions become due in the same sweep.
        return self._clock.uptime() // interval > last.uptime // interval

    def _measure(self, sessions: Sequence[Session]) -> None:
        """Measure the sessions, and keep the results."""
        if not sessions:
            return
        sizes = memory_of([session.pid or 0 for session in sessions])
        for session in sessions:
            is_first = session.key not in self._measurements
            self._measurements[session.key] = _Measurement(
                size=sizes[session.pid or 0],
                uptime=self._clock.uptime(),
                status_at=None if is_first else _status_at(session),
            )


def memory_of(pids: Sequence[int]) -> dict[int, int | None]:
    """Return the bytes that each process uses with its descendants; None where it is unreadable."""
    sizes: dict[int, int | None] = {}
    for pid, descendants in processes.descendants_of_each(pids).items():
        size = processes.memory_used(pid)
        if size is not None:
            size += sum(processes.memory_used(descendant) or 0 for descendant in descendants)
        sizes[pid] = size
    return sizes


def _status_at(session: Session) -> float:
    """Return when the session's status last changed, or 0 if it has no session file."""
    seen = session.observation
    return seen.file.status_at if seen and seen.file else 0
