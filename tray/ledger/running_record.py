"""This module brings the record of a running session up to date with a scan. It only reads."""

import os
import re

from tray.base import files, mounts, processes
from tray.base.processes import shells
from tray.base.this_computer import Clock
from tray.claude import resume_flags
from tray.claude.session_files import is_at_own_dialog, is_background_job, is_in_background, job_of
from tray.judge import facts, turns
from tray.ledger import new_record
from tray.ledger.lost_flags import lost_flags_of
from tray.ledger.new_record import RunningProcess
from tray.ledger.record import Mode, Record
from tray.ledger.states import Event, State, advance
from tray.model import Activity, Link, Observation, Session, Turn
from tray.terminal import TMUX, Pane, ttys

_MAX_GIT_FILE_SIZE = 2**13


def refresh_record(
    session: Session,
    stored: Record | None,
    *,
    folders: tuple[tuple[int, str], ...],
    is_open_twice: bool,
    clock: Clock,
    tray: str,
) -> Record | None:
    """Return the running session's up-to-date record, or `stored` if its process has just ended.

    `stored` is the conversation's record in the ledger, or None if it has none. `folders` comes
    from `window_folders`. `tray` is the process key of this process if it is the tray, else "".
    """
    seen = session.observation
    assert seen is not None
    record = _record_for_process(session, stored, clock)
    if record is None:
        return stored

    record = advance(record, Event.SEEN_RUNNING)
    record = _update_name_and_folder(record, session, seen)
    record = _update_run(record, seen, is_open_twice=is_open_twice, clock=clock)
    record = _update_watching_tray(record, tray)
    record = record._replace(mode=_observed_mode(record, seen))
    record = _update_link(record, session, seen)
    record = _update_progress(record, session, seen)
    if seen.pane:
        record = _update_saved_pane(record, seen, pane=seen.pane, folders=folders)
    elif not record.place.saved_pane or _saved_pane_is_wrong(record, seen):
        record = record.with_place(terminal=TMUX, saved_pane=None, server="")
    if record.former and record.mode.name and not lost_flags_of(record):
        record = record._replace(former=None)  # its terminal resumed it with nothing lost

    # An unchanged record keeps its `last_seen`, so that the store is not written at every scan.
    if record == stored:
        return record
    return record._replace(last_seen=clock.now())


def inherit_launch_and_pane(background: Record, foreground: Record) -> Record:
    """Return a background session's record with the launch of the session that it came from.

    The record also gets that session's saved pane, unless it has one already.
    """
    record = background._replace(launch=foreground.launch)
    if foreground.place.saved_pane and not background.place.saved_pane:
        return record.with_pane_from(foreground.place)
    return record


def _record_for_process(session: Session, stored: Record | None, clock: Clock) -> Record | None:
    """Return a record of the session's present process, or None if that process has just ended.

    That is `stored` itself if it is RUNNING and a scan has examined this process before. Otherwise
    the process is read anew, and what is still valid in `stored` is carried over.
    """
    seen = session.observation
    assert session.id is not None and seen is not None
    was_running = stored is not None and stored.state is State.RUNNING
    if (
        stored
        and was_running
        and stored.run.scanned
        and new_record.is_run_by(stored, seen.key, clock)
    ):
        return stored

    process = processes.by_key(seen.key)
    if process is None:
        return None
    running = RunningProcess(
        process=process,
        invocation=seen.invocation,
        home=seen.home,
        server=seen.pane.server if seen.pane else "",
        terminal_program=seen.terminal_program,
        job=job_of(seen.file),
    )
    fresh = new_record.record_from_process(session.id, running, clock)
    if stored is None:
        return fresh
    if not processes.by_key(seen.key):
        return None  # the process ended while it was being read, so `fresh` may be incomplete

    if was_running and new_record.has_same_start_time(stored, process, clock):
        record = _complete_record(stored, fresh)
    else:
        record = new_record.carry_over(fresh, stored)
    if is_background_job(seen.file):
        return inherit_launch_and_pane(record, stored)
    return record


def _complete_record(stored: Record, fresh: Record) -> Record:
    """Return the stored record with the launch and place of `fresh`, which a scan has just read.

    Both records are of the same process, but `stored` came from the hook or an earlier release,
    which know less. Its saved pane is kept, and so are its limits if the scan could not read them.
    """
    launch = fresh.launch
    if launch.limits.umask is None:  # on macOS only the hook can read the umask and the limits
        launch = launch._replace(limits=stored.launch.limits)
    if not stored.launch.missing:
        launch = launch._replace(stored_in_clear=stored.launch.stored_in_clear)
    record = stored._replace(launch=launch, job=fresh.job, home=fresh.home, place=fresh.place)
    record = record.with_pane_from(stored.place)
    return record.with_run(process=fresh.run.process, machine=fresh.run.machine)


