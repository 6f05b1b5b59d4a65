"""When the tray reconnects by itself. Whether it may is the guard's and the probe's affair."""

from tray.actions import offers
from tray.actions.offers import Request
from tray.actions.reconnect import Reconnect
from tray.model import Session, Snapshot
from tray.model.targets import target_of

FIRST_PAUSE, LONGEST_PAUSE = 4, 30


class AutoReconnect:
    """With `Reconnect` for "Reconnect automatically", and again for the presses that wait."""

    def __init__(self, action: type[Reconnect] = Reconnect) -> None:
        self.due_at: float | None = None
        self._action = action
        self._free: set[tuple[str, str]] = set()
        self._pause = FIRST_PAUSE

    def due(self, snapshot: Snapshot, now: float) -> Request | None:
        able = tuple(filter(self._can_take_it, snapshot.sessions))
        request = offers.for_all(self._action, able)._replace(automatic=True)
        free = {(one.host, target_of(one)) for one in request.subjects}
        if not free <= self._free:
            self.look_again()
        self._free = free
        if not free:
            self.due_at = None
        if not free or now < (self.due_at or 0):
            return None
        self.due_at, self._pause = now + self._pause, min(2 * self._pause, LONGEST_PAUSE)
        return request

    def look_again(self) -> None:
        """After a wake, a change of network, or a session coming free."""
        self.due_at, self._pause = None, FIRST_PAUSE

    def _can_take_it(self, session: Session) -> bool:
        waits_its_turn = self._action is Reconnect and session.next_try is not None
        if session.reconnect_refusal or waits_its_turn:
            return False
        return session.has_key or not session.attended
