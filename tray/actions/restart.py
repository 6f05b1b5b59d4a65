"""These actions end a session's process, and resume its conversation in the same pane.

Nothing is ended until it is known that the session can come back whole. Whatever was to run after
Claude Code, in a script or on the same command line, is not set off.
"""

import contextlib
import os
import signal
from collections.abc import Sequence
from typing import ClassVar

from tray.actions.action import AnyTask, Effect, SessionAction, Task
from tray.actions.launch import plan, start
from tray.actions.launch.pane import PaneMaker, wait_for_restart_places
from tray.actions.launch.plan import Plan, StartOptions
from tray.actions.launch.start import Start
from tray.actions.reconnect import is_out_of_attempts
from tray.actions.resume import Resume
from tray.base import processes, waiting
from tray.base.errors import Failed, NothingToDo, Refused, describe_error
from tray.base.processes import Process, shells
from tray.base.text import one_line
from tray.base.waiting import Cancel
from tray.claude import commands
from tray.claude.session_files import has_background_shell, is_in_background
from tray.judge.safety import refusal_to_end, refusal_to_type
from tray.ledger import launchers, new_record, private_values
from tray.ledger.held_back import UserChoices
from tray.ledger.last_state import LastState, last_state_of
from tray.ledger.launch import Launch
from tray.ledger.lost_flags import with_former_launch
from tray.ledger.new_record import RunningProcess
from tray.ledger.record import Record
from tray.model import AnySession, Observation, Session, Snapshot, Verdict, targets
from tray.scanning.machine import Machine
from tray.terminal import Ability, Pane
from tray.terminal.first_job.job import environment_of_a_new_shell

EXIT_SECONDS = 10


class Restart(SessionAction):
    """Restart the named sessions, or those that are locked out and the servers that have died."""

    name = "restart"
    label = "Restart"
    past_tense = "restarted"
    cli_flags: ClassVar[tuple[str, ...]] = ("--apply",)
    starts_claude = True

    def __init__(
        self, machine: Machine, cancel: Cancel | None = None, options: StartOptions | None = None
    ) -> None:
        super().__init__(machine, cancel)
        options = options or StartOptions()
        # Here `force` ends a session that is not idle. It never starts one that is held back.
        self.may_interrupt = options.force
        self.options = options._replace(force=False)
        self.resume = Resume(machine, self.cancel, self.options)  # for those that have crashed

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session needs a new process to get Remote Control back.

        That is one that is locked out or stuck, in a terminal whose screen can be read; one that is
        out of attempts; or a dead Remote Control server that is not held back.
        """
        if not isinstance(session, Session):
            return False
        needs_a_new_process = session.verdict is Verdict.LOCKED_OUT or session.stuck
        if needs_a_new_process and session.can(Ability.CAPTURE):
            return True
        is_a_dead_server = session.verdict is Verdict.SERVER_MODE and not session.held_back
        return is_a_dead_server or is_out_of_attempts(session)

    def default_sessions(self, snapshot: Snapshot) -> Sequence[Session]:
        """Return the sessions that are locked out, and the dead Remote Control servers."""
        verdicts = (Verdict.LOCKED_OUT, Verdict.SERVER_MODE)
        return [session for session in snapshot.sessions if session.verdict in verdicts]

    def run_context(self) -> contextlib.AbstractContextManager[None]:
        """Return Resume's context, which holds the launch lock and cleans up after the run."""
        return self.resume.run_context()

    def task_for(self, session: Session) -> AnyTask:
        """Return a task that restarts a running session, or one that resumes a crashed session.

        Raises Refused if a running session may not be ended.
        """
        if not targets.is_running(session):
            return self.resume.task_for(session)
        return RestartOne(self, session)


