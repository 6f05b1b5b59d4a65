"""Bringing back sessions that no longer run."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from tray.actions.action import Action
from tray.actions.launch import placement, plan
from tray.actions.launch.bare import Bare
from tray.actions.launch.start import PlaceTaken, Started, confirm, start
from tray.base import locks
from tray.base.errors import NothingToDo, Refused
from tray.base.waiting import Cancel
from tray.ledger import absent, evidence
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.model import Absent, Outcome, Result, Snapshot, Subject, Verdict, targets
from tray.scanning.conversations import record_of_transcript
from tray.scanning.machine import Machine
from tray.terminal import Pane

MOST_FAILURES_IN_A_ROW = 3


class _Plan(NamedTuple):
    record: Record
    flags: list[str]
    notes: list[str]


class Resume(Action[Subject, Started]):
    name, label, done = "resume", "Resume", "resumed"
    flags: ClassVar[tuple[str, ...]] = ("--apply",)

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel)
        self._unrecorded: dict[str | None, Record] = {}
        self._plans: dict[str | None, _Plan] = {}
        self._servers = contextlib.ExitStack()
        self._ready_sockets: set[str] = set()
        self._promised: list[Pane] = []
        self._failures_in_a_row = 0

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        return isinstance(subject, Absent) or subject.verdict is Verdict.NO_CLAUDE

    @contextlib.contextmanager
    def whole_run(self) -> Iterator[None]:
        with locks.launch_lock(self.cancel), self._servers:
            yield

    def everyone(self, now: Snapshot) -> Sequence[Subject]:
        return now.lost

    def find(self, target: str, now: Snapshot) -> Subject:
        try:
            return targets.resolve(target, now, targets.wanted_back(now), now.sessions, now.closed)
        except targets.NoMatch as no_session:
            try:
                return self._from_elsewhere(record_of_transcript(target, self.machine.homes()))
            except targets.NoMatch:
                raise no_session from None

    def _from_elsewhere(self, record: Record) -> Absent:
        self._unrecorded[record.id] = record
        return absent.absent_of(record)

    def guard(self, subject: Subject) -> None:
        record = self._record_of(subject)
        if record is None:
            raise NothingToDo(f"it is already open in {subject.place}")
        self._check(record)
        flags = absent.flags_for(record)
        self._plans[subject.id] = _Plan(record, flags, plan.check_files(record, flags))

    def preview(self, subject: Subject) -> str:
        record, flags, notes = self._plans[subject.id]
        place = self._place(record, self._promised)
        self._promised += [place.pane] if isinstance(place, Bare) else []
        how = plan.preview(record, flags, placement.words_for(place))
        return "; ".join([f"would be resumed {how}", *notes])

    def prepare(self, subject: Subject) -> None:
        if self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
            raise Refused(f"not tried, after {self._failures_in_a_row} failures in a row")

    @contextlib.contextmanager
    def hold(self, subject: Subject) -> Iterator[None]:
        """Its server is started, and stays so for the rest of the run."""
        record, terminals = self._plans[subject.id].record, self.machine.terminals
        terminal, socket = terminals.named(record.terminal), placement.socket_for(terminals, record)
        if socket not in self._ready_sockets:
            self._servers.enter_context(terminal.started(socket))
            if record.state is not State.CRASHED:
                terminal.await_layout(socket, self.cancel)
            self._ready_sockets.add(socket)
            self._check(record)  # what restored the layout may have started it
        yield

    def act(self, subject: Subject) -> Started:
        record, terminals = self._plans[subject.id].record, self.machine.terminals
        self.machine.ledger.spend_launch(record)
        arguments = plan.arguments_for(record, self._plans[subject.id].flags)
        try:
            return start(terminals, record, arguments, self._place(record))
        except PlaceTaken:
            return start(terminals, record, arguments, self._place(record))

    def verify(self, subject: Subject, acted: Started) -> str:
        launched = confirm(self.machine.terminals, acted)
        self._failures_in_a_row = 0
        return "; ".join([f"resumed in {launched}", *self._plans[subject.id].notes])

    def went_wrong(self, subject: Subject, outcome: Outcome) -> None:
        self._failures_in_a_row += outcome.result is Result.FAILED
        planned = self._plans.get(subject.id)
        record = planned.record if planned else self._record_of(subject)
        if record:
            self.machine.ledger.note_failed_resume(record, outcome.message)

    def _record_of(self, subject: Subject) -> Record | None:
        recorded = self.machine.ledger.records()
        return self._unrecorded.get(subject.id) or recorded.get(subject.id or "")

    def _check(self, record: Record) -> None:
        look = self.machine.update()
        if twin := absent.open_conversations(look.snapshot.sessions).get(record.id):
            raise NothingToDo(f"it is already open in {twin.place}")
        if record.state is State.RUNNING and evidence.is_alive(record, self.machine.clock):
            raise NothingToDo("it is still running")
        if not evidence.can_resume(record):
            raise Refused("it has no messages, so there is nothing to resume")
        plan.check_server(
            placement.socket_for(self.machine.terminals, record), look.sighting.survey
        )

    def _place(self, record: Record, taken: Sequence[Pane] = ()) -> placement.Place:
        waiting = self.machine.ledger.waiting()
        return placement.place_for(self.machine.terminals, record, waiting, taken)


class ResumeServers(Resume):
    """Only `claude remote-control` servers; with no TARGET, those that died of an error."""

    def everyone(self, now: Snapshot) -> Sequence[Subject]:
        return [session for session in now.sessions if session.verdict is Verdict.SERVER_MODE]

    def find(self, target: str, now: Snapshot) -> Subject:
        subject = super().find(target, now)
        record = self.machine.ledger.records().get(subject.id or "")
        if not (record and record.is_server):
            raise Refused("it is not a server")
        return subject
