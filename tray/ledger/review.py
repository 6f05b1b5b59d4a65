"""Working out how the ledger must change to be in step with one look. It only reads."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tray.base.clock import Clock
from tray.claude.home import SESSION_ID
from tray.ledger import entry, evidence, learning
from tray.ledger.evidence import Circumstances
from tray.ledger.record import Record
from tray.ledger.states import OVER, WANTED_BACK, Event, State, advance, is_undecided
from tray.model import Observation, Session
from tray.store.table import Changes, applied

KEPT_SECONDS = 7 * 86400
MOST_CLOSED = 200
_SHELL_SECONDS = 6  # a scan waits for it


class Learnt(NamedTuple):
    session: Session
    record: Record
    folders: tuple[tuple[int, str], ...]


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
    """`earlier` is the last review that was recorded."""
    copies = _by_conversation(sessions)
    running = {}
    for session_id, (session, seen) in _recorded_copies(copies, records).items():
        last, known = records.get(session_id), earlier.running.get(session_id)
        listing = now.survey.listings.get(seen.pane.socket) if seen.pane else None
        folders = (
            entry.folders_beside(seen.pane, listing.panes.values()) if seen.pane and listing else ()
        )
        if known and known == (session, last, folders) and known.session.observation is seen:
            running[session_id] = known
        elif record := learning.learn(session, seen, last, folders, now.clock, now.keeper):
            running[session_id] = Learnt(session, record, folders)
    new = {session_id: learnt.record for session_id, learnt in running.items()}
    in_use = {record.process for record in new.values()}
    unseen = [r for r in records.values() if r.id not in copies and is_undecided(r)]
    just_gone = (r for r in unseen if r.state in (State.RUNNING, State.LEAVING))
    exited = evidence.closed_by_exit(r for r in just_gone if not evidence.is_alive(r, now.clock))
    for record in unseen:
        seen_at = earlier.at if record.id in earlier.running else None
        new |= _not_seen(record, {**records, **new}, in_use, now, seen_at, exited)
    new |= _with_secrets_tried({**records, **new}, now)
    changed = {key: record for key, record in new.items() if record != records.get(key)}
    return Review(records, {**_expired(records, now.clock), **changed}, running, now.clock.now())


_Copy = tuple[Session, Observation]


def _by_conversation(sessions: Sequence[Session]) -> dict[str, list[_Copy]]:
    copies: dict[str, list[_Copy]] = {}
    for session in sessions:
        if session.id and session.observation and session.observation.process != "defunct":
            copies.setdefault(session.id, []).append((session, session.observation))
    return copies


def _recorded_copies(
    copies: Mapping[str, list[_Copy]], records: Mapping[str, Record]
) -> dict[str, _Copy]:
    """A conversation that is open twice stays with the process that was recorded."""
    chosen = {}
    for session_id, open_as in copies.items():
        recorded = records[session_id].process if session_id in records else None
        chosen[session_id] = next((one for one in open_as if one[0].key == recorded), open_as[0])
    return chosen


def _not_seen(
    record: Record,
    records: Mapping[str, Record],
    in_use: set[str],
    now: Circumstances,
    seen_at: float | None,
    exited: set[str],
) -> dict[str, Record]:
    """The new state of a record that no session answers to, and of the one it went on as."""

    def once_gone(one: Record) -> Record:
        gone = evidence.of_its_end(one, now, seen_at=seen_at, exited=one.id in exited)
        return advance(one, gone)

    left = advance(record, Event.LEFT)._replace(last_seen=now.clock.now())
    is_news = record.state in (State.RUNNING, State.LEAVING)
    heir = evidence.last_word(record).continued_in if is_news else None
    if heir and heir != record.id and SESSION_ID.fullmatch(heir):
        unknown = record._replace(id=heir, exit_reason=None, hooked=False)
        known = learning.inheriting(records.get(heir) or unknown, record)
        is_gone = known.state is State.RUNNING and not evidence.is_alive(known, now.clock)
        return {record.id: left, heir: once_gone(known) if is_gone else known}
    if not evidence.is_alive(record, now.clock):
        return {record.id: once_gone(record)}
    has_switched = record.process in in_use  # by /clear or /resume
    return {record.id: left} if has_switched else {}


def _with_secrets_tried(records: Mapping[str, Record], now: Circumstances) -> dict[str, Record]:
    """Once for each loss, so that every surface can say what is held back."""
    wanted = (r for r in records.values() if r.launch.secrets and r.state in WANTED_BACK)
    untried = [record for record in wanted if record.unset_secrets is None]
    if not untried or now.shutting_down:
        return {}
    from tray.ledger import secrets_check  # noqa: PLC0415 - few scans need its imports

    return {r.id: r for r in secrets_check.tried(untried, now.terminals, _SHELL_SECONDS)}


def _expired(rows: Mapping[str, Record], clock: Clock) -> dict[str, None]:
    over = sorted(
        (max(r.last_seen, r.dismissed_at), r.id) for r in rows.values() if r.state in OVER
    )
    too_old = clock.now() - KEPT_SECONDS
    surplus = len(over) - MOST_CLOSED
    return {key: None for n, (at, key) in enumerate(over) if at < too_old or n < surplus}
