"""The description of an action: one object for the run, and one task for each session."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from tray.base.errors import Refused
from tray.base.waiting import Cancel
from tray.model import Snapshot, Subject, Turn
from tray.scanning.machine import Machine

S = TypeVar("S", bound=Subject)
R = TypeVar("R")  # what `act` hands to `verify`


class NotWanted(Refused):
    """It does not need this. That is a refusal only where the user has named it."""


class Seen(NamedTuple):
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
        return f"would be {self.action.done}"

    def prepare(self) -> None:
        """Make the checks that a dry run leaves out, since they cost or run something."""
        return

    def hold(self) -> AbstractContextManager[object] | None:
        """Return what must be waited for, and held during `run`."""
        return None

    @abstractmethod
    def run(self) -> str | Seen:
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
    flags: ClassVar[tuple[str, ...]] = ()  # with which that command does what a press does
    automatic_flags: ClassVar[tuple[str, ...]] = ()  # and these, where nobody pressed
    label: ClassVar[str]
    label_for_all: ClassVar[str | None] = None  # where "… all" would not do
    done: ClassVar[str]  # as in "3 sessions resumed"
    has_button: ClassVar[bool] = True  # in a notification, which a stray click can hit
    is_plain_to_see: ClassVar[bool] = False  # so that its success needs no report
    is_logged: ClassVar[bool] = True
    at_once: ClassVar[int] = 1
    acts_in_order: ClassVar[bool] = False  # see `Task.let_the_next_begin`

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        self.machine, self.cancel = machine, cancel or Cancel()
        self.automatic = False  # nobody asked for it, so its refusals are no news
        self.activation_token: str | None = None  # of the click that asked for it

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        """Return True if it is in the menu, on a button, and in the advice of `status`. Pure."""
        return False

    @classmethod
    def label_for(cls, subject: Subject) -> str:
        return cls.label

    def whole_run(self) -> AbstractContextManager[object]:
        """Return what is held from before the choice until all is recorded. Not in a dry run."""
        return nullcontext()

    def everyone(self, now: Snapshot) -> Sequence[S]:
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
        return f"would be {self.done}"

    def prepare(self, subject: S) -> None:
        return

    def hold(self, subject: S) -> AbstractContextManager[object] | None:
        return None

    @abstractmethod
    def act(self, subject: S) -> R: ...

    @abstractmethod
    def verify(self, subject: S, acted: R) -> str | Seen:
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

    def run(self) -> str | Seen:
        return self._steps.verify(self._subject, self._steps.act(self._subject))

    def keep_for_later(self) -> bool:
        return self._steps.keep_for_later(self._subject)


AnyAction = Action[Any]
