"""The record of a session that is seen running."""

import os
import re

from tray.base import files, login, processes
from tray.base.clock import Clock
from tray.base.processes import jobs
from tray.claude import modes, relaunch
from tray.claude.statuses import is_at_own_dialog, is_background_job, job_of
from tray.judge import facts
from tray.ledger import entry
from tray.ledger.former import lacking_in
from tray.ledger.record import Record
from tray.ledger.states import Event, State, advance
from tray.model import Link, Observation, Session, Turn
from tray.terminal import TMUX, Pane


def learn(
    session: Session,
    seen: Observation,
    last: Record | None,
    folders: tuple[tuple[int, str], ...],
    clock: Clock,
    keeper: str,
) -> Record | None:
    record = _of_its_process(session, seen, last, clock)
    if record is None:
        return last
    # The process follows a move to a worktree, which the session file does not.
    cwd = processes.cwd(seen.pid) or record.cwd or seen.cwd
    record = _in_its_mode(advance(record, Event.SEEN_RUNNING), seen)._replace(
        name=session.name if seen.file or seen.is_server else record.name,
        is_unnamed=seen.file.is_unnamed if seen.file else record.is_unnamed,
        cwd=cwd,
        repository=record.repository if record.scanned and cwd == record.cwd else _repository(cwd),
        scanned=True,
        has_messages=record.has_messages or seen.transcript.exchange is not None,
        started_at=(seen.file and seen.file.started_at) or record.started_at,
        active_at=(seen.file and seen.file.status_at) or record.active_at,
    )
    record = _in_its_turn(_with_its_link(record, session, seen), session, seen)
    if seen.pane:
        record = _seated(record, seen, seen.pane, folders)
    elif not record.seat or _was_never_in_it(record, seen):
        is_kept = not record.seat and processes.by_key(record.host_process)
        host = keeper or (record.host_process if is_kept else "")
        record = record._replace(terminal=TMUX, seat=None, host_process=host)
    if record.former and record.mode and not lacking_in(record):
        record = record._replace(former=None)
    return record if record == last else record._replace(last_seen=clock.now())


def _was_never_in_it(record: Record, seen: Observation) -> bool:
    """A pane that cannot be seen just now is not forgotten, but one that the hook was misled to is.

    A terminal that was started from a pane hands that pane's variables on.
    """
    is_in_another = seen.owner is not None and seen.owner.name != record.terminal
    return is_in_another and not seen.blind and seen.process == "foreground"


def inheriting(background: Record, front: Record) -> Record:
    """A background process has neither the user's flags nor a pane."""
    place = front if front.seat and not background.seat else background
    return background._replace(
        flags=front.flags,
        launch=front.launch,
        program=front.program,
        terminal=place.terminal,
        seat=place.seat,
        host_process=place.host_process,
    )


def _of_its_process(
    session: Session, seen: Observation, last: Record | None, clock: Clock
) -> Record | None:
    assert session.id is not None
    runs = last is not None and last.state is State.RUNNING
    if last and runs and last.scanned and entry.is_run_by(last, seen.key, clock):
        return last
    process = processes.by_key(seen.key)
    if process is None:
        return None
    server = seen.pane.server if seen.pane else ""
    record = entry.first_record(
        session.id,
        process,
        seen.invocation,
        seen.home,
        server,
        clock,
        job_of(seen.file),
        seen.owner,
    )
    if last and not processes.by_key(seen.key):  # it ended as it was read, so that may be partial
        return None
    record = entry.following(record, last)
    if not seen.pane and not seen.blind and not is_background_job(seen.file):
        record = record._replace(login=login.display_server_of(seen.pid))
    if last and runs and entry.is_known_inside_as(last, process, clock):
        # The hook, or an earlier release, has seen this very process with less care.
        learnt = ("flags", "launch", "job", "process", "machine", "login", "owner", "owner_process")
        record = last._replace(**{field: getattr(record, field) for field in learnt})
    return inheriting(record, last) if last and is_background_job(seen.file) else record


def _seated(
    record: Record, seen: Observation, pane: Pane, folders: tuple[tuple[int, str], ...]
) -> Record:
    record = entry.seated(record, pane, folders)
    assert record.seat is not None
    reads = jobs.reads_by(pane.pid) if pane.pid != seen.pid else None
    # Counted first: if it is still in front after that, the count is from before its end.
    process = processes.by_key(seen.key)
    if process is None or process.stopped or seen.process != "foreground":
        return record
    return record._replace(seat=record.seat._replace(shell_reads=reads))


def _in_its_mode(record: Record, seen: Observation) -> Record:
    """The footer shows Shift+Tab at once, and the transcript only with the next prompt."""
    shown, filed = seen.screen.mode if seen.screen else None, seen.transcript.mode
    if not shown and record.mode_on_screen:
        shown = modes.MANUAL if seen.screen and seen.screen.is_empty else record.mode
    return record._replace(
        mode=shown or filed, mode_on_screen=bool(shown), mode_in_transcript=filed
    )


def _with_its_link(record: Record, session: Session, seen: Observation) -> Record:
    if session.link is Link.UNKNOWN:
        return record
    notice = facts.current_notice(seen) if session.link is Link.OFF else None
    was_asked_for = notice is not None or relaunch.asks_for_remote_control(record.flags)
    is_off = (notice is not None and notice.kind == "off") or not was_asked_for
    return record._replace(
        remote_off=session.link is Link.OFF and is_off,
        held_elsewhere=session.link is Link.HELD_ELSEWHERE,
    )


def _in_its_turn(record: Record, session: Session, seen: Observation) -> Record:
    if session.turn is None or session.turn_since is None:
        return record
    # A menu of its own, or a slash command, neither begins a turn nor takes one up again.
    stays_cut_off = record.turn == Turn.INTERRUPTED and not facts.has_spoken(seen)
    if is_at_own_dialog(seen.file) or stays_cut_off:
        return record
    is_seen = record.turn == Turn.FINISHED and session.turn is Turn.IDLE
    visited_at = max(record.visited_at, session.turn_since if is_seen or session.attended else 0)
    return record._replace(
        turn=str(session.turn), turn_since=session.turn_since, visited_at=visited_at
    )


def _repository(folder: str) -> str | None:
    """If this is in a git worktree, the checkout that it belongs to."""
    while folder not in ("", "/") and not os.path.lexists(os.path.join(folder, ".git")):
        folder = os.path.dirname(folder)
    try:
        pointer = files.read_text(os.path.join(folder, ".git"), 2**13)
    except (OSError, ValueError):
        return None
    found = re.match(r"gitdir: (.+)/\.git/worktrees/", pointer)
    return os.path.normpath(os.path.join(folder, found[1])) if found else None
