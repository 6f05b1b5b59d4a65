"""Mark as read: clearing "finished" and "cut off" without going to the session."""

from collections.abc import Sequence

from tray.actions.action import SimpleAction
from tray.base.errors import NothingToDo
from tray.model import Session, Snapshot, Subject, Turn, targets


class MarkRead(SimpleAction[Session, None]):
    name, label, done = "mark-read", "Mark as read", "marked as read"
    label_for_all = "Mark all as read"
    has_button, is_plain_to_see, is_logged = False, True, False

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        if not (isinstance(subject, Session) and targets.is_running(subject)):
            return False
        return subject.turn in (Turn.FINISHED, Turn.INTERRUPTED) or subject.is_blocked

    def everyone(self, now: Snapshot) -> Sequence[Session]:
        return [session for session in now.sessions if self.is_offered(session)]

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def guard(self, subject: Session) -> None:
        if not targets.is_running(subject):
            raise NothingToDo("it has crashed; resume or dismiss it")
        if not self.is_offered(subject):
            raise NothingToDo("it has nothing unread")

    def act(self, subject: Session) -> None:
        # If the clock was set back, what is unread seems to lie in the future.
        read_at = max(self.machine.clock.now(), (subject.turn_since or 0) + 0.001)
        self.machine.read_marks.mark(subject.key, read_at)

    def verify(self, subject: Session, acted: None) -> str:
        return self.done
