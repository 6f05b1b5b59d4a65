"""Which actions a session offers: the one list behind the menu, the buttons and the terminal."""

from typing import NamedTuple

from tray.actions.action import AnyAction
from tray.actions.dismiss import Dismiss, KeepAsItIs, MarkRead
from tray.actions.reconnect import CancelReconnect, LastTry, Reconnect, TakeBack
from tray.actions.restart import Restart, RestartWithItsFlags
from tray.actions.resume import Resume, ResumeAnyway, ResumeInTmux, ResumeThroughLauncher
from tray.actions.send import Continue
from tray.actions.show import OpenPage, Show
from tray.model import Absent, AnySession, Session

ACTIONS: tuple[type[AnyAction], ...] = (
    Reconnect,
    TakeBack,
    CancelReconnect,
    Resume,
    ResumeThroughLauncher,
    ResumeAnyway,
    ResumeInTmux,
    Continue,
    RestartWithItsFlags,
    Restart,
    LastTry,
    Show,
    MarkRead,
    Dismiss,
    KeepAsItIs,
    OpenPage,
)


class Request(NamedTuple):
    action: type[AnyAction]
    sessions: tuple[AnySession, ...]
    automatic: bool = False
    activation_token: str | None = None

    @property
    def is_for_all(self) -> bool:
        first = self.sessions[0]
        is_offer = self.action is Resume and isinstance(first, Absent) and bool(first.loss)
        return is_offer or len(self.sessions) > 1

    @property
    def label(self) -> str:
        if not self.is_for_all:
            return self.action.label_for(self.sessions[0])
        return self.action.label_for_all or f"{self.action.label} all"


def offered(subject: AnySession) -> tuple[type[AnyAction], ...]:
    return tuple(action for action in ACTIONS if _is_offered(action, subject))


def for_all(action: type[AnyAction], subjects: tuple[AnySession, ...]) -> Request:
    """The action on each of these that offers it. Only one can be shown, so that is the first."""
    willing = tuple(one for one in subjects if _is_offered(action, one))
    return Request(action, willing[:1] if action is Show else willing)


def _is_offered(action: type[AnyAction], subject: AnySession) -> bool:
    return not (isinstance(subject, Session) and subject.stale) and action.is_offered(subject)
