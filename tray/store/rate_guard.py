"""This module limits how soon, and how often, one session may be reconnected.

An attempt is stored as failed when it is claimed, before it is made, and `record_success` clears
that. Attempts are stored by process key, which is what `key` means in every method here.
"""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tray.base import processes
from tray.base.errors import NotNow, Refused
from tray.model import Memory, Observation, Session
from tray.model.sessions import MAX_FAILED_ATTEMPTS
from tray.store.database import Store
from tray.store.table import Changes, Table

MANUAL_INTERVAL = 30  # seconds between attempts that a person asks for
# An attempt in the transcript is the same as a claimed one if it is dated within this window.
_SAME_ATTEMPT_SECONDS_BEFORE = 1
_SAME_ATTEMPT_SECONDS_AFTER = 5
_MAX_EARLIER_FAILURES = 7  # kept besides the attempt that is being claimed
_MAX_DOUBLINGS = 10


class Attempts(NamedTuple):
    """The attempts that claude-tray has made to reconnect one process."""

    last: float  # the time of the last attempt, on the guard's clock
    # The Unix times of the attempts since the last success, to match with those in the transcript.
    failed: tuple[float, ...] = ()
    successes: int = 0  # how many attempts worked in a row, each soon after the one before
    was_automatic: bool = False  # True if no person asked for the last attempt


class RateGuard:
    """A limit on attempts to reconnect. It is stored, so every claude-tray of the user shares it.

    The intervals are in seconds, on a `clock` that never jumps. Automatic attempts keep
    `automatic_interval` apart, and those that a person asks for keep `manual_interval` apart.
    """

    def __init__(
        self,
        path: Path | Store | None = None,
        *,
        automatic_interval: float = 600,
        manual_interval: float = MANUAL_INTERVAL,
        clock: Callable[[], float] = processes.uptime,
    ) -> None:
        store = path if isinstance(path, Store) else Store(path)
        self._table = attempts_table(store)
        self._automatic_interval = automatic_interval
        self._manual_interval = manual_interval
        self._clock = clock

    def check(
        self, key: str, memory: Memory, *, automatic: bool = False, force: bool = False
    ) -> None:
        """Raise Refused if too many attempts have failed, or NotNow if the last one is too recent.

        `memory` is the process's, and holds the attempts that its transcript shows. `force` lets a
        person go past the limit on failures, but not the interval; an `automatic` attempt cannot be
        forced. Raises StoreError if the store cannot be read.
        """
        attempts = self._table.read(strict=True).get(key)
        self._raise_unless_allowed(attempts, memory, automatic=automatic, force=force)

    def claim(
        self, key: str, memory: Memory, now: float, *, automatic: bool = False, force: bool = False
    ) -> Callable[[], None]:
        """Store an attempt at the Unix time `now`, or raise as `check` does, in one atomic step.

        The attempt counts as failed until `record_success`. Returns a function that undoes the
        claim, for when the attempt is not made after all.
        """
        rows_before_claim: dict[str, Attempts | None] = {}

        def add_attempt(rows: Mapping[str, Attempts]) -> Changes[Attempts]:
            attempts = rows.get(key)
            rows_before_claim[key] = attempts
            self._raise_unless_allowed(attempts, memory, automatic=automatic, force=force)
            return {key: self._with_new_attempt(attempts, now, automatic=automatic)}

        def undo_claim() -> None:
            self._table.update(lambda _rows: rows_before_claim)

        self._table.update(add_attempt, strict=True)
        return undo_claim

    def record_success(self, key: str) -> None:
        """Store that the last attempt worked, which clears the failures.

        The next attempt must still wait, but an automatic one waits less than after a failure. If
        the store fails, the change is kept in memory.
        """

        def count_success(rows: Mapping[str, Attempts]) -> Changes[Attempts]:
            attempts = rows.get(key)
            if attempts is None:
                return {}
            return {key: attempts._replace(failed=(), successes=attempts.successes + 1)}

        self._table.update(count_success)

    def wait_remaining(
        self, session: Session | Observation | str, *, automatic: bool = False
    ) -> float:
        """Return the seconds until the interval allows an attempt on a session or process key.

        0 means that the interval has passed, though the limit on failures may still refuse. Raises
        StoreError if the store cannot be read.
        """
        process_key = session if isinstance(session, str) else session.key
        attempts = self._table.read(strict=True).get(process_key)
        return self._seconds_to_wait(attempts, automatic=automatic)

    def automatic_wait(self, key: str) -> tuple[float, bool]:
        """Return the seconds until an automatic attempt, and whether the last one was automatic.

        The seconds are 0 once the interval has passed. This never raises StoreError.
        """
        attempts = self._table.read().get(key)
        was_automatic = attempts is not None and attempts.was_automatic
        return self._seconds_to_wait(attempts, automatic=True), was_automatic

    def _raise_unless_allowed(
        self, attempts: Attempts | None, memory: Memory, *, automatic: bool, force: bool
    ) -> None:
        """Raise Refused if too many attempts have failed, and NotNow if the last is too recent."""
        failed = count_failed_attempts(attempts, memory)
        is_forced = force and not automatic
        if failed >= MAX_FAILED_ATTEMPTS and not is_forced:
            raise Refused(
                f"{failed} attempts have failed, and a third failure would lock Remote Control out",
                advice="Restart the session. To risk it, use Last try, or add --force.",
            )
        if attempts is None:
            return
        if wait := self._seconds_to_wait(attempts, automatic=automatic):
            ago = int(self._clock() - attempts.last)
            raise NotNow(f"a reconnect was tried {ago} s ago; try again in {math.ceil(wait)} s")

    def _with_new_attempt(
        self, attempts: Attempts | None, now: float, *, automatic: bool
    ) -> Attempts:
        """Return a process's attempts with one more, which counts as failed until it succeeds."""
        earlier_failures: tuple[float, ...] = ()
        successes = 0
        if attempts is not None:
            earlier_failures = attempts.failed[-_MAX_EARLIER_FAILURES:]
            # After a long quiet time the link has been stable, so the back-off starts over.
            if self._clock() - attempts.last < 2 * self._automatic_interval:
                successes = attempts.successes
        return Attempts(
            last=self._clock(),
            failed=(*earlier_failures, now),
            successes=successes,
            was_automatic=automatic,
        )

    def _seconds_to_wait(self, attempts: Attempts | None, *, automatic: bool) -> float:
        """Return what is left of the interval since the last attempt, or 0 if there is no wait.

        After a success, the automatic interval shrinks to the manual one. It then doubles with each
        further success in a row, up to its full length.
        """
        if attempts is None:
            return 0.0
        elapsed = self._clock() - attempts.last
        interval = self._automatic_interval if automatic else self._manual_interval
        if automatic and attempts.successes and not attempts.failed:
            # The last attempt worked, so the next may come sooner. If the link keeps dropping, the
            # interval doubles each time.
            doublings = min(attempts.successes - 1, _MAX_DOUBLINGS)
            interval = min(interval, self._manual_interval * 2**doublings)
        return interval - elapsed if 0 <= elapsed < interval else 0.0


