"""This module finds what a conversation has left running or scheduled, according to its transcript.

A tool result starts a piece of work: a shell, a monitor, a subagent or a schedule. A later task
report or tool call ends it. `WorkReader` replays those events, and keeps what has not ended.
"""

import os
import re
from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum, auto
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from tray.base import files
from tray.base.masking import masked_line
from tray.claude.transcripts import jsonl
from tray.claude.transcripts.events import Event

_MAX_DESCRIPTION_LENGTH = 80
_DESCRIPTION_KEYS = ("description", "reason", "command", "prompt")  # of a call's input, best first
_SHALLOW_SEARCH_BYTES = 2**20
_DEEP_SEARCH_BYTES = 2**27
_EPOCH_MS_LIMIT = 3e13  # about the year 2920
# Stands in for the id of a wake-up. A conversation has at most one, with no id until it fires.
_WAKE_UP_ID = "wake-up"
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
# A report that work has ended, with any other elements between its id and its status:
# "<task-notification><task-id>b1</task-id><status>failed</status><summary>make failed".
_FINAL_REPORT = re.compile(
    r"<task-notification>\s*<task-id>([^<]+)</task-id>(?:\s*<([\w-]+)>[^<]*</\2>)*?"
    r"\s*<status>(completed|failed|killed|stopped)</status>(?:\s*<summary>([^<]*))?"
)


class WorkKind(StrEnum):
    """A kind of background work."""

    SHELL = auto()
    MONITOR = auto()
    AGENT = auto()
    SCHEDULE = auto()  # a cron job or a wake-up


class Work(NamedTuple):
    """A piece of background work that was started, and whose end the transcript does not show."""

    kind: WorkKind
    description: str
    since: float  # when it was started
    due_at: float = 0  # when a schedule next runs, or a monitor expires; 0 if never
    cron: str = ""  # the cron expression of a schedule that repeats
    delay: float = 0  # the fixed seconds by which Claude Code delays each run, to spread them out
    outlasts_its_process: bool = False  # `--resume` brings a cron job back, but not a wake-up

    def next_run_after(self, moment: float) -> float:
        """Return when a repeating schedule first runs from that moment on; 0 if it never does.

        Times are Unix seconds. Work that does not repeat gives its `due_at`, even if that has
        passed.
        """
        if self.due_at >= moment or not self.cron:
            return self.due_at
        tick = _next_cron_tick(self.cron, moment - self.delay)
        return tick + self.delay if tick else 0


