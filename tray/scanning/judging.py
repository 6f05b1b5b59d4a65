"""This module turns observations into sessions, with what the store remembers of each process.

A scan of idle sessions must stay cheap. So a session whose inputs are unchanged is not judged
again: the same `Session` object is reused, and is copied only when a field really changes. Later
steps compare it by identity to skip their own work.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from tray.base import processes
from tray.base.log import log_fault
from tray.base.this_computer import Clock
from tray.claude.transcripts import replies
from tray.judge import turns
from tray.judge.describe import RECONNECTABLE_LINKS, describe, may_change_with_time
from tray.ledger.conversation import last_turn
from tray.ledger.record import Record
from tray.model import Memory, Observation, Session, Turn, Verdict
from tray.model.groups import has_news
from tray.model.sessions import MAX_FAILED_ATTEMPTS
from tray.scanning.find_sessions import FoundSessions
from tray.store.database import Store
from tray.store.memory import memory_table
from tray.store.rate_guard import MANUAL_INTERVAL, Attempts, attempts_table, count_failed_attempts
from tray.store.table import Changes
from tray.terminal import Ability, Viewer, ttys
from tray.terminal.windows import focus

_ATTENDED_SECONDS = 60  # a pane counts as attended for this long after a keystroke
_INPUT_CLOCK_SLACK_SECONDS = 2  # a keystroke may be dated this far ahead of the scan
_SURELY_IN_VIEW_SECONDS = 10  # a pane is taken to have the focus for this long after a keystroke
_JUST_TRIED_REFUSAL = f"a reconnect was tried less than {MANUAL_INTERVAL} s ago"


class JudgedSessions(NamedTuple):
    """The sessions of one scan, and the changes to store in the memory table."""

    sessions: list[Session]
    stored_memories: Mapping[str, Memory]  # by process key, as the store had them before
    memory_changes: Changes[Memory]


class _CacheEntry(NamedTuple):
    """A judged session, with the inputs that the next scan compares to decide if it still holds."""

    session: Session
    memory: Memory  # as updated by the judgement
    seen: Observation  # as it was passed in, without the memory and the time
    was_just_tried: bool  # a reconnect was attempted within the rate guard's manual interval
    may_change: bool  # time alone could change the judgement
    record: Record | None  # this and `input_at` decided the session's turn
    input_at: float


class SessionJudge:
    """Judges sessions. Keep it between scans, as it reuses the sessions that have not changed."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._clock = clock
        self._memory_table = memory_table(store)
        self._attempts_table = attempts_table(store)
        self._cache: dict[str, _CacheEntry] = {}  # the sessions of the last scan, by process key
        self._other_machines_keys: Collection[str] = ()

    @property
    def error(self) -> str | None:
        """The reason why the memory table cannot be read or written, or None."""
        return self._memory_table.error

    def judge(
        self,
        found_sessions: FoundSessions,
        *,
        records: Mapping[str, Record],
        other_machines_keys: Collection[str],
        now: float,
    ) -> JudgedSessions:
        """Judge every session that was found, and cache the results for the next scan.

        Nothing is stored until `save` is called. `other_machines_keys` are the keys of processes on
        other machines that share the store. Their rows are never deleted as dead.
        """
        self._other_machines_keys = other_machines_keys
        memories = self._memory_table.read()
        attempts = self._attempts_table.read()
        old_cache = self._cache
        self._cache = {}
        for seen in found_sessions.observations:
            pane = seen.pane
            self._cache[seen.key] = self._judge_session(
                seen,
                cached=old_cache.get(seen.key),
                memory=memories.get(seen.key, Memory()),
                attempts=attempts.get(seen.key),
                viewer=found_sessions.viewers.get((pane.socket, pane.id)) if pane else None,
                records=records,
                now=now,
            )

        changed_memories = {
            process_key: entry.memory
            for process_key, entry in self._cache.items()
            if entry.memory != memories.get(process_key)
        }
        return JudgedSessions(
            sessions=[entry.session for entry in self._cache.values()],
            stored_memories=memories,
            memory_changes={**changed_memories, **self._dead_process_deletions(memories)},
        )

    def save(self, judged: JudgedSessions) -> bool:
        """Store the changed memories, and delete dead processes' memories and reconnect attempts.

        Return False, with no memory changed, if another process has written one of them meanwhile.
        """
        self._attempts_table.update(self._dead_process_deletions)
        return self._memory_table.compare_and_swap(judged.stored_memories, judged.memory_changes)

    def judge_alone(
        self, seen: Observation, viewer: Viewer | None, records: Mapping[str, Record]
    ) -> Session:
        """Judge one session between two scans, as of `seen.now`, without caching or storing it.

        `viewer` is whoever last typed in the session's pane, if the terminal says.
        """
        entry = self._judge_session(
            seen,
            cached=None,
            memory=self._memory_table.read().get(seen.key, Memory()),
            attempts=self._attempts_table.read().get(seen.key),
            viewer=viewer,
            records=records,
            now=seen.now,
        )
        return entry.session

    def _judge_session(
        self,
        seen: Observation,
        *,
        cached: _CacheEntry | None,
        memory: Memory,
        attempts: Attempts | None,
        viewer: Viewer | None,
        records: Mapping[str, Record],
        now: float,
    ) -> _CacheEntry:
        """Judge one session, including its turn, and return its new cache entry. Store nothing.

        If nothing has changed, the entry holds the `Session` object of `cached`. `attempts` are
        claude-tray's own reconnect attempts, and `viewer` is whoever last typed in the pane. This
        may ask the desktop which window has the focus.
        """
        # The verdict, and all else that follows from the observation.
        was_just_tried = (
            attempts is not None and 0 <= self._clock.uptime() - attempts.last < MANUAL_INTERVAL
        )
        if (
            cached
            and cached.seen == seen
            and cached.memory == memory
            and cached.was_just_tried == was_just_tried
            and _has_not_expired(cached, now)
        ):
            session = cached.session
            may_change = False
        else:
            session, memory = _describe_or_unknown(replace(seen, memory=memory, now=now))
            may_change = _may_change(session)
            needs_reconnect = session.link in RECONNECTABLE_LINKS
            if was_just_tried and needs_reconnect and not session.reconnect_refusal:
                session = replace(session, reconnect_refusal=_JUST_TRIED_REFUSAL)

        # A pending press is given up once the attempts of this drop are spent.
        failed_attempts = count_failed_attempts(attempts, memory)
        if memory.pending and failed_attempts >= MAX_FAILED_ATTEMPTS:
            session = replace(session, pending=False)
            memory = memory._replace(pending=None)

        viewer_input_at = viewer.last_input if viewer else 0
        seconds_since_input = now - viewer_input_at
        attended = -_INPUT_CLOCK_SLACK_SECONDS < seconds_since_input < _ATTENDED_SECONDS
        if failed_attempts != session.failed_attempts or attended != session.attended:
            session = replace(session, failed_attempts=failed_attempts, attended=attended)

        # The turn. `is` shows that none of the steps above has changed the session.
        record = None if seen.editor else records.get(session.id or "")
        input_at = viewer_input_at or _last_tty_input(seen)
        is_turn_unchanged = (
            cached
            and session is cached.session
            and record == cached.record
            and input_at == cached.input_at
        )
        if not is_turn_unchanged:
            session = _with_turn(session, record, input_at)

        # Asking the desktop for the focus is slow, so it is asked only when the answer matters.
        in_view = False
        if viewer and attended and has_news(session):
            in_view = _is_in_view(viewer, seconds_since_input)
        if in_view != session.in_view:
            session = replace(session, in_view=in_view)

        return _CacheEntry(
            session=session,
            memory=memory,
            seen=seen,
            was_just_tried=was_just_tried,
            may_change=may_change,
            record=record,
            input_at=input_at,
        )

    def _dead_process_deletions(self, rows: Mapping[str, object]) -> dict[str, None]:
        """Return the table changes that delete the rows of this machine's dead processes."""
        not_in_this_scan = rows.keys() - self._cache
        return {
            process_key: None
            for process_key in not_in_this_scan
            if process_key not in self._other_machines_keys and not processes.by_key(process_key)
        }


