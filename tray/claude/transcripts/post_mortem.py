"""This module works out what a session was last doing, from the end of its transcript.

`post_mortem` finds the last tool call and the last reply. The rest of the module finds a shell
command's exit code, which a transcript states only for a failure or in a later task report.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tray.base.masking import masked_line
from tray.base.text import one_line
from tray.claude.transcripts import replies
from tray.claude.transcripts.events import INTERRUPT_MARKER, TASK_REPORT, Event, text_in
from tray.claude.transcripts.summary import events_from_end

_SEARCH_BYTES = 4 * 2**20
_RESULT_TAIL_LENGTH = 1000
_MAX_TEXT_LENGTH = 8000  # of a reply or a command
# The keys of a tool call's input that say what it acts on, best first.
_TARGET_KEYS = ("command", "file_path", "notebook_path", "pattern", "url", "query", "description")

# The start of a failed command's result: "Exit code 3" or "Error: Exit code 3".
_FAILURE = re.compile(r"\A(?:Error: )?Exit code:? (-?\d{1,4})\b", re.IGNORECASE)
# "Command was manually backgrounded by user with ID: b1"
_MOVED_TO_BACKGROUND = re.compile(r"\ACommand [^\n]{0,80}?background[^\n]{0,40}?\bID: ([\w-]+)")
# An id in a task report: "<task-id>b1<" or "<tool-use-id>toolu_01<".
_REPORTED_ID = re.compile(r"<(?:task-id|tool-use-id)>([\w-]+)<")
# The end of '"make" failed with exit code 7</summary>' or '… (exit code 0)</summary>'. Only the end
# of the summary counts, since the rest quotes the command, which can say anything.
_REPORTED_EXIT_CODE = re.compile(r"exit code (-?\d{1,4})(?::[^<\"]{0,200})?\)?\.?</summary>")


@dataclass(frozen=True)
class PostMortem:
    """The last tool call and the last reply of a conversation."""

    last_tool: str | None = None
    command: str | None = None  # for a tool other than Bash, the file or the like that it was given
    exit_code: int | None = None  # of a Bash call, where the transcript shows it
    result_tail: str | None = None  # the end of the tool's output; None if it had not answered
    final_reply: str | None = None
    interrupted: bool = False  # the last message is the marker for Esc, or for a signal
    in_tool: bool = False  # the model said nothing after the last tool call
    last_at: float | None = None  # the time of the last event that has one

    def __str__(self) -> str:
        """Return one line on what the session was doing, or "" if nothing is known."""
        if self.last_tool and (self.in_tool or not self.final_reply):
            verb = "It was running" if self.result_tail is None else "It had just run"
            code = f" (exit code {self.exit_code})" if self.exit_code else ""
            target = f": {masked_line(self.command, 100)}" if self.command else ""
            return f"{verb} {one_line(self.last_tool, 40)}{target}{code}"
        if self.final_reply:
            return f"Its last reply: {replies.excerpt_of_reply(self.final_reply)}"
        return ""


class _ToolResult(NamedTuple):
    """The two parts of an event that answer a tool call."""

    block: dict[str, Any]  # the `tool_result` block that the model sees
    details: object  # the event's `toolUseResult`


def post_mortem(path: str | Path) -> PostMortem:
    """Return what the conversation was last doing. Raises OSError if the file cannot be read.

    This reads back only as far as the last tool call and the last reply, and about 4 MB at most.
    """
    call: dict[str, Any] | None = None
    reply: str | None = None
    results: dict[str, _ToolResult] = {}  # by the id of the call
    reported_codes: dict[str, int] = {}
    last_at: float | None = None
    interrupted: bool | None = None  # None until the last message has been seen
    in_tool = False

    for event in events_from_end(path, _SEARCH_BYTES):
        last_at = last_at or event.at
        reported_codes |= _exit_codes_reported_in(event)
        if not event.is_turn:
            continue
        for block in event.blocks("tool_result"):
            call_id = str(block.get("tool_use_id"))
            results[call_id] = _ToolResult(block, event.raw.get("toolUseResult"))
        if interrupted is None:
            interrupted = _has_interrupt_marker(event)
        if call is None and (calls := event.blocks("tool_use")):
            call = calls[-1]
            in_tool = reply is None
        if reply is None and event.type == "assistant" and event.text.strip():
            reply = event.text[-_MAX_TEXT_LENGTH:]
        if call and reply:
            break

    if call is None:
        return PostMortem(final_reply=reply, interrupted=bool(interrupted), last_at=last_at)
    result = results.get(str(call.get("id")))
    return PostMortem(
        last_tool=str(call.get("name")),
        command=_target_of(call.get("input")),
        exit_code=_exit_code(call, result, reported_codes) if result else None,
        result_tail=text_in(result.block.get("content"))[-_RESULT_TAIL_LENGTH:] if result else None,
        final_reply=reply,
        interrupted=bool(interrupted),
        in_tool=in_tool,
        last_at=last_at,
    )


def _has_interrupt_marker(event: Event) -> bool:
    """Return True for a `user` event with the interrupt marker in its text or a tool result."""
    if event.type != "user":
        return False
    result_texts = [text_in(block.get("content")) for block in event.blocks("tool_result")]
    return any(INTERRUPT_MARKER in text for text in [event.text, *result_texts])


def _target_of(call_input: object) -> str | None:
    """Return the command, the file or the like that a tool was given; None if there is none.

    An unfamiliar input is returned as JSON, without its nested values.
    """
    if not isinstance(call_input, dict) or not call_input:
        return None
    target = ""
    for key in _TARGET_KEYS:
        if isinstance(call_input.get(key), str):
            target = call_input[key]
            break
    if not target:
        flat = {
            key: value for key, value in call_input.items() if not isinstance(value, dict | list)
        }
        if not flat:
            return None
        target = json.dumps(flat)
    return target[:_MAX_TEXT_LENGTH]


def _exit_codes_reported_in(event: Event) -> dict[str, int]:
    """Return the exit codes in the event's task reports, by both task id and tool call id."""
    if event.type == "assistant":
        return {}
    codes: dict[str, int] = {}
    for report in event.text.split(TASK_REPORT)[1:]:
        if code := _REPORTED_EXIT_CODE.search(report):
            for reported_id in _REPORTED_ID.findall(report):
                codes[reported_id] = int(code[1])
    return codes


