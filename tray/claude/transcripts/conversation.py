"""This module tracks what a live session is about, what it asks, and what it has left running.

`ConversationReader` gathers these into a `Conversation`, and reads again only after a change. The
task and the start of the last turn are read here; `questions` and `background_work` do the rest.
"""

import os
from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tray.base import files
from tray.base.masking import masked_line
from tray.claude import session_files
from tray.claude.session_files import SessionFile
from tray.claude.transcripts import events, history, jsonl, questions
from tray.claude.transcripts.background_work import Work, WorkReader
from tray.claude.transcripts.events import Event
from tray.claude.transcripts.questions import Question, QuestionReader
from tray.claude.transcripts.state import Exchange, Stage, TranscriptState

_MAX_TASK_LENGTH = 120
_TITLE_SEARCH_BYTES = 2**17  # Claude Code repeats the title near the end as the file grows
_FIRST_PROMPT_SEARCH_BYTES = 2**19
_LAST_PROMPT_SEARCH_BYTES = 2**21
_PHONE_QUEUE_SECONDS = 1  # a prompt that leaves the queue this quickly came through Remote Control


class TurnSource(Enum):
    """Where the prompt that started a turn came from."""

    HERE = auto()  # the keyboard, an editor, or a report of background work
    PHONE = auto()  # the phone, or anything else that steers the session through Remote Control
    SCHEDULE = auto()


class TurnStart(NamedTuple):
    """What started a turn, and when."""

    source: TurnSource = TurnSource.HERE
    at: float = 0  # 0 if unknown


class Conversation(NamedTuple):
    """What a live session is working on and waiting for, according to its transcript."""

    task: str | None = None  # Claude Code's title for the conversation, or else its first prompt
    work: tuple[Work, ...] = ()  # the background work that has not ended
    questions: tuple[Question, ...] = ()  # the open tool calls, while the session waits about one
    turn_start: TurnStart = TurnStart()  # the start of the last turn that ended in a reply
    blocked_call: str | None = None  # the call that auto mode blocked, if that turn ended with it
    side_question_at: float = 0  # when `/btw` was typed, if the open dialog may be its answer


