"""This machine: the one owner of the settings, the store, the terminals and the clock."""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tray import terminal
from tray.base.errors import TrayError
from tray.base.text import plain
from tray.base.this_computer import Clock
from tray.claude.home import sessions_folder
from tray.claude.session_files import is_in_background
from tray.config import Settings
from tray.judge import describe
from tray.judge.describe import by_other_rules
from tray.judge.rules import DEFAULT_RULES, Rule
from tray.judge.safety import Obstacle
from tray.ledger.held_back import lost_flags_of
from tray.ledger.ledger import Ledger
from tray.ledger.lost import AbsenteeList, awaited_by
from tray.ledger.private_values import KeyringSync
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.ledger.update import LedgerUpdate
from tray.ledger.why_it_ended import Circumstances, was_mid_turn
from tray.model import (
    LOCAL,
    Absent,
    Host,
    Link,
    Observation,
    ScanWarning,
    Session,
    Snapshot,
    Turn,
    Verdict,
    WarningKind,
)
from tray.scanning.find_sessions import FoundSessions, SessionFinder, with_ids_from_the_ledger
from tray.scanning.judging import Judged, Judging
from tray.scanning.outages import Outages
from tray.scanning.read_session import HomeStateReader, LiveSession
from tray.store import migrations
from tray.store.action_log import ActionLog
from tray.store.database import Store
from tray.store.memory import PendingPresses, ReadMarks
from tray.store.rate_guard import RateGuard
from tray.store.table import Notes
from tray.terminal import ServerList, Terminals

_PATIENCE_SECONDS = 30
_MOST_LOOKS = 3


class Scan(NamedTuple):
    """What was seen, and what the store should learn from it."""

    snapshot: Snapshot
    found: FoundSessions
    judged: Judged
    ledger_update: LedgerUpdate


