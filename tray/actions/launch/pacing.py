"""How many sessions start at once."""

import contextlib
import threading
from collections.abc import Iterator

from tray.base.errors import Failed, Refused

MOST_FAILURES_IN_A_ROW = 3


class Pacing:
    """In each Claude home one starts alone until one has come up.

    That one renews the login for all, and shows a fault before it is repeated fifteen times.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._alone: dict[str, threading.Lock] = {}
        self._proven: set[str] = set()
        self._failures_in_a_row = 0

    def check(self) -> None:
        if self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
            raise Refused(f"not tried, after {self._failures_in_a_row} failures in a row")

    @contextlib.contextmanager
    def turn(self, home: str) -> Iterator[None]:
        with self._lock:
            alone = self._alone.setdefault(home, threading.Lock())
        with contextlib.ExitStack() as stack:
            stack.enter_context(alone)
            if home in self._proven:
                stack.close()
            self.check()
            try:
                yield
            except Failed:
                self._failures_in_a_row += 1
                raise
            self._proven.add(home)
            self._failures_in_a_row = 0
