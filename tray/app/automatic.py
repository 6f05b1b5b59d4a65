"""When `resume = "auto"`, a press that had to wait, and `continue_interrupted` act.

When the tray reconnects by itself. Whether it may is the guard's and the probe's affair.
"""

import time
from collections.abc import Iterable
from typing import NamedTuple

from tray.actions import offers
from tray.actions.offers import Request
from tray.actions.reconnect import Reconnect
from tray.actions.resume import Resume
from tray.actions.send import Continue
from tray.model import AnySession, Outcome, Session, Snapshot, Turn, Verdict
from tray.model.targets import target_of

FIRST_PAUSE, LONGEST_PAUSE = 4, 30


RESUME_PAUSES = (5, 15, 45, 120, 300)
CONTINUE_PAUSES = (30, 120, 600)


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
        free = {(one.host, target_of(one)) for one in request.sessions}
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


class _Tried(NamedTuple):
    times: int
    due_at: float | None  # None while it is under way, and after the last try


class _BackOff:
    def __init__(self, pauses: tuple[int, ...]) -> None:
        self._pauses = pauses
        self._tried: dict[tuple[str, str | None], _Tried] = {}

    @property
    def due_at(self) -> float | None:
        return min(filter(None, (tried.due_at for tried in self._tried.values())), default=None)

    def wait(self, subjects: Iterable[AnySession], now: float) -> None:
        """Until their next try, if they have one left."""
        for one in subjects:
            times, due_at = self._tried.get((one.host, one.id), _Tried(0, None))
            if due_at is None and times < len(self._pauses):
                self._tried[one.host, one.id] = _Tried(times + 1, now + self._pauses[times])

    def take_due(self, subjects: Iterable[AnySession], now: float) -> tuple[AnySession, ...]:
        due = {key for key, tried in self._tried.items() if tried.due_at and tried.due_at <= now}
        self._tried |= {key: self._tried[key]._replace(due_at=None) for key in due}
        return tuple(one for one in subjects if (one.host, one.id) in due)

    def forget_all_but(self, subjects: Iterable[AnySession]) -> None:
        kept = {(one.host, one.id) for one in subjects}
        self._tried = {key: tried for key, tried in self._tried.items() if key in kept}


class ResumeAgain(_BackOff):
    """For those that did not come back at the first try."""

    def __init__(self) -> None:
        super().__init__(RESUME_PAUSES)

    def after(
        self, subjects: Iterable[AnySession], outcomes: Iterable[Outcome], now: float
    ) -> None:
        settled = {
            (outcome.host, outcome.id) for outcome in outcomes if outcome.ok or outcome.pending
        }
        self._tried = {key: tried for key, tried in self._tried.items() if key not in settled}
        self.wait((one for one in subjects if (one.host, one.id) not in settled), now)

    def put_off(self, subjects: Iterable[AnySession], now: float) -> None:
        """For the next login, at no cost in tries."""
        self._tried |= {(one.host, one.id): _Tried(0, now + RESUME_PAUSES[0]) for one in subjects}

    def due(self, snapshot: Snapshot, now: float) -> Request | None:
        request = offers.for_all(Resume, self.take_due(snapshot.lost, now))
        return request._replace(automatic=True) if request.sessions else None


class ResumeOnceOpen:
    """For the presses that wait for a terminal. Each is tried once as that opens."""

    due_at = None

    def __init__(self) -> None:
        self._tried: set[tuple[str, str]] = set()

    def due(self, snapshot: Snapshot, now: float) -> Request | None:
        ready = [lost for lost in snapshot.lost if lost.pending and not lost.waits_for]
        tried, self._tried = self._tried, {(lost.host, lost.id) for lost in ready}
        request = offers.for_all(Resume, tuple(o for o in ready if (o.host, o.id) not in tried))
        return request if request.sessions else None


class ContinueOnceReset:
    """For the presses on Continue that wait for a usage limit. Each is tried once."""

    def __init__(self) -> None:
        self.due_at: float | None = None
        self._tried: set[tuple[str | None, float | None]] = set()

    def due(self, snapshot: Snapshot, now: float) -> Request | None:
        waiting = [one for one in snapshot.sessions if one.continue_at]
        self._tried &= {(one.id, one.continue_at) for one in waiting}
        seconds_left = {one: (one.continue_at or 0) - time.time() for one in waiting}
        self.due_at = min((now + left for left in seconds_left.values() if left > 0), default=None)
        ready = tuple(
            one
            for one, left in seconds_left.items()
            if left <= 0 and one.refusal is None and (one.id, one.continue_at) not in self._tried
        )
        self._tried |= {(one.id, one.continue_at) for one in ready}
        request = offers.for_all(Continue, ready)
        return request if request.sessions else None


class ContinueAfterErrors(_BackOff):
    """The count goes on until a turn has ended well, so that a lasting error makes no loop."""

    def __init__(self) -> None:
        super().__init__(CONTINUE_PAUSES)

    def due(self, snapshot: Snapshot, now: float) -> Request | None:
        unwell = [s for s in snapshot.sessions if s.turn not in (Turn.FINISHED, Turn.IDLE)]
        self.forget_all_but(unwell)
        stalled = (s for s in unwell if s.verdict is Verdict.API_STALLED)
        free = tuple(s for s in stalled if s.refusal is None and not s.attended)
        willing = offers.for_all(Continue, free).sessions
        due = self.take_due(willing, now)
        self.wait((one for one in willing if one not in due), now)
        return Request(Continue, due, automatic=True) if due else None
