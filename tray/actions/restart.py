"""Ending a session's process, and resuming its conversation in the same pane."""

import contextlib
import os
import signal
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tray.actions import keystrokes
from tray.actions.action import Action, AnyAction
from tray.actions.launch import bare, plan
from tray.actions.launch.placement import Place
from tray.actions.launch.start import Started, confirm, start
from tray.actions.reconnect import is_dropped
from tray.actions.resume import Resume
from tray.base import processes, waiting
from tray.base.errors import Failed, Refused
from tray.base.waiting import Cancel
from tray.claude import relaunch
from tray.claude.statuses import has_background_shell, is_in_background
from tray.judge.safety import refusal_to_type
from tray.ledger import absent, evidence
from tray.ledger.record import Record
from tray.model import Observation, Outcome, Session, Snapshot, Subject, Verdict, targets
from tray.scanning.machine import Machine
from tray.terminal import NewWindow, Pane

EXIT_SECONDS = 10


class _Plan(NamedTuple):
    seen: Observation
    pane: Pane
    record: Record
    flags: list[str]
    notes: list[str]


class Restart(Action[Session, Started]):
    name, label, done, flags = "restart", "Restart", "restarted", ("--apply",)

    def __init__(
        self, machine: Machine, cancel: Cancel | None = None, *, force: bool = False
    ) -> None:
        super().__init__(machine, cancel)
        self._force, self._resume = force, Resume(machine, self.cancel)
        self._plans: dict[str, _Plan] = {}
        self._ended: set[str] = set()

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        if not isinstance(subject, Session):
            return False
        is_locked_out = subject.verdict is Verdict.LOCKED_OUT and bool(subject.pane)
        is_dead_server = subject.verdict is Verdict.SERVER_MODE
        return is_locked_out or is_dead_server or is_dropped(subject, with_attempts_left=False)

    def whole_run(self) -> contextlib.AbstractContextManager[None]:
        return self._resume.whole_run()

    def everyone(self, now: Snapshot) -> Sequence[Session]:
        return [s for s in now.sessions if s.verdict in (Verdict.LOCKED_OUT, Verdict.SERVER_MODE)]

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def carried_out_by(self, subject: Session) -> AnyAction:
        return self if targets.is_running(subject) else self._resume

    def guard(self, subject: Session) -> None:
        seen, record = subject.observation, self.machine.ledger.records().get(subject.id or "")
        if seen is None or record is None or record.process != seen.key:
            raise Refused("it has no conversation of its own yet, or that is open twice")
        pane = self._check(seen)
        # Its command line is still there to read, so what is never stored is kept too.
        words, left_out = relaunch.carried(seen.invocation.flags, storing=False)
        left_out += [note for note in record.left_out if note.startswith("$")]
        whole = record._replace(flags=tuple(words), left_out=tuple(left_out))
        flags = absent.flags_for(whole)
        self._plans[subject.key] = _Plan(seen, pane, record, flags, plan.check_files(whole, flags))

    def preview(self, subject: Session) -> str:
        planned = self._plans[subject.key]
        how = plan.preview(planned.record, planned.flags, subject.position or "")
        return "; ".join([f"would be restarted {how}", *planned.notes])

    @contextlib.contextmanager
    def hold(self, subject: Session) -> Iterator[None]:
        pane = self._plans[subject.key].pane
        # A pane whose command is Claude Code itself would close with it.
        with (
            keystrokes.pane_lock(subject, self.cancel),
            self.machine.terminals.of(pane).kept_open(pane),
        ):
            yield

    def act(self, subject: Session) -> Started:
        first, pane, record, flags, _ = self._plans[subject.key]
        seen = self.machine.close_up(first).look()
        self._check(seen)
        if seen.file and seen.file.session_id != record.id:
            raise Refused("it switched to another conversation")
        self.machine.ledger.spend_launch(record)
        _end(seen, self._force)
        self._ended.add(subject.key)
        arguments = plan.arguments_for(record, flags) if evidence.can_resume(record) else flags
        try:
            return start(self.machine.terminals, record, arguments, self._place(pane))
        except Refused as error:  # too late to say that it was left alone
            raise Failed(str(error)) from None

    def verify(self, subject: Session, acted: Started) -> str:
        launched = confirm(self.machine.terminals, acted)
        return "; ".join([f"restarted in {launched}", *self._plans[subject.key].notes])

    def went_wrong(self, subject: Session, outcome: Outcome) -> None:
        if subject.key in self._ended:
            record = self._plans[subject.key].record
            self.machine.ledger.note_failed_restart(record, outcome.message)

    def _check(self, seen: Observation) -> Pane:
        if seen.process == "gone":
            raise Refused("it ended a moment ago")
        if seen.pane is None or seen.blind or is_in_background(seen.file):
            raise Refused(refusal_to_type(seen))
        if not self._force and (at_stake := _at_stake(seen)):
            raise Refused(f"{at_stake}; --force restarts it anyway")
        return seen.pane

    def _place(self, pane: Pane) -> Place:
        """Its own pane, unless something else of the user's runs there."""
        vacated = waiting.poll(lambda: bare.as_vacated(self.machine.terminals, pane), 3, 0.1)
        return vacated or NewWindow(pane.socket, pane.session, name=pane.window_name)


def _at_stake(seen: Observation) -> str | None:
    if has_background_shell(seen.file):
        return "a shell that it started still runs in the background, and would end with it"
    return refusal_to_type(seen)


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
