"""Which actions a session offers: the one list behind the menu, the buttons and the terminal."""

from enum import StrEnum
from typing import NamedTuple

from tray.model import Absent, Session, Verdict
from tray.store.guard import MOST_FAILURES


class Action(StrEnum):
    RECONNECT = "Reconnect"
    LAST_TRY = "Last try"
    TAKE_BACK = "Take back"


# Too weighty for a button that a stray click can hit.
MENU_ONLY = (Action.TAKE_BACK, Action.LAST_TRY)
# The command that does the same, and is run on another host to do it there.
COMMANDS = {
    Action.RECONNECT: ("reconnect", "--apply"),
    Action.LAST_TRY: ("reconnect", "--apply", "--force"),
    Action.TAKE_BACK: ("reconnect", "--apply", "--include-held-elsewhere"),
}
_FIXES: dict[Verdict, tuple[Action, ...]] = {
    Verdict.HELD_ELSEWHERE: (Action.TAKE_BACK,),
    Verdict.RECONNECTABLE: (Action.RECONNECT,),
}

Subject = Session | Absent


class Request(NamedTuple):
    action: Action
    subjects: tuple[Subject, ...]
    automatic: bool = False

    @property
    def label(self) -> str:
        return f"{self.action} all" if len(self.subjects) > 1 else self.action


def target_of(subject: Subject) -> str:
    return subject.key if isinstance(subject, Session) else subject.id


def offered(subject: Subject) -> tuple[Action, ...]:
    if not isinstance(subject, Session) or subject.stale:
        return ()
    fixes = _FIXES.get(subject.verdict, ())
    if subject.verdict is Verdict.RECONNECTABLE and subject.failed_attempts >= MOST_FAILURES:
        fixes = (Action.LAST_TRY,)
    return fixes if subject.pane else ()


def for_all(action: Action, subjects: tuple[Subject, ...]) -> Request:
    """The action on each of these that offers it."""
    return Request(action, tuple(one for one in subjects if action in offered(one)))
