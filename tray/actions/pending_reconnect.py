"""These actions carry out or cancel a press on Reconnect or Take back that had to wait.

`ReconnectOne.keep_for_later` in `reconnect.py` stores such a press.
"""

from collections.abc import Sequence

from tray.actions.action import AnyTask, Effect, NotWanted, SessionAction, Task
from tray.actions.reconnect import Reconnect, ReconnectOne
from tray.base.errors import NothingToDo
from tray.base.waiting import Cancel
from tray.judge import facts
from tray.model import AnySession, Observation, Session, Snapshot, Verdict
from tray.scanning.machine import Machine

_NONE_PENDING = "no reconnect is pending"


class PendingReconnect(Reconnect):
    """Carry out a press on Reconnect or Take back that had to wait.

    Nobody is watching, so it counts as automatic. But a person asked for it, so the rate guard's
    longer interval for automatic attempts does not apply.
    """

    cli_flags = ("--apply", "--pending")
    automatic_cli_flags = ()

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel, take_back=True, automatic=True)

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if a press is pending, and the link has dropped or is held elsewhere."""
        if not (isinstance(session, Session) and session.pending):
            return False
        return session.verdict in (Verdict.RECONNECTABLE, Verdict.HELD_ELSEWHERE)

    @property
    def is_unasked(self) -> bool:
        """Always False, since a person made the press that is being carried out."""
        return False

    def task_for(self, session: Session) -> AnyTask:
        return ReconnectOnePending(self, session)


class ReconnectOnePending(ReconnectOne):
    """Reconnect one session, as long as the press that asked for it is still pending."""

    def check_wanted_and_safe(self, seen: Observation) -> None:
        """Check as `ReconnectOne` does, and raise NotWanted if the press is no longer pending."""
        super().check_wanted_and_safe(seen)
        # The press is for the link that it found, so Reconnect never turns into Take back.
        link, _ = facts.link_of(seen)
        if not self.machine.pending_presses.is_pending(
            seen.key, link, facts.link_history(seen).up_at
        ):
            raise NotWanted(_NONE_PENDING)


class CancelReconnect(SessionAction):
    """Call off the presses on Reconnect or Take back that are still pending."""

    name = "cancel-reconnect"
    label = "Cancel reconnect"
    past_tense = "cancelled"
    has_button = False
    effect_is_visible = True

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        return isinstance(session, Session) and bool(session.pending)

    def default_sessions(self, snapshot: Snapshot) -> Sequence[Session]:
        return [session for session in snapshot.sessions if session.pending]

    def task_for(self, session: Session) -> AnyTask:
        return CancelOneReconnect(self, session)


class CancelOneReconnect(Task[Session]):
    """Forget the pending press of one session."""

    def check(self) -> None:
        """Raise NothingToDo if no press is pending for the session."""
        if not self.session.pending:
            raise NothingToDo(_NONE_PENDING)

    def run(self) -> Effect:
        self.machine.pending_presses.forget(self.session.key)
        return Effect("the pending reconnect is cancelled")
