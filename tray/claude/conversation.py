"""What a live session is about, asks and has left running, kept current at little cost."""

from pathlib import Path
from typing import NamedTuple

from tray.base import files
from tray.claude import history, questions, statuses, topic
from tray.claude.background_work import Work, WorkReader
from tray.claude.digest import Digest, Exchange, Stage
from tray.claude.questions import Question, QuestionReader
from tray.claude.session_files import SessionFile
from tray.claude.topic import Opening, TaskReader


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
        self._read_from: tuple[SessionFile, Digest, files.Stamp | None] | None = None

    def read(self, file: SessionFile, digest: Digest, stamp: files.Stamp | None) -> Conversation:
        """Return the conversation. `stamp` is the transcript's, as the digest was read."""
        # What a dialog asks can stand in other files, which the stamp does not cover.
        is_at_a_dialog = statuses.status_of(file) is statuses.Status.WAITING
        if is_at_a_dialog or (file, digest, stamp) != self._read_from:
            self._last = self._read_anew(file, digest)
            self._read_from = (file, digest, stamp)
        return self._last

    def _read_anew(self, file: SessionFile, digest: Digest) -> Conversation:
        # A session in a terminal that says `idle` has nothing running, which spares a long search.
        may_have_work = file.names_an_editor or not statuses.says_nothing_runs(file)
        asks = statuses.asks_about_a_call(file)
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
                opening=topic.last_opening(self._path),
                blocked_call=questions.blocked_by_auto_mode(self._path, file.cwd),
            )
        return now

    def _side_question_at(self, file: SessionFile) -> float:
        if not statuses.is_at_own_dialog(file):
            return 0
        if self._last.side_question_at and self._dialog_at == file.status_at:
            return self._last.side_question_at
        self._dialog_at = file.status_at
        return history.side_question_at(file.home, file.session_id, file.started_at)
