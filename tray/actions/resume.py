"""The Resume actions: which sessions a run is for, and what they share.

Bringing back one session that no longer runs.
"""

import contextlib
import functools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from tray.actions.action import Action, AnyAction, Effect, Task
from tray.actions.launch import pane, plan
from tray.actions.launch.pane import PaneMaker
from tray.actions.launch.plan import HeldBack, Options, Plan
from tray.actions.launch.start import Arrived, Pacing, Start, VariablesLacking
from tray.base import locks, paths, this_computer, waiting
from tray.base.errors import Failed, NothingToDo, NotNow, Refused, reason
from tray.base.text import plain, time_of_day
from tray.base.waiting import Cancel
from tray.claude import commands
from tray.claude.session_files import SessionFile
from tray.claude.transcripts.replies import ArrivalReader
from tray.ledger import conversation, held_back, lost, new_record
from tray.ledger.held_back import Wishes, last_state_of
from tray.ledger.launch import Launch
from tray.ledger.private_values import KeyringReader
from tray.ledger.record import Record
from tray.ledger.states import OVER, WANTED_BACK, State
from tray.model import Absent, AnySession, Session, Snapshot, Turn, Verdict, targets
from tray.scanning.conversations import record_of_transcript
from tray.scanning.machine import Machine, Scan
from tray.terminal import RESUME_BY_THEMSELVES, TMUX, Ability

_PROMPT_SECONDS = 20


class Resume(Action[AnySession]):
    name, label, past_tense = "resume", "Resume", "resumed"
    cli_flags: ClassVar[tuple[str, ...]] = ("--apply",)
    max_parallel, acts_in_order = 8, True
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
    def is_offered(subject: AnySession) -> bool:
        return _is_down(subject) and not subject.held_back

    @contextlib.contextmanager
    def run_context(self) -> Iterator[None]:
        with locks.launch_lock(self.cancel), contextlib.closing(self.shared):
            yield

    def default_sessions(self, now: Snapshot) -> Sequence[AnySession]:
        return now.lost

    def rank_of(self, subject: AnySession) -> int:
        """Those that have failed go last, or three of them would stop every run."""
        record = self._record_of(subject)
        return record.attempts.failures if record else 0

    def find(self, target: str, now: Snapshot) -> AnySession:
        found: AnySession
        try:
            found = targets.resolve(target, now, targets.wanted_back(now), now.sessions, now.closed)
        except targets.NoMatch as no_session:
            try:
                found = self._from_elsewhere(record_of_transcript(target, self.machine.homes()))
            except targets.NoMatch:
                raise no_session from None
        self._named.add(found.id)
        return found

    def task_for(self, subject: AnySession) -> Task:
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

    def _record_of(self, subject: AnySession) -> Record | None:
        recorded = self.machine.ledger.records()
        return self._unrecorded.get(subject.id) or recorded.get(subject.id or "")


class ResumeThroughLauncher(Resume):
    """Resume a session that is held back, by running again the launcher that it depends on."""

    label, cli_flags, has_button = "Resume through", ("--apply", "--through-launcher"), False
    default_options = Options(through_launcher=True)

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        return _is_down(subject) and bool(subject.held_back and subject.launcher)

    @classmethod
    def label_for(cls, subject: AnySession) -> str:
        return f"{cls.label} {subject.launcher}"


class ResumeAnyway(Resume):
    """Resume a session that is held back, without what cannot be brought back."""

    label, cli_flags, has_button = "Resume anyway", ("--apply", "--force"), False
    default_options = Options(force=True)

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        return _is_down(subject) and bool(subject.held_back)


class ResumeInTmux(Resume):
    """Resume a session whose own terminal is not open."""

    label, cli_flags, has_button = "Resume in tmux", ("--apply", "--in-tmux"), False
    default_options = Options(in_tmux=True)

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        is_waiting = isinstance(subject, Absent) and subject.waits_for and not subject.held_back
        return bool(is_waiting) and subject.terminal not in RESUME_BY_THEMSELVES


class ResumeServerMode(Resume):
    """Resume only `claude remote-control` servers; with no TARGET, those that died of an error."""

    def default_sessions(self, now: Snapshot) -> Sequence[AnySession]:
        return [session for session in now.sessions if session.verdict is Verdict.SERVER_MODE]

    def find(self, target: str, now: Snapshot) -> AnySession:
        subject = super().find(target, now)
        record = self.machine.ledger.records().get(subject.id or "")
        if not (record and record.is_server):
            raise Refused("it is not a server")
        return subject


