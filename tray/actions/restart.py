"""Ending a session's process, and resuming its conversation in the same pane.

Ending a session without setting off whatever was to run after it.
"""

import contextlib
import os
import signal
from collections.abc import Iterator, Sequence
from typing import ClassVar

from tray.actions import keystrokes
from tray.actions.action import Action, Effect, Task
from tray.actions.launch import plan, start
from tray.actions.launch.pane import PaneMaker, places_once_ended
from tray.actions.launch.plan import Options, Plan
from tray.actions.launch.start import Start
from tray.actions.reconnect import is_out_of_attempts
from tray.actions.resume import Resume
from tray.base import processes, waiting
from tray.base.errors import Failed, NothingToDo, Refused, reason
from tray.base.processes import Process, shells
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.claude import commands
from tray.claude.session_files import has_background_shell, is_in_background
from tray.judge.safety import refusal_to_end, refusal_to_type
from tray.ledger import held_back, launchers, new_record, private_values
from tray.ledger.held_back import LastState, Wishes, last_state_of
from tray.ledger.launch import Launch
from tray.ledger.new_record import Running
from tray.ledger.record import Record
from tray.model import AnySession, Observation, Session, Snapshot, Verdict, targets
from tray.scanning.machine import Machine
from tray.terminal import Ability, Pane
from tray.terminal.first_job.job import environment_of_a_new_shell

EXIT_SECONDS = 10


class Restart(Action[Session]):
    name, label, past_tense = "restart", "Restart", "restarted"
    cli_flags: ClassVar[tuple[str, ...]] = ("--apply",)

    def __init__(
        self, machine: Machine, cancel: Cancel | None = None, options: Options | None = None
    ) -> None:
        """Here `force` ends a session that is not idle. It never starts one that is held back."""
        super().__init__(machine, cancel)
        options = options or Options()
        self.may_interrupt, self.options = options.force, options._replace(force=False)
        self.resume = Resume(machine, self.cancel, self.options)

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        if not isinstance(subject, Session):
            return False
        can_be_seen = subject.can(Ability.CAPTURE)
        needs_it = (subject.verdict is Verdict.LOCKED_OUT or subject.stuck) and can_be_seen
        is_dead_server = subject.verdict is Verdict.SERVER_MODE and not subject.held_back
        return needs_it or is_dead_server or is_out_of_attempts(subject)

    def run_context(self) -> contextlib.AbstractContextManager[None]:
        return self.resume.run_context()

    def default_sessions(self, now: Snapshot) -> Sequence[Session]:
        return [s for s in now.sessions if s.verdict in (Verdict.LOCKED_OUT, Verdict.SERVER_MODE)]

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def task_for(self, subject: Session) -> Task:
        if not targets.is_running(subject):
            return self.resume.task_for(subject)
        return RestartOne(self, subject)


class RestartWithItsFlags(Restart):
    """Restart a session as it ran before its terminal resumed it."""

    label, cli_flags = "Restart with its flags", ("--apply", "--with-its-flags")
    label_for_all = "Restart with their flags"

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        if not isinstance(subject, Session) or subject.also_open_in:
            return False
        return bool(subject.lacks) and subject.can(Ability.CAPTURE)

    def default_sessions(self, now: Snapshot) -> Sequence[Session]:
        return [session for session in now.sessions if session.lacks]

    def task_for(self, subject: Session) -> Task:
        if not targets.is_running(subject):
            return self.resume.task_for(subject)
        if not subject.lacks:
            raise NothingToDo("it lacks nothing that it had")
        return RestartOneAsItWas(self, subject)