class RestartOne(Task[Session]):
    """End one running session, and start it again as it is."""

    needs_pane_lock = True
    action: Restart
    plan: Plan  # set by `check`; `prepare` adds the private values

    def __init__(self, action: Restart, session: Session) -> None:
        """Find the session's pane, process and record. Raises Refused if it may not be ended."""
        super().__init__(action, session)
        if session.observation is None:
            raise Refused(session.evidence)
        if session.also_open_in:
            raise Refused(f"its conversation is also open in {session.also_open_in}")
        self._seen = session.observation
        self._pane = self._check_it_may_end(self._seen)
        process = processes.by_key(self._seen.key)
        if process is None:
            raise Refused("it ended a moment ago")
        self._process = process
        self._record = self._record_of(process)
        self._has_ended = False

    def check(self) -> None:
        """Set `plan` from the stored launch. Raises Refused if it could not come back whole.

        It also refuses if ending the session would let a parent program run its next step.
        """
        # Plan as if the keyring had the private values: `prepare` reads them from the process.
        self.plan = self._plan_with(self._record.launch._replace(in_keyring=True))
        self._check_no_parent_would_go_on()

    def preview(self) -> str:
        return f"would be restarted {self.plan.describe(self.session.position or '')}"

    def prepare(self) -> None:
        """Plan again with the private values, and try a hidden shell to see that a start can work.

        Raises Refused if that shell hangs, finds no `claude`, or leaves a private variable lacking.
        Otherwise the private values are saved to the keyring.
        """
        self.plan = self._plan_with(self._whole_launch())
        pane_start = self.machine.terminals.for_pane(self._pane).pane_start(self._pane.socket)
        shell_variables = environment_of_a_new_shell(
            pane_start, self.plan.folder, seconds=start.SHELL_SECONDS, cancel=self.cancel
        )
        if shell_variables is None:
            raise Refused("a new shell does not finish starting, and may be waiting for input")

        restored = start.variables_for(
            self.plan, shell_variables, pane_start=pane_start, cancel=self.cancel
        )
        start.check_nothing_is_lacking(self.plan, restored)
        self.plan.command(restored.variables)  # raises Refused if that shell finds no `claude`
        self.machine.keyring.sync_now()  # for Resume, in case the restart does not finish

    def run(self) -> Effect:
        """End the session's process, start its conversation again, and wait until that is up.

        Raises Refused if the session was left alone, and Failed if it did not end or come back.
        """
        # A pane whose command is Claude Code itself would close with it.
        with self.machine.terminals.for_pane(self._pane).kept_open(self._pane):
            self._check_once_more()
            self._end_the_session()
            return self._start_it_again()

    def record_failure(self, error: Exception) -> None:
        """Record the session as crashed if it was ended; otherwise clear its restart mark."""
        if self._has_ended:
            self.machine.ledger.note_failed_restart(self._record, describe_error(error))
        else:
            self.machine.ledger.note_restart(self._record.id, is_under_way=False)

    def _record_of(self, process: Process) -> Record:
        """Return the session's stored record. Raises Refused if this process has none.

        A session at a start-up dialog has no conversation yet. It gets an unstored record, which is
        built from the process and has the id "".
        """
        seen = self._seen
        if self.session.id is None and seen.invocation.lead is None:
            running = RunningProcess(
                process=process,
                invocation=seen.invocation,
                home=seen.home,
                server=self._pane.server,
                terminal_program=seen.terminal_program,
            )
            record = new_record.record_from_process("", running, self.machine.clock)
            record = record._replace(mode=record.mode._replace(is_current=True))
            return new_record.with_saved_pane(record, self._pane)

        stored = self.machine.ledger.records().get(self.session.id or "")
        if stored is None or stored.run.process != seen.key:
            raise Refused("it has no conversation of its own, or that is open twice")
        return stored

    def _whole_launch(self) -> Launch:
        """Read the launch with its private values from the running process, or raise Refused."""
        launch = private_values.read_running_launch(self._record, self.machine.clock)
        if launch is None:
            raise Refused("its flags and variables cannot be read from its process")
        if launch.limits.umask is None:  # on macOS only the hook has seen the limits
            return launch._replace(limits=self._record.launch.limits)
        return launch

    def _last_state_with(self, launch: Launch) -> LastState:
        """Return this launch with the conversation's last mode, model and name laid over it."""
        return last_state_of(self._record, launch)

    def _plan_with(self, launch: Launch) -> Plan:
        """Return the plan for starting the session with this launch. Raises Refused or HeldBack."""
        choices = UserChoices(
            is_named=True, approved_launchers=self.machine.ledger.approved_launchers()
        )
        planned = plan.plan_for(self._last_state_with(launch), choices, self.action.options)
        if self._record.id:
            return planned
        return planned._replace(selectors=commands.selectors_in(self._seen.invocation))

    def _check_it_may_end(self, seen: Observation) -> Pane:
        """Return the session's pane, or raise Refused if the session may not be ended.

        It must still run, in a pane that can be read, and not in the background. Unless `--force`
        was given, ending it must also lose no work and no draft.
        """
        if seen.process == "gone":
            raise Refused("it ended a moment ago")
        if seen.pane is None or seen.blind or is_in_background(seen.file):
            raise Refused(refusal_to_type(seen))
        if not self.action.may_interrupt and (loss := _what_would_be_lost(seen)):
            raise Refused(f"{loss}; --force restarts it anyway")
        return seen.pane

    def _check_no_parent_would_go_on(self) -> None:
        """Raise Refused if a parent program would run its next step once the session ends.

        This passes with `--force`, or if the session is restarted through its launcher.
        """
        name = _parent_that_would_go_on(self._process, self._pane)
        if name and not (self.action.may_interrupt or self.plan.through_launcher):
            raise Refused(
                f"it runs under {name}, which would go on to whatever follows Claude Code; "
                "--force restarts it anyway"
            )

    def _check_once_more(self) -> None:
        """Observe the session a last time, and raise Refused if it may no longer be ended."""
        seen = self.machine.live_session(self._seen).observe()
        self._check_it_may_end(seen)
        if seen.file and seen.file.session_id != self._record.id:
            raise Refused("it switched to another conversation")

    def _end_the_session(self) -> None:
        """End the session's process, after noting in the ledger that this is a restart.

        Its shell is interrupted first, so that the rest of the command line does not run. Its
        launchers are killed, or waited for if they are to be run again. Raises Refused if it has
        been started too often just now, and Failed if the process does not end.
        """
        if self._record.id:
            self.machine.ledger.claim_start_attempt(self._record)
            self.machine.ledger.note_restart(self._record.id, is_under_way=True)

        parents = _programs_above(self._process, self._pane)
        outermost = parents[-1] if parents else self._process
        _drop_the_rest_of_the_command_line(outermost)
        killed_launchers = []
        if not self.plan.through_launcher:
            killed_launchers = _kill_launchers(parents, self._process)
        if not _terminate(self._process, may_kill=self.action.may_interrupt):
            raise Failed(self._still_runs_message(killed_launchers))
        if self.plan.through_launcher:  # its next run may need the same port
            _wait_until_gone(parents)
        self._has_ended = True

    def _still_runs_message(self, killed_launchers: Sequence[str]) -> str:
        """Return the error for a process that did not end, with the launchers that did."""
        if self.action.may_interrupt:
            parts = [f"it had not left {EXIT_SECONDS} s after SIGKILL"]
        else:
            parts = [f"it had not left {EXIT_SECONDS} s after SIGTERM; --force kills it"]
        parts += [f"its launcher {name} has been ended" for name in killed_launchers]
        return "; ".join(parts)

    def _start_it_again(self) -> Effect:
        """Start the ended session in its own pane or a new window, and wait until it is up.

        This cannot be cancelled, and every refusal is raised as Failed. With `--through-launcher`,
        the launcher is then stored as approved.
        """
        uncancelled = Cancel()  # it is too late to cancel
        terminals = self.machine.terminals
        pane_maker = PaneMaker(terminals.with_long_timeouts(uncancelled))
        try:
            places = wait_for_restart_places(terminals, self._pane, self._record)
            with Start(self.machine, uncancelled, self.plan, pane_maker=pane_maker) as starting:
                arrival = starting.run_all_steps(places)
        except Refused as error:  # Refused would claim that nothing was done
            raise Failed(str(error)) from None

        if self.plan.options.through_launcher:
            self.machine.ledger.note_approved_launcher(self._record)
        position = one_line(arrival.pane.position)
        notes = starting.plan.notes
        return Effect(
            message="; ".join([f"restarted in {position}", *notes]),
            position=position,
            notes=notes,
            screen_note=arrival.screen_note,
        )


