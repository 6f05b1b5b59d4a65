"""The rate guard: how soon, and how often, one session may be reconnected or started."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tray.base import processes
from tray.base.errors import NotNow, Refused
from tray.model import Memory, Observation, Session
from tray.model.sessions import MOST_FAILURES
from tray.store.database import Store
from tray.store.table import Changes, Table

MANUAL_INTERVAL = 30
_SAME_ATTEMPT_SECONDS = 5


class Attempts(NamedTuple):
    last: float  # by the guard's clock
    failed: tuple[float, ...] = ()  # by the wall clock, to match them with the transcript's
    successes: int = 0  # in a row, each soon after the one before
    was_automatic: bool = False


def _decode(body: dict[str, Any]) -> Attempts:
    attempts = Attempts(**body)
    return attempts._replace(last=float(attempts.last), failed=tuple(attempts.failed))


def failures(ours: Attempts | None, memory: Memory) -> int:
    """The failed attempts of this drop: those in the transcript, and ours that it does not show."""
    unseen = [
        at
        for at in (ours.failed if ours else ())
        if at > memory.up_at
        and not any(-1 < seen - at < _SAME_ATTEMPT_SECONDS for seen in memory.attempts)
    ]
    return len(memory.attempts) + len(unseen)


class RateGuard:
    """Stored, and so shared by every claude-tray of the user. Its clock never jumps."""

    def __init__(
        self,
        path: Path | Store | None = None,
        *,
        automatic_interval: float = 600,
        manual_interval: float = MANUAL_INTERVAL,
        clock: Callable[[], float] = processes.uptime,
    ) -> None:
        self._table = attempts_table(path if isinstance(path, Store) else Store(path))
        self._intervals = {True: automatic_interval, False: manual_interval}
        self._clock = clock

    def check(
        self, key: str, memory: Memory, *, automatic: bool = False, force: bool = False
    ) -> None:
        """Raise Refused if an attempt on this process would not be allowed now."""
        self._check(self._table.read(strict=True).get(key), memory, automatic, force)

    def claim(
        self, key: str, memory: Memory, now: float, *, automatic: bool = False, force: bool = False
    ) -> Callable[[], None]:
        """Check, and spend an attempt in the same step. Returns a way to take it back unused."""
        before: dict[str, Attempts | None] = {}

        def spend(rows: Mapping[str, Attempts]) -> Changes[Attempts]:
            ours = before[key] = rows.get(key)
            self._check(ours, memory, automatic, force)
            failed = (*(ours.failed[-7:] if ours else ()), now)
            is_soon = ours is not None and self._clock() - ours.last < 2 * self._intervals[True]
            successes = ours.successes if ours and is_soon else 0
            return {key: Attempts(self._clock(), failed, successes, automatic)}

        self._table.update(spend, strict=True)
        return lambda: self._table.update(lambda _: before)

    def wait_remaining(
        self, session: Session | Observation | str, *, automatic: bool = False
    ) -> float:
        """Seconds until the interval allows another attempt on a session, or on its `key`."""
        key = session if isinstance(session, str) else session.key
        return self._wait(self._table.read(strict=True).get(key), automatic)

    def succeeded(self, key: str) -> None:
        """Make the budget of attempts whole again. An interval still holds."""

        def mended(rows: Mapping[str, Attempts]) -> Changes[Attempts]:
            ours = rows.get(key)
            return {key: ours._replace(failed=(), successes=ours.successes + 1)} if ours else {}

        self._table.update(mended)

    def pause_of(self, key: str) -> tuple[float, bool]:
        """Return the seconds until an automatic attempt, and whether the last was automatic."""
        ours = self._table.read().get(key)
        return self._wait(ours, automatic=True), ours is not None and ours.was_automatic

    def _check(self, ours: Attempts | None, memory: Memory, automatic: bool, force: bool) -> None:
        failed = failures(ours, memory)
        if failed >= MOST_FAILURES and (automatic or not force):
            raise Refused(
                f"{failed} attempts have failed, and a third failure locks Remote Control out; "
                "restart it, or use Last try (--force)"
            )
        if ours and (wait := self._wait(ours, automatic)):
            ago = int(self._clock() - ours.last)
            raise NotNow(f"it was tried {ago} s ago; try again in {math.ceil(wait)} s")

    def _wait(self, ours: Attempts | None, automatic: bool) -> float:
        if ours is None:
            return 0.0
        elapsed, interval = self._clock() - ours.last, self._intervals[automatic]
        if automatic and ours.successes and not ours.failed:
            # That reconnect worked, so the next may come sooner. A link that flaps is backed off.
            interval = min(interval, self._intervals[False] * 2 ** min(ours.successes - 1, 10))
        return interval - elapsed if 0 <= elapsed < interval else 0.0


def attempts_table(store: Store) -> Table[Attempts]:
    return Table(store, "attempts", _decode, Attempts._asdict)