class WorkReader:
    """A reader that follows a transcript's background work, searching only what was appended."""

    def __init__(self, path: Path) -> None:
        self.last_work_ended_at = 0.0  # when work last ended by itself or by a signal; 0 if never
        self.has_failed = False  # the last read failed, so the next one tries again
        self._path = path
        self._open_work: dict[str, Work] = {}  # by id
        self._agent_descriptions: dict[str, str] = {}  # by id, since an agent can be woken again
        self._stamp: files.Stamp | None = None
        self._offset = 0  # where the unread part of the file begins
        self._has_searched_deep = False

    def read(self, far_back_to: float | None = None) -> tuple[Work, ...]:
        """Read what is new in the transcript, and return the work that has not ended.

        At first only about the last 1 MB is searched. The first call with `far_back_to`, a Unix
        time, searches again back to about then, or 128 MB at most. This also updates
        `last_work_ended_at`. A file that cannot be read raises nothing, and adds no work.
        """
        stamp = files.stamp(self._path)
        must_go_deeper = far_back_to is not None and not self._has_searched_deep
        if stamp is not None and (stamp != self._stamp or must_go_deeper or self.has_failed):
            if must_go_deeper or not _is_same_file_and_no_smaller(self._stamp, stamp):
                self._open_work = {}
                self._offset = 0
                self._has_searched_deep = far_back_to is not None
            try:
                with files.open_regular(self._path) as file:
                    self._apply_unread(file, far_back_to or 0)
                self.has_failed = False
            except OSError:
                self.has_failed = True
            self._stamp = stamp
        return tuple(self._open_work.values())

    def _apply_unread(self, file: BinaryIO, far_back_to: float) -> None:
        """Update the open work from the unread events, oldest first, and move the offset on."""
        end = jsonl.end_of_whole_lines(file, os.fstat(file.fileno()).st_size)
        if self._offset == 0:
            lines = self._search_from_the_end(file, end, far_back_to)
        else:
            lines = jsonl.backward(
                file, self._path, end, start=self._offset, max_bytes=_DEEP_SEARCH_BYTES
            )

        unread = [(offset, line) for offset, line in lines if _may_concern_work(line)]
        for offset, line in reversed(unread):
            event = Event(jsonl.parse(line, self._path) or {})
            if event.raw.get("isSidechain") is not True:
                self._apply_event(event, file, offset)
        self._offset = end

    def _search_from_the_end(
        self, file: BinaryIO, end: int, far_back_to: float
    ) -> Iterator[tuple[int, bytes]]:
        """Yield the lines that may concern work, with their offsets, newest first.

        The search stops at about the time `far_back_to`, unless that is 0, or at a size limit.
        """

        def is_too_old(line: bytes) -> bool:
            at = Event(jsonl.parse(line, self._path) or {}).at
            return at is not None and at < far_back_to

        stops_by_time = far_back_to and end > _SHALLOW_SEARCH_BYTES
        return jsonl.backward(
            file,
            self._path,
            end,
            needles=_NEEDLES,
            max_bytes=_DEEP_SEARCH_BYTES if self._has_searched_deep else _SHALLOW_SEARCH_BYTES,
            stop_at=is_too_old if stops_by_time else None,
        )

    def _apply_event(self, event: Event, file: BinaryIO, offset: int) -> None:
        """Add to or remove from the open work as the event, at this offset of the file, says."""
        details = event.raw.get("toolUseResult")
        results = event.blocks("tool_result")
        if isinstance(details, dict) and results:
            call_id = str(results[0].get("tool_use_id"))
            call_input = self._find_call_input(call_id, file, before=offset)
            self._apply_tool_result(details, call_input, event.at or 0)
        elif event.subtype == "scheduled_task_fire":
            self._apply_schedule_run(event)
        elif event.is_task_report:
            self._apply_task_reports(event)

        for call in event.blocks("tool_use"):
            if call.get("name") == "CronDelete" and isinstance(call.get("input"), dict):
                self._open_work.pop(str(call["input"].get("id")), None)

    def _apply_tool_result(
        self, details: dict[str, Any], call_input: dict[str, Any], at: float
    ) -> None:
        """Add to or remove from the open work according to a tool result from the time `at`.

        `details` is the result's `toolUseResult`, whose keys show which tool it came from.
        """
        description = _describe_call(call_input, details)
        if "backgroundTaskId" in details:
            self._open_work[str(details["backgroundTaskId"])] = Work(
                WorkKind.SHELL, description, at
            )
        elif details.get("status") == "async_launched":
            agent_id = str(details.get("agentId") or details.get("taskId"))
            self._agent_descriptions[agent_id] = description
            self._open_work[agent_id] = Work(WorkKind.AGENT, description, at)
        elif "resumedAgentId" in details:
            agent_id = str(details["resumedAgentId"])
            first_description = self._agent_descriptions.get(agent_id, "")
            self._open_work[agent_id] = Work(WorkKind.AGENT, first_description, at)
        elif "taskId" in details and "timeoutMs" in details:
            self._open_work[str(details["taskId"])] = _monitor(details, description, at)
        elif "task_id" in details and "task_type" in details:  # the model stopped the task
            self._open_work.pop(str(details["task_id"]), None)
        elif "scheduledFor" in details:
            self._open_work.pop(_WAKE_UP_ID, None)
            if due_at := _to_seconds(details["scheduledFor"]):
                self._open_work[_WAKE_UP_ID] = Work(
                    WorkKind.SCHEDULE, description, at, due_at=due_at
                )
        elif "humanSchedule" in details:
            job = _cron_job(details, call_input, description=description, at=at)
            self._open_work[str(details.get("id"))] = job

    def _apply_schedule_run(self, event: Event) -> None:
        """Move a schedule that has just fired on to its next run, or forget it if it runs once.

        A repeating schedule that was not yet known is added to the open work.
        """
        at = event.at or 0
        work_id = event.field("taskId") or ""
        if event.field("cronKind") == "loop":
            work_id = _WAKE_UP_ID

        work = self._open_work.pop(work_id, None)
        if work is None and work_id != _WAKE_UP_ID:
            # A resumed conversation keeps its schedules, so a run may be the first sign of one.
            work = Work(
                kind=WorkKind.SCHEDULE,
                description=_as_description(event.field("prompt")),
                since=at,
                cron=event.field("cron") or "",
                outlasts_its_process=True,
            )
        if work and work.cron:
            next_run = work._replace(due_at=0).next_run_after(at + 1)
            self._open_work[work_id] = work._replace(due_at=next_run)

    def _apply_task_reports(self, event: Event) -> None:
        """Remove from the open work whatever the event reports as over.

        Also set `last_work_ended_at`, unless the user or an earlier process's end stopped the work.
        """
        for task_id, _, status, summary in _FINAL_REPORT.findall(event.text):
            # "stopped" is what a resumed session says about the work of the process before it.
            ended_by_itself = status != "stopped" and "by the user" not in summary
            if self._open_work.pop(task_id, None) and ended_by_itself:
                self.last_work_ended_at = event.at or 0

    def _find_call_input(self, call_id: str, file: BinaryIO, before: int) -> dict[str, Any]:
        """Return the input of the tool call with this id, shortly before an offset; else {}."""
        needles = (call_id.encode(errors="replace"),)
        lines = jsonl.backward(
            file, self._path, before, needles=needles, max_bytes=_SHALLOW_SEARCH_BYTES
        )
        for _, line in lines:
            for call in Event(jsonl.parse(line, self._path) or {}).blocks("tool_use"):
                if call.get("id") == call_id and isinstance(call.get("input"), dict):
                    return dict(call["input"])
        return {}


