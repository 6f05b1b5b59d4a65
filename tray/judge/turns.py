"""Where a session is in its turn. Pure. See docs/verdicts.md.

What still runs, or is scheduled, after a session's reply. Pure.
"""

import math

from tray.claude import session_files
from tray.claude.session_files import SessionFile, Status
from tray.claude.transcripts.background_work import Kind, Work
from tray.claude.transcripts.conversation import Source
from tray.claude.transcripts.state import Stage, TranscriptState
from tray.judge import facts
from tray.model import Activity, BackgroundWork, Observation, Turn, TurnState

_UNDER_WAY = (Turn.WORKING, Turn.WAITING, Turn.LIMITED)
_STILL_AT_THE_PHONE_SECONDS = 120


_OVERDUE_SECONDS = 120  # an idle session runs a schedule that it still has sooner than this
_UNNAMED = {
    Kind.SHELL: "a command",
    Kind.MONITOR: "a monitor",
    Kind.AGENT: "a subagent",
    Kind.SCHEDULE: "a scheduled prompt",
}


def turn_of(
    seen: Observation, activity: Activity, last: TurnState | None, visited_at: float
) -> TurnState:
    """`last` is what was recorded of its conversation, and `visited_at` when someone was there."""
    if seen.is_server or seen.process in facts.HALTED:
        return TurnState()
    now = _at_present(seen, activity, last)
    if now.turn is Turn.FINISHED and _needs_no_reading(seen, now.since):
        return TurnState(Turn.IDLE, now.since)
    if now.turn is Turn.INTERRUPTED and seen.memory.read_at > now.since:
        return TurnState(Turn.IDLE, seen.memory.read_at)
    visited_at = max(visited_at, seen.memory.read_at)
    if now.turn is Turn.FINISHED and visited_at > now.since:
        was_seen_before = last and last.turn is Turn.IDLE and last.since > now.since
        return last if last and was_seen_before else TurnState(Turn.IDLE, visited_at)
    if now.since or now.turn is None:
        return now
    if last and last.turn is now.turn:
        return last
    # After the clock was set back, an earlier time would pass for that of an earlier process.
    return now._replace(since=max(seen.now, seen.file.started_at if seen.file else 0))


def _at_present(seen: Observation, activity: Activity, last: TurnState | None) -> TurnState:
    file, exchange = seen.file, seen.transcript.exchange
    changed_at = file.status_at if file else 0
    status = facts.status_in(seen)
    if activity is Activity.GATE and not facts.is_at_the_limit_menu(seen):
        return TurnState(Turn.WAITING, changed_at)
    if activity is Activity.BUSY and not only_agents_work(seen):
        # Where only the screen shows the turn, the file's time is that of the last one's end.
        return TurnState(Turn.WORKING, changed_at if status is Status.BUSY else 0)
    if file is None or status in (Status.MISSING, Status.NEW):
        is_at_rest = seen.invocation.lead is not None and seen.screen and seen.screen.box
        return TurnState(Turn.IDLE) if is_at_rest else TurnState()
    if error := facts.failed_turn(seen):
        return TurnState(Turn.LIMITED if waits_out_a_limit(seen) else Turn.INTERRUPTED, error.at)
    if exchange and facts.has_spoken(seen):
        if exchange.stage is Stage.REPLIED:
            return TurnState(
                Turn.WAITING if facts.blocked_call(seen) else Turn.FINISHED, exchange.at
            )
        return TurnState(Turn.IDLE, changed_at)
    if last is None or (last.turn in _UNDER_WAY and last.since >= file.started_at):
        return TurnState(Turn.IDLE, changed_at)
    return after_a_death(last, seen.transcript)


def _needs_no_reading(seen: Observation, replied_at: float) -> bool:
    """Return True for a quick reply to the phone, and for a round of a schedule that goes on."""
    source, began_at = seen.conversation.opening
    if source is Source.PHONE:
        # What the user calls a long turn is always news.
        longest = min(_STILL_AT_THE_PHONE_SECONDS, seen.home_state.long_turn or math.inf)
        return replied_at - began_at < longest
    return source is Source.SCHEDULE and next_run(seen) is not None


