"""This module has the steps that Restart, Update and Park share, up to the end of the process.

Nothing is ended until it is known that the session can come back whole. Whatever was to run after
Claude Code, in a script or on the same command line, is not set off.
"""

import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from typing import ClassVar

from tray.actions.action import AnyAction, Task
from tray.actions.launch import plan, start
from tray.actions.launch.plan import Plan, StartOptions
from tray.base import processes, waiting
from tray.base.errors import Failed, NotNow, Refused
from tray.base.processes import Process, shells
from tray.claude import commands
from tray.claude.session_files import is_in_background
from tray.judge.safety import refusal_to_end, refusal_to_type
from tray.ledger import launchers, new_record
from tray.ledger.held_back import UserChoices
from tray.ledger.last_state import LastState, last_state_of
from tray.ledger.launch import Launch
from tray.ledger.new_record import RunningProcess
from tray.ledger.record import Record
from tray.ledger.states import Purpose
from tray.model import Observation, Session
from tray.model.hints import OPEN_TWICE_ADVICE, RESTART_BY_HAND_ADVICE
from tray.terminal import Pane
from tray.terminal.first_job.job import environment_of_a_new_shell

EXIT_SECONDS = 10
_SIGTERM_TRIES = 5


class EndingTask(Task[Session]):
    """The base of the tasks that end a running session, which is to come back now or later."""

    needs_pane_lock = True
    purpose: ClassVar[Purpose]
    plan: Plan  # how it comes back; set by `check`, and `prepare` adds the private values

    def __init__(
        self,
        action: AnyAction,
        session: Session,
        *,
        options: StartOptions | None = None,
        may_interrupt: bool = False,
    ) -> None:
        """Find the session's pane, process and record. Raises Refused if it lacks any of them.

        With `may_interrupt`, the session is ended even if that loses work or a draft.
        """
        super().__init__(action, session)
        if session.observation is None:
            raise Refused(session.evidence)
        if session.also_open_in:
            raise Refused(
                f"its conversation is also open in {session.also_open_in}", advice=OPEN_TWICE_ADVICE
            )
        self._options = options or StartOptions()
        self._may_interrupt = may_interrupt
        self._seen = session.observation
        self._pane = _readable_pane(self._seen)
        process = processes.by_key(self._seen.key)
        if process is None:
            raise Refused("it ended a moment ago")
        self._process = process
        self._record = self._record_of(process)
        self._has_ended = False

    @property
    def force_advice(self) -> str | None:
        """The advice for a refusal that `--force` would lift, or None if there is no such flag."""
        return None

    def _check_nothing_is_lost(self, refusal: object) -> None:
        """Raise NotNow with this reason why ending the session would lose something, if any."""
        if refusal and not self._may_interrupt:
            raise NotNow(
                str(refusal), advice=self.force_advice or "Try again when that has passed."
            )

    def _plan_from_the_store(self) -> Plan:
        """Return the plan that the stored launch gives, as if its private values were at hand.

        Raises Refused if the session could not come back whole.
        """
        return self._plan_with(self._record.launch._replace(in_keyring=True))

    def _plan_with(self, launch: Launch) -> Plan:
        """Return the plan for starting the session with this launch. Raises Refused or HeldBack."""
        choices = UserChoices(
            is_named=True, approved_launchers=self.machine.ledger.approved_launchers()
        )
        planned = plan.plan_for(self._last_state_with(launch), choices, self._options)
        if self._record.id:
            return planned
        return planned._replace(selectors=commands.selectors_in(self._seen.invocation))

    def _last_state_with(self, launch: Launch) -> LastState:
        """Return this launch with the conversation's last mode, model and name laid over it."""
        return last_state_of(self._record, launch)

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
            raise Refused("claude-tray has no record from which to bring it back")
        return stored

    def _check_no_parent_would_go_on(self, *, runs_its_launcher_again: bool) -> None:
        """Raise Refused if a parent program would run its next step once the session ends.

        This passes with `may_interrupt`, or if that program is a launcher that is to run again.
        """
        name = _parent_that_would_go_on(self._process, self._pane)
        if name and not (self._may_interrupt or runs_its_launcher_again):
            raise Refused(
                f"it runs under {name}, which would run its next step once the session has ended",
                advice=self.force_advice or RESTART_BY_HAND_ADVICE,
            )

    def _check_a_new_shell_could_start_it(self, known_variables: Mapping[str, str]) -> None:
        """Start a hidden shell, and raise Refused unless `plan` would work in it.

        It would not if that shell hangs, finds no `claude`, or leaves a private variable lacking.
        Such a variable may be taken from `known_variables`.
        """
        pane_start = self.machine.terminals.for_pane(self._pane).pane_start(self._pane.socket)
        shell_variables = environment_of_a_new_shell(
            pane_start, self.plan.folder, seconds=start.SHELL_SECONDS, cancel=self.cancel
        )
        if shell_variables is None:
            raise Refused(
                "a new shell does not finish starting",
                advice="Check whether your shell's start-up files ask for input.",
            )

        restored = start.variables_for(
            self.plan,
            shell_variables,
            known_variables=known_variables,
            pane_start=pane_start,
            cancel=self.cancel,
        )
        start.check_nothing_is_lacking(self.plan, restored)
        self.plan.command(restored.variables)  # raises Refused if that shell finds no `claude`

    def _check_once_more(self) -> None:
        """Observe the session a last time, and raise Refused if it may no longer be ended.

        That is also so if it has been used since `plan` was made, which would then be out of date.
        """
        seen = self.machine.live_session(self._seen).observe()
        _readable_pane(seen)
        self._check_nothing_is_lost(refusal_to_end(seen))
        if seen.file and seen.file.session_id != self._record.id:
            raise Refused("it switched to another conversation")

        if _mode_on_screen(seen) not in (None, _mode_on_screen(self._seen)):
            raise NotNow("its mode was changed a moment ago")
        if _last_use_of(seen) != _last_use_of(self._seen):
            self._check_nothing_is_lost("it was used a moment ago")

    def _end_the_session(self, *, runs_its_launcher_again: bool) -> None:
        """End the session's process, after noting the purpose in the ledger.

        Its shell is interrupted first, so that the rest of the command line does not run. Its
        launchers are killed, or waited for if they are to be run again. Raises Failed if the
        process does not end.
        """
        if self._record.id:
            self.machine.ledger.note_intent_to_end(self._record.id, self.purpose)

        parents = _programs_above(self._process, self._pane)
        outermost = parents[-1] if parents else self._process
        _drop_the_rest_of_the_command_line(outermost)
        killed_launchers = []
        if not runs_its_launcher_again:
            killed_launchers = _kill_launchers(parents, self._process)
        if not _terminate(self._process, may_kill=self._may_interrupt):
            raise self._still_runs_error(killed_launchers)
        if runs_its_launcher_again:  # its next run may need the same port
            _wait_until_gone(parents, EXIT_SECONDS)
        self._has_ended = True

    def _still_runs_error(self, killed_launchers: Sequence[str]) -> Failed:
        """Return the error for a process that did not end, with the launchers that did."""
        last_signal = "SIGKILL" if self._may_interrupt else "SIGTERM"
        parts = [f"it was still running {EXIT_SECONDS} s after {last_signal}"]
        parts += [f"its launcher {name} has been ended" for name in killed_launchers]
        advice = None if self._may_interrupt else self.force_advice
        return Failed("; ".join(parts), advice=advice)


