"""The description of an action: one object for the run, and one task for each session.

Whether an action is still on offer, some time after it was chosen. Pure.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from tray.base.errors import Refused
from tray.base.waiting import Cancel
from tray.ledger.lost import open_conversations
from tray.model import Absent, AnySession, Colour, Session, Snapshot, Turn, Verdict
from tray.model.targets import all_sessions_in, existence_of, is_running, target_of
from tray.model.wording import headline
from tray.scanning.machine import Machine

S = TypeVar("S", bound=AnySession)
R = TypeVar("R")  # what `act` hands to `verify`


class NotWanted(Refused):
    """It does not need this. That is a refusal only where the user has named it."""


class Effect(NamedTuple):
    """An effect of which there is more to say than a message. See `Outcome`."""

    message: str
    position: str | None = None  # where the session is now
    turn: Turn | None = None
    notes: tuple[str, ...] = ()
    terminal: str | None = None
    on_screen: str | None = None  # a last note with text from its screen: shown, and never stored


class Task(ABC):
    """What an action does to one session. The runner calls these steps in the order given here.

    A step raises Refused where nothing was done, and Failed once something was.
    """

    def __init__(self, action: "AnyAction") -> None:
        self.action, self.machine, self.cancel = action, action.machine, action.cancel
        # Where sessions are handled in order, `run` calls this once the next need wait no longer.
        self.let_the_next_begin: Callable[[], None] = lambda: None

    def guard(self) -> None:
        """Refuse what is unsafe or futile. This changes nothing, and runs nothing of the user's."""
        return

    def preview(self) -> str:
        """Return what a dry run says. A dry run ends here."""
        return f"would be {self.action.past_tense}"

    def prepare(self) -> None:
        """Make the checks that a dry run leaves out, since they cost or run something."""
        return

    def hold(self) -> AbstractContextManager[object] | None:
        """Return what must be waited for, and held during `run`."""
        return None

    @abstractmethod
    def run(self) -> str | Effect:
        """Do it, see the effect, and return what was seen."""

    def keep_for_later(self) -> bool:
        """Called after a real attempt met with NotNow. Return True if it is now pending."""
        return False

    def went_wrong(self, error: Exception) -> None:
        """Called after a real attempt was refused, or has failed."""
        return


class Action(ABC, Generic[S]):
    """What an action is called, when it is offered, and to whom. An instance serves one run."""

    name: ClassVar[str]  # of its command, and in its outcomes
    cli_flags: ClassVar[tuple[str, ...]] = ()  # with which that command does what a press does
    automatic_cli_flags: ClassVar[tuple[str, ...]] = ()  # and these, where nobody pressed
    label: ClassVar[str]
    label_for_all: ClassVar[str | None] = None  # where "… all" would not do
    past_tense: ClassVar[str]  # as in "3 sessions resumed"
    has_button: ClassVar[bool] = True  # in a notification, which a stray click can hit
    effect_is_visible: ClassVar[bool] = False  # so that its success needs no report
    is_logged: ClassVar[bool] = True
    max_parallel: ClassVar[int] = 1
    acts_in_order: ClassVar[bool] = False  # see `Task.let_the_next_begin`

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        self.machine, self.cancel = machine, cancel or Cancel()
        self.automatic = False  # nobody asked for it, so its refusals are no news
        self.activation_token: str | None = None  # of the click that asked for it

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        """Return True if it is in the menu, on a button, and in the advice of `status`. Pure."""
        return False

    @classmethod
    def label_for(cls, subject: AnySession) -> str:
        return cls.label

    def run_context(self) -> AbstractContextManager[object]:
        """Return what is held from before the choice until all is recorded. Not in a dry run."""
        return nullcontext()

    def default_sessions(self, now: Snapshot) -> Sequence[S]:
        """Return the sessions that are meant where no TARGET is given."""
        return ()

    def rank_of(self, subject: S) -> int:
        """Return a session's place in the run. Those of equal rank keep their order."""
        return 0

    @abstractmethod
    def find(self, target: str, now: Snapshot) -> S: ...

    @abstractmethod
    def task_for(self, subject: S) -> Task: ...


class SimpleAction(Action[S], Generic[S, R]):
    """An action that keeps little about each session, and so has the steps of a Task itself."""

    def task_for(self, subject: S) -> Task:
        return _StepsOf(self, subject)

    def guard(self, subject: S) -> None:
        return

    def preview(self, subject: S) -> str:
        return f"would be {self.past_tense}"

    def prepare(self, subject: S) -> None:
        return

    def hold(self, subject: S) -> AbstractContextManager[object] | None:
        return None

    @abstractmethod
    def act(self, subject: S) -> R: ...

    @abstractmethod
    def verify(self, subject: S, acted: R) -> str | Effect:
        """See the effect, and return what was seen."""

    def keep_for_later(self, subject: S) -> bool:
        return False


class _StepsOf(Task, Generic[S, R]):
    def __init__(self, action: SimpleAction[S, R], subject: S) -> None:
        super().__init__(action)
        self._steps, self._subject = action, subject

    def guard(self) -> None:
        self._steps.guard(self._subject)

    def preview(self) -> str:
        return self._steps.preview(self._subject)

    def prepare(self) -> None:
        self._steps.prepare(self._subject)

    def hold(self) -> AbstractContextManager[object] | None:
        return self._steps.hold(self._subject)

    def run(self) -> str | Effect:
        return self._steps.verify(self._subject, self._steps.act(self._subject))

    def keep_for_later(self) -> bool:
        return self._steps.keep_for_later(self._subject)


AnyAction = Action[Any]


class NoLongerOffered(Refused):
    def __init__(self, action: type[AnyAction], change: str, *, is_settled: bool) -> None:
        """`is_settled`: what was wanted has come about, or is no longer wanted."""
        super().__init__(f"{action.label} is no longer on offer: {change}")
        self.is_settled = is_settled


def still_offered(action: type[AnyAction], before: AnySession, now: Snapshot) -> AnySession:
    """The subject as it is now. Raises NoLongerOffered, which says what has changed."""
    same = (one for one in all_sessions_in(now) if target_of(before) in (one.id, target_of(one)))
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


def _is_closed(subject: AnySession) -> bool:
    return isinstance(subject, Absent) and not subject.loss


def _running_as(before: AnySession, current: AnySession | None, now: Snapshot) -> AnySession | None:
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


def _fate_of(before: AnySession, now: Snapshot) -> str:
    heir = next((one for one in all_sessions_in(now) if before.id and one.id == before.id), None)
    if heir is None:
        return "it is no longer there"
    return "it has been started again" if is_running(heir) else f"it {existence_of(heir)}"
