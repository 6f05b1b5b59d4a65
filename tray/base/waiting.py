"""Waiting for a condition."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def poll(condition: Callable[[], T | None], seconds: float, pause: float = 0.05) -> T | None:
    """The first true result of `condition`, or None when the time is up."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() >= deadline:
            return None
        time.sleep(pause)
    return result
