"""What a session at a permission dialog or a question is asking, according to its transcripts."""

import contextlib
import itertools
import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from tray.base import files, paths
from tray.base.masking import safe_line
from tray.claude.phrases import mentions
from tray.claude.screen import Screen
from tray.claude.transcripts.events import Event
from tray.claude.transcripts.summary import events_from_end

LONGEST_QUESTION = 240
_LONGEST_DESCRIPTION = 70
_SEARCH_BYTES = 2**23
_MOST_SUBAGENTS = 20
_LONGEST_REPLY = 5  # records: its thoughts and its text, and the message before them
_STARTS_A_SUBAGENT = ("Agent", "Task")
_AUTO_MODE_DENIAL = "denied by the Claude Code auto mode classifier"
# For each tool: what it does, and the argument that says to what.
_VERBS = {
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
    """A tool call that may be what the session is waiting about."""

    text: str
    at: float  # when it became the next call to run
    clue: str = ""  # text that its dialog would show
    starts_a_subagent: bool = False


class QuestionReader:
    """Finds the open tool calls of a conversation and its subagents, again only after a change."""

    def __init__(self) -> None:
        self._found: dict[tuple[Path, files.Stamp | None], Question | None] = {}

    def read(self, transcript: Path, cwd: str) -> tuple[Question, ...]:
        known, self._found = self._found, {}
        for path in (transcript, *_newest_subagents(transcript)):
            key = path, files.stamp(path)
            self._found[key] = known[key] if key in known else _first_open_call(path, cwd)
        return tuple(filter(None, self._found.values()))


def likeliest(questions: tuple[Question, ...], screen: Screen | None) -> Question | None:
    """Return the call that the dialog is about. The others are running, or wait their turn."""
    shown = "\n".join(screen.dialog) if screen else ""

    def likelihood(question: Question) -> tuple[bool, bool, float]:
        is_on_screen = bool(question.clue) and mentions(shown, (question.clue,))
        return is_on_screen, not question.starts_a_subagent, question.at

    return max(questions, key=likelihood, default=None)


def blocked_by_auto_mode(transcript: Path, cwd: str) -> str | None:
    """Return the call that auto mode blocked, if the turn then ended without another."""
    with contextlib.suppress(OSError):
        messages = filter(_is_a_message, events_from_end(transcript, _SEARCH_BYTES))
        last = itertools.islice(messages, _LONGEST_REPLY)
        before_the_reply = next((event for event in last if event.type == "user"), None)
        results = before_the_reply.blocks("tool_result") if before_the_reply else []
        if results and _AUTO_MODE_DENIAL in str(results[-1].get("content"))[:200]:
            calls = (call for event in messages for call in event.blocks("tool_use"))
            denied = (call for call in calls if call.get("id") == results[-1].get("tool_use_id"))
            return next((_question_of(call, 0, cwd).text for call in denied), None)
    return None


def _newest_subagents(transcript: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        found = (transcript.with_suffix("") / "subagents").rglob("agent-*.jsonl")
        return sorted(found, key=os.path.getmtime)[-_MOST_SUBAGENTS:]
    return []


def _first_open_call(path: Path, cwd: str) -> Question | None:
    """Return the first call of the last reply that has no result. Calls are asked in order."""
    answered: set[str] = set()
    first, newest_at = None, 0.0
    with contextlib.suppress(OSError):
        for event in filter(_is_a_message, events_from_end(path, _SEARCH_BYTES)):
            newest_at = newest_at or event.at or 0
            results, calls = event.blocks("tool_result"), event.blocks("tool_use")
            answered |= {str(result.get("tool_use_id")) for result in results}
            first = next((call for call in calls if str(call.get("id")) not in answered), first)
            if event.text.strip() and not results:  # the words before the calls, or the prompt
                break
    return _question_of(first, newest_at, cwd) if first else None


def _is_a_message(event: Event) -> bool:
    return event.type in ("user", "assistant") and event.raw.get("isMeta") is not True


def _question_of(call: dict[str, Any], at: float, cwd: str) -> Question:
    tool, given = str(call.get("name")), call.get("input")
    text, clue = _described(tool, given if isinstance(given, dict) else {}, cwd)
    return Question(
        text=safe_line(text, LONGEST_QUESTION),
        at=at,
        clue=clue.strip()[:40],
        starts_a_subagent=tool in _STARTS_A_SUBAGENT,
    )


def _described(tool: str, given: dict[str, Any], cwd: str) -> tuple[str, str]:
    """Return what the call asks for, and some text that its dialog would show."""
    if isinstance(command := given.get("command"), str):
        description = safe_line(str(given.get("description") or ""), _LONGEST_DESCRIPTION)
        return f"{description.rstrip('.') or 'Run'}: {command}", command
    if isinstance(questions := given.get("questions"), list):
        asked = [str(one.get("question")) for one in questions if isinstance(one, dict)]
        return " ".join(asked), "".join(asked[:1])
    if tool == "ExitPlanMode":
        title = _title_of_plan(str(given.get("plan") or ""))
        return f"Approve the plan: {title}" if title else "Approve the plan", title
    verb, argument = _VERBS.get(tool, ("", ""))
    if isinstance(subject := given.get(argument), str):
        if argument.endswith("_path"):
            return f"{verb} {_shortened(subject, cwd)}", os.path.basename(subject)
        return f"{verb} {subject}", subject
    name = tool.removeprefix("mcp__").replace("__", " ")
    arguments = f": {json.dumps(given, ensure_ascii=False)}" if given else ""
    return f"Use {name}{arguments}", tool.rpartition("__")[2]


def _title_of_plan(plan: str) -> str:
    """Return its first line that says more than "Plan"."""
    lines = (line.strip("#* \t") for line in plan.splitlines()[:20])
    titles = (re.sub(r"(?i)^plan\s*(?:[:—–-]\s*|$)", "", line) for line in lines)
    return next(filter(None, titles), "")


def _shortened(path: str, cwd: str) -> str:
    return paths.tilde(path.removeprefix(f"{cwd}/") if cwd else path)
