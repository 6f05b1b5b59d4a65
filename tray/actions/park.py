"""These actions park idle sessions: they end them to free their memory, and keep them to resume.

The checks and the end of the process are in `ending.py`. Resume and Show bring a session back.
"""

import contextlib
from collections.abc import Sequence
from typing import ClassVar

from tray.actions.action import AnyTask, Effect, SessionAction, not_running_error
from tray.actions.ending import EndingTask
from tray.actions.launch.pane import start_shell_if_dead
from tray.base import locks
from tray.base.errors import NothingToDo, StoreError
from tray.base.text import format_bytes
from tray.ledger.private_values import KeyringReader
from tray.ledger.states import Purpose
from tray.model import AnySession, Link, Session, Snapshot, planned, targets
from tray.scanning.memory_use import memory_of

_OFF_THE_PHONE = "Remote Control is off until it is resumed"


class Park(SessionAction):
    """Park the named sessions, or all the idle ones that have no Remote Control."""

    name = "park"
    label = "Park"
    past_tense = "parked"
    cli_flags: ClassVar[tuple[str, ...]] = ("--apply",)
    has_button = False
    needs_whole_scan = True

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session is idle, and is of a kind that claude-tray can end."""
        if not isinstance(session, Session):
            return False
        return planned.can_be_ended(session) and not planned.reason_to_wait(session)

    def default_sessions(self, snapshot: Snapshot) -> Sequence[Session]:
        return [session for session in snapshot.sessions if planned.is_idle_enough_to_park(session)]

    def find(self, target: str, snapshot: Snapshot) -> Session:
        """Return the session that a TARGET means. Raises NothingToDo if that is parked already."""
        groups: tuple[Sequence[AnySession], ...] = (snapshot.sessions, snapshot.parked)
        session = targets.resolve(target, snapshot, *groups)
        if not isinstance(session, Session):
            raise NothingToDo(f"{session.label} is already parked")
        return session

    def run_context(self) -> contextlib.AbstractContextManager[None]:
        """Hold the launch lock, so that nothing resumes a session before it is stored as parked."""
        return locks.launch_lock(self.cancel)

    def task_for(self, session: Session) -> AnyTask:
        """Return the task that parks the session. Raises Refused if it does not run."""
        if not targets.is_running(session):
            raise not_running_error(session)
        return ParkOne(self, session)


class ParkIdle(Park):
    """Park the sessions that "Park idle sessions" has counted, if they still count."""

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session is idle and well, and has no Remote Control."""
        return isinstance(session, Session) and planned.is_idle_enough_to_park(session)


class ParkOne(EndingTask):
    """End one idle session, and keep its record as parked."""

    purpose = Purpose.PARK

    def check(self) -> None:
        """Set `plan`. Raises Refused if something would be lost, or it could not come back whole.

        It also refuses if ending the session would let a parent program run its next step.
        """
        self._check_nothing_is_lost(planned.reason_to_wait(self.session))
        self.plan = self._plan_from_the_store()
        self._check_no_parent_would_go_on(runs_its_launcher_again=self.plan.through_launcher)

    def preview(self) -> str:
        return "; ".join([f"would be parked{self._memory_text()}", *self._notes()])

    def prepare(self) -> None:
        """Save the private values, and raise Refused unless a later Resume could start the session.

        Unlike in a restart, no value passes from the old process to the new one. So this plans from
        what the keyring gives back, and does not count on the variables of this very command.
        """
        self.machine.keyring.sync_now()
        stored = self.machine.ledger.records().get(self._record.id, self._record)
        self._record = self._record.with_launch(
            in_keyring=stored.launch.in_keyring, stored_in_clear=stored.launch.stored_in_clear
        )
        launch = KeyringReader(self.cancel).with_private_values(self._record.launch)
        self.plan = self._plan_with(launch)
        self._check_a_new_shell_could_start_it(known_variables={})

    def run(self) -> Effect:
        """End the session's process, store it as parked, and leave a shell in its pane.

        Raises Refused if the session was left alone, and Failed if it did not end.
        """
        memory_text = self._memory_text()
        terminals = self.machine.terminals
        # A pane whose command is Claude Code itself would close with it.
        with terminals.for_pane(self._pane).kept_open(self._pane):
            self._check_once_more()
            self._end_the_session(runs_its_launcher_again=self.plan.through_launcher)
            with contextlib.suppress(StoreError):  # the next scan then finds it to be parked
                self.machine.ledger.note_parked(self._record)
            start_shell_if_dead(terminals, self._pane, folder=self.plan.folder)
        notes = self._notes()
        return Effect("; ".join([f"parked{memory_text}", *notes]), notes=notes)

    def _memory_text(self) -> str:
        """Measure the session, and return words such as ", freeing 212 MB", or "" if it fails."""
        size = memory_of([self._process.pid])[self._process.pid]
        return f", freeing {format_bytes(size)}" if size else ""

    def _notes(self) -> tuple[str, ...]:
        """Return what the user should know about parking this session."""
        return () if self.session.link is Link.OFF else (_OFF_THE_PHONE,)