class RestartWithItsFlags(Restart):
    """Restart sessions with the flags that they had before their terminal resumed them."""

    label = "Restart with its flags"
    label_for_all = "Restart with their flags"
    cli_flags = ("--apply", "--with-its-flags")

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if it has lost flags, is open only once, and its screen can be read."""
        if not isinstance(session, Session) or session.also_open_in:
            return False
        return bool(session.lacks) and session.can(Ability.CAPTURE)

    def default_sessions(self, snapshot: Snapshot) -> Sequence[Session]:
        return [session for session in snapshot.sessions if session.lacks]

    def task_for(self, session: Session) -> AnyTask:
        """Return a task that restarts a running session, or one that resumes a crashed session.

        Raises NothingToDo if a running session has lost no flags, and Refused if it may not be
        ended.
        """
        if not targets.is_running(session):
            return self.resume.task_for(session)
        if not session.lacks:
            raise NothingToDo("it lacks nothing that it had")
        return RestartOneWithItsFlags(self, session)


class RestartOneWithItsFlags(RestartOne):
    """Restart one session with the launch that it had before its terminal resumed it."""

    def __init__(self, action: Restart, session: Session) -> None:
        super().__init__(action, session)
        self._resumed_at = self._record.run.started_at
        # If the restart fails, Resume then brings back the former launch too.
        self._record = with_former_launch(self._record)

    def check(self) -> None:
        """Set `plan` from the former launch, and raise Refused as `RestartOne.check` does."""
        self.plan = self._plan_with(self._record.launch)
        self._check_no_parent_would_go_on()

    def run(self) -> Effect:
        """Restart the session, then scan and save, and clear its "flags lost" in the ledger."""
        effect = super().run()
        self.machine.scan_and_save()  # records the new process, whose "flags lost" is then cleared
        self.machine.ledger.forget_lost_flags(self._record.id)
        return effect

    def _whole_launch(self) -> Launch:
        """Fetch the former launch's private values from the keyring, and return it with them."""
        return self.action.resume.shared.keyring.with_private_values(self._record.launch)

    def _last_state_with(self, launch: Launch) -> LastState:
        """Return the conversation's last state from before its terminal resumed it."""
        # The present process started without the flags, so its mode and model are only defaults.
        return last_state_of(self._record, launch, until=self._resumed_at)


