"""This module sets up the `tray` logger, which reports faults that were worked around.

Every scan meets the same faults again, so `RepeatedFaultFilter` lets a handler drop the repeats.
"""

import logging
from typing import Any

from tray.base.text import printable

log = logging.getLogger("tray")
log.addHandler(logging.NullHandler())  # a program that uses the library decides what is shown

_MAX_REMEMBERED_FAULTS = 2000
_FAULT_MARKER = "recurs"  # the attribute that marks a log record as coming from `log_fault`


def log_fault(message: str) -> None:
    """Log a warning about a fault that may recur, marked so that repeats can be filtered out."""
    log.warning("%s", printable(message), extra={_FAULT_MARKER: True})


def log_asyncio_exception(_loop: object, context: dict[str, Any]) -> None:
    """Log an asyncio loop's unhandled exception at debug level.

    Pass this function to the loop's `set_exception_handler`.
    """
    log.debug("%s", context["message"], exc_info=context.get("exception"))


class RepeatedFaultFilter(logging.Filter):
    """A handler's filter that drops repeated `log_fault` messages, and passes all others."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        """Remember a `log_fault` message, and return False if it was seen before. Others give True.

        After 2000 different faults all are forgotten, so each can be shown once more.
        """
        if not hasattr(record, _FAULT_MARKER):
            return True
        if len(self._shown) >= _MAX_REMEMBERED_FAULTS:
            self._shown.clear()
        message = record.getMessage()
        is_new = message not in self._shown
        self._shown.add(message)
        return is_new
