"""What a conversation is about, and what set off its last turn."""

import contextlib
import os
from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tray.base import files
from tray.base.masking import safe_line
from tray.claude import entries, jsonl
from tray.claude.events import Event

LONGEST_TASK = 120
_TITLE_SEARCH = 2**17  # Claude Code repeats the title near the end as the file grows
_FIRST_PROMPT_SEARCH, _LAST_PROMPT_SEARCH = 2**19, 2**21
_AT_ONCE_SECONDS = 1


class TaskReader:
    """Follows the task of one conversation: Claude Code's own title, or else the first prompt."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._title: str | None = None
        self._first_prompt: str | None = None
        self._searched = 0  # bytes at the start of the file that hold no prompt
        self._stamp: files.Stamp | None = None

    def read(self) -> str | None:
        if (stamp := files.stamp(self._path)) != self._stamp:
            self._stamp = stamp
            with contextlib.suppress(OSError), files.open_regular(self._path) as file:
                self._title = self._newest_title(file) or self._title
                if not (self._title or self._first_prompt):
                    self._first_prompt = self._read_first_prompt(file)
        return self._title or self._first_prompt

    def _newest_title(self, file: BinaryIO) -> str | None:
        size, needles = os.fstat(file.fileno()).st_size, (b'"aiTitle"',)
        for _, line in jsonl.backward(file, self._path, size, needles=needles, most=_TITLE_SEARCH):
            event = Event(jsonl.parse(line, self._path) or {})
            if event.type == "ai-title" and (title := event.field("aiTitle")):
                return safe_line(title, LONGEST_TASK)
        return None

    def _read_first_prompt(self, file: BinaryIO) -> str | None:
        file.seek(self._searched)
        for line in jsonl.forward(file, self._path):
            if not line.endswith(b"\n") or self._searched > _FIRST_PROMPT_SEARCH:
                break
            self._searched = file.tell()
            if entries.may_hold_one(line):
                prompt = Event(jsonl.parse(line, self._path) or {}).prompt
                if prompt:
                    return safe_line(prompt, LONGEST_TASK)
        return None


class Source(Enum):
    HERE = auto()  # the keyboard, an editor, or a report of background work
    PHONE = auto()  # or anything else that steers it through Remote Control
    SCHEDULE = auto()


class Opening(NamedTuple):
    """What set off a turn, and when."""

    source: Source = Source.HERE
    at: float = 0


def last_opening(path: Path) -> Opening:
    """Return what set off the transcript's last turn."""
    prompt: Event | None = None
    with contextlib.suppress(OSError), files.open_regular(path) as file:
        size, needles = os.fstat(file.fileno()).st_size, (b'"promptSource"', b'"enqueue"')
        for _, line in jsonl.backward(file, path, size, needles=needles, most=_LAST_PROMPT_SEARCH):
            event = Event(jsonl.parse(line, path) or {})
            if prompt is None and event.type == "user" and event.field("promptSource"):
                prompt = event
                if event.is_scheduled_prompt:
                    return Opening(Source.SCHEDULE, event.at or 0)
                if event.field("promptSource") != "queued":
                    break
            elif prompt and event.type == "queue-operation":
                # A prompt from the keyboard is queued only during a turn, and then has to wait.
                waited = (prompt.at or 0) - (event.at or 0)
                return Opening(
                    Source.PHONE if waited < _AT_ONCE_SECONDS else Source.HERE, prompt.at or 0
                )
    return Opening(Source.HERE, (prompt and prompt.at) or 0)
