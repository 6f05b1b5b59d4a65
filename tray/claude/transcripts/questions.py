"""This module finds in the transcripts what a session at a dialog is asking.

When such a dialog opens, the transcript already has the tool call with its whole input. The session
and its subagents can each have an open call, so `QuestionReader` finds them all, and
`likeliest_question` picks the one that the dialog is about.
"""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tray.base import files, paths
from tray.base.masking import masked_line
from tray.claude.phrases import mentions
from tray.claude.screen import Screen
from tray.claude.transcripts.events import Event
from tray.claude.transcripts.summary import events_from_end

_MAX_QUESTION_LENGTH = 240
_MAX_DESCRIPTION_LENGTH = 70
_MAX_CLUE_LENGTH = 40
_SEARCH_BYTES = 2**23
_MAX_SUBAGENTS = 20
_MAX_REPLY_EVENTS = 5  # enough for a reply's thoughts and text, and the message before them
_PLAN_TITLE_LINES = 20  # how many lines of a plan are searched for its title
_SUBAGENT_TOOLS = ("Agent", "Task")
_AUTO_MODE_DENIAL = "denied by the Claude Code auto mode classifier"
_DENIAL_SEARCH_LENGTH = 200  # further into a tool's result, that phrase would be a mere quote
# The start of "Plan: port the parser", or all of a line that is just "Plan".
_PLAN_PREFIX = re.compile(r"(?i)^plan\s*(?:[:—–-]\s*|$)")
# For each tool, the verb that describes it and the key of the input that it acts on.
_TOOL_WORDING = {
    "Write": ("Write", "file_path"),
    "Edit": ("Edit", "file_path"),
    "MultiEdit": ("Edit", "file_path"),
    "NotebookEdit": ("Edit", "notebook_path"),
    "Read": ("Read", "file_path"),
    "WebFetch": ("Fetch", "url"),
    "WebSearch": ("Search the web for", "query"),
    "Skill": ("Use the skill", "skill"),
}


class Question(NamedTuple):
    """An open tool call, which may be what the session is waiting about."""

    text: str  # what the call asks for, as one line with secrets masked
    at: float  # when it became the next call to run
    clue: str = ""  # some text that the call's dialog would show
    starts_a_subagent: bool = False


class QuestionReader:
    """A reader of the open tool calls of a conversation and its subagents."""

    def __init__(self) -> None:
        # The open call of each transcript, by its path and its stamp when it was read.
        self._cache: dict[tuple[Path, files.Stamp | None], Question | None] = {}

    def read(self, transcript: Path, cwd: str) -> tuple[Question, ...]:
        """Return the first open call, if any, of the conversation and of its 20 newest subagents.

        Only transcripts that have changed are read again. Paths in a call are shown relative to
        `cwd`.
        """
        previous = self._cache
        self._cache = {}
        for path in (transcript, *_newest_subagent_transcripts(transcript)):
            version = (path, files.stamp(path))
            if version in previous:
                self._cache[version] = previous[version]
            else:
                self._cache[version] = _first_open_call(path, cwd)
        return tuple(question for question in self._cache.values() if question)


def likeliest_question(questions: tuple[Question, ...], screen: Screen | None) -> Question | None:
    """Return the call that the open dialog is most likely about, or None if there are no calls.

    The other calls are running, or wait for their turn. A call whose text is on the screen wins,
    then one that does not start a subagent, and then the newest.
    """
    dialog_text = "\n".join(screen.dialog) if screen else ""

    def rank(question: Question) -> tuple[bool, bool, float]:
        is_on_screen = bool(question.clue) and mentions(dialog_text, (question.clue,))
        return is_on_screen, not question.starts_a_subagent, question.at

    return max(questions, key=rank, default=None)


def blocked_by_auto_mode(transcript: Path, cwd: str) -> str | None:
    """Describe the tool call that auto mode blocked, if the last reply directly follows that.

    The description is one line with secrets masked, and paths relative to `cwd`. Return None if
    there is no such call, or if the transcript cannot be read.
    """
    try:
        messages = _messages_from_end(transcript)
        result = _tool_result_before_reply(messages)
        if result is None:
            return None
        if _AUTO_MODE_DENIAL not in str(result.get("content"))[:_DENIAL_SEARCH_LENGTH]:
            return None
        for message in messages:  # this goes on backward from the result
            for call in message.blocks("tool_use"):
                if call.get("id") == result.get("tool_use_id"):
                    return _question_of(call, at=0, cwd=cwd).text
    except OSError:
        pass
    return None