def _what_would_be_lost(seen: Observation) -> str | None:
    """Return why ending the session would cost the user work or a draft, or None."""
    if has_background_shell(seen.file):
        return "a shell that it started still runs in the background, and would end with it"
    refusal = refusal_to_end(seen)
    return str(refusal) if refusal else None


def _programs_above(session: Process, pane: Pane) -> list[Process]:
    """Return the programs between the session and its shell, the nearest first."""
    return launchers.programs_above(session, new_record.terminal_origin_of(session, pane.server))


def _parent_that_would_go_on(session: Process, pane: Pane) -> str | None:
    """Return the name of the nearest parent that is a user's program and no mere launcher.

    Such a program, say an editor with unsaved work, must not be killed. None if there is none.
    """
    for program in _programs_above(session, pane):
        if launchers.is_user_program(program) and not launchers.is_only_a_launcher(
            program, session
        ):
            return launchers.program_display_name(processes.argv(program.pid))
    return None


def _drop_the_rest_of_the_command_line(job: Process) -> None:
    """Send SIGINT to the shell that waits for `job`, so that it drops its command line.

    This keeps it from running the rest of `claude; git clean -fd`, as Ctrl+C would. Nothing is sent
    if the parent of `job` is no interactive shell, or is at its prompt.
    """
    shell = processes.by_pid(job.parent)
    if shell and shells.is_interactive_shell(processes.argv(shell.pid)):
        is_at_its_prompt = processes.foreground_group(shell) == shell.group
        if not is_at_its_prompt:
            _send_signal(shell, signal.SIGINT)


def _kill_launchers(parents: Sequence[Process], session: Process) -> list[str]:
    """Kill the user's scripts that only wait for the session, and return their names."""
    names = []
    # Outermost first, and with SIGKILL, since a script could trap any other signal.
    for program in reversed(parents):
        if launchers.is_user_program(program) and launchers.is_only_a_launcher(program, session):
            names.append(launchers.program_display_name(processes.argv(program.pid)))
            _send_signal(program, signal.SIGKILL)
    return names


def _terminate(session: Process, *, may_kill: bool) -> bool:
    """Send SIGTERM, wait up to 10 s, and return True if the process has ended.

    With `may_kill`, a process that stays gets SIGKILL and a second wait.
    """
    signals = [signal.SIGTERM, signal.SIGKILL] if may_kill else [signal.SIGTERM]
    for number in signals:
        _send_signal(session, number)
        _send_signal(session, signal.SIGCONT)  # in case it is suspended
        if _wait_until_gone([session]):
            return True
    return False


def _wait_until_gone(ending: Sequence[Process]) -> bool:
    """Wait up to 10 s for these processes to end, and return True if they all have."""

    def are_gone() -> bool:
        return not any(processes.by_key(process.key) for process in ending)

    return bool(waiting.poll(are_gone, EXIT_SECONDS))


def _send_signal(process: Process, number: signal.Signals) -> None:
    """Send a signal, unless the process has ended and its pid may be another's."""
    with contextlib.suppress(ProcessLookupError):
        if processes.by_key(process.key):
            os.kill(process.pid, number)
