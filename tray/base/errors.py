"""Failures that are shown to the user as one line, never as a traceback."""


class TrayError(Exception):
    """Something could not be done. The message names the cause."""


class UsageError(TrayError):
    """The request itself makes no sense."""


class StoreError(TrayError):
    """The store cannot be read or written."""


class Refused(TrayError):
    """An action was not safe or not wanted, and nothing was done."""


class NothingToDo(Refused):
    """What was asked for is so already."""


class NotNow(Refused):
    """What stands in the way can pass."""


class Cancelled(Refused):
    """The user called it off."""


class Failed(TrayError):
    """An action began and did not have its effect."""


def reason(error: BaseException) -> str:
    """An exception in a few plain words."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror} ({error.filename})" if error.filename else error.strerror
    return str(error) or type(error).__name__
