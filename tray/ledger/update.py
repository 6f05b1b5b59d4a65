"""Bringing the record of a running session up to date.

Working out how the ledger must change to be in step with one look. It only reads.
"""

import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tray.base import files, processes
from tray.base.processes import shells
from tray.base.this_computer import Clock
from tray.claude import resume_flags
from tray.claude.home import SESSION_ID
from tray.claude.session_files import is_at_own_dialog, is_background_job, job_of
from tray.judge import facts, turns
from tray.ledger import conversation, new_record, why_it_ended
from tray.ledger.held_back import lost_flags_of
from tray.ledger.new_record import Running
from tray.ledger.record import Mode, Record
from tray.ledger.states import OVER, WANTED_BACK, Event, State, advance, is_undecided
from tray.ledger.why_it_ended import Circumstances, Inquiry
from tray.model import Link, Observation, Session, Turn
from tray.store.table import Changes, applied
from tray.terminal import TMUX, Pane, ttys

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


class LedgerUpdate(NamedTuple):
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
    earlier: LedgerUpdate,
    now: Circumstances,
) -> LedgerUpdate:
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
    return LedgerUpdate(
        records, {**_expired(records, now.clock), **changed}, running, now.clock.now()
    )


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
    listing = now.server_list.listings.get(seen.pane.socket) if seen.pane else None
    panes = listing.panes.values() if listing else ()
    basis = Basis(
        folders=new_record.folders_beside(seen.pane, panes) if seen.pane else (),
        is_open_twice=len(copies) > 1,
        last_input=0 if seen.screen else ttys.last_read(seen.pid),
        tray=now.tray,
    )
    if known and known == (session, last, basis) and known.session.observation is seen:
        return known
    record = learn(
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
        known = inheriting(records.get(heir) or unknown, record)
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


def learn(
    session: Session,
    last: Record | None,
    *,
    folders: tuple[tuple[int, str], ...],
    is_open_twice: bool,
    clock: Clock,
    tray: str,
) -> Record | None:
    """Return the session's up-to-date record. `tray` is this process, if it is the tray."""
    seen = session.observation
    assert seen is not None
    record = _of_its_process(session, seen, last, clock)
    if record is None:
        return last
    # The process follows a move to a worktree, which the session file does not.
    cwd = processes.cwd(seen.pid) or record.cwd or seen.cwd
    is_in_the_same_folder = record.run.scanned and cwd == record.cwd
    record = advance(record, Event.SEEN_RUNNING)._replace(
        name=session.name if seen.file or seen.is_server else record.name,
        is_unnamed=seen.file.is_unnamed if seen.file else record.is_unnamed,
        cwd=cwd,
        repository=record.repository if is_in_the_same_folder else _repository(cwd),
    )
    record = _with_its_run(record, seen, is_open_twice, clock)
    record = _watched_by(record, tray)._replace(mode=_mode_of(record, seen))
    record = _in_its_turn(_with_its_link(record, session, seen), session, seen)
    if seen.pane:
        record = _seated(record, seen, seen.pane, folders)
    elif not record.place.saved_pane or _was_never_in_it(record, seen):
        record = record.with_place(terminal=TMUX, saved_pane=None, server="")
    if record.former and record.mode.name and not lost_flags_of(record):
        record = record._replace(former=None)
    return record if record == last else record._replace(last_seen=clock.now())


def inheriting(background: Record, front: Record) -> Record:
    """Return a background session's record with the launch and the pane of the one it came from."""
    takes_its_pane = front.place.saved_pane and not background.place.saved_pane
    place = front.place if takes_its_pane else background.place
    record = background._replace(launch=front.launch)
    return record.with_place(
        terminal=place.terminal, saved_pane=place.saved_pane, server=place.server
    )


def _of_its_process(
    session: Session, seen: Observation, last: Record | None, clock: Clock
) -> Record | None:
    assert session.id is not None
    runs = last is not None and last.state is State.RUNNING
    if last and runs and last.run.scanned and new_record.is_run_by(last, seen.key, clock):
        return last
    process = processes.by_key(seen.key)
    if process is None:
        return None
    running = Running(
        process=process,
        invocation=seen.invocation,
        home=seen.home,
        server=seen.pane.server if seen.pane else "",
        terminal_program=seen.terminal_program,
        job=job_of(seen.file),
    )
    record = new_record.first_record(session.id, running, clock)
    if last and not processes.by_key(seen.key):  # it ended as it was read, so that may be partial
        return None
    if last and runs and new_record.is_known_inside_as(last, process, clock):
        record = _examined_again(last, record)
    else:
        record = new_record.following(record, last)
    return inheriting(record, last) if last and is_background_job(seen.file) else record


def _examined_again(last: Record, fresh: Record) -> Record:
    """Improve what the hook, or an earlier release, has recorded of this very process."""
    launch, place = fresh.launch, last.place
    if launch.limits.umask is None:  # on macOS only the hook can read these
        launch = launch._replace(limits=last.launch.limits)
    if not last.launch.missing:
        launch = launch._replace(stored_in_clear=last.launch.stored_in_clear)
    record = last._replace(launch=launch, job=fresh.job, home=fresh.home, place=fresh.place)
    record = record.with_place(
        terminal=place.terminal, saved_pane=place.saved_pane, server=place.server
    )
    return record.with_run(process=fresh.run.process, machine=fresh.run.machine)


def _with_its_run(record: Record, seen: Observation, is_open_twice: bool, clock: Clock) -> Record:
    active_at = max(seen.file.status_at if seen.file else 0, record.run.active_at)
    if record.run.open_twice and not is_open_twice:
        active_at = clock.now() + 1  # it has outlived the `/exit` of its other copy
    return record.with_run(
        scanned=True,
        started_at=(seen.file and seen.file.started_at) or record.run.started_at,
        active_at=active_at,
        open_twice=is_open_twice,
    )


def _watched_by(record: Record, tray: str) -> Record:
    """Name the tray that watches it. A single scan by a command only notices one that has gone."""
    if not tray and processes.by_key(record.run.tray):
        return record
    if tray == record.run.tray:
        return record
    return record.with_run(tray=tray, tray_ended_at=0, shutdown_announced=False)


def _mode_of(record: Record, seen: Observation) -> Mode:
    """The footer shows Shift+Tab at once, and the transcript only with the next prompt."""
    last, screen, transcript = record.mode, seen.screen, seen.transcript
    if screen and screen.mode:
        return Mode(screen.mode, transcript.mode, is_current=True)
    is_its_own = transcript.mode_at >= record.run.started_at
    is_news = transcript.mode != last.in_transcript and is_its_own
    name = (transcript.mode if is_news else last.name) or last.name or transcript.mode
    if screen and not screen.cursor_in_box:  # at a dialog, Shift+Tab can only allow more
        is_current = last.is_current or is_news
    elif seen.blind:
        is_current = last.is_current and ttys.last_read(seen.pid) <= record.last_seen
    else:
        known_at = transcript.mode_at if is_its_own else record.run.started_at
        is_current = ttys.has_had_no_input_since(seen.pid, known_at)
    return Mode(name, transcript.mode, is_current=is_current)


def _was_never_in_it(record: Record, seen: Observation) -> bool:
    """Return True if the hook was misled to this seat. A pane that is only unseen is not forgotten.

    A terminal that was started from a pane hands that pane's variables on.
    """
    is_in_another = (
        seen.terminal_program is not None and seen.terminal_program.name != record.place.terminal
    )
    return is_in_another and not seen.blind and seen.process == "foreground"


def _seated(
    record: Record, seen: Observation, pane: Pane, folders: tuple[tuple[int, str], ...]
) -> Record:
    record = new_record.with_saved_pane(record, pane, folders)
    assert record.place.saved_pane is not None
    reads = shells.reads_by(pane.pid) if pane.pid != seen.pid else None
    # Counted first: if it is still in front after that, the count is from before its end.
    process = processes.by_key(seen.key)
    if process is None or process.stopped or seen.process != "foreground":
        return record
    return record.with_place(saved_pane=record.place.saved_pane._replace(shell_reads=reads))


def _with_its_link(record: Record, session: Session, seen: Observation) -> Record:
    if session.link is Link.UNKNOWN:
        return record
    notice = facts.current_notice(seen) if session.link is Link.OFF else None
    was_asked_for = notice is not None or resume_flags.asks_for_remote_control(record.launch.flags)
    is_off = (notice is not None and notice.kind == "off") or not was_asked_for
    return record._replace(
        remote_off=session.link is Link.OFF and is_off,
        held_elsewhere=session.link is Link.HELD_ELSEWHERE,
    )


def _in_its_turn(record: Record, session: Session, seen: Observation) -> Record:
    if seen.transcript.exchange is not None:
        record = record.with_progress(has_messages=True)
    if session.turn is None or session.turn_since is None:
        return record
    last = record.progress
    # A menu of its own, or a slash command, neither begins a turn nor takes one up again.
    is_unread = seen.memory.read_at <= last.turn_since
    stays_cut_off = last.turn == Turn.INTERRUPTED and is_unread and not facts.has_spoken(seen)
    if (is_at_own_dialog(seen.file) and session.turn is Turn.WAITING) or stays_cut_off:
        return record
    is_seen = last.turn == Turn.FINISHED and session.turn is Turn.IDLE
    return record.with_progress(
        turn=str(Turn.FINISHED if session.is_blocked else session.turn),
        turn_since=session.turn_since,
        visited_at=max(last.visited_at, session.turn_since if is_seen or session.attended else 0),
        continue_at=last.continue_at if session.turn is Turn.INTERRUPTED else 0,
        has_background_work=turns.would_lose_work(seen),
    )


def _repository(folder: str) -> str | None:
    """Return the checkout that this folder belongs to, if it is in a git worktree."""
    while folder not in ("", "/") and not os.path.lexists(os.path.join(folder, ".git")):
        folder = os.path.dirname(folder)
    try:
        pointer = files.read_text(os.path.join(folder, ".git"), 2**13)
    except (OSError, ValueError):
        return None
    found = re.match(r"gitdir: (.+)/\.git/worktrees/", pointer)
    return os.path.normpath(os.path.join(folder, found[1])) if found else None
