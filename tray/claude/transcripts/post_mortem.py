"""What a session was last doing, from the end of its transcript.

The exit code of a shell command, as far as a transcript records it.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tray.base.masking import safe_line
from tray.base.text import plain
from tray.claude.transcripts import replies
from tray.claude.transcripts.events import INTERRUPT_MARKER, TASK_REPORT, Event, text_in
from tray.claude.transcripts.summary import events_from_end

_FAILED = re.compile(r"\A(?:Error: )?Exit code:? (-?\d{1,4})\b", re.IGNORECASE)
_IN_BACKGROUND = re.compile(r"\ACommand [^\n]{0,80}?background[^\n]{0,40}?\bID: ([\w-]+)")
_REPORTED_IDS = re.compile(r"<(?:task-id|tool-use-id)>([\w-]+)<")
# At the end of the summary, since that quotes the command, which can say anything.
_REPORTED_CODE = re.compile(r"exit code (-?\d{1,4})(?::[^<\"]{0,200})?\)?\.?</summary>")


SEARCH_BYTES = 4 * 2**20
_TAIL, _LONGEST_REPLY = 1000, 8000
_SUBJECTS = ("command", "file_path", "notebook_path", "pattern", "url", "query", "description")


def exit_code_reported_in(event: Event) -> dict[str, int]:
    """The codes of background commands that have ended, by the ids of their tasks and calls."""
    text = event.text if event.type != "assistant" else ""
    found: dict[str, int] = {}
    for report in text.split(TASK_REPORT)[1:]:
        if code := _REPORTED_CODE.search(report):
            found |= dict.fromkeys(_REPORTED_IDS.findall(report), int(code[1]))
    return found


def exit_code(
    call: dict[str, Any], result: dict[str, Any], details: object, reported: dict[str, int]
) -> int | None:
    """`details` is the `toolUseResult` beside the result. Only a failure states its code."""
    if call.get("name") != "Bash":
        return None
    text, given = text_in(result.get("content")), call.get("input")
    # The output of a success can say anything.
    if (failed := _FAILED.search(text)) and result.get("is_error") is not False:
        return int(failed[1])
    known = details if isinstance(details, dict) else {}
    moved = None if known.get("stdout") else _IN_BACKGROUND.search(text)
    task = known.get("backgroundTaskId") or (moved and moved[1])
    if task or (isinstance(given, dict) and given.get("run_in_background")):
        return reported.get(str(call.get("id")), reported.get(str(task)))
    # When grep finds nothing or diff a difference, that is no error, and its code is not kept.
    is_unknown = known.get("returnCodeInterpretation") or known.get("interrupted")
    return None if result.get("is_error") or is_unknown else 0


@dataclass(frozen=True)
class PostMortem:
    last_tool: str | None = None
    command: str | None = None  # for a tool other than Bash, the file or the like that it was given
    exit_code: int | None = None
    result_tail: str | None = None  # None while the tool had not answered
    final_reply: str | None = None
    interrupted: bool = False  # the marker is written for Esc, and for a signal too
    in_tool: bool = False  # nothing was said after the last tool call
    last_at: float | None = None

    def __str__(self) -> str:
        """One line on what it was doing."""
        if self.last_tool and (self.in_tool or not self.final_reply):
            verb = "It was running" if self.result_tail is None else "It had just run"
            code = f" (exit code {self.exit_code})" if self.exit_code else ""
            subject = f": {safe_line(self.command, 100)}" if self.command else ""
            return f"{verb} {plain(self.last_tool, 40)}{subject}{code}"
        return (
            f"Its last reply: {replies.excerpt_of_reply(self.final_reply)}"
            if self.final_reply
            else ""
        )


def post_mortem(path: str | Path) -> PostMortem:
    """Reads back only as far as the last tool call and the last reply, and 4 MB at most."""
    call: dict[str, Any] | None = None
    results: dict[str, tuple[dict[str, Any], object]] = {}
    reported: dict[str, int] = {}
    reply = last_at = interrupted = None
    in_tool = False
    for event in events_from_end(path, SEARCH_BYTES):
        last_at = last_at or event.at
        reported |= exit_code_reported_in(event)
        if not event.is_turn:
            continue
        answers = event.blocks("tool_result")
        details = event.raw.get("toolUseResult")
        results |= {str(answer.get("tool_use_id")): (answer, details) for answer in answers}
        if interrupted is None:
            said = (event.text, *(text_in(answer.get("content")) for answer in answers))
            interrupted = event.type == "user" and any(INTERRUPT_MARKER in s for s in said)
        if call is None and (calls := event.blocks("tool_use")):
            call, in_tool = calls[-1], reply is None
        if event.type == "assistant" and event.text.strip():
            reply = reply or event.text[-_LONGEST_REPLY:]
        if call and reply:
            break
    if call is None:
        return PostMortem(final_reply=reply, interrupted=bool(interrupted), last_at=last_at)
    result, details = results.get(str(call.get("id")), (None, None))
    return PostMortem(
        str(call.get("name")),
        _subject(call.get("input")),
        exit_code(call, result, details, reported) if result else None,
        text_in(result.get("content"))[-_TAIL:] if result else None,
        reply,
        bool(interrupted),
        in_tool,
        last_at,
    )


def _subject(given: object) -> str | None:
    if not isinstance(given, dict) or not given:
        return None
    named = (given[key] for key in _SUBJECTS if isinstance(given.get(key), str))
    flat = {key: value for key, value in given.items() if not isinstance(value, dict | list)}
    return str(next(named, None) or json.dumps(flat))[:_LONGEST_REPLY]
