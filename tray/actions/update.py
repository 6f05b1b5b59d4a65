"""These actions update sessions: they restart each outdated one as soon as it is idle.

A run first stores all its sessions as pending, and a session is ended only while it still is. So
Cancel, or an update that fails, stops this run and any later one, in whichever process.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from tray.actions.action import AnyTask, Effect, SessionAction, Task, not_running_error
from tray.actions.restart import Restart, RestartOne
from tray.base import waiting
from tray.base.errors import Failed, NothingToDo, NotNow, Refused, StoreError
from tray.base.waiting import Cancel
from tray.claude import releases
from tray.model import Activity, AnySession, Link, Session, Snapshot, planned, targets
from tray.model.hints import RESTART_BY_HAND_ADVICE
from tray.scanning.machine import Machine
from tray.terminal import Ability

LINK_SECONDS = 30  # for Remote Control to come back
_REST_SECONDS = 3  # after a turn, a queued prompt or a report of background work can still follow
_TRIAL_SECONDS = 3  # the first session of a run must stay up this long before the others follow


class Update(Restart):
    """Restart the named outdated sessions, or all of them, each as soon as it is idle."""

    label = "Update"
    past_tense = "updated"
    cli_flags: ClassVar[tuple[str, ...]] = ("--apply", "--outdated")
    has_button = False
    is_settled_by_its_end = True  # another run may have updated it while this one waited its turn

    def __init__(
        self,
        machine: Machine,
        cancel: Cancel | None = None,
        *,
        has_a_tray: Callable[[], bool] = lambda: True,
        outlasts_a_cancel: bool = True,
    ) -> None:
        """Set the run up. `has_a_tray` says whether a tray would update those that have to wait.

        With `outlasts_a_cancel`, as when the tray quits, the sessions not yet tried stay pending.
        """
        super().__init__(machine, cancel)
        self.has_a_tray = has_a_tray
        self.has_updated_one = False
        self.stopped_by: str | None = None  # the label of the session that did not come back
        self._outlasts_a_cancel = outlasts_a_cancel
        self._were_pending: set[str] = set()  # process keys, as of the start of the run
        self._to_forget: set[str] = set()  # the process keys of the run, unless they are kept

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session is outdated, can be ended, and is not pending already."""
        if not isinstance(session, Session) or session.update_pending:
            return False
        return session.outdated and planned.can_be_ended(session)

    @classmethod
    def is_still_offered(cls, session: AnySession) -> bool:
        """Return True for any running session. The run itself has made it pending."""
        return targets.is_running(session)

    def default_sessions(self, snapshot: Snapshot) -> Sequence[Session]:
        return [session for session in snapshot.sessions if session.outdated]

    def sort_key(self, session: Session) -> int:
        """Return 0 for a session that can be updated now, so that it goes first, and else 1."""
        return 1 if session.update_refusal else 0

    @contextlib.contextmanager
    def run_context(self) -> Iterator[None]:
        """Enter Restart's context. Afterwards, leave pending only the sessions that were kept.

        A run that is cancelled also leaves those that were pending before it, or all of them
        with `outlasts_a_cancel`.
        """
        with super().run_context():
            try:
                yield
            finally:
                if self.cancel.is_requested and self._outlasts_a_cancel:
                    self._to_forget.clear()
                elif self.cancel.is_requested:
                    self._to_forget -= self._were_pending
                with contextlib.suppress(StoreError):
                    self.machine.pending_updates.forget(self._to_forget)

    def begin(self, sessions: Sequence[Session]) -> None:
        """Store the outdated ones among the sessions as pending. Raises StoreError."""
        self._were_pending = self.machine.pending_updates.process_keys()
        self._to_forget = {session.key for session in sessions}
        self.machine.pending_updates.remember(self._newly_pending(sessions))

    def task_for(self, session: Session) -> AnyTask:
        """Return the task that updates the session, or raise Refused if there can be none.

        The error is NothingToDo if it is not outdated, and NotNow while its pane cannot be read.
        """
        if not targets.is_running(session):
            raise not_running_error(session)
        if not session.outdated:
            raise NothingToDo("no newer Claude Code is installed for it")
        if session.observation and session.observation.blind:
            raise self.put_off(session.evidence)
        if not session.can(Ability.CAPTURE):
            raise Refused(
                "its screen cannot be read, so unsent text in its prompt could be lost",
                advice=RESTART_BY_HAND_ADVICE,
            )
        return UpdateOne(self, session)

    def put_off(self, reason: str) -> NotNow:
        """Return the error for a session that has to wait, which says if nobody would wait."""
        if self.has_a_tray():
            return NotNow(reason)
        return NotNow(
            f"{reason}, and no tray is running that could update it later",
            advice="Run this command again when the session is idle.",
        )

    def keep_for_later(self, session: Session) -> bool:
        """Leave the session pending after this run if a tray runs, and return True if it is."""
        is_kept = self.has_a_tray() and session.key in self.machine.pending_updates.process_keys()
        if is_kept:
            self._to_forget.discard(session.key)
        return is_kept

    def _newly_pending(self, sessions: Sequence[Session]) -> list[str]:
        """Return the process keys that this run is to store as pending."""
        return [session.key for session in sessions if session.outdated]