def _is_down(subject: AnySession) -> bool:
    if isinstance(subject, Absent) or subject.verdict is Verdict.NO_CLAUDE:
        return True
    return subject.verdict is Verdict.SERVER_MODE and bool(subject.held_back)


class SharedByARun:
    """What the sessions of one run have in common: the keyring, the servers and the panes."""

    def __init__(self, machine: Machine, cancel: Cancel) -> None:
        self._machine, self._cancel = machine, cancel
        self.keyring, self.pacing = KeyringReader(cancel), Pacing()
        self.deadline_for_terminals = time.monotonic() + plan.OWN_RESUME_SECONDS
        self._servers = contextlib.ExitStack()
        self.ready_sockets: set[str] = set()

    @functools.cached_property
    def pane_maker(self) -> PaneMaker:
        machine = self._machine
        return PaneMaker(
            machine.terminals.with_long_timeouts(self._cancel), machine.ledger.waiting()
        )

    @functools.cached_property
    def seating_for_a_preview(self) -> PaneMaker:
        machine = self._machine
        return PaneMaker(machine.terminals.read_only(), machine.ledger.waiting())

    @contextlib.contextmanager
    def with_server(self, record: Record, socket: str) -> Iterator[None]:
        """Start the session's server. It stays so for the rest of the run."""
        terminal = self.pane_maker.terminals.named(record.place.terminal)
        self._servers.enter_context(terminal.server_running(socket))
        if record.state is not State.CRASHED:
            terminal.await_layout(socket, self._cancel)
        self.ready_sockets.add(socket)
        yield

    def close(self) -> None:
        with self._servers:
            self.pane_maker.fill_the_rest()
        # With no tray, nobody else would put the new processes' private values in the keyring.
        if self.keyring.problem is None:
            self._machine.keyring.now()