def _update_name_and_folder(record: Record, session: Session, seen: Observation) -> Record:
    """Return the record with the session's present name, folder and repository."""
    # The process follows a move to a worktree, and the session file does not.
    cwd = processes.cwd(seen.pid) or record.cwd or seen.cwd
    is_same_folder = record.run.scanned and cwd == record.cwd
    return record._replace(
        name=session.name if seen.file or seen.is_server else record.name,
        is_unnamed=seen.file.is_unnamed if seen.file else record.is_unnamed,
        cwd=cwd,
        repository=record.repository if is_same_folder else _repository_of_worktree(cwd),
    )


def _update_run(record: Record, seen: Observation, *, is_open_twice: bool, clock: Clock) -> Record:
    """Return the record marked as scanned, with when its process started and was last active.

    This also sets `open_twice`. When a duplicate has just ended, the process counts as active now.
    """
    started_at = record.run.started_at
    if seen.file and seen.file.started_at:
        started_at = seen.file.started_at

    status_at = seen.file.status_at if seen.file else 0
    active_at = max(status_at, record.run.active_at)
    if record.run.open_twice and not is_open_twice:
        # The duplicate has ended. Its `/exit` must never be taken for the end of this process.
        active_at = clock.now() + 1
    return record.with_run(
        scanned=True, started_at=started_at, active_at=active_at, open_twice=is_open_twice
    )


def _update_watching_tray(record: Record, tray: str) -> Record:
    """Return the record with `tray` as the process key of the tray that watches it.

    A change of tray clears what was noted of the old tray's end, or of a shutdown. In a command's
    single scan `tray` is "", and the recorded tray is removed only if it has ended.
    """
    if not tray and processes.by_key(record.run.tray):
        return record
    if tray == record.run.tray:
        return record
    return record.with_run(tray=tray, tray_ended_at=0, shutdown_announced=False)


def _observed_mode(record: Record, seen: Observation) -> Mode:
    """Return the session's permission mode, and whether it counts as certain to be the present one.

    A mode on the screen is certain. Otherwise the mode comes from the record or the transcript, and
    is certain only if no Shift+Tab can have weakened it unseen.
    """
    recorded, screen, transcript = record.mode, seen.screen, seen.transcript
    # The screen's footer shows Shift+Tab at once, and the transcript only with the next prompt.
    if screen and screen.mode:
        return Mode(name=screen.mode, in_transcript=transcript.mode, is_current=True)

    is_from_this_process = transcript.mode_at >= record.run.started_at
    changed_since_scan = transcript.mode != recorded.in_transcript and is_from_this_process
    name = recorded.name or transcript.mode
    if changed_since_scan and transcript.mode:
        name = transcript.mode

    if screen and not screen.cursor_in_box and _may_still_take_shift_tab(seen):
        is_current = recorded.is_current and (
            ttys.has_had_no_input_since(seen.pid, record.last_seen) or ttys.is_gone(seen.pid)
        )
    elif screen and not screen.cursor_in_box:
        # At a dialog, Shift+Tab can only allow more, so the known mode is still safe to resume in.
        is_current = recorded.is_current or changed_since_scan
    elif seen.blind:  # its pane or transcript is unreadable, so any input may have been Shift+Tab
        is_current = recorded.is_current and ttys.last_input_time(seen.pid) <= record.last_seen
    else:
        known_at = transcript.mode_at if is_from_this_process else record.run.started_at
        is_current = ttys.has_had_no_input_since(seen.pid, known_at)
        if recorded.is_current and not is_current:
            # A shutdown can end the session or close its terminal in the middle of a scan. No key
            # reaches it after that, so the previous scan's mode is its last one.
            is_current = ttys.is_gone(seen.pid)
    return Mode(name=name, in_transcript=transcript.mode, is_current=is_current)


def _may_still_take_shift_tab(seen: Observation) -> bool:
    """Return True if a session whose prompt is not shown has no dialog open, and reads its keys.

    Claude Code can garble its screen and go on working, and Shift+Tab then changes the mode unseen.
    """
    reads_its_keys = seen.process == "foreground" and not is_in_background(seen.file)
    is_at_a_dialog = facts.activity_of(seen).activity is Activity.GATE
    return seen.file is not None and reads_its_keys and not is_at_a_dialog


