"""This module defines the errors that the user sees as one line, never as a traceback."""


class TrayError(Exception):
    """The base of all expected errors: something could not be done, and the message says why.

    `advice` is a full sentence that says what the user can do next. A command in it stands in
    backticks, so that `--host` can be added to it.
    """

    def __init__(self, *message: object, advice: str | None = None) -> None:
        super().__init__(*message)
        self.advice = advice


class UsageError(TrayError):
    """The request is invalid, whatever state the sessions are in."""


class StoreError(TrayError):
    """The store cannot be read or written."""


class Refused(TrayError):
    """An action was not safe or not wanted, and nothing was done."""


class NothingToDo(Refused):
    """An action was refused because the requested state already holds."""


class NotNow(Refused):
    """An action was refused for a temporary reason, so a later attempt may work."""


class Cancelled(Refused):
    """The user cancelled the action."""


class Failed(TrayError):
    """An action was begun, but did not have the intended effect."""


def describe_error(error: BaseException) -> str:
    """Return a short description of an exception, for use in a message to the user."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror} ({error.filename})" if error.filename else error.strerror
    return str(error) or type(error).__name__
