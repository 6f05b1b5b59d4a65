"""This module lists the actions that a session offers in the menu, on buttons and in `status`."""

from typing import NamedTuple

from tray.actions.action import AnyAction
from tray.actions.dismiss import Dismiss, KeepAsItIs, MarkRead
from tray.actions.park import Park
from tray.actions.pending_reconnect import CancelReconnect
from tray.actions.reconnect import LastTry, Reconnect, TakeBack
from tray.actions.restart import Restart, RestartHealthy, RestartWithItsFlags
from tray.actions.resume import Resume, ResumeAnyway, ResumeInTmux, ResumeThroughLauncher
from tray.actions.send import Continue
from tray.actions.show import OpenPage, Show
from tray.actions.update import CancelUpdate, Update
from tray.model import AnySession, Session

# In the order in which they are shown.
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
# These mend nothing, so they are only in a session's submenu: never on a button or in a hint.
PLANNED_ACTIONS: tuple[type[AnyAction], ...] = (Update, CancelUpdate, RestartHealthy, Park)


class Request(NamedTuple):
    """What a button or a menu entry asks for: one action, on one or more sessions."""

    action: type[AnyAction]
    sessions: tuple[AnySession, ...]
    automatic: bool = False  # the tray asks by itself
    activation_token: str | None = None  # from the click; lets a window take the focus
    is_for_all: bool = False  # such as Resume all; its report also names the sessions left out

    @property
    def label(self) -> str:
        """The text of its button or menu entry."""
        if len(self.sessions) == 1 and not self.is_for_all:
            return self.action.label_for(self.sessions[0])
        return self.action.label_for_all or f"{self.action.label} all"


def offered(session: AnySession) -> tuple[type[AnyAction], ...]:
    """Return the actions that are offered for this session, in menu order. A stale one has none."""
    return tuple(action for action in ACTIONS if _is_offered(action, session))


def planned_offers(session: AnySession) -> tuple[type[AnyAction], ...]:
    """Return those of `PLANNED_ACTIONS` that are offered for this session, in menu order."""
    return tuple(action for action in PLANNED_ACTIONS if _is_offered(action, session))


def request_for(action: type[AnyAction], sessions: tuple[AnySession, ...]) -> Request:
    """Return a request for the action on those of the sessions that offer it, which may be none.

    If there are several, it is for all. A request for Show gets only the first of them.
    """
    offering = tuple(session for session in sessions if _is_offered(action, session))
    if action is Show:  # only one session can be in front
        offering = offering[:1]
    return Request(action, offering, is_for_all=len(offering) > 1)


def for_all(action: type[AnyAction], sessions: tuple[AnySession, ...]) -> Request:
    """Return a request such as Resume all, even if only one of the sessions offers the action."""
    return request_for(action, sessions)._replace(is_for_all=True)


def _is_offered(action: type[AnyAction], session: AnySession) -> bool:
    """Return True if the action is offered for the session, and the session is not stale."""
    if isinstance(session, Session) and session.stale:
        return False
    return action.is_offered(session)