def _has_not_expired(cached: _CacheEntry, now: float) -> bool:
    """Return False if time alone may have changed the cached judgement, or the clock went back.

    A session that could not be judged has always expired.
    """
    seen = cached.session.observation
    return seen is not None and now >= seen.now and not cached.may_change


def _describe_or_unknown(seen: Observation) -> tuple[Session, Memory]:
    """Call `describe`. If that raises, log the error and return an `unknown` session."""
    try:
        return describe(seen)
    except Exception as error:  # one session must never hide the others
        why = f"claude-tray could not work out its state: {error!r}"
        log_fault(f"Process {seen.pid}: {why}")
        unknown = Session(
            key=seen.key,
            id=None,
            name=f"pid {seen.pid}",
            verdict=Verdict.UNKNOWN,
            evidence=why,
            refusal=why,
            since=seen.now,
            pid=seen.pid,
        )
        return unknown, seen.memory


def _may_change(session: Session) -> bool:
    """Return True if time alone could change how this session is judged."""
    seen = session.observation
    return seen is None or session.starting or may_change_with_time(seen)


def _last_tty_input(seen: Observation) -> float:
    """Return roughly when the user last typed at the session's tty, as a Unix time, or 0.

    This is the fallback for a terminal that does not list its viewers. It is 0 if unknown, in an
    editor, and in a pane that can be captured, whose terminal is taken to list them.
    """
    lists_viewers = seen.pane is not None and Ability.CAPTURE in seen.pane.abilities
    return 0 if lists_viewers or seen.editor else ttys.last_input_time(seen.pid)


def _with_turn(session: Session, record: Record | None, input_at: float) -> Session:
    """Return a copy of the session with `turn`, `turn_since` and `last_words` brought up to date.

    `input_at` is when the user last typed at the session, or 0. The same object is returned if the
    turn and its start are unchanged, or if the session has no observation.
    """
    seen = session.observation
    if seen is None:
        return session
    recorded_turn = last_turn(record) if record else None
    visited_at = max(input_at, record.progress.visited_at if record else 0)
    turn, since = turns.turn_of(
        seen, session.activity, recorded=recorded_turn, visited_at=visited_at
    )
    turn_since = since or None
    if turn == session.turn and turn_since == session.turn_since:
        return session

    exchange = seen.transcript.exchange
    last_words = None
    if exchange and turn is Turn.FINISHED:
        last_words = replies.excerpt_of_reply(exchange.text) or None
    return replace(session, turn=turn, turn_since=turn_since, last_words=last_words)


def _is_in_view(viewer: Viewer, seconds_since_input: float) -> bool:
    """Return True if the viewer's window has the focus, asking the desktop if need be.

    If neither the terminal nor the desktop reports the focus, the window is taken to have it for
    `_SURELY_IN_VIEW_SECONDS` after a keystroke.
    """
    if viewer.has_focus is False:
        return False
    desktop_says_focused = focus.has_focus(viewer.pid)
    if desktop_says_focused is not None:
        return desktop_says_focused
    return bool(viewer.has_focus) or seconds_since_input < _SURELY_IN_VIEW_SECONDS
