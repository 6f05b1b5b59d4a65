"""This module spaces out the sessions of one run, so that a fault is not repeated in each."""

import contextlib
import threading
from collections.abc import Iterator

from tray.base.errors import Failed, Refused
from tray.ledger.record import Record

MOST_FAILURES_IN_A_ROW = 3


class Pacing:
    """Decides when each session of a run may start Claude Code.

    In each Claude home one session starts alone, until one has come up. That one renews the login
    for all, and shows a fault before it is repeated fifteen times. Sessions that have failed in
    earlier runs go last.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queue: list[int] = []  # for each session under way, how often it has failed before
        self._homes_with_a_start: set[str] = set()
        self._proven_homes: set[str] = set()  # in which a session has come up
        self._failures_in_a_row = 0

    def check_not_given_up(self) -> None:
        """Raise Refused if so many starts have failed in a row that no more are tried."""
        if self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
            raise Refused(
                f"{self._failures_in_a_row} sessions in a row have just failed to start",
                advice="Fix what stopped those, and then resume again.",
            )

    @contextlib.contextmanager
    def in_the_queue(self, record: Record) -> Iterator[None]:
        """Count the session as under way in this context, so those with more failures wait."""
        with self._changed:
            self._queue.append(record.attempts.failures)
        try:
            yield
        finally:
            with self._changed:
                self._queue.remove(record.attempts.failures)
                self._changed.notify_all()

    @contextlib.contextmanager
    def its_turn(self, record: Record) -> Iterator[None]:
        """Wait until the session may start Claude Code, which the caller does in this context.

        The wait has no time limit. A normal exit counts as having come up, and Failed as one more
        failure in a row. Raises Refused on entry if the run has given up.
        """
        home = record.home

        def may_start() -> bool:
            is_next = record.attempts.failures <= min(self._queue, default=0)
            return is_next and (home in self._proven_homes or home not in self._homes_with_a_start)

        with self._changed:
            self._changed.wait_for(may_start)
            self.check_not_given_up()
            self._homes_with_a_start.add(home)
        try:
            yield
            self._proven_homes.add(home)
            self._failures_in_a_row = 0
        except Failed:
            self._failures_in_a_row += 1
            raise
        finally:
            with self._changed:
                self._homes_with_a_start.discard(home)
                self._changed.notify_all()
