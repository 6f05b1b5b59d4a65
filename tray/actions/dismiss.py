"""These actions only change what claude-tray reports: Dismiss, Keep as it is and Mark as read."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from tray.actions.action import (
    Action,
    AnyTask,
    Effect,
    NoLongerOffered,
    SessionAction,
    Task,
    still_offered,
)
from tray.base.errors import Cancelled, NothingToDo, StoreError, TrayError
from tray.base.waiting import Cancel
from tray.ledger.states import CLOSED_OR_ENDED
from tray.model import Absent, AnySession, Outcome, Result, Session, Snapshot, Turn, targets
from tray.scanning.machine import Machine


class Dismiss(Action[AnySession]):
    """Stop offering to resume lost, crashed or parked sessions. Each can be resumed by name.

    `begin` dismisses them all after one scan and with one write, and the tasks only report on that.
    """

    name = "dismiss"
    label = "Dismiss"
    past_tense = "dismissed"
    effect_is_visible = True
    checks_offers_itself = True
    is_logged = False  # `begin` logs them all at once

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel)
        self._refusals: dict[str, TrayError] = {}  # by conversation id

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session is lost, has crashed or is parked."""
        if isinstance(session, Absent):
            return not session.is_closed
        return not targets.is_running(session)

    def default_sessions(self, snapshot: Snapshot) -> Sequence[AnySession]:
        return snapshot.lost

    def find(self, target: str, snapshot: Snapshot) -> AnySession:
        """Return the session on offer, or with "flags lost", that a TARGET means, or refuse."""
        with_lost_flags = [session for session in snapshot.sessions if session.lacks]
        return targets.resolve(target, snapshot, targets.on_offer(snapshot), with_lost_flags)

    @contextlib.contextmanager
    def run_context(self) -> Iterator[None]:
        """After the run, delete the dismissed sessions' private values from the keyring."""
        yield
        self.machine.keyring.sync_now()

    def begin(self, sessions: Sequence[AnySession]) -> None:
        """Close and log the sessions that are still on offer, and note why any other is not."""
        snapshot = self.machine.scan_and_save().snapshot
        on_offer = {}
        for session in sessions:
            if targets.is_running(session):
                continue
            conversation_id = targets.target_of(session)
            try:
                on_offer[conversation_id] = still_offered(Dismiss, session, snapshot)
            except NoLongerOffered as error:
                self._refusals[conversation_id] = error

        try:
            self.cancel.check()
            self.machine.ledger.note_dismissals(on_offer)
        except (Cancelled, StoreError) as error:
            self._refusals |= dict.fromkeys(on_offer, error)
            return
        self._log_the_closed(on_offer)

    def _log_the_closed(self, sessions: Mapping[str, AnySession]) -> None:
        """Log those of the sessions, by id, that are now closed. The others have just come back."""
        records = self.machine.ledger.records()
        outcomes = {}
        for conversation_id, session in sessions.items():
            record = records.get(conversation_id)
            if record and record.state not in CLOSED_OR_ENDED:
                self._refusals[conversation_id] = NothingToDo("it has come back in the meantime")
            else:
                outcomes[conversation_id] = Outcome.for_session(
                    session, action=self.name, result=Result.DONE, message=self.past_tense
                )
        self.machine.action_log.add_all(outcomes)

    def task_for(self, session: AnySession) -> AnyTask:
        """Return the task that reports the dismissal, or for a running session, Keep as it is.

        Raises the reason why `begin` has left the session alone, if it has.
        """
        if isinstance(session, Session) and targets.is_running(session):
            return KeepAsItIs(self.machine, self.cancel).task_for(session)
        if refusal := self._refusals.get(targets.target_of(session)):
            raise refusal
        return ReportDismissal(self, session)


class ReportDismissal(Task[AnySession]):
    """Report one session that `Dismiss.begin` has closed."""

    def run(self) -> Effect:
        return Effect(self.action.past_tense)


class KeepAsItIs(SessionAction):
    """Stop reporting "flags lost" for sessions that their terminal resumed without their flags."""

    name = Dismiss.name
    label = "Keep as it is"
    label_for_all = "Keep as they are"
    past_tense = "kept as it is"
    effect_is_visible = True

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session is reported as "flags lost"."""
        return isinstance(session, Session) and bool(session.lacks)

    def task_for(self, session: Session) -> AnyTask:
        return KeepOneAsItIs(self, session)


class KeepOneAsItIs(Task[Session]):
    """Forget the flags that one session had before its terminal resumed it."""

    def run(self) -> Effect:
        self.machine.ledger.forget_lost_flags(self.session.id or "")
        return Effect(self.action.past_tense)


class MarkRead(SessionAction):
    """Clear "finished" and "cut off" without going to the session."""

    name = "mark-read"
    label = "Mark as read"
    label_for_all = "Mark all as read"
    past_tense = "marked as read"
    has_button = False
    effect_is_visible = True
    is_logged = False

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session runs, and its turn has finished, was cut off or is blocked."""
        if not (isinstance(session, Session) and targets.is_running(session)):
            return False
        return session.turn in (Turn.FINISHED, Turn.INTERRUPTED) or session.is_blocked_by_auto_mode

    def default_sessions(self, snapshot: Snapshot) -> Sequence[Session]:
        return [session for session in snapshot.sessions if self.is_offered(session)]

    def task_for(self, session: Session) -> AnyTask:
        return MarkOneRead(self, session)


class MarkOneRead(Task[Session]):
    """Note that the user has read everything in one session up to now."""

    def check(self) -> None:
        """Raise NothingToDo if the session has crashed, or has nothing unread."""
        if not targets.is_running(self.session):
            raise NothingToDo("it has crashed", advice="Resume it, or dismiss it.")
        if not MarkRead.is_offered(self.session):
            raise NothingToDo("it has nothing unread")

    def run(self) -> Effect:
        """Store a read mark for the session, dated now or just after its turn, if that is later."""
        # If the clock was set back, what is unread seems to lie in the future.
        just_after_its_turn = (self.session.turn_since or 0) + 0.001
        read_at = max(self.machine.clock.now(), just_after_its_turn)
        self.machine.read_marks.mark(self.session.key, read_at)
        return Effect(self.action.past_tense)
