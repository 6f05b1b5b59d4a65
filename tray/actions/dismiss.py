"""Taking sessions that were lost or have crashed off offer. They can still be resumed.

Mark as read: clearing "finished" and "cut off" without going to the session.
"""

import contextlib
from collections.abc import Iterator, Sequence

from tray.actions.action import SimpleAction, Task
from tray.base.errors import NothingToDo
from tray.ledger.states import OVER
from tray.model import Absent, AnySession, Session, Snapshot, Turn, targets


class Dismiss(SimpleAction[AnySession, None]):
    name, label, past_tense = "dismiss", "Dismiss", "dismissed"
    effect_is_visible = True

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        return (
            bool(subject.loss) if isinstance(subject, Absent) else not targets.is_running(subject)
        )

    @contextlib.contextmanager
    def run_context(self) -> Iterator[None]:
        yield
        self.machine.keyring.now()  # which deletes their private values

    def default_sessions(self, now: Snapshot) -> Sequence[AnySession]:
        return now.lost

    def find(self, target: str, now: Snapshot) -> AnySession:
        changed = [session for session in now.sessions if session.lacks]
        return targets.resolve(target, now, targets.wanted_back(now), changed)

    def task_for(self, subject: AnySession) -> Task:
        if isinstance(subject, Session) and targets.is_running(subject):
            return KeepAsItIs(self.machine, self.cancel).task_for(subject)
        return super().task_for(subject)

    def act(self, subject: AnySession) -> None:
        self.machine.ledger.note_dismissal(subject.id or "")

    def verify(self, subject: AnySession, acted: None) -> str:
        record = self.machine.ledger.records().get(subject.id or "")
        if record and record.state not in OVER:
            raise NothingToDo("it has come back in the meantime")
        return self.past_tense


class KeepAsItIs(SimpleAction[Session, None]):
    """One that its terminal has resumed without its flags."""

    name, label, past_tense = Dismiss.name, "Keep as it is", "kept as it is"
    label_for_all = "Keep as they are"
    effect_is_visible = True

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        return isinstance(subject, Session) and bool(subject.lacks)

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def act(self, subject: Session) -> None:
        self.machine.ledger.note_as_wanted(subject.id or "")

    def verify(self, subject: Session, acted: None) -> str:
        return self.past_tense


class MarkRead(SimpleAction[Session, None]):
    name, label, past_tense = "mark-read", "Mark as read", "marked as read"
    label_for_all = "Mark all as read"
    has_button, effect_is_visible, is_logged = False, True, False

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        if not (isinstance(subject, Session) and targets.is_running(subject)):
            return False
        return subject.turn in (Turn.FINISHED, Turn.INTERRUPTED) or subject.is_blocked

    def default_sessions(self, now: Snapshot) -> Sequence[Session]:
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
        return self.past_tense
