"""This module works out where a session is in its turn, and what background work it has.

The turn comes first, and the background work after it. Nothing here does I/O. See "Turns" in
docs/verdicts.md.
"""

import math

from tray.claude import session_files
from tray.claude.session_files import SessionFile, Status
from tray.claude.transcripts.background_work import Work, WorkKind
from tray.claude.transcripts.conversation import TurnSource
from tray.claude.transcripts.state import Stage, TranscriptState
from tray.judge import facts
from tray.model import Activity, BackgroundWork, Observation, Turn, TurnState

_UNDER_WAY = (Turn.WORKING, Turn.WAITING, Turn.LIMITED)
_STILL_AT_THE_PHONE_SECONDS = 120  # a reply this soon after a prompt from the phone counts as read
_OVERDUE_SECONDS = 120  # a schedule that an idle session leaves overdue this long counts as gone
_DEFAULT_DESCRIPTIONS = {
    WorkKind.SHELL: "a command",
    WorkKind.MONITOR: "a monitor",
    WorkKind.AGENT: "a subagent",
    WorkKind.SCHEDULE: "a scheduled prompt",
}


# The turn


def turn_of(
    seen: Observation, activity: Activity, recorded: TurnState | None, visited_at: float
) -> TurnState:
    """Return the session's turn, and when it began. The turn is None if it is not known.

    `recorded` is the turn that the ledger has for the conversation, and `visited_at` is when the
    user was last at the session. A finished turn is idle after a visit, or if `_needs_no_reading`.
    Mark as read makes a finished or interrupted turn idle. A Remote Control server and a halted
    process have no turn.
    """
    if seen.is_server or seen.process in facts.HALTED_STATES:
        return TurnState()
    current = _turn_ignoring_visits(seen, activity, recorded)

    if current.turn is Turn.FINISHED and _needs_no_reading(seen, current.since):
        return TurnState(Turn.IDLE, current.since)
    if current.turn is Turn.INTERRUPTED and seen.memory.read_at > current.since:
        return TurnState(Turn.IDLE, seen.memory.read_at)
    visited_at = max(visited_at, seen.memory.read_at)
    if current.turn is Turn.FINISHED and visited_at > current.since:
        if recorded and recorded.turn is Turn.IDLE and recorded.since > current.since:
            return recorded  # it has been idle since the first visit, not the latest
        return TurnState(Turn.IDLE, visited_at)

    if current.since or current.turn is None:
        return current
    # The files do not say when this turn began.
    if recorded and recorded.turn is current.turn:
        return recorded
    # Never date the turn before this process started, as `now` can be after the clock was set
    # back. The turn would then be mistaken for that of an earlier process.
    started_at = seen.file.started_at if seen.file else 0
    return current._replace(since=max(seen.now, started_at))


def _turn_ignoring_visits(
    seen: Observation, activity: Activity, recorded: TurnState | None
) -> TurnState:
    """Return the turn as if nobody had seen the last reply. Its `since` is 0 if it is unknown."""
    file = seen.file
    changed_at = file.status_at if file else 0
    status = facts.corrected_status(seen)
    if activity is Activity.GATE and not facts.is_at_the_limit_menu(seen):
        return TurnState(Turn.WAITING, changed_at)
    if activity is Activity.BUSY and not only_subagents_are_working(seen):
        # If only the screen shows the turn, the file's time is the end of the previous turn.
        return TurnState(Turn.WORKING, changed_at if status is Status.BUSY else 0)
    if file is None or status in (Status.MISSING, Status.UNRECOGNIZED):
        is_an_idle_teammate = seen.invocation.lead is not None and seen.screen and seen.screen.box
        return TurnState(Turn.IDLE) if is_an_idle_teammate else TurnState()
    if error := facts.last_turn_error(seen):
        return TurnState(Turn.LIMITED if waits_out_a_limit(seen) else Turn.INTERRUPTED, error.at)

    exchange = seen.transcript.exchange
    if exchange and facts.has_exchanged_messages(seen):
        if exchange.stage is not Stage.REPLIED:
            return TurnState(Turn.IDLE, changed_at)
        return TurnState(Turn.WAITING if facts.blocked_call(seen) else Turn.FINISHED, exchange.at)

    # Nothing has been said in this process, so it keeps the turn that the previous one left.
    if recorded is None or (recorded.turn in _UNDER_WAY and recorded.since >= file.started_at):
        return TurnState(Turn.IDLE, changed_at)
    return turn_after_death(recorded, seen.transcript)


def _needs_no_reading(seen: Observation, replied_at: float) -> bool:
    """Return True if the reply at the time `replied_at` should not count as unread.

    That holds for a quick reply to a prompt sent through Remote Control, as from a phone, and for a
    turn that a schedule started, as long as a further run is scheduled.
    """
    opening = seen.conversation.turn_start
    if opening.source is TurnSource.PHONE:
        # The end of a long turn, as the user's settings define it, is always worth reporting.
        quick_seconds = min(_STILL_AT_THE_PHONE_SECONDS, seen.home_state.long_turn or math.inf)
        return replied_at - opening.at < quick_seconds
    return opening.source is TurnSource.SCHEDULE and next_run(seen) is not None


