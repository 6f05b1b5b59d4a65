"""This module waits for conditions and for threads, and lets the user cancel a wait."""

import time
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, TypeVar

from tray.base.errors import Cancelled

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
Item = TypeVar("Item")
_SIGNAL_DELAY_SECONDS = 0.05  # the longest that waiting for a future may delay a signal handler


class Cancel:
    """A flag that asks work to stop. Another thread or a signal handler sets it with `request`."""

    def __init__(self) -> None:
        self.is_requested = False

    def request(self) -> None:
        """Ask the work to stop, without waiting for it. Every later `check` raises Cancelled."""
        self.is_requested = True

    def check(self) -> None:
        """Raise Cancelled if a stop was requested. Long work calls this between its steps."""
        if self.is_requested:
            raise Cancelled("it was cancelled")


def poll(
    condition: Callable[[], T | None],
    seconds: float,
    pause: float = 0.05,
    cancel: Cancel | None = None,
) -> T | None:
    """Call `condition` every `pause` seconds until its result is truthy, and return that result.

    Returns None after `seconds`, having called it at least once. Raises Cancelled on `cancel`.
    """
    deadline = time.monotonic() + seconds
    while True:
        if result := condition():
            return result
        if time.monotonic() >= deadline:
            return None
        if cancel:
            cancel.check()
        time.sleep(pause)


def results_in_order(futures: Sequence["Future[T]"]) -> Generator[T, None, None]:
    """Wait for each future in turn, with no time limit, and yield its result or raise its error.

    After an error, or if the caller stops early, the futures that have not begun are cancelled.
    """
    from concurrent.futures import wait  # noqa: PLC0415 - slow to import, and not for the hook

    try:
        for future in futures:
            # Python runs a signal's handler in the main thread, and only while that is awake.
            # A signal that the kernel gives to a worker would not end a wait without a timeout.
            while not future.done():
                wait([future], timeout=_SIGNAL_DELAY_SECONDS)
            yield future.result()
    finally:
        for future in futures:
            future.cancel()


def map_in_threads(function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """Call the function on all the items at once, wait for all, and return the results in order.

    If calls raise, the error of the earliest such item is raised. A lone item needs no thread.
    """
    if len(items) <= 1:  # most machines run one terminal server, so most scans start no thread
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor  # noqa: PLC0415 - as above

    with ThreadPoolExecutor(max_workers=len(items)) as pool:
        return list(pool.map(function, items))