def _tool_result_before_reply(messages: Iterator[Event]) -> dict[str, Any] | None:
    """Consume `messages` up to the tool result that the last reply follows, and return that block.

    `messages` is newest first. Return None if the reply follows anything else, or if no `user`
    event is among the first five.
    """
    for message in itertools.islice(messages, _MAX_REPLY_EVENTS):
        if message.type == "user":
            results = message.blocks("tool_result")
            return results[-1] if results else None
    return None


def _newest_subagent_transcripts(transcript: Path) -> list[Path]:
    """Return the most recently written transcripts of a conversation's subagents, oldest first."""
    # The subagents of "<id>.jsonl" have their transcripts under "<id>/subagents/".
    folder = transcript.with_suffix("") / "subagents"
    try:
        return sorted(folder.rglob("agent-*.jsonl"), key=os.path.getmtime)[-_MAX_SUBAGENTS:]
    except OSError:
        return []


def _first_open_call(path: Path, cwd: str) -> Question | None:
    """Return the last reply's first tool call that has no result; None if none, or if unreadable.

    Claude Code asks about a reply's calls in order, so only this one can have a dialog.
    """
    answered_ids: set[str] = set()
    first_open = None
    last_message_at = 0.0
    last_reply_id = None
    with contextlib.suppress(OSError):
        for message in _messages_from_end(path):
            last_message_at = last_message_at or message.at or 0
            last_reply_id = last_reply_id or message.reply_id
            if message.reply_id and message.reply_id != last_reply_id:  # an earlier reply
                break
            results = message.blocks("tool_result")
            answered_ids.update(str(result.get("tool_use_id")) for result in results)
            for call in message.blocks("tool_use"):
                if str(call.get("id")) not in answered_ids:
                    first_open = call
                    break
            if message.text.strip() and not results and not message.reply_id:  # the prompt
                break
    return _question_of(first_open, last_message_at, cwd) if first_open else None


def _messages_from_end(path: Path) -> Iterator[Event]:
    """Yield the visible `user` and `assistant` events near a transcript's end, newest first.

    Raises OSError if the file cannot be read.
    """
    for event in events_from_end(path, _SEARCH_BYTES):
        if event.type in ("user", "assistant") and event.raw.get("isMeta") is not True:
            yield event


def _question_of(call: dict[str, Any], at: float, cwd: str) -> Question:
    """Return the `Question` for a `tool_use` block. Paths are shown relative to `cwd`."""
    tool = str(call.get("name"))
    call_input = call.get("input")
    text, clue = _describe_call(tool, call_input if isinstance(call_input, dict) else {}, cwd)
    return Question(
        text=masked_line(text, _MAX_QUESTION_LENGTH),
        at=at,
        clue=clue.strip()[:_MAX_CLUE_LENGTH],
        starts_a_subagent=tool in _SUBAGENT_TOOLS,
    )


def _describe_call(tool: str, call_input: dict[str, Any], cwd: str) -> tuple[str, str]:
    """Return what the call asks for, and some text that its dialog would show, both unmasked."""
    command = call_input.get("command")
    if isinstance(command, str):
        description = masked_line(str(call_input.get("description") or ""), _MAX_DESCRIPTION_LENGTH)
        return f"{description.rstrip('.') or 'Run'}: {command}", command

    questions = call_input.get("questions")
    if isinstance(questions, list):
        texts = [str(entry.get("question")) for entry in questions if isinstance(entry, dict)]
        return " ".join(texts), (texts[0] if texts else "")

    if tool == "ExitPlanMode":
        title = _title_of_plan(str(call_input.get("plan") or ""))
        return (f"Approve the plan: {title}" if title else "Approve the plan"), title

    verb, target_key = _TOOL_WORDING.get(tool, ("", ""))
    target = call_input.get(target_key)
    if isinstance(target, str):
        if target_key.endswith("_path"):
            return f"{verb} {_short_path(target, cwd)}", os.path.basename(target)
        return f"{verb} {target}", target

    # Any other tool is shown with its whole input. An MCP tool is named "mcp__SERVER__TOOL".
    readable_name = tool.removeprefix("mcp__").replace("__", " ")
    _, _, bare_name = tool.rpartition("__")
    arguments = f": {json.dumps(call_input, ensure_ascii=False)}" if call_input else ""
    return f"Use {readable_name}{arguments}", bare_name


def _title_of_plan(plan: str) -> str:
    """Return the plan's first line that says more than "Plan", without Markdown marks; else ""."""
    for line in plan.splitlines()[:_PLAN_TITLE_LINES]:
        if title := _PLAN_PREFIX.sub("", line.strip("#* \t")):
            return title
    return ""


def _short_path(path: str, cwd: str) -> str:
    """Return the path relative to `cwd` if it is inside that, and else with ~ for the home."""
    return paths.with_tilde(path.removeprefix(f"{cwd}/") if cwd else path)
