"""The description of an action: what it is called, when it is offered, and its steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from tray.base.errors import Refused
from tray.base.waiting import Cancel
from tray.model import Outcome, Snapshot, Subject, Turn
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


class Action(ABC, Generic[S, R]):
    """An instance serves one run, and the runner calls its steps in the order given here.

    A step raises Refused where nothing was done, and Failed once something was.
    """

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
    acts_in_order: ClassVar[bool] = False  # so that only `verify` runs for several at once

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        self.machine, self.cancel = machine, cancel or Cancel()
        self.automatic = False  # nobody asked for it, so its refusals are no news
        self.activation_token: str | None = None  # of the click that asked for it

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        """In the menu, on a button, and in the advice of `status`. Pure."""
        return False

    def whole_run(self) -> AbstractContextManager[object]:
        """Held from before the choice until all is recorded. Not in a dry run."""
        return nullcontext()

    def everyone(self, now: Snapshot) -> Sequence[S]:
        """Those that are meant where no TARGET is given."""
        return ()

    @abstractmethod
    def find(self, target: str, now: Snapshot) -> S: ...

    def carried_out_by(self, subject: S) -> "Action[Any, Any]":
        """The action whose steps are taken for this one."""
        return self

    def guard(self, subject: S) -> None:
        """Refuse what is unsafe or futile, and change nothing."""
        return

    def preview(self, subject: S) -> str:
        """What a dry run says. It ends here."""
        return f"would be {self.done}"

    def prepare(self, subject: S) -> None:
        """The part of the guard that a dry run leaves out, since it costs something."""
        return

    def hold(self, subject: S) -> AbstractContextManager[object] | None:
        """What must be waited for, and held during the next two steps."""
        return None

    @abstractmethod
    def act(self, subject: S) -> R: ...

    @abstractmethod
    def verify(self, subject: S, acted: R) -> str | Seen:
        """See the effect. Returns what was seen."""

    def keep_for_later(self, subject: S) -> bool:
        """After a real attempt met with NotNow. True if it is now pending."""
        return False

    def went_wrong(self, subject: S, outcome: Outcome) -> None:
        """After a real attempt was refused, or has failed."""
        return


AnyAction = Action[Any, Any]
