"""These actions only change what claude-tray reports: Dismiss, Keep as it is and Mark as read."""

import contextlib
from collections.abc import Iterator, Sequence

from tray.actions.action import Action, AnyTask, Effect, SessionAction, Task
from tray.base.errors import NothingToDo
from tray.ledger.states import CLOSED_OR_ENDED
from tray.model import Absent, AnySession, Session, Snapshot, Turn, targets


class Dismiss(Action[AnySession]):
    """Stop offering to resume lost, crashed or parked sessions. Each can be resumed by name."""

    name = "dismiss"
    label = "Dismiss"
    past_tense = "dismissed"
    effect_is_visible = True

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

    def task_for(self, session: AnySession) -> AnyTask:
        """Return the task that dismisses the session, or for a running one, Keep as it is."""
        if isinstance(session, Session) and targets.is_running(session):
            return KeepAsItIs(self.machine, self.cancel).task_for(session)
        return DismissOne(self, session)


class DismissOne(Task[AnySession]):
    """Mark one lost, crashed or parked session as closed."""

    def run(self) -> Effect:
        """Mark the session as closed in the ledger. Raises NothingToDo if it has come back."""
        conversation_id = self.session.id or ""
        self.machine.ledger.note_dismissal(conversation_id)
        record = self.machine.ledger.records().get(conversation_id)
        if record and record.state not in CLOSED_OR_ENDED:
            raise NothingToDo("it has come back in the meantime")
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
            raise NothingToDo("it has crashed; resume or dismiss it")
        if not MarkRead.is_offered(self.session):
            raise NothingToDo("it has nothing unread")

    def run(self) -> Effect:
        """Store a read mark for the session, dated now or just after its turn, if that is later."""
        # If the clock was set back, what is unread seems to lie in the future.
        just_after_its_turn = (self.session.turn_since or 0) + 0.001
        read_at = max(self.machine.clock.now(), just_after_its_turn)
        self.machine.read_marks.mark(self.session.key, read_at)
        return Effect(self.action.past_tense)