def _update_link(record: Record, session: Session, seen: Observation) -> Record:
    """Return the record with whether Remote Control is off or held elsewhere, if that is known."""
    if session.link is Link.UNKNOWN:
        return record
    remote_off = session.link is Link.OFF and _is_off_by_choice(record, seen)
    return record._replace(
        remote_off=remote_off, held_elsewhere=session.link is Link.HELD_ELSEWHERE
    )


def _is_off_by_choice(record: Record, seen: Observation) -> bool:
    """Return True if a session with no link turned Remote Control off, or never asked for it.

    Its current Remote Control notice decides that. If it has none, its flags do.
    """
    notice = facts.current_notice(seen)
    if notice is not None:
        return notice.kind == "off"
    return not resume_flags.asks_for_remote_control(record.launch.flags)


def _update_progress(record: Record, session: Session, seen: Observation) -> Record:
    """Return the record with the session's present turn, background work and last visit.

    A waiting Continue is dropped unless the turn is still interrupted. Only `has_messages` changes
    if the turn is unknown, if the session waits at one of Claude Code's own menus, or if a turn was
    cut off and the user has neither continued it nor marked it as read.
    """
    if seen.transcript.exchange is not None:
        record = record.with_progress(has_messages=True)
    if session.turn is None or session.turn_since is None:
        return record

    # One of Claude Code's menus, or a slash command, neither begins a turn nor continues one.
    recorded = record.progress
    is_unread = seen.memory.read_at <= recorded.turn_since
    stays_cut_off = (
        recorded.turn == Turn.INTERRUPTED and is_unread and not facts.has_exchanged_messages(seen)
    )
    is_at_a_menu = is_at_own_dialog(seen.file) and session.turn is Turn.WAITING
    if is_at_a_menu or stays_cut_off:
        return record

    # A finished turn becomes idle when the user has seen the reply.
    reply_was_seen = recorded.turn == Turn.FINISHED and session.turn is Turn.IDLE
    visited_at = session.turn_since if reply_was_seen or session.attended else 0
    return record.with_progress(
        turn=str(Turn.FINISHED if session.is_blocked_by_auto_mode else session.turn),
        turn_since=session.turn_since,
        visited_at=max(recorded.visited_at, visited_at),
        continue_at=recorded.continue_at if session.turn is Turn.INTERRUPTED else 0,
        has_background_work=turns.would_lose_work(seen),
    )


def _update_saved_pane(
    record: Record, seen: Observation, *, pane: Pane, folders: tuple[tuple[int, str], ...]
) -> Record:
    """Return the record with this pane as its saved pane, and the count of its shell's reads.

    The count, `SavedPane.shell_reads`, is renewed only while the session is in the foreground.
    """
    record = new_record.with_saved_pane(record, pane, folders)
    assert record.place.saved_pane is not None
    # Count first, and check the session afterwards. If it is then still in the foreground, the
    # count is from while the shell waited for it.
    shell_reads = shells.read_call_count(pane.pid) if pane.pid != seen.pid else None
    process = processes.by_key(seen.key)
    if process is None or process.stopped or seen.process != "foreground":
        return record
    return record.with_place(saved_pane=record.place.saved_pane._replace(shell_reads=shell_reads))


def _saved_pane_is_wrong(record: Record, seen: Observation) -> bool:
    """Return True if the session provably runs in another terminal than that of its saved pane.

    A terminal that was started from a pane passes that pane's variables on, which misleads the
    hook. A pane that merely cannot be seen at present does not count as wrong.
    """
    is_in_another_terminal = (
        seen.terminal_program is not None and seen.terminal_program.name != record.place.terminal
    )
    return is_in_another_terminal and not seen.blind and seen.process == "foreground"


def _repository_of_worktree(folder: str) -> str | None:
    """Return the main checkout if this folder is in a git worktree, and otherwise None."""
    if mounts.hangs(folder):
        return None
    while folder not in ("", "/") and not os.path.lexists(os.path.join(folder, ".git")):
        folder = os.path.dirname(folder)
    # In a worktree, `.git` is a file that points into the main checkout.
    try:
        pointer = files.read_text(os.path.join(folder, ".git"), _MAX_GIT_FILE_SIZE)
    except (OSError, ValueError):
        return None
    match = re.match(r"gitdir: (?P<checkout>.+)/\.git/worktrees/", pointer)
    if match is None:
        return None
    return os.path.normpath(os.path.join(folder, match["checkout"]))