class ResumeOne(Task):
    """Bring one lost, crashed or closed session back."""

    plan: Plan  # from `guard` on; with its private values from `prepare` on

    def __init__(
        self,
        action: AnyAction,
        shared: SharedByARun,
        record: Record,
        options: Options,
        *,
        is_named: bool,
    ) -> None:
        super().__init__(action)
        self._shared, self._options, self._stored = shared, options, record
        self._wishes = Wishes(
            is_named=is_named or record.state is not State.LOST,
            approved_launchers=self.machine.ledger.approved_launchers(),
        )
        # The user may have mended their start-up files since a shell was last found wanting.
        self._record = record.with_attempts(unrecovered=())
        if options.in_tmux and record.place.terminal != TMUX:
            self._record = self._record.with_place(terminal=TMUX, saved_pane=None)

    def guard(self) -> None:
        deadline = self._shared.deadline_for_terminals
        look = plan.wait_for_its_terminal(self.machine, self.cancel, self._record, deadline)
        self._check_not_open_elsewhere(look)
        self.plan = self._plan_with(self._record.launch)

    def preview(self) -> str:
        names, options = self._stored.attempts.unrecovered, self._options
        if names and not (options.force or options.fresh_environment or self.plan.through_launcher):
            raise VariablesLacking(self.plan, names)
        where = pane.describe_place(self._shared.seating_for_a_preview.place_for(self._record))
        then = ", and would be continued" if self.plan.continues else ""
        if self.plan.continue_at:
            then = f", and its usage limit resets at {time_of_day(self.plan.continue_at)}"
        return f"would be resumed {self.plan.described(where)}{then}"

    def prepare(self) -> None:
        self._shared.pacing.check()
        with self._blaming_the_keyring():
            whole = self._shared.keyring.whole(self._record.launch)
            self.plan = plan.without_private_text(self._plan_with(whole))

    def hold(self) -> contextlib.AbstractContextManager[None] | None:
        socket = pane.socket_for(self.machine.terminals, self._record)
        if socket in self._shared.ready_sockets:
            return None
        return self._shared.with_server(self._record, socket)

    def run(self) -> Effect:
        record, shared, failures = self._record, self._shared, self._record.attempts.failures
        self.machine.ledger.spend_launch(record)
        start = Start(self.machine, self.cancel, self.plan, shared.pane_maker)
        with start, shared.pacing.under_way(failures):
            start.open_pane()
            self.let_the_next_begin()
            shell = start.wait_for_shell()
            with self._blaming_the_keyring():
                order = start.check_environment(shell)
            with shared.pacing.turn(record.home, failures):
                self.cancel.check()
                self._check_not_open_elsewhere(
                    self.machine.scan_and_save()
                )  # the wait may have been long
                prompt = self._watch_for_the_prompt()
                start.start_claude(shell, order)
                arrived = start.confirm_it_came_up(shell)
        if self._options.through_launcher:
            self.machine.ledger.note_approved_launcher(record)
        return self._report(start.plan, arrived, prompt)

    def keep_for_later(self) -> bool:
        is_a_plain_resume = self._options._replace(and_continue=False) == Options()
        is_kept = self._record.state is State.LOST and is_a_plain_resume
        if is_kept:
            self.machine.ledger.note_press(self._record.id, is_waiting=True)
        return is_kept

    def went_wrong(self, error: Exception) -> None:
        ledger = self.machine.ledger
        if isinstance(error, HeldBack | NotNow):  # every surface says that already
            ledger.note_press(self._record.id, is_waiting=False)
        else:
            was_started = not isinstance(error, Refused)
            ledger.note_failed_resume(self._stored, reason(error), was_started=was_started)

    def _plan_with(self, launch: Launch) -> Plan:
        record = self._record
        back = last_state_of(record, launch)
        if record.state not in WANTED_BACK and not (record.job or conversation.can_resume(record)):
            gone = held_back.loss_of_its_transcript(back)
            raise Refused(gone or "it has no messages, so there is nothing to resume")
        return plan.plan_for(back, self._wishes, self._options)

    @contextlib.contextmanager
    def _blaming_the_keyring(self) -> Iterator[None]:
        """Keep the session on offer if it only lacks what an unreadable keyring has."""
        try:
            yield
        except HeldBack:
            problem = self._shared.keyring.problem
            if not (problem and self._record.launch.in_keyring):
                raise
            self.machine.ledger.note_unrecovered(self._record.id, ())
            raise Refused(f"its private values cannot be fetched, since {problem}") from None

    def _check_not_open_elsewhere(self, look: Scan) -> None:
        record, ledger = self._record, self.machine.ledger
        plan.check_not_open_elsewhere(look, record)
        now = ledger.records().get(record.id, record)
        if now.state is State.RUNNING and new_record.is_alive(now, self.machine.clock):
            raise NothingToDo("it is still running")
        if record.state in WANTED_BACK and now.dismissed_at > record.dismissed_at:
            raise NothingToDo("it was dismissed")
        other = ledger.of_other_machines().get(record.id)
        if other and other.state not in OVER and not self._options.force:
            machine = plain(this_computer.machine_name(other.run.machine), 80)
            raise HeldBack(record, f"it belongs to {machine}, which shares this home")
        socket = pane.socket_for(self.machine.terminals, record)
        plan.check_server(socket, look.found.server_list)

    def _watch_for_the_prompt(self) -> ArrivalReader | None:
        record = self._record
        file = SessionFile(Path(record.home), pid=0, session_id=record.id, cwd=record.cwd)
        return ArrivalReader(file, commands.CONTINUE) if self.plan.continues else None

    def _report(self, planned: Plan, arrived: Arrived, prompt: ArrivalReader | None) -> Effect:
        record, position = self._record, plain(arrived.pane.position)
        notes, turn = list(planned.notes), planned.turn
        if record.place.terminal_program and not record.place.saved_pane:
            showing = f"Show opens it ({paths.APP} attach {record.id[:8]})"
            notes.append(
                f"it ran in {plain(record.place.terminal_program)}, and is in tmux now: {showing}"
            )
        if planned.continue_at:
            notes.append(self._continue_later(planned.continue_at, arrived))
        elif prompt and arrived.asking:
            notes.append("it is continued once you have answered")
            turn = Turn.WAITING
        elif prompt:
            if not waiting.poll(prompt.read_on, _PROMPT_SECONDS):
                raise Failed(f"resumed in {position}, but not seen to continue")
            notes.append("continued")
            turn = Turn.WORKING
        cut_off = ["its turn was cut off"] if turn is Turn.INTERRUPTED else []
        return Effect(
            message="; ".join([f"resumed in {position}", *notes, *cut_off]),
            position=position,
            turn=turn,
            notes=tuple(notes),
            terminal=arrived.pane.terminal,
            on_screen=arrived.note,
        )

    def _continue_later(self, at: float, arrived: Arrived) -> str:
        resets = f"its usage limit resets at {time_of_day(at)}"
        if Ability.TYPE not in arrived.pane.abilities:
            return f"{resets}, so it was not continued"
        self.machine.ledger.note_wish_to_continue(self._record.id, at)
        return f"{resets}, and the tray continues it then"
