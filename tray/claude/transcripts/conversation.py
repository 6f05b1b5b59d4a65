"""What a conversation is about, and what set off its last turn.

What a live session is about, asks and has left running, kept current at little cost.
"""

import contextlib
import os
from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tray.base import files
from tray.base.masking import safe_line
from tray.claude import session_files
from tray.claude.session_files import SessionFile
from tray.claude.transcripts import events, history, jsonl, questions
from tray.claude.transcripts.background_work import Work, WorkReader
from tray.claude.transcripts.events import Event
from tray.claude.transcripts.questions import Question, QuestionReader
from tray.claude.transcripts.state import Exchange, Stage, TranscriptState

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
            if events.may_hold_a_prompt(line):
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


class Conversation(NamedTuple):
    task: str | None = None
    work: tuple[Work, ...] = ()
    questions: tuple[Question, ...] = ()  # while it waits about a tool call
    opening: Opening = Opening()  # of the last turn that ended
    blocked_call: str | None = None  # with which that turn ended, in auto mode
    side_question_at: float = 0  # when `/btw` was typed, if its answer may be what is open


class ConversationReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._task, self._work = TaskReader(path), WorkReader(path)
        self._questions = QuestionReader()
        self._reply: Exchange | None = None
        self._dialog_at = 0.0
        self._last = Conversation()
        self._read_from: tuple[SessionFile, TranscriptState, files.Stamp | None] | None = None

    def read(
        self, file: SessionFile, digest: TranscriptState, stamp: files.Stamp | None
    ) -> Conversation:
        """Return the conversation. `stamp` is the transcript's, as the digest was read."""
        # What a dialog asks can stand in other files, which the stamp does not cover.
        is_at_a_dialog = session_files.status_of(file) is session_files.Status.WAITING
        if is_at_a_dialog or (file, digest, stamp) != self._read_from:
            self._last = self._read_anew(file, digest)
            self._read_from = (file, digest, stamp)
        return self._last

    def _read_anew(self, file: SessionFile, digest: TranscriptState) -> Conversation:
        # A session in a terminal that says `idle` has nothing running, which spares a long search.
        may_have_work = file.names_an_editor or not session_files.says_nothing_runs(file)
        asks = session_files.asks_about_a_call(file)
        now = self._last._replace(
            task=self._task.read(),
            work=self._work.read(file.started_at if may_have_work else None),
            questions=self._questions.read(self._path, file.cwd) if asks else (),
            side_question_at=self._side_question_at(file),
        )
        exchange = digest.exchange
        if exchange and exchange.stage is Stage.REPLIED and exchange != self._reply:
            self._reply = exchange
            now = now._replace(
                opening=last_opening(self._path),
                blocked_call=questions.blocked_by_auto_mode(self._path, file.cwd),
            )
        return now

    def _side_question_at(self, file: SessionFile) -> float:
        if not session_files.is_at_own_dialog(file):
            return 0
        if self._last.side_question_at and self._dialog_at == file.status_at:
            return self._last.side_question_at
        self._dialog_at = file.status_at
        return history.side_question_at(file.home, file.session_id, file.started_at)
