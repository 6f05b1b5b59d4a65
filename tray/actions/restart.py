"""Ending a session's process, and resuming its conversation in the same pane."""

import contextlib
import os
import signal
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from tray.actions import keystrokes
from tray.actions.action import Action, AnyAction, Seen
from tray.actions.launch import plan, script
from tray.actions.launch.placement import places_once_ended
from tray.actions.launch.plan import HeldBack, Plan
from tray.actions.launch.seating import Seating
from tray.actions.launch.start import SHELL_SECONDS, Start
from tray.actions.reconnect import is_out_of_attempts
from tray.actions.resume import Resume
from tray.base import processes, waiting
from tray.base.errors import Failed, Refused
from tray.base.processes import Process
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.claude import commands
from tray.claude.statuses import has_background_shell, is_in_background
from tray.judge.safety import refusal_to_end, refusal_to_type
from tray.ledger import entry, secrets_check
from tray.ledger.comeback import Comeback, comeback_of, why_held_back, without_secret
from tray.ledger.launch import launch_of
from tray.ledger.record import Record
from tray.model import Observation, Outcome, Session, Snapshot, Subject, Verdict, targets
from tray.scanning.machine import Machine
from tray.terminal import Ability, Pane
from tray.terminal.first_job.rehearsal import rehearse

EXIT_SECONDS = 10


class _Planned(NamedTuple):
    seen: Observation
    pane: Pane
    stored: Record
    plan: Plan  # with its secrets, so it is never stored