def _readable_pane(seen: Observation) -> Pane:
    """Return the session's pane, or raise Refused if the session cannot be seen in one.

    The error is NotNow if the pane only cannot be read at present.
    """
    if seen.process == "gone":
        raise Refused("it ended a moment ago")
    if seen.blind:
        raise NotNow(refusal_to_type(seen))
    if seen.pane is None or is_in_background(seen.file):
        raise Refused(refusal_to_type(seen))
    return seen.pane


def _mode_on_screen(seen: Observation) -> str | None:
    return seen.screen.mode if seen.screen else None


def _last_use_of(seen: Observation) -> object:
    """Return a value that changes with each turn and each slash command of the session."""
    return seen.file.status_at if seen.file else 0, seen.transcript.exchange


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
    # On rare occasions Claude Code runs on after a SIGTERM. Another does not disturb its exit.
    for _ in range(_SIGTERM_TRIES):
        _send_signal(session, signal.SIGTERM)
        _send_signal(session, signal.SIGCONT)  # in case it is suspended
        if _wait_until_gone([session], EXIT_SECONDS / _SIGTERM_TRIES):
            return True
    if not may_kill:
        return False
    _send_signal(session, signal.SIGKILL)
    return _wait_until_gone([session], EXIT_SECONDS)


def _wait_until_gone(ending: Sequence[Process], seconds: float) -> bool:
    """Wait up to `seconds` for these processes to end, and return True if they all have."""

    def are_gone() -> bool:
        return not any(processes.by_key(process.key) for process in ending)

    return bool(waiting.poll(are_gone, seconds))


def _send_signal(process: Process, number: signal.Signals) -> None:
    """Send a signal, unless the process has ended and its pid may be another's."""
    with contextlib.suppress(ProcessLookupError):
        if processes.by_key(process.key):
            os.kill(process.pid, number)