class RestartOne(Task):
    """End one running session, and start it again as it is."""

    plan: Plan  # from `guard` on; with its private values from `prepare` on

    def __init__(self, action: Restart, subject: Session) -> None:
        super().__init__(action)
        if subject.observation is None:
            raise Refused(subject.evidence)
        self._restart, self._subject, self._seen = action, subject, subject.observation
        self._has_ended = False
        if subject.also_open_in:
            raise Refused(f"its conversation is also open in {subject.also_open_in}")
        self._pane = self._check_it_may_end(self._seen)
        process = processes.by_key(self._seen.key)
        if process is None:
            raise Refused("it ended a moment ago")
        self._process, self._record = process, self._record_of(process)

    def guard(self) -> None:
        # Its process is still there to read, so nothing private will be lacking.
        self.plan = self._plan_with(self._record.launch._replace(in_keyring=True))
        self._check_its_launchers()

    def preview(self) -> str:
        return f"would be restarted {self.plan.described(self._subject.position or '')}"

    def prepare(self) -> None:
        """Nothing is ended until a new shell has been seen to get as far as starting it."""
        self.plan = self._plan_with(self._whole_launch())
        pane_start = self.machine.terminals.of(self._pane).pane_start(self._pane.socket)
        shell = environment_of_a_new_shell(
            pane_start, self.plan.folder, start.SHELL_SECONDS, self.cancel
        )
        if shell is None:
            raise Refused("a new shell does not finish starting, and may be waiting for input")
        restored = start.variables_for(self.plan, shell, pane_start, self.cancel)
        start.check_nothing_is_lacking(self.plan, restored)
        self.plan.command(restored.variables)
        self.machine.keyring.now()  # for Resume, in case the restart does not finish

    @contextlib.contextmanager
    def hold(self) -> Iterator[None]:
        # A pane whose command is Claude Code itself would close with it.
        kept_open = self.machine.terminals.of(self._pane).kept_open(self._pane)
        with keystrokes.pane_lock(self._subject, self.cancel), kept_open:
            yield

    def run(self) -> Effect:
        self._look_once_more()
        self._end_it()
        uncancelled = Cancel()  # it is too late for that
        pane_maker = PaneMaker(self.machine.terminals.with_long_timeouts(uncancelled))
        try:
            places = places_once_ended(self.machine.terminals, self._pane, self._record)
            with Start(self.machine, uncancelled, self.plan, pane_maker) as starting:
                arrived = starting.all_at_once(places)
        except Refused as error:
            raise Failed(str(error)) from None
        if self.plan.options.through_launcher:
            self.machine.ledger.note_approved_launcher(self._record)
        position, notes = plain(arrived.pane.position), starting.plan.notes
        message = "; ".join([f"restarted in {position}", *notes])
        return Effect(message, position, notes=notes, on_screen=arrived.note)

    def went_wrong(self, error: Exception) -> None:
        if self._has_ended:
            self.machine.ledger.note_failed_restart(self._record, reason(error))
        else:
            self.machine.ledger.note_restart(self._record.id, is_under_way=False)

    def _record_of(self, process: Process) -> Record:
        """At a start-up dialog there is no conversation yet, and only a command line."""
        seen = self._seen
        if self._subject.id is None and seen.invocation.lead is None:
            running = Running(
                process, seen.invocation, seen.home, self._pane.server, seen.terminal_program
            )
            fresh = new_record.first_record("", running, self.machine.clock)
            fresh = fresh._replace(mode=fresh.mode._replace(is_current=True))
            return new_record.with_saved_pane(fresh, self._pane)
        record = self.machine.ledger.records().get(self._subject.id or "")
        if record is None or record.run.process != seen.key:
            raise Refused("it has no conversation of its own, or that is open twice")
        return record

    def _whole_launch(self) -> Launch:
        launch = private_values.as_it_runs(self._record, self.machine.clock)
        if launch is None:
            raise Refused("its flags and variables cannot be read from its process")
        is_readable = launch.limits.umask is not None  # on macOS only the hook has seen them
        return launch if is_readable else launch._replace(limits=self._record.launch.limits)

    def _comeback_with(self, launch: Launch) -> LastState:
        return last_state_of(self._record, launch)

    def _plan_with(self, launch: Launch) -> Plan:
        wishes = Wishes(is_named=True, approved_launchers=self.machine.ledger.approved_launchers())
        planned = plan.plan_for(self._comeback_with(launch), wishes, self._restart.options)
        if self._record.id:
            return planned
        return planned._replace(selectors=commands.selectors_in(self._seen.invocation))

    def _check_it_may_end(self, seen: Observation) -> Pane:
        if seen.process == "gone":
            raise Refused("it ended a moment ago")
        if seen.pane is None or seen.blind or is_in_background(seen.file):
            raise Refused(refusal_to_type(seen))
        if not self._restart.may_interrupt and (at_stake := _at_stake(seen)):
            raise Refused(f"{at_stake}; --force restarts it anyway")
        return seen.pane

    def _check_its_launchers(self) -> None:
        name = _program_that_would_go_on(self._process, self._pane)
        if name and not (self._restart.may_interrupt or self.plan.through_launcher):
            raise Refused(
                f"it runs under {name}, which would go on to whatever follows Claude Code; "
                "--force restarts it anyway"
            )

    def _look_once_more(self) -> None:
        seen = self.machine.live_session(self._seen).observe()
        self._check_it_may_end(seen)
        if seen.file and seen.file.session_id != self._record.id:
            raise Refused("it switched to another conversation")

    def _end_it(self) -> None:
        if self._record.id:
            self.machine.ledger.spend_launch(self._record)
            self.machine.ledger.note_restart(self._record.id, is_under_way=True)
        _end_process(
            self._process,
            self._pane,
            may_kill=self._restart.may_interrupt,
            lets_its_launcher_finish=self.plan.through_launcher,
        )
        self._has_ended = True


