"""What a conversation has left running or scheduled, according to its transcript."""

import contextlib
import os
import re
from datetime import datetime
from enum import StrEnum, auto
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from tray.base import files
from tray.base.masking import safe_line
from tray.claude.transcripts import jsonl
from tray.claude.transcripts.events import Event

_LONGEST_DESCRIPTION = 80
_NEAR, _FAR = 2**20, 2**27  # how many bytes before the end a first reading goes back
_WAKE_UP = "wake-up"  # a conversation has at most one, and it has no id until it fires
_NEEDLES = (
    b'"backgroundTaskId"',
    b'"timeoutMs"',
    b'"async_launched"',
    b'"resumedAgentId"',
    b'"task_type"',
    b"<task-notification>",
    b'"humanSchedule"',
    b'"scheduledFor"',
    b'"scheduled_task_fire"',
    b'"name":"CronDelete"',
)
_FINAL_REPORT = re.compile(
    r"<task-notification>\s*<task-id>([^<]+)</task-id>(?:\s*<([\w-]+)>[^<]*</\2>)*?"
    r"\s*<status>(completed|failed|killed|stopped)</status>(?:\s*<summary>([^<]*))?"
)


class Kind(StrEnum):
    SHELL = auto()
    MONITOR = auto()
    AGENT = auto()
    SCHEDULE = auto()


class Work(NamedTuple):
    """Something that was started, and of whose end the transcript says nothing."""

    kind: Kind
    description: str
    since: float
    due_at: float = 0  # when a schedule next runs, or a monitor expires
    cron: str = ""  # of a schedule that repeats
    delay: float = 0  # Claude Code spreads its schedules out, each by a fixed time
    outlasts_its_process: bool = False  # `--resume` brings a cron job back, and not a wake-up

    def next_run_after(self, moment: float) -> float:
        """Return when a schedule first runs from then on; 0 if it never does."""
        if self.due_at >= moment or not self.cron:
            return self.due_at
        tick = _next_tick(self.cron, moment - self.delay)
        return tick + self.delay if tick else 0


