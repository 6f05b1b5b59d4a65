"""Watching a session until its turn is over."""

import time
from typing import NamedTuple

from tray.base import waiting
from tray.base.errors import Failed
from tray.base.waiting import Cancel
from tray.claude.statuses import Status, status_of
from tray.judge import facts, turns
from tray.model import Activity, Observation, Outcome
from tray.scanning.close_up import CloseUp

_PAUSE_SECONDS = 0.25
_LAST_WORD_SECONDS = 4  # the transcript can lag behind the status, and some endings write no reply


class Ending(NamedTuple):
    outcome: Outcome
    activity: Activity = Activity.UNKNOWN  # as it was last seen
    reply: str | None = None


class TurnWatch:
    def __init__(self, close_up: CloseUp, cancel: Cancel, timeout: float | None) -> None:
        self.activity, self.evidence = Activity.UNKNOWN, ""
        self._close_up, self._cancel, self._timeout = close_up, cancel, timeout
        self._deadline = time.monotonic() + (timeout or float("inf"))
        self._looked_at = 0.0
        self._at_rest_since: float | None = None

    def look(self) -> Observation:
        """Raises Failed once the session has stopped, the time is up, or the wait is cancelled."""
        if self._looked_at:
            self._pause()
        seen, self._looked_at = self._close_up.look(), time.monotonic()
        self.activity, self.evidence = facts.activity_of(seen)
        if seen.process in facts.HALTED:
            raise Failed(f"then it stopped: {self.evidence}")
        is_idle = self.activity is not Activity.BUSY and status_of(seen.file) is Status.IDLE
        is_at_rest = is_idle and not turns.waits_out_a_limit(seen)
        self._at_rest_since = (self._at_rest_since or self._looked_at) if is_at_rest else None
        return seen

    def is_over(self, *, has_replied: bool) -> bool:
        """It takes two looks, since a prompt that was queued can follow at once."""
        rested_for = self._looked_at - (self._at_rest_since or self._looked_at)
        return rested_for > (0 if has_replied else _LAST_WORD_SECONDS)

    def question(self) -> str:
        """A dialog is drawn after the file says that it is open."""

        def drawn() -> str | None:
            screen = self._close_up.look().screen
            return screen.question if screen and screen.choice else None

        return waiting.poll(drawn, 2) or self.evidence

    def _pause(self) -> None:
        if self._cancel.is_requested:
            raise Failed("the wait for its turn was cancelled")
        if self._looked_at >= self._deadline:
            raise Failed(f"the turn had not ended after {self._timeout:g} s")
        time.sleep(_PAUSE_SECONDS)