def _exit_code(
    call: dict[str, Any], result: _ToolResult, reported_codes: dict[str, int]
) -> int | None:
    """Return the exit code of a Bash call; None for another tool, or if the code is unknown.

    A result states its code only after a failure, so a result with no sign of trouble gives 0. The
    code of a background command is taken from `reported_codes`, by call id or task id.
    """
    if call.get("name") != "Bash":
        return None
    text = text_in(result.block.get("content"))
    is_error = result.block.get("is_error")
    details = result.details if isinstance(result.details, dict) else {}

    # The output of a success can say anything, even "Exit code 3".
    failure = _FAILURE.search(text)
    if failure and is_error is not False:
        return int(failure[1])

    task_id = _background_task_id(text, details)
    call_input = call.get("input")
    if task_id or (isinstance(call_input, dict) and call_input.get("run_in_background")):
        return reported_codes.get(str(call.get("id")), reported_codes.get(str(task_id)))

    # When grep finds nothing or diff finds a difference, that is no error, and no code is kept.
    is_unknown = details.get("returnCodeInterpretation") or details.get("interrupted")
    return None if is_error or is_unknown else 0


def _background_task_id(text: str, details: dict[str, Any]) -> object:
    """Return the task id of a command that went on in the background, and else None."""
    if task_id := details.get("backgroundTaskId"):
        return task_id
    if details.get("stdout"):  # the text is the command's own output, which can say anything
        return None
    moved = _MOVED_TO_BACKGROUND.search(text)
    return moved[1] if moved else None
