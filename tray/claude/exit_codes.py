"""The exit code of a shell command, as far as a transcript records it."""

import re
from typing import Any

from tray.claude.events import TASK_REPORT, Event, text_in

_FAILED = re.compile(r"\A(?:Error: )?Exit code:? (-?\d{1,4})\b", re.IGNORECASE)
_IN_BACKGROUND = re.compile(r"\ACommand [^\n]{0,80}?background[^\n]{0,40}?\bID: ([\w-]+)")
_REPORTED_IDS = re.compile(r"<(?:task-id|tool-use-id)>([\w-]+)<")
# At the end of the summary, since that quotes the command, which can say anything.
_REPORTED_CODE = re.compile(r"exit code (-?\d{1,4})(?::[^<\"]{0,200})?\)?\.?</summary>")


def reported_in(event: Event) -> dict[str, int]:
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
