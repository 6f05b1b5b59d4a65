"""Failures that are shown to the user as one line, never as a traceback."""

from tray.base.text import printable

_reported: dict[str, None] = {}
_MOST_REMEMBERED = 2000


class TrayError(Exception):
    """Something could not be done. The message names the cause."""


class UsageError(TrayError):
    """The request itself makes no sense."""


class StoreError(TrayError):
    """The store cannot be read or written."""


class Refused(TrayError):
    """An action was not safe or not wanted, and nothing was done."""


class Failed(TrayError):
    """An action began and did not have its effect."""


def warn_once(message: str) -> None:
    """Log a fault that every scan would otherwise report again."""
    if message not in _reported:
        if len(_reported) >= _MOST_REMEMBERED:
            _reported.clear()
        _reported[message] = None
        import logging  # most commands never need it

        logging.getLogger("tray").warning("%s", printable(message))


def reason(error: BaseException) -> str:
    """An exception in a few plain words."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror} ({error.filename})" if error.filename else error.strerror
    return str(error) or type(error).__name__
