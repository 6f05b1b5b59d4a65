"""How many sessions start at once, and which go first."""

import contextlib
import threading
from collections.abc import Iterator

from tray.base.errors import Failed, Refused

MOST_FAILURES_IN_A_ROW = 3


class Pacing:
    """In each Claude home one session starts alone, until one has come up.

    That one renews the login for all, and shows a fault before it is repeated fifteen times.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._under_way: list[int] = []  # how often each of these sessions has failed before
        self._starting_alone: set[str] = set()
        self._proven: set[str] = set()
        self._failures_in_a_row = 0

    def check(self) -> None:
        if self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
            raise Refused(f"not tried, after {self._failures_in_a_row} failures in a row")

    @contextlib.contextmanager
    def under_way(self, earlier_failures: int) -> Iterator[None]:
        """Count a session in, from the opening of its pane, so that those that failed go last."""
        with self._changed:
            self._under_way.append(earlier_failures)
        try:
            yield
        finally:
            with self._changed:
                self._under_way.remove(earlier_failures)
                self._changed.notify_all()

    @contextlib.contextmanager
    def turn(self, home: str, earlier_failures: int) -> Iterator[None]:
        def may_start() -> bool:
            is_next = earlier_failures <= min(self._under_way, default=0)
            return is_next and (home in self._proven or home not in self._starting_alone)

        with self._changed:
            self._changed.wait_for(may_start)
            self.check()
            self._starting_alone.add(home)
        try:
            yield
            self._proven.add(home)
            self._failures_in_a_row = 0
        except Failed:
            self._failures_in_a_row += 1
            raise
        finally:
            with self._changed:
                self._starting_alone.discard(home)
                self._changed.notify_all()