class Machine:
    """Built once, where the program begins, and passed on. Threads can share it."""

    def __init__(
        self, rules: Sequence[Rule] = DEFAULT_RULES, terminals: Terminals | None = None
    ) -> None:
        self.rules = tuple(rules)
        self.store, self.clock = Store(), Clock()
        migrations.take_over_settings()
        if path := migrations.counterpart_of(self.store):
            migrations.take_over(Store(path), self.store)
        self.settings = Settings()
        self.terminals = terminals or terminal.supported()
        self.notes, self.action_log = Notes(self.store), ActionLog(self.store)
        self.ledger = Ledger(self.store, self.notes, self.clock)
        self.keyring = KeyringSync(self.ledger, self.settings, self.clock)
        self.rate_guard = RateGuard(self.store, clock=self.clock.uptime)
        self.shutting_down = False
        self.pending, self.home_states = PendingPresses(self.store), HomeStateReader(self.notes)
        self.read_marks, self.outages = ReadMarks(self.store), Outages(self.notes, self.clock)
        self._finder = SessionFinder(self.terminals, self.clock, self.home_states)
        self._judging = Judging(self.store, self.clock)
        self._absentees = AbsenteeList(self.clock)
        self._lock = threading.RLock()
        self._last_scan: Scan | None = None

    def scan_only(self) -> Scan:
        """Judge every session, and work out what became of those that are gone. It only reads."""
        with self._alone():
            config = self.settings.refresh()
            homes = {*config.homes, *self.ledger.homes()}
            self.home_states.long_turn = config.long_turn_seconds
            addresses, running = self.ledger.addresses(), self.ledger.running()
            found_sessions = self._finder.find(homes, addresses, config.markers, running)
            records = self.ledger.records()
            observations = with_ids_from_the_ledger(
                found_sessions.observations, records, self.clock
            )
            observations = self.outages.marked(observations, config.probe_url)
            found_sessions = found_sessions._replace(observations=observations)
            others = {record.run.process for record in self.ledger.of_other_machines().values()}
            judged = self._judging.judge(found_sessions, records, others, self.clock.now())
            circumstances = Circumstances(
                self.clock,
                self.terminals,
                found_sessions.server_list,
                config.markers,
                self.shutting_down,
                blind=bool(found_sessions.blind_spots),
                tray=self.ledger.tray,
            )
            review = self.ledger.plan_update(judged.sessions, circumstances)
            snapshot = self._snapshot(found_sessions, judged, review)
            self._last_scan = Scan(snapshot, found_sessions, judged, review)
            return self._last_scan

    def save(self, look: Scan) -> bool:
        """Write what was learnt. False if that, or another process, has outdated the look."""
        with self._alone():
            self.store.upgrade_if_old()
            self.notes.save()
            stored = self.ledger.apply_update(look.ledger_update), self._judging.save(look.judged)
            return self.home_states.learn(look.found.observations) and all(stored)

    def scan_and_save(self) -> Scan:
        """Look, and record."""
        with self._alone():
            for _ in range(_MOST_LOOKS):
                if self.save(look := self.scan_only()):
                    break
            return look

    def take_snapshot(self) -> Snapshot:
        """The same for whoever tells the user, since a passing warning is given only once."""
        snapshot = self.scan_and_save().snapshot
        news, self.store.news = self.store.news, None
        faults = self.settings.error, self.ledger.error or self._judging.error
        warnings = [ScanWarning(WarningKind.FAULT, fault) for fault in faults if fault]
        warnings += snapshot.scan_warnings
        if news:
            warnings.append(ScanWarning(WarningKind.PAST_EVENT, news))
        return replace(snapshot, scan_warnings=tuple(warnings))

    def last_scan(self) -> Scan:
        """Return the latest scan by any thread. If there has been none, scan now."""
        return self._last_scan or self.scan_and_save()

    def refresh_session(self, key: str) -> Snapshot:
        """Return a snapshot in which the session with this key is as it is right now.

        Only that session is read, and the others stay as the last scan found them. If it has
        ended, or is in another conversation, it takes a scan to tell what became of it.
        """
        with self._alone():
            if self._last_scan is not None:
                snapshot = self._last_scan.snapshot
                old = next((session for session in snapshot.sessions if session.key == key), None)
                new = self._judge_again(old) if old else None
                if new is not None:
                    sessions = (new if session is old else session for session in snapshot.sessions)
                    return replace(snapshot, sessions=tuple(sessions))
            return self.scan_and_save().snapshot

    def live_session(self, seen: Observation) -> LiveSession:
        return LiveSession(seen, self.terminals, self.clock)

    def homes(self) -> list[Path]:
        """Every Claude home that the last look knew of."""
        recorded = {Path(record.home) for record in self.ledger.records().values()}
        return sorted(self._finder.homes | recorded)

    def files_to_follow(self) -> list[Path]:
        """A change of one of these, or in one, is worth a look."""
        return [self.settings.path, *map(sessions_folder, self._finder.homes)]

    def _snapshot(
        self, found_sessions: FoundSessions, judged: Judged, review: LedgerUpdate
    ) -> Snapshot:
        records = review.after
        crashed, lost, closed = self._absentees.of(
            records.values(),
            judged.sessions,
            panes=found_sessions.panes,
            approved_launchers=self.ledger.approved_launchers(),
        )
        dead = {session.id for session in crashed}
        living = (_as_recorded(s, records) for s in judged.sessions if s.id not in dead)
        sessions = describe.mark_duplicates(list(living)) + crashed
        if self.rules != DEFAULT_RULES:
            sessions = [by_other_rules(session, self.rules) for session in sessions]
        sessions = [self._with_its_next_try(session) for session in sessions]
        sessions.sort(key=lambda session: (session.rank, _seat(session), session.key))
        blind_spots = list(found_sessions.blind_spots)
        is_offline = self._lacks_a_network(judged.sessions)
        if is_offline:
            blind_spots.append(Obstacle.OFFLINE.value)
        return Snapshot(
            tuple(sessions),
            tuple(self._waiting(one, records[one.id], found_sessions.server_list) for one in lost),
            closed,
            hosts=(Host(LOCAL, "up" if sessions else "down"),),
            blind_spots=(*blind_spots, *_undecided_ends(records)),
            scan_warnings=tuple(describe.duplicate_warnings(sessions)),
            is_offline=is_offline,
        )

    def _judge_again(self, session: Session) -> Session | None:
        """Observe and judge one session by itself. Return None where that takes a scan."""
        before = session.observation
        if before is None or before.process == "gone" or before.blind:
            return None
        self.home_states.refresh()
        live = self.live_session(replace(before, home_state=self.home_states.of(before.home)))
        seen = live.observe()
        is_in_the_same_conversation = seen.file is not None and seen.file.session_id == session.id
        if seen.process == "gone" or seen.blind or not is_in_the_same_conversation:
            return None
        if is_in_background(seen.file):  # its pane belongs to another process
            return None

        records = self.ledger.records()
        seen = replace(seen, is_in_an_outage=before.is_in_an_outage)
        judged = _as_recorded(self._judging.judge_alone(seen, live.viewer, records), records)
        judged = replace(judged, also_open_in=session.also_open_in)
        if self.rules != DEFAULT_RULES:
            judged = by_other_rules(judged, self.rules)
        return self._with_its_next_try(judged)

    def _lacks_a_network(self, sessions: Sequence[Session]) -> bool:
        needs_a_network = any(s.link is not Link.OFF or s.turn is Turn.WORKING for s in sessions)
        return self.home_states.is_offline and needs_a_network

    def _with_its_next_try(self, session: Session) -> Session:
        """Say when the rate guard lets this machine's tray, or another's, try again."""
        if session.verdict is not Verdict.RECONNECTABLE:
            return session
        wait, was_automatic = self.rate_guard.pause_of(session.key)
        if not (wait and (was_automatic or self.settings.config.auto_reconnect)):
            return session
        return replace(session, next_try=round(self.clock.now() + wait))

    def _waiting(self, lost: Absent, record: Record, server_list: ServerList) -> Absent:
        wait = awaited_by(record, self.terminals, server_list)
        waits_for = wait.reason if wait else None
        is_pending = record.attempts.asked_in == self.clock.boot
        return (
            replace(lost, waits_for=waits_for, pending=is_pending)
            if waits_for or is_pending
            else lost
        )

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=_PATIENCE_SECONDS):
            raise TrayError("the scan does not finish")
        try:
            yield
        finally:
            self._lock.release()


def _undecided_ends(records: Mapping[str, Record]) -> list[str]:
    """Return a blind spot for each session that has ended mid-turn, and may yet prove crashed."""
    return [
        f"{plain(record.name, 80)} has ended mid-turn, and it is not yet known why"
        for record in records.values()
        if record.state is State.LEAVING and was_mid_turn(record)
    ]


def _as_recorded(session: Session, records: Mapping[str, Record]) -> Session:
    """One whose terminal cannot be asked is still where it was last seen."""
    record = records.get(session.id or "")
    if record is None or record.run.process != session.key:
        return session
    saved_pane = record.place.saved_pane
    if saved_pane and session.observation and session.observation.blind and not session.position:
        session = replace(session, position=plain(saved_pane.position))
    if record.progress.continue_at:
        session = replace(session, continue_at=record.progress.continue_at)
    lacks = lost_flags_of(record)
    return replace(session, lacks=plain(", ".join(lacks), 600)) if lacks else session


def _seat(session: Session) -> tuple[str, int, int]:
    pane = session.observation and session.observation.pane
    return (pane.session, pane.window, pane.number) if pane else ("\U0010ffff", 0, 0)
