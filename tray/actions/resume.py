"""Bringing back sessions that no longer run."""

import contextlib
import functools
import time
from collections.abc import Iterator, Sequence
from typing import ClassVar

from tray.actions import going_on
from tray.actions.action import Action, Seen
from tray.actions.launch import placement, plan, twins
from tray.actions.launch.pacing import Pacing
from tray.actions.launch.plan import HeldBack, Plan
from tray.actions.launch.seating import Seating
from tray.actions.launch.start import SHELL_SECONDS, Start
from tray.base import identity, locks, paths
from tray.base.errors import Failed, NothingToDo, NotNow, Refused, TrayError
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.ledger import absent, evidence, secrets_check
from tray.ledger.comeback import comeback_of, loss_of_its_transcript
from tray.ledger.record import Record
from tray.ledger.states import OVER, WANTED_BACK, State
from tray.model import Absent, Outcome, Snapshot, Subject, Turn, Verdict, targets
from tray.scanning.conversations import record_of_transcript
from tray.scanning.machine import Look, Machine
from tray.terminal import RESUME_BY_THEMSELVES, TMUX, Ability


class Resume(Action[Subject, Start]):
    name, label, done = "resume", "Resume", "resumed"
    flags: ClassVar[tuple[str, ...]] = ("--apply",)
    at_once, acts_in_order = 8, True

    def __init__(
        self,
        machine: Machine,
        cancel: Cancel | None = None,
        *,
        force: bool = False,
        and_continue: bool = False,
        in_tmux: bool = False,
    ) -> None:
        super().__init__(machine, cancel)
        self._force, self._and_continue, self._in_tmux = force, and_continue, in_tmux
        self._named: set[str | None] = set()
        self._unrecorded: dict[str | None, Record] = {}
        self._before: dict[str | None, Record] = {}
        self._plans: dict[str | None, Plan] = {}
        self._told_elsewhere: set[str | None] = set()
        self._servers = contextlib.ExitStack()
        self._ready_sockets: set[str] = set()
        self._pacing = Pacing()
        self._patience = time.monotonic() + twins.OWN_RESUME_SECONDS

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        return _is_down(subject) and not subject.held_back

    @contextlib.contextmanager
    def whole_run(self) -> Iterator[None]:
        with locks.launch_lock(self.cancel), self._servers:
            try:
                yield
            finally:
                self._seating.fill_the_rest()

    def everyone(self, now: Snapshot) -> Sequence[Subject]:
        return now.lost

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

    def _from_elsewhere(self, record: Record) -> Absent:
        self._unrecorded[record.id] = record
        return absent.absent_of(record)

    def guard(self, subject: Subject) -> None:
        record = self._record_of(subject)
        if record is None:
            raise NothingToDo(f"it is already open in {subject.place}")
        self._before[subject.id] = record
        if self._in_tmux and record.terminal != TMUX:
            record = record._replace(terminal=TMUX, seat=None)
        with self._noting_a_hold(subject):
            look = twins.once_its_terminal_is_ready(
                self.machine, self.cancel, record, self._patience
            )
            self._check(record, look)
        if record.launch.secrets and (record.unset_secrets != () or record.state in OVER):
            # The user may have mended their start-up files since.
            (record,) = secrets_check.tried([record], self.machine.terminals, SHELL_SECONDS)
            self.machine.ledger.note_unset_secrets(record.id, record.unset_secrets or ())
        is_named = subject.id in self._named or record.state is not State.LOST
        back = comeback_of(record)
        if record.state not in WANTED_BACK and not (record.job or evidence.can_resume(record)):
            gone = loss_of_its_transcript(back)
            raise Refused(gone or "it has no messages, so there is nothing to resume")
        with self._noting_a_hold(subject):
            self._plans[subject.id] = plan.plan_for(back, is_named=is_named, force=self._force)

    def preview(self, subject: Subject) -> str:
        planned = self._plans[subject.id]
        where = placement.words_for(self._seating.place_for(planned.record))
        then = ", and would be continued" if self._continues(planned) else ""
        return f"would be resumed {planned.described(where)}{then}"

    def prepare(self, subject: Subject) -> None:
        self._pacing.check()

    def hold(self, subject: Subject) -> contextlib.AbstractContextManager[None] | None:
        """Its server is started, and stays so for the rest of the run."""
        record = self._plans[subject.id].record
        socket = placement.socket_for(self.machine.terminals, record)
        return None if socket in self._ready_sockets else self._with_server(record, socket)

    def act(self, subject: Subject) -> Start:
        self.machine.ledger.spend_launch(self._plans[subject.id].record)
        return Start(self.machine, self.cancel, self._plans[subject.id], self._seating)

    def verify(self, subject: Subject, acted: Start) -> Seen:
        record = acted.plan.record
        with acted, self._noting_a_hold(subject):
            acted.await_shell()
            with self._pacing.turn(record.home):
                self.cancel.check()
                self._check(record, self.machine.update())  # the wait may have been long
                arrived = acted.go()
        position, turn = plain(arrived.pane.position), acted.plan.turn
        notes = (*arrived.notes, *acted.plan.notes)
        if record.owner and not record.seat:
            notes += (f"it ran in {plain(record.owner)}, and is in tmux now: {_showing(record)}",)
        message, terminal = "; ".join([f"resumed in {position}", *notes]), arrived.pane.terminal
        if self._continues(acted.plan):
            try:
                going_on.continue_once_ready(self.machine, self.cancel, record.id)
            except TrayError as error:
                raise Failed(f"{message}; not continued: {error}") from error
            return Seen(
                f"{message}; continued", position, Turn.WORKING, (*notes, "continued"), terminal
            )
        cut_off = "; its turn was cut off" if turn is Turn.INTERRUPTED else ""
        return Seen(message + cut_off, position, turn, notes, terminal)

    def keep_for_later(self, subject: Subject) -> bool:
        is_lost = isinstance(subject, Absent) and bool(subject.loss)
        if is_kept := is_lost and not (self._force or self._in_tmux):
            self.machine.ledger.note_press(subject.id or "", is_waiting=True)
        return is_kept

    def went_wrong(self, subject: Subject, outcome: Outcome) -> None:
        record = self._before.get(subject.id) or self._record_of(subject)
        if record and subject.id not in self._told_elsewhere:
            self.machine.ledger.note_failed_resume(record, outcome.message)
        elif record and record.asked_in:
            self.machine.ledger.note_press(record.id, is_waiting=False)

    @functools.cached_property
    def _seating(self) -> Seating:
        return Seating(self.machine.terminals.patient(self.cancel), self.machine.ledger.waiting())

    @contextlib.contextmanager
    def _with_server(self, record: Record, socket: str) -> Iterator[None]:
        terminal = self._seating.terminals.named(record.terminal)
        self._servers.enter_context(terminal.started(socket))
        if record.state is not State.CRASHED:
            terminal.await_layout(socket, self.cancel)
        self._ready_sockets.add(socket)
        yield

    @contextlib.contextmanager
    def _noting_a_hold(self, subject: Subject) -> Iterator[None]:
        """Every surface says that already, so it is not kept as an error too."""
        try:
            yield
        except (HeldBack, NotNow):
            self._told_elsewhere.add(subject.id)
            raise

    def _continues(self, planned: Plan) -> bool:
        is_wanted = self._and_continue or self.machine.settings.config.continue_interrupted
        abilities = self.machine.terminals.named(planned.record.terminal).abilities
        can_be_told = Ability.TYPE in abilities and not planned.record.job
        return is_wanted and planned.turn is Turn.INTERRUPTED and can_be_told

    def _record_of(self, subject: Subject) -> Record | None:
        recorded = self.machine.ledger.records()
        return self._unrecorded.get(subject.id) or recorded.get(subject.id or "")

    def _check(self, record: Record, look: Look) -> None:
        ledger = self.machine.ledger
        twins.check_every_process(look, record)
        now = ledger.records().get(record.id, record)
        if now.state is State.RUNNING and evidence.is_alive(now, self.machine.clock):
            raise NothingToDo("it is still running")
        if record.state in WANTED_BACK and now.dismissed_at > record.dismissed_at:
            raise NothingToDo("it was dismissed")
        other = ledger.of_other_machines().get(record.id)
        if other and other.state not in OVER and not self._force:
            machine = plain(identity.name_of(other.machine), 80)
            raise HeldBack(record, f"it belongs to {machine}, which shares this home")
        socket = placement.socket_for(self.machine.terminals, record)
        plan.check_server(socket, look.sighting.survey)


class ResumeAnyway(Resume):
    """One that is held back, without what cannot be brought back."""

    label, flags, has_button = "Resume anyway", ("--apply", "--force"), False

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel, force=True)

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        return _is_down(subject) and bool(subject.held_back)


class ResumeInTmux(Resume):
    """One whose own terminal is not open."""

    label, flags, has_button = "Resume in tmux", ("--apply", "--in-tmux"), False

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel, in_tmux=True)

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        is_waiting = isinstance(subject, Absent) and subject.waits_for and not subject.held_back
        return bool(is_waiting) and subject.terminal not in RESUME_BY_THEMSELVES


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


def _is_down(subject: Subject) -> bool:
    if isinstance(subject, Absent) or subject.verdict is Verdict.NO_CLAUDE:
        return True
    return subject.verdict is Verdict.SERVER_MODE and bool(subject.held_back)


def _showing(record: Record) -> str:
    return f"Show opens it ({paths.APP} attach {record.id[:8]})"