class PendingUpdate(Update):
    """Carry out updates that had to wait. A request that was cancelled is not renewed."""

    cli_flags = ("--apply", "--outdated", "--pending")

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if an update of the session is pending."""
        return isinstance(session, Session) and session.update_pending

    def find(self, target: str, snapshot: Snapshot) -> Session:
        """Return the session with this process key. Raises NothingToDo if that has ended."""
        try:
            return super().find(target, snapshot)
        except targets.NoMatch:
            raise NothingToDo("the session has ended, or was updated in the meantime") from None

    def _newly_pending(self, sessions: Sequence[Session]) -> list[str]:
        return []


class UpdateOne(RestartOne):
    """Restart one outdated session, and confirm that it is back whole, on a newer release."""

    action: Update

    @property
    def force_advice(self) -> str | None:
        """None, since an update cannot be forced."""
        return None

    def check(self) -> None:
        """Set `plan`. Raises Refused if the session could not come back whole.

        That is checked even while it is busy, so that a request that can never work is not kept.
        """
        self.plan = self._plan_from_the_store()
        self._check_no_parent_would_go_on(runs_its_launcher_again=self.plan.through_launcher)

    def preview(self) -> str:
        """Return the message of a dry run. Raises NotNow if it has to wait, and no tray runs."""
        description = f"would be updated from {self.session.version}"
        reason = self.session.update_refusal
        if reason is None:
            return f"{description} {self.plan.describe(self.session.position or '')}"
        if not self.action.has_a_tray():
            raise self.action.put_off(reason)
        return f"{description} as soon as possible. For now, {reason}"

    def prepare(self) -> None:
        """Raise NotNow unless the session is idle, let it come to rest, and prepare the restart."""
        self._check_still_wanted()
        if reason := self.session.update_refusal:
            raise self.action.put_off(reason)
        changed_at = self._seen.file.status_at if self._seen.file else 0
        seconds_at_rest = max(self.machine.clock.now() - changed_at, 0)
        time.sleep(max(_REST_SECONDS - seconds_at_rest, 0))
        super().prepare()

    def run(self) -> Effect:
        """Restart the session, and wait until it is back as it was. Raises Failed if it is not."""
        self._check_still_wanted()
        effect = super().run()
        back = self._wait_until_back(effect)
        self.action.has_updated_one = True
        message = "; ".join([f"updated to {back.version}", *effect.notes])
        return effect._replace(message=message)

    def record_failure(self, error: Exception) -> None:
        """Record the failure as Restart does. If it was no mere refusal, call off all updates."""
        super().record_failure(error)
        if self._has_ended or not isinstance(error, Refused | StoreError):
            self.action.stopped_by = self.session.label
            pending_updates = self.machine.pending_updates
            pending_updates.forget(pending_updates.process_keys())

    def _check_still_wanted(self) -> None:
        """Raise Refused if another session's update has failed, or this one was cancelled."""
        if self.action.stopped_by:
            raise Refused(
                f"the update stopped when {self.action.stopped_by} did not come back as it was",
                advice="Look at that session, and then update again.",
            )
        if self.session.key not in self.machine.pending_updates.process_keys():
            raise NothingToDo("its update was cancelled")

    def _check_once_more(self) -> None:
        """Make Restart's last check, after raising NotNow if someone has begun to type there."""
        for session in self.machine.refresh_session(self.session.key).sessions:
            if session.key == self.session.key and session.attended:
                raise self.action.put_off("someone typed in its pane a moment ago")
        super()._check_once_more()

    def _wait_until_back(self, effect: Effect) -> Session:
        """Scan until the restarted session is ready and connected as it was, and return it.

        The first session of a run must also stay up for a moment. Raises Failed if the session is
        not back within 30 s, or at once if it has ended or stopped at a dialog.
        """
        trial_seconds = 0 if self.action.has_updated_one else _TRIAL_SECONDS
        trial_ends_at = time.monotonic() + trial_seconds
        problem = ""

        def session_if_back() -> Session | None:
            nonlocal problem
            session = self._restarted_session(effect.position)
            problem = self._problem_of(session)
            return None if problem or time.monotonic() < trial_ends_at else session

        back = waiting.poll(session_if_back, LINK_SECONDS + trial_seconds, pause=0.2)
        if back is None:
            raise Failed(f"it was restarted in {effect.position}, but {problem}")
        if not releases.is_newer(back.version, than=self.session.version):
            raise Failed(
                f"it was restarted in {effect.position}, but still runs Claude Code {back.version}"
            )
        return back

    def _restarted_session(self, position: str | None) -> Session:
        """Scan, and return the session that runs in its place. Raises Failed if none does."""
        for session in self.machine.scan_and_save().snapshot.sessions:
            is_in_its_place = session.position == position and session.socket == self._pane.socket
            if targets.is_running(session) and (session.id == self.session.id or is_in_its_place):
                return session
        raise Failed("it exited just after it had started")

    def _problem_of(self, session: Session) -> str:
        """Return what the restarted session still lacks, or "". Raises Failed at a dialog."""
        if session.activity is Activity.GATE:
            error = Failed(f"it was restarted in {session.position}, but is waiting at a dialog")
            if session.detail:  # a note is shown, and never stored
                error.add_note(f'It asks: "{session.detail}"')
            raise error
        if session.starting or session.activity not in (Activity.READY, Activity.BUSY):
            return session.evidence
        if self.session.link is Link.CONNECTED and session.link is not Link.CONNECTED:
            return f"Remote Control was not back after {LINK_SECONDS} s"
        return ""


class CancelUpdate(SessionAction):
    """Call off the updates that are pending."""

    name = "cancel-update"
    label = "Cancel update"
    label_for_all = "Cancel the update"
    past_tense = "no longer to be updated"
    has_button = False
    effect_is_visible = True

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        return PendingUpdate.is_offered(session)

    def default_sessions(self, snapshot: Snapshot) -> Sequence[Session]:
        return [session for session in snapshot.sessions if session.update_pending]

    def task_for(self, session: Session) -> AnyTask:
        return CancelOneUpdate(self, session)


class CancelOneUpdate(Task[Session]):
    """Call off the pending update of one session."""

    def check(self) -> None:
        if not self.session.update_pending:
            raise NothingToDo("no update is pending")

    def run(self) -> Effect:
        self.machine.pending_updates.forget([self.session.key])
        return Effect("its update is cancelled")