def waits_out_a_limit(seen: Observation) -> bool:
    """Return True if the session is at a usage limit, and will go on by itself after the reset.

    The last turn's error must say so, and the screen too if it can be read.
    """
    error = facts.last_turn_error(seen)
    if not (error and error.continues_automatically):
        return False
    return seen.screen is None or seen.screen.waits_for_limit_reset


def turn_after_death(recorded: TurnState, transcript: TranscriptState) -> TurnState:
    """Return the turn in which a dead process left its conversation.

    `recorded` is the last turn that the ledger has. It is needed because the transcript alone looks
    the same whether the process was killed, or the user stopped the turn early with Esc.
    """
    error = transcript.error
    if error and (error.at >= recorded.since or recorded.turn is Turn.INTERRUPTED):
        return TurnState(Turn.INTERRUPTED, error.at)

    was_under_way = recorded.turn in _UNDER_WAY
    exchange = transcript.exchange
    if exchange and exchange.at > recorded.since:  # the transcript is newer than the record
        if exchange.stage is Stage.REPLIED:
            return TurnState(Turn.FINISHED if was_under_way else Turn.IDLE, exchange.at)
        was_cut_off = exchange.stage is Stage.OPEN or was_under_way
        return TurnState(Turn.INTERRUPTED if was_cut_off else Turn.IDLE, exchange.at)

    if was_under_way:
        return TurnState(Turn.INTERRUPTED, recorded.since)
    return TurnState(recorded.turn or Turn.IDLE, recorded.since)


# Background work


def background_of(seen: Observation) -> tuple[BackgroundWork, ...]:
    """Return all the session's background work: first what is running, then what is scheduled."""
    running = running_work(seen)
    scheduled = [_to_background_work(work) for work, _ in _schedules(seen)]
    return (*running, *scheduled)


def running_work(seen: Observation) -> list[BackgroundWork]:
    """Return the session's running shells, monitors and subagents, as the transcript shows them.

    The session file overrules that: it can say that nothing runs (ignored in an editor), or that a
    shell does, in which case subagents are left out. Without a file, the list is empty.
    """
    file = seen.file
    # In an editor the file says `idle` whatever runs.
    if file is None or (session_files.says_nothing_runs(file) and not seen.editor):
        return []
    running = _unfinished_work(seen, file)
    if session_files.has_background_shell(file):
        shells = [work for work in running if work.kind is not WorkKind.AGENT]
        running = shells or [Work(WorkKind.SHELL, "", file.status_at)]
    return [_to_background_work(work) for work in running]


def only_subagents_are_working(seen: Observation) -> bool:
    """Return True if the session has given its final reply while a subagent of its still runs.

    Its file then says `busy`, although its own turn is over.
    """
    exchange = seen.transcript.exchange
    has_replied = exchange is not None and exchange.is_final
    return has_replied and any(work.kind is WorkKind.AGENT for work in running_work(seen))


def would_lose_work(seen: Observation) -> bool:
    """Return True if the session has background work that a resume would not bring back."""
    # A wake-up is a schedule that dies with its process, unlike a cron job.
    has_a_wake_up = any(not work.outlasts_its_process for work, _ in _schedules(seen))
    return has_a_wake_up or bool(running_work(seen))


def next_run(seen: Observation) -> float | None:
    """Return the Unix time at which the session's next schedule is due, or None if it has none."""
    return min((due_at for _, due_at in _schedules(seen)), default=None)


def _to_background_work(work: Work) -> BackgroundWork:
    """Return the transcript's work as the user sees it, always with a description."""
    description = work.description or _DEFAULT_DESCRIPTIONS[work.kind]
    return BackgroundWork(work.kind, description, work.since)


def _unfinished_work(seen: Observation, file: SessionFile) -> list[Work]:
    """Return the shells, monitors and subagents that the transcript shows as still running."""
    unfinished = []
    for work in _open_work(seen, file):
        has_expired = 0 < work.due_at < seen.now
        if work.kind is not WorkKind.SCHEDULE and not has_expired:
            unfinished.append(work)
    return unfinished


def _open_work(seen: Observation, file: SessionFile) -> list[Work]:
    """Return the background work and the schedules for which the transcript shows no end.

    Work from before this process started is left out, unless `--resume` brings it back.
    """
    return [
        work
        for work in seen.conversation.work
        if work.outlasts_its_process or work.since >= file.started_at
    ]


def _schedules(seen: Observation) -> list[tuple[Work, float]]:
    """Return each schedule that is still in force, with the Unix time of its next run.

    A schedule that an idle session has left overdue for `_OVERDUE_SECONDS` is taken to be gone.
    """
    file = seen.file
    if file is None:
        return []
    is_idle = session_files.status_of(file) is Status.IDLE
    schedules = []
    for work in _open_work(seen, file):
        if work.kind is not WorkKind.SCHEDULE:
            continue
        due_at = work.next_run_after(file.started_at)
        is_overdue = is_idle and seen.now > max(due_at, file.status_at) + _OVERDUE_SECONDS
        if due_at >= file.started_at and not is_overdue:
            schedules.append((work, due_at))
    return schedules
