"""What still runs, or is scheduled, after a session's reply. Pure."""

from tray.claude import statuses
from tray.claude.background_work import Kind, Work
from tray.claude.session_files import SessionFile
from tray.model import BackgroundWork, Observation

_OVERDUE_SECONDS = 120  # an idle session runs a schedule that it still has sooner than this
_UNNAMED = {
    Kind.SHELL: "a command",
    Kind.MONITOR: "a monitor",
    Kind.AGENT: "a subagent",
    Kind.SCHEDULE: "a scheduled prompt",
}


def background_of(seen: Observation) -> tuple[BackgroundWork, ...]:
    return (*running_in(seen), *(_as_shown(work) for work, _ in _schedules(seen)))


def running_in(seen: Observation) -> list[BackgroundWork]:
    """Return its shells, monitors and agents. The session file overrules the transcript."""
    file = seen.file
    # In an editor the file says `idle` whatever runs.
    if file is None or (statuses.says_nothing_runs(file) and not seen.editor):
        return []
    running = _unfinished(seen, file)
    if statuses.has_background_shell(file):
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
    is_free = statuses.status_of(file) is statuses.Status.IDLE
    return [
        (work, due_at)
        for work, due_at in dated
        if due_at >= file.started_at
        and not (is_free and seen.now > max(due_at, file.status_at) + _OVERDUE_SECONDS)
    ]
