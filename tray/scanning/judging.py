"""Judging what was sighted, with what the store remembers of each process."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tray.base import processes
from tray.base.log import log_fault
from tray.judge.describe import describe, may_change_with_time
from tray.model import Memory, Observation, Session, Verdict
from tray.scanning.observer import Sighting
from tray.store.database import Store
from tray.store.guard import attempts_table, failures
from tray.store.memory import memory_table
from tray.store.table import Changes


class Judged(NamedTuple):
    sessions: list[Session]
    remembered: Mapping[str, Memory]  # as the store had it
    learnt: Changes[Memory]


class _Last(NamedTuple):
    seen: Observation
    memory: Memory
    session: Session


class Judging:
    """A session whose inputs are unchanged keeps its verdict, which is what makes rest cheap."""

    def __init__(self, store: Store) -> None:
        self._memory, self._attempts = memory_table(store), attempts_table(store)
        self._last: dict[str, _Last] = {}

    @property
    def error(self) -> str | None:
        return self._memory.error

    def judge(self, sighting: Sighting, now: float) -> Judged:
        memories, attempts = self._memory.read(), self._attempts.read()
        previous, self._last = self._last, {}
        for seen in sighting.observations:
            memory, last = memories.get(seen.key, Memory()), previous.get(seen.key)
            if last and (last.seen, last.memory) == (seen, memory) and _still_holds(last, now):
                session = last.session
            else:
                session, memory = _describe(replace(seen, memory=memory, now=now))
            failed = failures(attempts.get(seen.key), memory)
            attended = (session.socket, session.pane) in sighting.attended
            if (failed, attended) != (session.failed_attempts, session.attended):
                session = replace(session, failed_attempts=failed, attended=attended)
            self._last[seen.key] = _Last(seen, memory, session)
        learnt = {
            k: last.memory for k, last in self._last.items() if last.memory != memories.get(k)
        }
        sessions = [last.session for last in self._last.values()]
        return Judged(sessions, memories, {**learnt, **self._departed(memories)})

    def record(self, judged: Judged) -> bool:
        """False if another process has remembered something else in the meantime."""
        self._attempts.update(self._departed)
        return self._memory.swap(judged.remembered, judged.learnt)

    def _departed(self, rows: Mapping[str, object]) -> dict[str, None]:
        return {key: None for key in rows.keys() - self._last if not processes.by_key(key)}


def _describe(seen: Observation) -> tuple[Session, Memory]:
    try:
        return describe(seen)
    except Exception as error:  # one session must never hide the others
        why = f"it could not be judged: {error!r}"
        log_fault(f"Process {seen.pid}: {why}")
        name = f"pid {seen.pid}"
        unknown = Session(seen.key, None, name, Verdict.UNKNOWN, evidence=why, refusal=why)
        return replace(unknown, pid=seen.pid, since=seen.now), seen.memory


def _still_holds(last: _Last, now: float) -> bool:
    seen = last.session.observation
    return seen is not None and now >= seen.now and not may_change_with_time(seen)
