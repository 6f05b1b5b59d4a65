"""Working out how the ledger must change to be in step with one look. It only reads."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tray.base.clock import Clock
from tray.claude.home import SESSION_ID
from tray.judge import facts
from tray.ledger import conversation, learning, new_record, why_it_ended
from tray.ledger.record import Record
from tray.ledger.states import OVER, WANTED_BACK, Event, State, advance, is_undecided
from tray.ledger.why_it_ended import Circumstances, Inquiry
from tray.model import Session
from tray.store.table import Changes, applied
from tray.terminal import ttys

KEPT_SECONDS = 7 * 86400
MOST_CLOSED = 200


class Basis(NamedTuple):
    """Besides its session and its last record, all that a running session's record depends on."""

    folders: tuple[tuple[int, str], ...]
    is_open_twice: bool
    last_input: float  # at a terminal whose screen cannot be read
    tray: str


class Learnt(NamedTuple):
    session: Session
    record: Record
    basis: Basis


class Review(NamedTuple):
    before: Mapping[str, Record]
    changes: Changes[Record]
    running: Mapping[str, Learnt]
    at: float

    @property
    def after(self) -> Mapping[str, Record]:
        return applied(self.before, self.changes) if self.changes else self.before


def review(
    records: Mapping[str, Record],
    sessions: Sequence[Session],
    earlier: Review,
    now: Circumstances,
) -> Review:
    """Return the changes that this look calls for. `earlier` is the last review that was stored."""
    copies = _by_conversation(sessions)
    running = {}
    for session_id, open_as in copies.items():
        last, known = records.get(session_id), earlier.running.get(session_id)
        if learnt := _seen_running(open_as, last, known, now):
            running[session_id] = learnt
    new = {session_id: learnt.record for session_id, learnt in running.items()}
    in_use = {record.run.process for record in new.values()}
    unseen = [r for r in records.values() if r.id not in copies and is_undecided(r)]
    just_gone = (r for r in unseen if r.state in (State.RUNNING, State.LEAVING))
    exited = why_it_ended.closed_by_exit(
        record for record in just_gone if not new_record.is_alive(record, now.clock)
    )
    for record in unseen:
        seen_at = earlier.at if record.id in earlier.running else None
        new |= _not_seen(
            record, {**records, **new}, now, in_use=in_use, seen_at=seen_at, exited=exited
        )
    new |= _taken_over_by_editors({**records, **new}, sessions)
    changed = {key: record for key, record in new.items() if record != records.get(key)}
    return Review(records, {**_expired(records, now.clock), **changed}, running, now.clock.now())


def _by_conversation(sessions: Sequence[Session]) -> dict[str, list[Session]]:
    copies: dict[str, list[Session]] = {}
    for session in sessions:
        is_alive = session.observation is not None and session.observation.process != "defunct"
        # An editor stops and restores its own sessions, so these get no record.
        if session.id and is_alive and not session.in_editor:
            copies.setdefault(session.id, []).append(session)
    return copies


def _seen_running(
    copies: Sequence[Session], last: Record | None, known: Learnt | None, now: Circumstances
) -> Learnt | None:
    # A conversation that is open twice stays with the process that was recorded.
    session = next((one for one in copies if last and one.key == last.run.process), copies[0])
    seen = session.observation
    assert seen is not None
    listing = now.survey.listings.get(seen.pane.socket) if seen.pane else None
    panes = listing.panes.values() if listing else ()
    basis = Basis(
        folders=new_record.folders_beside(seen.pane, panes) if seen.pane else (),
        is_open_twice=len(copies) > 1,
        last_input=0 if seen.screen else ttys.last_read(seen.pid),
        tray=now.tray,
    )
    if known and known == (session, last, basis) and known.session.observation is seen:
        return known
    record = learning.learn(
        session,
        last,
        folders=basis.folders,
        is_open_twice=basis.is_open_twice,
        clock=now.clock,
        tray=now.tray,
    )
    return Learnt(session, record, basis) if record else None


def _not_seen(
    record: Record,
    records: Mapping[str, Record],
    now: Circumstances,
    *,
    in_use: set[str],
    seen_at: float | None,
    exited: set[str],
) -> dict[str, Record]:
    """Return the new state of a record that no session answers to, and of the one it went on as."""

    def once_gone(one: Record) -> Record:
        if one.state is State.RUNNING:
            one = conversation.with_its_lost_work(one)
        return advance(one, Inquiry(one, now, records.values(), exited).evidence(seen_at))

    left = advance(record, Event.LEFT)._replace(last_seen=now.clock.now())
    is_news = record.state in (State.RUNNING, State.LEAVING)
    heir = conversation.last_word(record).continued_in if is_news else None
    if heir and heir != record.id and SESSION_ID.fullmatch(heir):
        unknown = record._replace(id=heir).with_ending(exit_reason=None).with_run(hooked=False)
        known = learning.inheriting(records.get(heir) or unknown, record)
        is_gone = known.state is State.RUNNING and not new_record.is_alive(known, now.clock)
        return {record.id: left, heir: once_gone(known) if is_gone else known}
    if not new_record.is_alive(record, now.clock):
        return {record.id: once_gone(record)}
    has_switched = record.run.process in in_use  # by /clear or /resume
    return {record.id: left} if has_switched else {}


def _taken_over_by_editors(
    records: Mapping[str, Record], sessions: Sequence[Session]
) -> dict[str, Record]:
    """Return as closed the lost conversations that the user has carried on in an editor."""
    carried_on = (
        records.get(one.id or "")
        for one in sessions
        if one.in_editor and one.observation and facts.has_spoken(one.observation)
    )
    wanted = (record for record in carried_on if record and record.state in WANTED_BACK)
    return {record.id: advance(record, Event.DISMISSED) for record in wanted}


def _expired(rows: Mapping[str, Record], clock: Clock) -> dict[str, None]:
    over = sorted(
        (max(r.last_seen, r.dismissed_at), r.id) for r in rows.values() if r.state in OVER
    )
    too_old = clock.now() - KEPT_SECONDS
    surplus = len(over) - MOST_CLOSED
    return {key: None for n, (at, key) in enumerate(over) if at < too_old or n < surplus}
