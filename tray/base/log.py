"""The log of faults. A scan meets the same fault again and again, and one line is enough."""

import logging
from typing import Any

from tray.base.text import printable

log = logging.getLogger("tray")
log.addHandler(logging.NullHandler())  # a program that uses the library decides what is shown

_MOST_REMEMBERED = 2000
_RECURS = "recurs"


def log_fault(message: str) -> None:
    log.warning("%s", printable(message), extra={_RECURS: True})


def log_failure(_loop: object, context: dict[str, Any]) -> None:
    """For an asyncio loop."""
    log.debug("%s", context["message"], exc_info=context.get("exception"))


class EachFaultOnce(logging.Filter):
    """For a handler."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if not hasattr(record, _RECURS):
            return True
        if len(self._shown) >= _MOST_REMEMBERED:
            self._shown.clear()
        is_new = record.getMessage() not in self._shown
        self._shown.add(record.getMessage())
        return is_new
