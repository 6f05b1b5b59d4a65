"""A press on Reconnect or Take back that had to wait: carrying it out, or calling it off."""

from collections.abc import Sequence

from tray.actions.action import NotWanted, SimpleAction
from tray.actions.reconnect import Reconnect
from tray.base.errors import NothingToDo
from tray.base.waiting import Cancel
from tray.judge import facts
from tray.model import Observation, Session, Snapshot, Subject, Verdict, targets
from tray.scanning.machine import Machine

_NONE_PENDING = "no reconnect is pending"


class PendingReconnect(Reconnect):
    """Nobody is watching as it acts, but it was asked for."""

    flags = ("--apply", "--pending")
    automatic_flags = ()

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel, take_back=True, automatic=True)

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        if not (isinstance(subject, Session) and subject.pending):
            return False
        return subject.verdict in (Verdict.RECONNECTABLE, Verdict.HELD_ELSEWHERE)

    @property
    def is_unasked(self) -> bool:
        return False

    def check(self, seen: Observation) -> None:
        """Up to the last moment, so a press on Reconnect never becomes one on Take back."""
        super().check(seen)
        if not self.machine.pending.has(seen.key, facts.link_of(seen)[0], facts.recall(seen).up_at):
            raise NotWanted(_NONE_PENDING)


class CancelReconnect(SimpleAction[Session, None]):
    name, label, done = "cancel-reconnect", "Cancel reconnect", "cancelled"
    has_button, is_plain_to_see = False, True

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        return isinstance(subject, Session) and bool(subject.pending)

    def everyone(self, now: Snapshot) -> Sequence[Session]:
        return [session for session in now.sessions if session.pending]

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def guard(self, subject: Session) -> None:
        if not subject.pending:
            raise NothingToDo(_NONE_PENDING)

    def act(self, subject: Session) -> None:
        self.machine.pending.drop(subject.key)

    def verify(self, subject: Session, acted: None) -> str:
        return "the pending reconnect is cancelled"