def count_failed_attempts(attempts: Attempts | None, memory: Memory) -> int:
    """Return the number of failed attempts to reconnect in the current drop.

    Those are the attempts in the transcript, which `memory` holds, plus any of claude-tray's own
    `attempts` that the transcript does not show. An attempt that is still under way counts too.
    """
    count = len(memory.attempts)
    if attempts is not None:
        for claimed_at in attempts.failed:
            if claimed_at > memory.up_at and not _is_in_transcript(claimed_at, memory):
                count += 1
    return count


def _is_in_transcript(claimed_at: float, memory: Memory) -> bool:
    """Return True if the transcript shows an attempt at about the time of a claimed one."""
    return any(
        -_SAME_ATTEMPT_SECONDS_BEFORE < logged_at - claimed_at < _SAME_ATTEMPT_SECONDS_AFTER
        for logged_at in memory.attempts
    )


def attempts_table(store: Store) -> Table[Attempts]:
    """Return the store's table of attempts to reconnect, keyed by process key."""
    return Table(store, "attempts", decode=_decode_attempts, encode=Attempts._asdict)


def _decode_attempts(body: dict[str, Any]) -> Attempts:
    """Build Attempts from their stored JSON, in which tuples have become lists."""
    attempts = Attempts(**body)
    return attempts._replace(last=float(attempts.last), failed=tuple(attempts.failed))
