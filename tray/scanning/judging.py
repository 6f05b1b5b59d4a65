"""Judging what was sighted, with what the store remembers of each process."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from tray.base import processes
from tray.base.log import log_fault
from tray.base.this_computer import Clock
from tray.claude.transcripts import replies
from tray.judge import turns
from tray.judge.describe import MENDABLE, describe, may_change_with_time
from tray.ledger.conversation import last_turn
from tray.ledger.record import Record
from tray.model import Memory, Observation, Session, Turn, Verdict
from tray.model.groups import has_news
from tray.model.sessions import MOST_FAILURES
from tray.scanning.find_sessions import FoundSessions
from tray.store.database import Store
from tray.store.memory import memory_table
from tray.store.rate_guard import MANUAL_INTERVAL, Attempts, attempts_table, failures
from tray.store.table import Changes
from tray.terminal import Ability, Viewer, ttys
from tray.terminal.windows import focus

_ATTENDED_SECONDS = 60
_SURELY_IN_VIEW_SECONDS = 10
_JUST_TRIED = f"it was tried less than {MANUAL_INTERVAL} s ago"


class Judged(NamedTuple):
    sessions: list[Session]
    remembered: Mapping[str, Memory]  # as the store had it
    learnt: Changes[Memory]


class _Last(NamedTuple):
    seen: Observation
    memory: Memory
    was_just_tried: bool
    session: Session
    may_change: bool  # with time alone
    turn_basis: tuple[Record | None, float]  # its record and its last input


class Judging:
    """A session whose inputs are unchanged keeps its verdict, which is what makes rest cheap."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._clock = clock
        self._memory, self._attempts = memory_table(store), attempts_table(store)
        self._last: dict[str, _Last] = {}
        self._others: Collection[str] = ()

    @property
    def error(self) -> str | None:
        return self._memory.error

    def judge(
        self,
        found_sessions: FoundSessions,
        records: Mapping[str, Record],
        others: Collection[str],
        now: float,
    ) -> Judged:
        """`others` are the keys of other machines' processes, whose rows are theirs."""
        self._others = others
        memories, attempts = self._memory.read(), self._attempts.read()
        previous, self._last = self._last, {}
        for seen in found_sessions.observations:
            pane = seen.pane
            self._last[seen.key] = self._judge_one(
                seen,
                last=previous.get(seen.key),
                memory=memories.get(seen.key, Memory()),
                attempts=attempts.get(seen.key),
                viewer=found_sessions.viewers.get((pane.socket, pane.id)) if pane else None,
                records=records,
                now=now,
            )
        learnt = {
            k: last.memory for k, last in self._last.items() if last.memory != memories.get(k)
        }
        sessions = [last.session for last in self._last.values()]
        return Judged(sessions, memories, {**learnt, **self._departed(memories)})

    def save(self, judged: Judged) -> bool:
        """False if another process has remembered something else in the meantime."""
        self._attempts.update(self._departed)
        return self._memory.swap(judged.remembered, judged.learnt)

    def judge_alone(
        self, seen: Observation, viewer: Viewer | None, records: Mapping[str, Record]
    ) -> Session:
        """Judge one session between two scans. Nothing is remembered of that."""
        judged = self._judge_one(
            seen,
            last=None,
            memory=self._memory.read().get(seen.key, Memory()),
            attempts=self._attempts.read().get(seen.key),
            viewer=viewer,
            records=records,
            now=seen.now,
        )
        return judged.session

    def _judge_one(
        self,
        seen: Observation,
        *,
        last: _Last | None,
        memory: Memory,
        attempts: Attempts | None,
        viewer: Viewer | None,
        records: Mapping[str, Record],
        now: float,
    ) -> _Last:
        was_just_tried = bool(
            attempts and 0 <= self._clock.uptime() - attempts.last < MANUAL_INTERVAL
        )
        if last and last[:3] == (seen, memory, was_just_tried) and _still_holds(last, now):
            session, may_change = last.session, False
        else:
            session, memory = _describe(replace(seen, memory=memory, now=now))
            may_change = _may_change(session)
            if was_just_tried and session.link in MENDABLE and not session.reconnect_refusal:
                session = replace(session, reconnect_refusal=_JUST_TRIED)
        failed = failures(attempts, memory)
        if memory.pending and failed >= MOST_FAILURES:
            session, memory = replace(session, pending=False), memory._replace(pending=None)
        input_at = viewer.last_input if viewer else 0
        attended = -2 < now - input_at < _ATTENDED_SECONDS
        if (failed, attended) != (session.failed_attempts, session.attended):
            session = replace(session, failed_attempts=failed, attended=attended)
        record = None if seen.editor else records.get(session.id or "")
        turn_basis = (record, input_at or _last_input_without_a_pane(seen))
        if not (last and session is last.session and turn_basis == last.turn_basis):
            session = _in_its_turn(session, *turn_basis)
        is_worth_asking = attended and has_news(session)
        in_view = bool(viewer and is_worth_asking and _is_in_view(viewer, now - input_at))
        if in_view != session.in_view:
            session = replace(session, in_view=in_view)
        return _Last(seen, memory, was_just_tried, session, may_change, turn_basis)

    def _departed(self, rows: Mapping[str, object]) -> dict[str, None]:
        unseen = (key for key in rows.keys() - self._last if key not in self._others)
        return {key: None for key in unseen if not processes.by_key(key)}


def _in_its_turn(session: Session, record: Record | None, input_at: float) -> Session:
    if session.observation is None:
        return session
    last, visited_at = (
        record and last_turn(record),
        max(input_at, record.progress.visited_at if record else 0),
    )
    turn, since = turns.turn_of(session.observation, session.activity, last, visited_at)
    if (turn, since or None) == (session.turn, session.turn_since):
        return session
    exchange = session.observation.transcript.exchange
    words = replies.excerpt_of_reply(exchange.text) if exchange and turn is Turn.FINISHED else None
    return replace(session, turn=turn, turn_since=since or None, last_words=words or None)


def _last_input_without_a_pane(seen: Observation) -> float:
    """Where no terminal lists its viewers, the kernel's date of the last input stands in."""
    has_a_viewer = seen.pane is not None and Ability.CAPTURE in seen.pane.abilities
    return 0 if has_a_viewer or seen.editor else ttys.last_read(seen.pid)


def _is_in_view(viewer: Viewer, since_a_key: float) -> bool:
    """Where neither its terminal nor the desktop tells, only just after a key."""
    has_focus = viewer.has_focus is not False and focus.has_focus(viewer.pid)
    if has_focus is None:
        return bool(viewer.has_focus) or since_a_key < _SURELY_IN_VIEW_SECONDS
    return has_focus


def _describe(seen: Observation) -> tuple[Session, Memory]:
    try:
        return describe(seen)
    except Exception as error:  # one session must never hide the others
        why = f"it could not be judged: {error!r}"
        log_fault(f"Process {seen.pid}: {why}")
        name = f"pid {seen.pid}"
        unknown = Session(seen.key, None, name, Verdict.UNKNOWN, evidence=why, refusal=why)
        return replace(unknown, pid=seen.pid, since=seen.now), seen.memory


def _may_change(session: Session) -> bool:
    """Return True if time alone could change how this session is judged."""
    seen = session.observation
    return seen is None or session.starting or may_change_with_time(seen)


def _still_holds(last: _Last, now: float) -> bool:
    seen = last.session.observation
    return seen is not None and now >= seen.now and not last.may_change