def waits_out_a_limit(seen: Observation) -> bool:
    error = facts.failed_turn(seen)
    return bool(error and error.will_go_on) and (seen.screen is None or seen.screen.awaits_a_reset)


def after_a_death(last: TurnState, digest: TranscriptState) -> TurnState:
    """The transcript alone cannot tell: Esc early in a turn leaves it just as a kill does."""
    exchange = digest.exchange
    if digest.error and (digest.error.at >= last.since or last.turn is Turn.INTERRUPTED):
        return TurnState(Turn.INTERRUPTED, digest.error.at)
    was_under_way = last.turn in _UNDER_WAY
    if exchange and exchange.at > last.since:
        if exchange.stage is Stage.REPLIED:
            return TurnState(Turn.FINISHED if was_under_way else Turn.IDLE, exchange.at)
        is_cut = exchange.stage is Stage.OPEN or was_under_way
        return TurnState(Turn.INTERRUPTED if is_cut else Turn.IDLE, exchange.at)
    return TurnState(Turn.INTERRUPTED if was_under_way else last.turn or Turn.IDLE, last.since)


def background_of(seen: Observation) -> tuple[BackgroundWork, ...]:
    return (*running_in(seen), *(_as_shown(work) for work, _ in _schedules(seen)))


def running_in(seen: Observation) -> list[BackgroundWork]:
    """Return its shells, monitors and agents. The session file overrules the transcript."""
    file = seen.file
    # In an editor the file says `idle` whatever runs.
    if file is None or (session_files.says_nothing_runs(file) and not seen.editor):
        return []
    running = _unfinished(seen, file)
    if session_files.has_background_shell(file):
        shells = [work for work in running if work.kind is not Kind.AGENT]
        running = shells or [Work(Kind.SHELL, "", file.status_at)]
    return [_as_shown(work) for work in running]


def only_agents_work(seen: Observation) -> bool:
    """Return True if it has replied, and says `busy` only for the sake of its subagents."""
    exchange = seen.transcript.exchange
    has_replied = exchange is not None and exchange.is_final
    return has_replied and any(work.kind is Kind.AGENT for work in running_in(seen))


def would_lose_work(seen: Observation) -> bool:
    """Return True if some of its background work would not come back with the conversation."""
    has_a_wake_up = any(not work.outlasts_its_process for work, _ in _schedules(seen))
    return has_a_wake_up or bool(running_in(seen))


def next_run(seen: Observation) -> float | None:
    return min((due_at for _, due_at in _schedules(seen)), default=None)


def _as_shown(work: Work) -> BackgroundWork:
    return BackgroundWork(work.kind, work.description or _UNNAMED[work.kind], work.since)


def _unfinished(seen: Observation, file: SessionFile) -> list[Work]:
    started = (work for work in _in_force(seen, file) if work.kind is not Kind.SCHEDULE)
    return [work for work in started if not 0 < work.due_at < seen.now]


def _in_force(seen: Observation, file: SessionFile) -> list[Work]:
    """Return the open work, less what ended with an earlier process."""
    works = seen.conversation.work
    return [work for work in works if work.outlasts_its_process or work.since >= file.started_at]


def _schedules(seen: Observation) -> list[tuple[Work, float]]:
    """Return each schedule that is still in force, with the time of its next run."""
    if (file := seen.file) is None:
        return []
    schedules = (work for work in _in_force(seen, file) if work.kind is Kind.SCHEDULE)
    dated = [(work, work.next_run_after(file.started_at)) for work in schedules]
    is_free = session_files.status_of(file) is session_files.Status.IDLE
    return [
        (work, due_at)
        for work, due_at in dated
        if due_at >= file.started_at
        and not (is_free and seen.now > max(due_at, file.status_at) + _OVERDUE_SECONDS)
    ]
