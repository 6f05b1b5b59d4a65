"""Which actions a session offers: the one list behind the menu, the buttons and the terminal."""

from enum import StrEnum
from typing import NamedTuple

from tray.model import LOCAL, Absent, Activity, Session, Verdict
from tray.store.guard import MOST_FAILURES


class Action(StrEnum):
    RECONNECT = "Reconnect"
    LAST_TRY = "Last try"
    TAKE_BACK = "Take back"
    RESUME = "Resume"
    RESTART = "Restart"
    SHOW = "Show"
    DISMISS = "Dismiss"
    OPEN = "Open in claude.ai"


# Too weighty for a button that a stray click can hit, or too slight for one.
MENU_ONLY = (Action.TAKE_BACK, Action.LAST_TRY, Action.OPEN)
# Their effect is plain to see.
QUIET_ON_SUCCESS = (Action.SHOW, Action.OPEN, Action.DISMISS)
# The command that does the same, and is run on another host to do it there.
COMMANDS = {
    Action.RECONNECT: ("reconnect", "--apply"),
    Action.LAST_TRY: ("reconnect", "--apply", "--force"),
    Action.TAKE_BACK: ("reconnect", "--apply", "--include-held-elsewhere"),
    Action.RESUME: ("resume", "--apply"),
    Action.RESTART: ("restart", "--apply"),
    Action.DISMISS: ("dismiss",),
    Action.SHOW: ("attach",),
}
_FIXES: dict[Verdict, tuple[Action, ...]] = {
    Verdict.SERVER_MODE: (Action.RESTART, Action.DISMISS),
    Verdict.NO_CLAUDE: (Action.RESUME, Action.DISMISS),
    Verdict.LOCKED_OUT: (Action.RESTART,),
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
        is_offer = self.action is Action.RESUME and isinstance(self.subjects[0], Absent)
        return f"{self.action} all" if is_offer or len(self.subjects) > 1 else self.action


def target_of(subject: Subject) -> str:
    return subject.key if isinstance(subject, Session) else subject.id


def offered(subject: Subject) -> tuple[Action, ...]:
    if isinstance(subject, Absent):
        return (Action.RESUME, Action.DISMISS) if subject.loss else (Action.RESUME,)
    if subject.stale:
        return ()
    fixes = _FIXES.get(subject.verdict, ())
    if subject.verdict is Verdict.RECONNECTABLE and subject.failed_attempts >= MOST_FAILURES:
        fixes = (Action.RESTART, Action.LAST_TRY)
    is_dead = subject.activity is Activity.CRASHED
    fixes = fixes if subject.pane or is_dead else ()
    can_be_shown = subject.pane or (subject.host == LOCAL and not is_dead)
    return (*fixes, *[Action.SHOW] * bool(can_be_shown), *[Action.OPEN] * bool(subject.url))


def for_all(action: Action, subjects: tuple[Subject, ...]) -> Request:
    """The action on each of these that offers it. Only one can be shown, so that is the first."""
    willing = tuple(one for one in subjects if action in offered(one))
    return Request(action, willing[:1] if action is Action.SHOW else willing)
