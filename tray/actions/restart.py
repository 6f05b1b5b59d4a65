"""These actions end a session's process, and resume its conversation in the same pane.

The checks and the end of the process are in `ending.py`, and the start is in `launch/start.py`.
"""

import contextlib
import os
from collections.abc import Sequence
from typing import ClassVar

from tray.actions.action import AnyTask, Effect, SessionAction
from tray.actions.ending import EndingTask
from tray.actions.launch.pane import PaneMaker
from tray.actions.launch.places import wait_for_restart_places
from tray.actions.launch.plan import Plan, StartOptions
from tray.actions.launch.start import Start
from tray.actions.reconnect import is_out_of_attempts
from tray.actions.resume import Resume
from tray.base import paths
from tray.base.errors import Failed, NothingToDo, Refused, describe_error
from tray.base.text import one_line
from tray.base.waiting import Cancel
from tray.ledger import private_values
from tray.ledger.last_state import LastState, last_state_of
from tray.ledger.launch import Launch
from tray.ledger.lost_flags import with_former_launch
from tray.ledger.states import Purpose
from tray.model import AnySession, Colour, Session, Snapshot, Verdict, targets
from tray.model.planned import can_be_ended
from tray.scanning.machine import Machine
from tray.terminal import Ability


class Restart(SessionAction):
    """Restart the named sessions, or those that are locked out and the servers that have died."""

    name = "restart"
    label = "Restart"
    past_tense = "restarted"
    cli_flags: ClassVar[tuple[str, ...]] = ("--apply",)
    needs_whole_scan = True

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


class RestartHealthy(Restart):
    """Restart a session that has no problem, as after a change to its MCP servers."""

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session is green, and is of a kind that claude-tray can end."""
        if not isinstance(session, Session) or Restart.is_offered(session):
            return False
        return session.colour is Colour.GREEN and can_be_ended(session)

    @classmethod
    def is_still_offered(cls, session: AnySession) -> bool:
        """Return True for any running session: a problem that came up since is no obstacle."""
        return targets.is_running(session)


class RestartOne(EndingTask):
    """End one running session, and start it again as it is."""

    purpose = Purpose.RESTART
    action: Restart

    def __init__(self, action: Restart, session: Session) -> None:
        super().__init__(
            action, session, options=action.options, may_interrupt=action.may_interrupt
        )

    @property
    def force_advice(self) -> str | None:
        """The advice to run the same restart again, with `--force`."""
        words = [paths.APP, "restart", targets.short_target_of(self.session), "--force"]
        words += self.action.cli_flags
        if self.action.options.fresh_environment:
            words.append("--fresh-environment")
        if self.action.options.through_launcher:
            words.append("--through-launcher")
        return f"To restart it anyway, run `{' '.join(words)}`."

    def check(self) -> None:
        """Set `plan`. Raises Refused if something would be lost, or it could not come back whole.

        It also refuses if ending the session would let a parent program run its next step.
        """
        self._check_nothing_is_lost(self.session.restart_refusal)
        self.plan = self._plan_from_the_store()
        self._check_no_parent_would_go_on(runs_its_launcher_again=self.plan.through_launcher)

    def preview(self) -> str:
        return f"would be restarted {self.plan.describe(self.session.position or '')}"

    def prepare(self) -> None:
        """Plan again with the private values, and try a hidden shell to see that a start can work.

        Raises Refused if it cannot. Otherwise the private values are saved to the keyring.
        """
        self.plan = self._plan_with(self._whole_launch())
        self._check_a_new_shell_could_start_it(known_variables=os.environ)
        self.machine.keyring.sync_now()  # for Resume, in case the restart does not finish

    def run(self) -> Effect:
        """End the session's process, start its conversation again, and wait until that is up.

        Raises Refused if the session was left alone, and Failed if it did not end or come back.
        """
        # A pane whose command is Claude Code itself would close with it.
        with self.machine.terminals.for_pane(self._pane).kept_open(self._pane):
            self._check_once_more()
            if self._record.id:
                self.machine.ledger.claim_start_attempt(self._record)
            self._end_the_session(runs_its_launcher_again=self.plan.through_launcher)
            return self._start_it_again()

    def record_failure(self, error: Exception) -> None:
        """Record the session as crashed if it was ended, and else that its restart is given up."""
        if self._has_ended:
            self.machine.ledger.note_failed_restart(self._record, describe_error(error))
        else:
            self.machine.ledger.note_restart_given_up(self._record.id)

    def _whole_launch(self) -> Launch:
        """Read the launch with its private values from the running process, or raise Refused."""
        launch = private_values.read_running_launch(self._record, self.machine.clock)
        if launch is None:
            raise Refused("its flags and variables cannot be read from its process")
        if launch.limits.umask is None:  # on macOS only the hook has seen the limits
            return launch._replace(limits=self._record.launch.limits)
        return launch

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
            message="; ".join(["restarted", *notes]),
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
            raise NothingToDo("it already runs with its flags")
        return RestartOneWithItsFlags(self, session)


class RestartOneWithItsFlags(RestartOne):
    """Restart one session with the launch that it had before its terminal resumed it."""

    def __init__(self, action: Restart, session: Session) -> None:
        super().__init__(action, session)
        self._resumed_at = self._record.run.started_at
        # If the restart fails, Resume then brings back the former launch too.
        self._record = with_former_launch(self._record)

    def run(self) -> Effect:
        """Restart the session, then scan and save, and clear its "flags lost" in the ledger."""
        effect = super().run()
        self.machine.scan_and_save()  # records the new process, whose "flags lost" is then cleared
        self.machine.ledger.forget_lost_flags(self._record.id)
        return effect

    def _plan_from_the_store(self) -> Plan:
        """Return the plan that the former launch gives. No process has its private values."""
        return self._plan_with(self._record.launch)

    def _whole_launch(self) -> Launch:
        """Fetch the former launch's private values from the keyring, and return it with them."""
        return self.action.resume.shared.keyring.with_private_values(self._record.launch)

    def _last_state_with(self, launch: Launch) -> LastState:
        """Return the conversation's last state from before its terminal resumed it."""
        # The present process started without the flags, so its mode and model are only defaults.
        return last_state_of(self._record, launch, until=self._resumed_at)