class RestartOneAsItWas(RestartOne):
    """Restart one session with the launch that it had before its terminal resumed it."""

    def guard(self) -> None:
        self._resumed_at = self._record.run.started_at
        # If the restart fails, Resume then brings back the former launch too.
        self._record = held_back.as_it_was(self._record)
        self.plan = self._plan_with(self._record.launch)
        self._check_its_launchers()

    def run(self) -> Effect:
        seen = super().run()
        self.machine.scan_and_save()
        self.machine.ledger.note_as_wanted(self._record.id)
        return seen

    def _whole_launch(self) -> Launch:
        return self._restart.resume.shared.keyring.whole(self._record.launch)

    def _comeback_with(self, launch: Launch) -> LastState:
        """What the present process has chosen by default counts for nothing."""
        return last_state_of(self._record, launch, until=self._resumed_at)


def _at_stake(seen: Observation) -> str | None:
    if has_background_shell(seen.file):
        return "a shell that it started still runs in the background, and would end with it"
    refusal = refusal_to_end(seen)
    return refusal and str(refusal)


def _program_that_would_go_on(session: Process, pane: Pane) -> str | None:
    """Return the name of a parent that is not ours to end, such as an editor with unsaved work."""
    users = filter(launchers.is_the_users, _programs_above(session, pane))
    other = next((one for one in users if not launchers.only_launches(one, session)), None)
    return launchers.name_of(processes.argv(other.pid)) if other else None


def _end_process(
    session: Process, pane: Pane, *, may_kill: bool, lets_its_launcher_finish: bool
) -> None:
    """End the session with SIGTERM. Raises Failed if it stays, unless it `may_kill` it then."""
    above = _programs_above(session, pane)
    _drop_the_rest_of_the_line([session, *above][-1])
    if not lets_its_launcher_finish:
        # Outermost first, and with the one signal on which a script runs no trap.
        for program in reversed(above):
            if launchers.is_the_users(program) and launchers.only_launches(program, session):
                _send(program, signal.SIGKILL)
    for number in [signal.SIGTERM, signal.SIGKILL] if may_kill else [signal.SIGTERM]:
        _send(session, number)
        _send(session, signal.SIGCONT)
        if waiting.poll(lambda: not processes.by_key(session.key), EXIT_SECONDS):
            break
    else:
        raise Failed(f"it had not left {EXIT_SECONDS} s after SIGTERM; --force kills it")
    if lets_its_launcher_finish:  # its next run may need the same port
        waiting.poll(lambda: not any(processes.by_key(one.key) for one in above), EXIT_SECONDS)


def _programs_above(session: Process, pane: Pane) -> list[Process]:
    return launchers.programs_above(session, new_record.origin_of(session, pane.server))


def _drop_the_rest_of_the_line(job: Process) -> None:
    """Keep the shell from running the rest of `claude; git clean -fd`, as Ctrl+C would."""
    shell = processes.by_pid(job.parent)
    if shell and shells.is_interactive_shell(processes.argv(shell.pid)):
        is_at_its_prompt = processes.foreground_group(shell) == shell.group
        if not is_at_its_prompt:
            _send(shell, signal.SIGINT)


def _send(process: Process, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        if processes.by_key(process.key):
            os.kill(process.pid, number)
