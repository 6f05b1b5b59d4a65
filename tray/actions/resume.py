"""The Resume actions: which sessions a run is for, and what they share."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import ClassVar

from tray.actions.action import Action, Task
from tray.actions.launch.plan import Options
from tray.actions.resume_one import ResumeOne, SharedByARun
from tray.base import locks
from tray.base.errors import NothingToDo, Refused
from tray.base.waiting import Cancel
from tray.ledger import lost
from tray.ledger.record import Record
from tray.model import Absent, Session, Snapshot, Subject, Verdict, targets
from tray.scanning.conversations import record_of_transcript
from tray.scanning.machine import Machine
from tray.terminal import RESUME_BY_THEMSELVES


class Resume(Action[Subject]):
    name, label, done = "resume", "Resume", "resumed"
    flags: ClassVar[tuple[str, ...]] = ("--apply",)
    at_once, acts_in_order = 8, True
    default_options: ClassVar[Options] = Options()

    def __init__(
        self, machine: Machine, cancel: Cancel | None = None, options: Options | None = None
    ) -> None:
        super().__init__(machine, cancel)
        self.shared = SharedByARun(machine, self.cancel)
        self._options = options or self.default_options
        self._named: set[str | None] = set()
        self._unrecorded: dict[str | None, Record] = {}

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        return _is_down(subject) and not subject.held_back

    @contextlib.contextmanager
    def whole_run(self) -> Iterator[None]:
        with locks.launch_lock(self.cancel), contextlib.closing(self.shared):
            yield

    def everyone(self, now: Snapshot) -> Sequence[Subject]:
        return now.lost

    def rank_of(self, subject: Subject) -> int:
        """Those that have failed go last, or three of them would stop every run."""
        record = self._record_of(subject)
        return record.attempts.failures if record else 0

    def find(self, target: str, now: Snapshot) -> Subject:
        found: Subject
        try:
            found = targets.resolve(target, now, targets.wanted_back(now), now.sessions, now.closed)
        except targets.NoMatch as no_session:
            try:
                found = self._from_elsewhere(record_of_transcript(target, self.machine.homes()))
            except targets.NoMatch:
                raise no_session from None
        self._named.add(found.id)
        return found

    def task_for(self, subject: Subject) -> Task:
        record = self._record_of(subject)
        if record is None or (isinstance(subject, Session) and subject.in_editor):
            raise NothingToDo(f"it is already open in {subject.place}")
        options = self._options
        if self.machine.settings.config.continue_interrupted:
            options = options._replace(and_continue=True)
        return ResumeOne(self, self.shared, record, options, is_named=subject.id in self._named)

    def _from_elsewhere(self, record: Record) -> Absent:
        """Take in a conversation that the ledger does not have."""
        self._unrecorded[record.id] = record
        return lost.closed_session(record)

    def _record_of(self, subject: Subject) -> Record | None:
        recorded = self.machine.ledger.records()
        return self._unrecorded.get(subject.id) or recorded.get(subject.id or "")


class ResumeThroughLauncher(Resume):
    """Resume a session that is held back, by running again the launcher that it depends on."""

    label, flags, has_button = "Resume through", ("--apply", "--through-launcher"), False
    default_options = Options(through_launcher=True)

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        return _is_down(subject) and bool(subject.held_back and subject.launcher)

    @classmethod
    def label_for(cls, subject: Subject) -> str:
        return f"{cls.label} {subject.launcher}"


class ResumeAnyway(Resume):
    """Resume a session that is held back, without what cannot be brought back."""

    label, flags, has_button = "Resume anyway", ("--apply", "--force"), False
    default_options = Options(force=True)

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        return _is_down(subject) and bool(subject.held_back)


class ResumeInTmux(Resume):
    """Resume a session whose own terminal is not open."""

    label, flags, has_button = "Resume in tmux", ("--apply", "--in-tmux"), False
    default_options = Options(in_tmux=True)

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        is_waiting = isinstance(subject, Absent) and subject.waits_for and not subject.held_back
        return bool(is_waiting) and subject.terminal not in RESUME_BY_THEMSELVES


class ResumeServers(Resume):
    """Resume only `claude remote-control` servers; with no TARGET, those that died of an error."""

    def everyone(self, now: Snapshot) -> Sequence[Subject]:
        return [session for session in now.sessions if session.verdict is Verdict.SERVER_MODE]

    def find(self, target: str, now: Snapshot) -> Subject:
        subject = super().find(target, now)
        record = self.machine.ledger.records().get(subject.id or "")
        if not (record and record.is_server):
            raise Refused("it is not a server")
        return subject


def _is_down(subject: Subject) -> bool:
    if isinstance(subject, Absent) or subject.verdict is Verdict.NO_CLAUDE:
        return True
    return subject.verdict is Verdict.SERVER_MODE and bool(subject.held_back)