class ConversationReader:
    """A reader that follows the `Conversation` of one transcript."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._task_reader = TaskReader(path)
        self._work_reader = WorkReader(path)
        self._question_reader = QuestionReader()
        self._conversation = Conversation()
        # The arguments of `read` from which `_conversation` was made.
        self._last_inputs: tuple[SessionFile, TranscriptState, files.Stamp | None] | None = None
        self._last_reply: Exchange | None = None  # the reply whose turn was last looked into
        self._dialog_opened_at = 0.0  # identifies the dialog for which `/btw` was last looked up

    def read(
        self, file: SessionFile, state: TranscriptState, stamp: files.Stamp | None
    ) -> Conversation:
        """Return the conversation, reading again if an argument has changed or a dialog is open.

        A read that failed is repeated too. `state` is the transcript's state, and `stamp` is its
        stamp from when that state was read.
        """
        # What a dialog asks can be in other files, which the stamp does not cover.
        is_at_a_dialog = session_files.status_of(file) is session_files.Status.WAITING
        has_failed = self._task_reader.has_failed or self._work_reader.has_failed
        if is_at_a_dialog or has_failed or (file, state, stamp) != self._last_inputs:
            self._conversation = self._read_again(file, state)
            self._last_inputs = (file, state, stamp)
        return self._conversation

    def _read_again(self, file: SessionFile, state: TranscriptState) -> Conversation:
        """Advance the readers, and return a copy of the last `Conversation` with what they found.

        `turn_start` and `blocked_call` are read once for each new reply, which is remembered.
        """
        # A session in a terminal that says `idle` has nothing running, which saves a long search.
        may_have_work = file.has_editor_entrypoint or not session_files.says_nothing_runs(file)
        is_asking = session_files.is_waiting_on_tool_call(file)
        conversation = self._conversation._replace(
            task=self._read_task(state),
            work=self._work_reader.read(far_back_to=file.started_at if may_have_work else None),
            questions=self._question_reader.read(self._path, file.cwd) if is_asking else (),
            side_question_at=self._side_question_at(file),
        )

        exchange = state.exchange
        if exchange and exchange.stage is Stage.REPLIED and exchange != self._last_reply:
            self._last_reply = exchange
            conversation = conversation._replace(
                turn_start=last_turn_start(self._path),
                blocked_call=questions.blocked_by_auto_mode(self._path, file.cwd),
            )
        return conversation

    def _read_task(self, state: TranscriptState) -> str | None:
        """Return the task. During a turn, a title that replaces another is not searched for.

        The transcript then grows all the time, and its end is searched once the turn is over.
        """
        is_mid_turn = state.exchange is not None and state.exchange.stage is Stage.OPEN
        if is_mid_turn and self._task_reader.has_settled:
            return self._conversation.task
        return self._task_reader.read()

    def _side_question_at(self, file: SessionFile) -> float:
        """Return when `/btw` was typed, if the open dialog may be its answer; else 0.

        This reads the prompt history, and remembers the dialog so that a time is found only once.
        """
        if not session_files.is_at_own_dialog(file):
            return 0
        if self._conversation.side_question_at and self._dialog_opened_at == file.status_at:
            return self._conversation.side_question_at
        self._dialog_opened_at = file.status_at
        return history.side_question_at(file.home, file.session_id, file.started_at)


class TaskReader:
    """A reader that follows a conversation's task: Claude Code's title, or the first prompt."""

    def __init__(self, path: Path) -> None:
        self.has_failed = False  # the last read failed, so the next one tries again
        self._path = path
        self._title: str | None = None
        self._first_prompt: str | None = None
        self._searched_bytes = 0  # how much of the file's start was searched for a prompt
        self._stamp: files.Stamp | None = None

    @property
    def has_settled(self) -> bool:
        """True once a title has been found, or the transcript is too long to get its first now."""
        is_long = self._stamp is not None and self._stamp.size > _FIRST_PROMPT_SEARCH_BYTES
        return (self._title is not None or is_long) and not self.has_failed

    def read(self) -> str | None:
        """Read the transcript if it has changed, and return the task as one line, secrets masked.

        Return None if no task is known yet. A file that cannot be read gives the last known task.
        """
        stamp = files.stamp(self._path)
        if stamp is not None and (stamp != self._stamp or self.has_failed):
            self._stamp = stamp
            try:
                with files.open_regular(self._path) as file:
                    self._title = self._read_newest_title(file) or self._title
                    if not (self._title or self._first_prompt):
                        self._first_prompt = self._read_first_prompt(file)
                self.has_failed = False
            except OSError:
                self.has_failed = True
        return self._title or self._first_prompt

    def _read_newest_title(self, file: BinaryIO) -> str | None:
        """Return the last title that Claude Code wrote near the file's end, masked; else None."""
        size = os.fstat(file.fileno()).st_size
        needles = (b'"aiTitle"',)
        lines = jsonl.backward(
            file, self._path, size, needles=needles, max_bytes=_TITLE_SEARCH_BYTES
        )
        for _, line in lines:
            event = Event(jsonl.parse(line, self._path) or {})
            if event.type == "ai-title" and (title := event.field("aiTitle")):
                return masked_line(title, _MAX_TASK_LENGTH)
        return None

    def _read_first_prompt(self, file: BinaryIO) -> str | None:
        """Search on from where the last search stopped, and return the first prompt, masked.

        Return None if there is none so far in about the first 512 KB.
        """
        file.seek(self._searched_bytes)
        lines = jsonl.forward(file, self._path)
        while self._searched_bytes <= _FIRST_PROMPT_SEARCH_BYTES:
            line = next(lines, b"")
            if not line.endswith(b"\n"):
                break
            self._searched_bytes = file.tell()
            if events.may_hold_a_prompt(line):
                prompt = Event(jsonl.parse(line, self._path) or {}).prompt
                if prompt:
                    return masked_line(prompt, _MAX_TASK_LENGTH)
        return None


def last_turn_start(path: Path) -> TurnStart:
    """Return what probably started the transcript's last turn, and when.

    If the file cannot be read or about its last 2 MB show no prompt, the result is HERE at time 0.
    """
    prompt: Event | None = None
    try:
        with files.open_regular(path) as file:
            size = os.fstat(file.fileno()).st_size
            needles = (b'"promptSource"', b'"enqueue"')
            lines = jsonl.backward(
                file, path, size, needles=needles, max_bytes=_LAST_PROMPT_SEARCH_BYTES
            )
            for _, line in lines:
                event = Event(jsonl.parse(line, path) or {})
                if prompt is None and event.type == "user" and event.field("promptSource"):
                    prompt = event
                    if prompt.is_scheduled_prompt:
                        return TurnStart(TurnSource.SCHEDULE, prompt.at or 0)
                    if prompt.field("promptSource") != "queued":
                        break
                elif prompt and event.type == "queue-operation":
                    return _start_of_queued(prompt, enqueued=event)
    except OSError:
        pass
    if prompt is None:
        return TurnStart()
    return TurnStart(TurnSource.HERE, prompt.at or 0)


def _start_of_queued(prompt: Event, *, enqueued: Event) -> TurnStart:
    """Guess where a prompt that went through the queue came from: PHONE if it waited under 1 s.

    `enqueued` is the event that queued it. A prompt from the keyboard is queued only during a turn,
    and so normally waits longer, until that turn ends.
    """
    started_at = prompt.at or 0
    waited = started_at - (enqueued.at or 0)
    return TurnStart(
        TurnSource.PHONE if waited < _PHONE_QUEUE_SECONDS else TurnSource.HERE, started_at
    )
