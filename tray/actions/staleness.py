"""Whether an action is still on offer, some time after it was chosen. Pure."""

from tray.actions.action import AnyAction
from tray.base.errors import Refused
from tray.ledger.lost import open_conversations
from tray.model import Absent, Colour, Session, Snapshot, Subject, Verdict
from tray.model.targets import everyone_in, existence_of, is_running, target_of
from tray.model.wording import headline


class NoLongerOffered(Refused):
    def __init__(self, action: type[AnyAction], change: str, *, is_settled: bool) -> None:
        """`is_settled`: what was wanted has come about, or is no longer wanted."""
        super().__init__(f"{action.label} is no longer on offer: {change}")
        self.is_settled = is_settled


def still_offered(action: type[AnyAction], before: Subject, now: Snapshot) -> Subject:
    """The subject as it is now. Raises NoLongerOffered, which says what has changed."""
    same = (one for one in everyone_in(now) if target_of(before) in (one.id, target_of(one)))
    current = next(same, None)
    was_wanted_back = not is_running(before) and not _is_closed(before)
    if current and was_wanted_back and _is_closed(current):
        raise NoLongerOffered(action, "it was dismissed or closed", is_settled=True)
    if current and action.is_offered(current):
        return current
    if not is_running(before) and (twin := _running_as(before, current, now)):
        raise NoLongerOffered(action, f"it is already open in {twin.place}", is_settled=True)
    if current and current.held_back:
        raise NoLongerOffered(action, f"held back, since {current.held_back}", is_settled=False)
    if isinstance(current, Session):
        is_mending = current.verdict is Verdict.RECONNECTING
        is_settled = current.colour is Colour.GREEN or is_mending
        raise NoLongerOffered(action, _state_of(current), is_settled=is_settled)
    raise NoLongerOffered(action, _fate_of(before, now), is_settled=False)


def _is_closed(subject: Subject) -> bool:
    return isinstance(subject, Absent) and not subject.loss


def _running_as(before: Subject, current: Subject | None, now: Snapshot) -> Subject | None:
    if current and is_running(current):
        return current
    return open_conversations(now.sessions).get(target_of(before))


def _state_of(session: Session) -> str:
    state = headline(session.verdict, "it")
    if session.refusal and not session.can_be_reconnected:
        return f"{state}, and {session.refusal}"
    if session.failed_attempts and session.verdict is Verdict.RECONNECTABLE:
        return f"{state}, and {session.failed_attempts} attempts have failed"
    return state


def _fate_of(before: Subject, now: Snapshot) -> str:
    heir = next((one for one in everyone_in(now) if before.id and one.id == before.id), None)
    if heir is None:
        return "it is no longer there"
    return "it has been started again" if is_running(heir) else f"it {existence_of(heir)}"