class Restart(Action[Session, Start]):
    name, label, done = "restart", "Restart", "restarted"
    flags: ClassVar[tuple[str, ...]] = ("--apply",)

    def __init__(
        self, machine: Machine, cancel: Cancel | None = None, *, force: bool = False
    ) -> None:
        super().__init__(machine, cancel)
        self._force, self._resume = force, Resume(machine, self.cancel)
        self._plans: dict[str, _Planned] = {}
        self._ended: set[str] = set()

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        if not isinstance(subject, Session):
            return False
        can_be_seen = subject.can(Ability.CAPTURE)
        needs_it = (subject.verdict is Verdict.LOCKED_OUT or subject.stuck) and can_be_seen
        is_dead_server = subject.verdict is Verdict.SERVER_MODE and not subject.held_back
        return needs_it or is_dead_server or is_out_of_attempts(subject)

    def whole_run(self) -> contextlib.AbstractContextManager[None]:
        return self._resume.whole_run()

    def everyone(self, now: Snapshot) -> Sequence[Session]:
        return [s for s in now.sessions if s.verdict in (Verdict.LOCKED_OUT, Verdict.SERVER_MODE)]

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def carried_out_by(self, subject: Session) -> AnyAction:
        return self if targets.is_running(subject) else self._resume

    def guard(self, subject: Session) -> None:
        if (seen := subject.observation) is None:
            raise Refused(subject.evidence)
        if subject.also_open_in:
            raise Refused(f"its conversation is also open in {subject.also_open_in}")
        pane = self._check(seen)
        process = processes.by_key(seen.key)
        if process is None:
            raise Refused("it ended a moment ago")
        record = self._record_of(subject, process, pane)
        planned = plan.plan_for(self._comeback_of(record, process, seen), is_named=True)
        if not record.id:
            planned = planned._replace(selectors=commands.selectors_in(seen.invocation))
        self._plans[subject.key] = _Planned(seen, pane, record, planned)

    def _comeback_of(self, record: Record, process: Process, seen: Observation) -> Comeback:
        """Its process is still there to read, so what is never stored is kept too."""
        server = record.host_process
        words, launch = launch_of(process, seen.invocation, seen.home, server, storing=False)
        return comeback_of(record._replace(flags=words, launch=launch))

    def preview(self, subject: Session) -> str:
        """What is printed has no secrets."""
        _, _, stored, planned = self._plans[subject.key]
        shown = planned._replace(record=stored, flags=comeback_of(stored).flags)
        return f"would be restarted {shown.described(subject.position or '')}"

    def prepare(self, subject: Session) -> None:
        """Nothing is ended until a new shell has been seen to get as far as starting it."""
        _, pane, _, planned = self._plans[subject.key]
        start = self.machine.terminals.of(pane).pane_start(pane.socket)
        given = rehearse(start, planned.folder, script.NEEDED, SHELL_SECONDS, self.cancel)
        if given is None:
            raise Refused("a new shell does not finish starting, and may be waiting for input")
        if unset := secrets_check.unset_in(given, planned.record):
            raise HeldBack(planned.record, why_held_back(list(map(without_secret, unset))))
        script.command_for(planned, given)

    @contextlib.contextmanager
    def hold(self, subject: Session) -> Iterator[None]:
        pane = self._plans[subject.key].pane
        # A pane whose command is Claude Code itself would close with it.
        with (
            keystrokes.pane_lock(subject, self.cancel),
            self.machine.terminals.of(pane).kept_open(pane),
        ):
            yield

    def act(self, subject: Session) -> Start:
        first, pane, record, planned = self._plans[subject.key]
        seen = self.machine.close_up(first).look()
        self._check(seen)
        if seen.file and seen.file.session_id != record.id:
            raise Refused("it switched to another conversation")
        if record.id:
            self.machine.ledger.spend_launch(record)
        _end(seen, self._force)
        self._ended.add(subject.key)
        with _too_late_to_refuse():  # or to be cancelled
            seating = Seating(self.machine.terminals.patient(Cancel()))
            places = places_once_ended(self.machine.terminals, pane, record)
            return Start(self.machine, Cancel(), planned, seating, places)

    def verify(self, subject: Session, acted: Start) -> Seen:
        with acted, _too_late_to_refuse():
            acted.await_shell()
            arrived = acted.go()
        position, notes = plain(arrived.pane.position), (*arrived.notes, *acted.plan.notes)
        return Seen("; ".join([f"restarted in {position}", *notes]), position, notes=notes)

    def went_wrong(self, subject: Session, outcome: Outcome) -> None:
        if subject.key in self._ended:
            record = self._plans[subject.key].stored
            self.machine.ledger.note_failed_restart(record, outcome.message)

    def _record_of(self, subject: Session, process: Process, pane: Pane) -> Record:
        """At a start-up dialog there is no conversation yet, and only a command line."""
        seen, clock = subject.observation, self.machine.clock
        assert seen is not None
        if subject.id is None and seen.invocation.lead is None:
            invocation, server = seen.invocation, pane.server
            fresh = entry.first_record(
                "", process, invocation, seen.home, server, clock, None, seen.owner
            )
            return entry.seated(fresh, pane)
        record = self.machine.ledger.records().get(subject.id or "")
        if record is None or record.process != seen.key:
            raise Refused("it has no conversation of its own, or that is open twice")
        return record

    def _check(self, seen: Observation) -> Pane:
        if seen.process == "gone":
            raise Refused("it ended a moment ago")
        if seen.pane is None or seen.blind or is_in_background(seen.file):
            raise Refused(refusal_to_type(seen))
        if not self._force and (at_stake := _at_stake(seen)):
            raise Refused(f"{at_stake}; --force restarts it anyway")
        return seen.pane


@contextlib.contextmanager
def _too_late_to_refuse() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise Failed(str(error)) from None


def _at_stake(seen: Observation) -> str | None:
    if has_background_shell(seen.file):
        return "a shell that it started still runs in the background, and would end with it"
    refusal = refusal_to_end(seen)
    return refusal and str(refusal)


def _end(seen: Observation, force: bool) -> None:
    steps = [signal.SIGTERM, signal.SIGKILL] if force else [signal.SIGTERM]
    for number in steps:
        with contextlib.suppress(ProcessLookupError):
            if processes.by_key(seen.key):
                os.kill(seen.pid, number)
                os.kill(seen.pid, signal.SIGCONT)
        if waiting.poll(lambda: not processes.by_key(seen.key), EXIT_SECONDS):
            return
    raise Failed(f"it had not left {EXIT_SECONDS} s after SIGTERM; --force kills it")
