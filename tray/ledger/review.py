"""Working out how the ledger must change to be in step with one look. It only reads."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tray.base import processes
from tray.base.clock import Clock
from tray.claude import relaunch
from tray.claude.home import SESSION_ID
from tray.claude.statuses import is_background_job
from tray.judge import facts
from tray.ledger import entry, evidence
from tray.ledger.evidence import Circumstances
from tray.ledger.record import Record
from tray.ledger.states import OVER, UNDECIDED, Event, State, advance
from tray.model import Link, Observation, Session
from tray.store.table import Changes, applied

KEPT_SECONDS = 7 * 86400
MOST_CLOSED = 200


class Learnt(NamedTuple):
    seen: Observation
    record: Record


class Review(NamedTuple):
    before: Mapping[str, Record]
    changes: Changes[Record]
    running: Mapping[str, Learnt]

    @property
    def after(self) -> Mapping[str, Record]:
        return applied(self.before, self.changes) if self.changes else self.before


def review(
    records: Mapping[str, Record],
    sessions: Sequence[Session],
    earlier: Mapping[str, Learnt],
    now: Circumstances,
    keeper: str,
) -> Review:
    """`earlier` are those that ran at the last review that was recorded."""
    copies = _by_conversation(sessions)
    running = {}
    for session_id, (session, seen) in _recorded_copies(copies, records).items():
        last, known = records.get(session_id), earlier.get(session_id)
        if known and known.seen is seen and known.record == last:
            running[session_id] = known
        elif record := _learn(session, seen, last, now.clock, keeper):
            running[session_id] = Learnt(seen, record)
    new = {session_id: learnt.record for session_id, learnt in running.items()}
    in_use = {record.process for record in new.values()}
    for record in records.values():
        if record.id not in copies and record.state in UNDECIDED:
            new |= _not_seen(record, {**records, **new}, in_use, now, record.id in earlier)
    changed = {key: record for key, record in new.items() if record != records.get(key)}
    return Review(records, {**_expired(records, now.clock), **changed}, running)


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


def _learn(
    session: Session, seen: Observation, last: Record | None, clock: Clock, keeper: str
) -> Record | None:
    assert session.id is not None
    if last and last.state is State.RUNNING and entry.is_run_by(last, seen.key, clock):
        record = last
    elif process := processes.by_key(seen.key):
        record = entry.first_record(session.id, process, seen.invocation, seen.home, clock)
        record = record._replace(launches=last.launches if last else ())
        if last and is_background_job(seen.file):
            record = _inheriting(record, last)
    else:
        return last
    record = _in_its_mode(advance(record, Event.SEEN_RUNNING), seen)._replace(
        name=session.name,
        # The process follows a move to a worktree, which the session file does not.
        cwd=processes.cwd(seen.pid) or record.cwd or seen.cwd,
        started_at=(seen.file and seen.file.started_at) or record.started_at,
        remote_off=_wants_no_link(session, seen, record.remote_off),
    )
    if seen.pane:
        record = entry.seated(record, seen.pane)
    elif not record.seat:  # a pane that cannot be seen just now is not forgotten
        last_keeper = record.host_process if processes.by_key(record.host_process) else ""
        record = record._replace(host_process=keeper or last_keeper)
    return record if record == last else record._replace(last_seen=clock.now())


def _in_its_mode(record: Record, seen: Observation) -> Record:
    """The footer shows Shift+Tab at once, and the transcript only with the next prompt."""
    shown, filed = seen.screen.mode if seen.screen else None, seen.transcript.mode
    if not shown and record.mode_on_screen:
        shown = relaunch.MANUAL if seen.screen and seen.screen.is_empty else record.mode
    return record._replace(
        mode=shown or filed, mode_on_screen=bool(shown), mode_in_transcript=filed
    )


def _wants_no_link(session: Session, seen: Observation, before: bool) -> bool:
    if session.link is Link.OFF:
        notice = facts.current_notice(seen)
        return notice is not None and notice.kind == "off"
    return before if session.link is Link.UNKNOWN else session.link is Link.HELD_ELSEWHERE


def _not_seen(
    record: Record,
    records: Mapping[str, Record],
    in_use: set[str],
    now: Circumstances,
    was_watched: bool,
) -> dict[str, Record]:
    """The new state of a record that no session answers to, and of the one it went on as."""

    def once_gone(one: Record) -> Record:
        return advance(one, evidence.of_its_end(one, now, was_watched=was_watched))

    left = advance(record, Event.LEFT)._replace(last_seen=now.clock.now())
    heir = evidence.last_word(record).continued_in if record.state is not State.CRASHED else None
    if heir and heir != record.id and SESSION_ID.fullmatch(heir):
        known = _inheriting(records.get(heir) or record._replace(id=heir, exit_reason=None), record)
        is_gone = known.state is State.RUNNING and not evidence.is_alive(known, now.clock)
        return {record.id: left, heir: once_gone(known) if is_gone else known}
    if not evidence.is_alive(record, now.clock):
        return {record.id: once_gone(record)}
    has_switched = record.process in in_use  # by /clear or /resume
    return {record.id: left} if has_switched else {}


def _inheriting(background: Record, front: Record) -> Record:
    """A background process has neither the user's flags nor a pane."""
    place = front if front.seat and not background.seat else background
    return background._replace(
        flags=front.flags,
        left_out=front.left_out,
        program=front.program,
        terminal=place.terminal,
        seat=place.seat,
        host_process=place.host_process,
    )


def _expired(rows: Mapping[str, Record], clock: Clock) -> dict[str, None]:
    over = sorted((r.last_seen, r.id) for r in rows.values() if r.state in OVER)
    too_old = clock.now() - KEPT_SECONDS
    surplus = len(over) - MOST_CLOSED
    return {key: None for n, (at, key) in enumerate(over) if at < too_old or n < surplus}