class WorkReader:
    """Follows one transcript. After the first reading it searches only what was appended."""

    def __init__(self, path: Path) -> None:
        self.last_end_at = 0.0  # of any work that ended by itself, or was ended by a signal
        self._path = path
        self._open: dict[str, Work] = {}
        self._agents: dict[str, str] = {}  # descriptions by id, since an agent can be woken again
        self._stamp: files.Stamp | None = None
        self._offset = 0
        self._has_read_far = False

    def read(self, far_back_to: float | None = None) -> tuple[Work, ...]:
        """Return the open work. Only with `far_back_to`, a time, is more than the end searched."""
        stamp, last = files.stamp(self._path), self._stamp
        must_go_deeper = far_back_to is not None and not self._has_read_far
        if stamp is not None and (stamp != last or must_go_deeper):
            has_grown = last is not None and stamp[0] == last[0] and stamp[1] >= last[1]
            if must_go_deeper or not has_grown:
                self._open, self._offset = {}, 0
                self._has_read_far = far_back_to is not None
            with contextlib.suppress(OSError), files.open_regular(self._path) as file:
                self._read_on(file, far_back_to or 0)
            self._stamp = stamp
        return tuple(self._open.values())

    def _read_on(self, file: BinaryIO, far_back_to: float) -> None:
        size = os.fstat(file.fileno()).st_size
        end = jsonl.end_of_whole_lines(file, size)
        reach = _FAR if self._has_read_far or self._offset else _NEAR

        def is_too_old(line: bytes) -> bool:
            at = Event(jsonl.parse(line, self._path) or {}).at
            return at is not None and at < far_back_to

        lines = jsonl.backward(
            file,
            self._path,
            end,
            needles=_NEEDLES,
            most=min(end - self._offset, reach),
            stop_at=is_too_old if far_back_to and size > _NEAR and not self._offset else None,
        )
        new = [(at, line) for at, line in lines if at >= self._offset and not jsonl.is_a_copy(line)]
        for offset, line in reversed(new):
            event = Event(jsonl.parse(line, self._path) or {})
            if event.raw.get("isSidechain") is not True:
                self._take(event, file, offset)
        self._offset = end

    def _take(self, event: Event, file: BinaryIO, offset: int) -> None:
        details, results = event.raw.get("toolUseResult"), event.blocks("tool_result")
        if isinstance(details, dict) and results:
            given = self._input_of(str(results[0].get("tool_use_id")), file, offset)
            self._take_result(details, given, event.at or 0)
        elif event.subtype == "scheduled_task_fire":
            self._take_round(event)
        elif event.is_task_report:
            self._take_reports(event)
        for call in event.blocks("tool_use"):
            if call.get("name") == "CronDelete" and isinstance(call.get("input"), dict):
                self._open.pop(str(call["input"].get("id")), None)

    def _take_result(self, details: dict[str, Any], given: dict[str, Any], at: float) -> None:
        texts = (given.get(key) for key in ("description", "reason", "command", "prompt"))
        description = _described(next(filter(None, texts), None) or details.get("description"))
        if "backgroundTaskId" in details:
            self._open[str(details["backgroundTaskId"])] = Work(Kind.SHELL, description, at)
        elif details.get("status") == "async_launched":
            agent = str(details.get("agentId") or details.get("taskId"))
            self._agents[agent] = description
            self._open[agent] = Work(Kind.AGENT, description, at)
        elif "resumedAgentId" in details:
            agent = str(details["resumedAgentId"])
            self._open[agent] = Work(Kind.AGENT, self._agents.get(agent, ""), at)
        elif "taskId" in details and "timeoutMs" in details:
            lasts = 0 if details.get("persistent") else _seconds(details["timeoutMs"])
            expires_at = at + lasts if lasts else 0
            self._open[str(details["taskId"])] = Work(Kind.MONITOR, description, at, expires_at)
        elif "task_id" in details and "task_type" in details:  # it was stopped
            self._open.pop(str(details["task_id"]), None)
        elif "scheduledFor" in details:
            self._open.pop(_WAKE_UP, None)
            if due_at := _seconds(details["scheduledFor"]):
                self._open[_WAKE_UP] = Work(Kind.SCHEDULE, description, at, due_at)
        elif "humanSchedule" in details:
            self._open[str(details.get("id"))] = _schedule(details, given, description, at)

    def _take_round(self, event: Event) -> None:
        """A resumed conversation keeps its schedules, so a round may be the first sign of one."""
        key, at = event.field("taskId") or "", event.at or 0
        if event.field("cronKind") == "loop":
            key = _WAKE_UP
        if (work := self._open.pop(key, None)) is None and key != _WAKE_UP:
            description = _described(event.field("prompt"))
            work = Work(
                Kind.SCHEDULE,
                description,
                at,
                cron=event.field("cron") or "",
                outlasts_its_process=True,
            )
        if work and work.cron:
            has_run = work._replace(due_at=0)
            self._open[key] = work._replace(due_at=has_run.next_run_after(at + 1))

    def _take_reports(self, event: Event) -> None:
        for task, _, status, summary in _FINAL_REPORT.findall(event.text):
            # "stopped" is what a resumed session says of the work of the process before it.
            is_news = status != "stopped" and "by the user" not in summary
            if self._open.pop(task, None) and is_news:
                self.last_end_at = event.at or 0

    def _input_of(self, call_id: str, file: BinaryIO, before: int) -> dict[str, Any]:
        needles = (call_id.encode(errors="replace"),)
        for _, line in jsonl.backward(file, self._path, before, needles=needles, most=_NEAR):
            for call in Event(jsonl.parse(line, self._path) or {}).blocks("tool_use"):
                if call.get("id") == call_id and isinstance(call.get("input"), dict):
                    return dict(call["input"])
        return {}


def _schedule(details: dict[str, Any], given: dict[str, Any], description: str, at: float) -> Work:
    cron = str(given.get("cron") or "")
    tick = _next_tick(cron, at)
    due_at = _seconds(details.get("nextFireAt")) or tick
    return Work(
        kind=Kind.SCHEDULE,
        description=description,
        since=at,
        due_at=due_at,
        cron="" if details.get("recurring") is False else cron,
        delay=max(due_at - tick, 0) if tick else 0,
        outlasts_its_process=True,
    )


def _next_tick(cron: str, after: float) -> float:
    from cronsim import CronSim, CronSimError  # noqa: PLC0415 - few sessions have a schedule

    try:
        return next(CronSim(cron, datetime.fromtimestamp(after))).timestamp()
    except (CronSimError, StopIteration, ValueError, OverflowError):
        return 0


def _described(text: object) -> str:
    return safe_line(text, _LONGEST_DESCRIPTION) if isinstance(text, str) else ""


def _seconds(milliseconds: object) -> float:
    if isinstance(milliseconds, int | float) and 0 < milliseconds < 3e13:
        return milliseconds / 1000
    return 0