def _may_concern_work(line: bytes) -> bool:
    """Return False for a line that neither starts nor ends work, so that it needs no parsing."""
    if jsonl.is_request_dump(line):
        return False
    start = 0
    if jsonl.is_tool_result(line):  # the tool's output is long, and only the details after it count
        start = line.rfind(b'"toolUseResult"')
    return start >= 0 and any(line.rfind(needle, start) >= 0 for needle in _NEEDLES)


def _is_same_file_and_no_smaller(old: files.Stamp | None, new: files.Stamp) -> bool:
    """Return True if the file has the same inode and has not shrunk. Its content is not checked."""
    return old is not None and new.inode == old.inode and new.size >= old.size


def _monitor(details: dict[str, Any], description: str, at: float) -> Work:
    """Return the `Work` for the monitor that a tool result started at this time."""
    lifetime = 0 if details.get("persistent") else _to_seconds(details["timeoutMs"])
    return Work(WorkKind.MONITOR, description, at, due_at=at + lifetime if lifetime else 0)


def _cron_job(
    details: dict[str, Any], call_input: dict[str, Any], *, description: str, at: float
) -> Work:
    """Return the `Work` for the cron job that a tool result created at this time."""
    cron = str(call_input.get("cron") or "")
    tick = _next_cron_tick(cron, at)
    due_at = _to_seconds(details.get("nextFireAt")) or tick
    return Work(
        kind=WorkKind.SCHEDULE,
        description=description,
        since=at,
        due_at=due_at,
        cron="" if details.get("recurring") is False else cron,
        delay=max(due_at - tick, 0) if tick else 0,
        outlasts_its_process=True,
    )


def _next_cron_tick(cron: str, after: float) -> float:
    """Return the next time that a cron expression matches in local time; 0 if never, or invalid."""
    from cronsim import CronSim, CronSimError  # noqa: PLC0415 - few sessions have a schedule

    try:
        return next(CronSim(cron, datetime.fromtimestamp(after))).timestamp()
    except (CronSimError, StopIteration, ValueError, OverflowError):
        return 0


def _describe_call(call_input: dict[str, Any], details: dict[str, Any]) -> str:
    """Return a short description of the work, from the tool call's input or else its result."""
    for key in _DESCRIPTION_KEYS:
        if text := call_input.get(key):
            return _as_description(text)
    return _as_description(details.get("description"))


def _as_description(text: object) -> str:
    """Return the text as one short line with secrets masked; "" if it is not a string."""
    return masked_line(text, _MAX_DESCRIPTION_LENGTH) if isinstance(text, str) else ""


def _to_seconds(milliseconds: object) -> float:
    """Convert a time or a duration to seconds; 0 unless it is a believable positive number."""
    if isinstance(milliseconds, int | float) and 0 < milliseconds < _EPOCH_MS_LIMIT:
        return milliseconds / 1000
    return 0
