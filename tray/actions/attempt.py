"""What all actions share: one outcome for each session, written to the log either way."""

from collections.abc import Callable

from tray.actions.keystrokes import LeftInBox
from tray.base.errors import Failed, Refused, StoreError, TrayError, reason
from tray.model import Absent, Outcome, Result, Session
from tray.store.log import ActionLog


class NothingToDo(Refused):
    pass


def left_alone(subject: Session | Absent, action: str, error: TrayError) -> Outcome:
    result = Result.SKIPPED if isinstance(error, NothingToDo) else Result.REFUSED
    return Outcome.of(subject, action, result, str(error).removesuffix("."))


def logged(subject: Session | Absent, action: str, act: Callable[[], str]) -> Outcome:
    """Run `act`, which returns what it achieved. It is not run unless the log can be written."""
    log, key = ActionLog(), subject.key if isinstance(subject, Session) else subject.id
    try:
        entry = log.begin(key, Outcome.of(subject, action, Result.FAILED, "cut short"))
    except StoreError as error:
        return left_alone(subject, action, error)
    notes: list[str] = []
    left_in_box = False
    try:
        outcome = Outcome.of(subject, action, Result.DONE, act())
    except (Refused, StoreError) as error:
        outcome = left_alone(subject, action, error)
    except (Failed, TrayError, OSError) as error:
        outcome = Outcome.of(subject, action, Result.FAILED, reason(error))
        notes, left_in_box = getattr(error, "__notes__", []), isinstance(error, LeftInBox)
    log.finish(entry, outcome, left_in_box=left_in_box)
    return Outcome.of(subject, action, outcome.result, ". ".join([outcome.message, *notes]))
