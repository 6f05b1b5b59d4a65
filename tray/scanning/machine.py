"""One scan of this machine: observe, judge, remember."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tray.base import processes
from tray.base.errors import warn_once
from tray.config import Settings
from tray.judge.describe import describe, may_change_with_time
from tray.judge.rules import DEFAULT_RULES, Rule
from tray.ledger.absent import AbsenteeList
from tray.ledger.ledger import Ledger
from tray.model import LOCAL, Host, Memory, Observation, Session, Snapshot, Verdict
from tray.scanning.observer import Observer, Sighting
from tray.store.database import Store
from tray.store.guard import attempts_table, failures
from tray.store.memory import memory_table
from tray.terminal.tmux.panes import Pane


def scan(rules: Sequence[Rule] = DEFAULT_RULES) -> Snapshot:
    """Judge every session on this machine, once."""
    return Machine(rules).scan()


class Machine:
    """Scans again and again, at the cost of what changed in between."""

    def __init__(self, rules: Sequence[Rule] = DEFAULT_RULES, *, keeper: str = "") -> None:
        self.settings = Settings()
        self.store = Store()
        self.ledger = Ledger(self.store, keeper=keeper)
        self.panes: Mapping[int, Pane] = {}
        self._absentees = AbsenteeList(rules)
        self._rules = rules
        self._observer = Observer()
        self._memory = memory_table(self.store)
        self._attempts = attempts_table(self.store)
        self._judged: dict[str, tuple[Observation, Memory, Session]] = {}

    def homes(self) -> list[Path]:
        """Every Claude home that the last scan knew of."""
        recorded = {Path(record.home) for record in self.ledger.records().values()}
        return sorted(self._observer.homes | recorded)

    def files_changed(self) -> bool:
        return self._observer.files_changed() or self.settings.changed()

    def scan(self) -> Snapshot:
        config = self.settings.refresh()
        homes = {*config.homes, *self.ledger.homes()}
        sighting = self._observer.look(homes, self.ledger.sockets(), config.markers)
        sessions, self.panes = self._judge(sighting), sighting.panes
        self.ledger.reconcile(sessions, config.markers, blind=bool(sighting.blind_spots))
        crashed, lost, closed = self._absentees.of(
            self.ledger.records().values(), sessions, sighting.panes
        )
        if dead := {session.id for session in crashed}:
            sessions = [session for session in sessions if session.id not in dead] + crashed
        sessions.sort(key=lambda session: (session.rank, _seat(session), session.key))
        news, self.store.news = self.store.news, None
        errors = (self.settings.error, news or self.ledger.table.error or self._memory.error)
        return Snapshot(
            tuple(sessions),
            lost,
            closed,
            hosts=(Host(LOCAL, "up" if sessions else "down"),),
            blind_spots=tuple(sighting.blind_spots),
            warnings=tuple(error for error in errors if error),
        )

    def _judge(self, sighting: Sighting) -> list[Session]:
        now, memories, attempts = time.time(), self._memory.read(), self._attempts.read()
        previous, self._judged = self._judged, {}
        sessions = []
        for seen in sighting.observations:
            memory = memories.get(seen.key, Memory())
            last = previous.get(seen.key)
            if last and last[0] is seen and last[1] == memory and _still_holds(last[2], now):
                session = last[2]
            else:
                session, memory = self._describe(replace(seen, memory=memory, now=now))
            failed = failures(attempts.get(seen.key), memory)
            attended = (session.socket, session.pane) in sighting.attended
            if (failed, attended) != (session.failed_attempts, session.attended):
                session = replace(session, failed_attempts=failed, attended=attended)
            self._judged[seen.key] = seen, memory, session
            sessions.append(session)
        learnt = {key: new for key, (_, new, _) in self._judged.items() if new != memories.get(key)}
        self._memory.update(lambda rows: {**learnt, **self._departed(rows)})
        self._attempts.update(self._departed)
        return sessions

    def _describe(self, seen: Observation) -> tuple[Session, Memory]:
        try:
            return describe(seen, self._rules)
        except Exception as error:  # one session must never hide the others
            why = f"it could not be judged: {error!r}"
            warn_once(f"Process {seen.pid}: {why}")
            name = f"pid {seen.pid}"
            unknown = Session(seen.key, None, name, Verdict.UNKNOWN, evidence=why, refusal=why)
            return replace(unknown, pid=seen.pid, since=seen.now), seen.memory

    def _departed(self, rows: Mapping[str, object]) -> dict[str, None]:
        return {key: None for key in rows.keys() - self._judged if not processes.by_key(key)}


def _still_holds(session: Session, now: float) -> bool:
    seen = session.observation
    return seen is not None and now >= seen.now and not may_change_with_time(seen)


def _seat(session: Session) -> tuple[str, int, int]:
    pane = session.observation and session.observation.pane
    return (pane.session, pane.window, pane.number) if pane else ("\U0010ffff", 0, 0)
