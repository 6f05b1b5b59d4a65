"""This module defines the shape that every action has.

An `Action` stands for one run, such as one press on Resume all. It says what the action is called,
when it is offered and which sessions it is for. For each of those sessions it makes a `Task`,
whose `run` method does the work from top to bottom. `runner.py` calls both.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from tray.base.errors import Refused
from tray.base.waiting import Cancel
from tray.ledger.lost import open_conversations
from tray.model import Absent, AnySession, Colour, Session, Snapshot, Turn, Verdict, targets
from tray.model.targets import (
    all_sessions_in,
    is_running,
    running_state_phrase,
    target_of,
)
from tray.model.wording import headline
from tray.scanning.machine import Machine

S = TypeVar("S", bound=AnySession)


class NotWanted(Refused):
    """The session does not need this action. That is a refusal only if the user named it."""


class NoLongerOffered(Refused):
    """The session has changed since the action was offered for it."""

    def __init__(self, change: str, *, is_settled: bool) -> None:
        super().__init__(f"the session has changed in the meantime: {change}")
        self.is_settled = is_settled  # the goal has been reached, or is no longer wanted


class Effect(NamedTuple):
    """What a task saw happen. The runner turns this into the session's `Outcome`."""

    message: str
    position: str | None = None  # where the session is now, if it has moved
    turn: Turn | None = None
    notes: tuple[str, ...] = ()
    terminal: str | None = None
    screen_note: str | None = None  # quotes the session's screen, so it is shown and never logged


class Action(ABC, Generic[S]):
    """One run of an action: its names, when it is offered, and the sessions that it is for."""

    name: ClassVar[str]  # the name of its command, which its outcomes carry too
    label: ClassVar[str]  # on its button or menu entry
    label_for_all: ClassVar[str | None] = None  # for several sessions, if not "LABEL all"
    past_tense: ClassVar[str]  # as in "3 sessions resumed"

    # A press for a session on another host runs the command `name` there, with these flags.
    cli_flags: ClassVar[tuple[str, ...]] = ()
    automatic_cli_flags: ClassVar[tuple[str, ...]] = ()  # added if the tray acts by itself

    has_button: ClassVar[bool] = True  # notifications may show a button for it
    effect_is_visible: ClassVar[bool] = False  # if so, its success needs no report
    is_logged: ClassVar[bool] = True
    needs_whole_scan: ClassVar[bool] = False  # before each task; else only its session is read
    checks_offers_itself: ClassVar[bool] = False  # in `begin`, so nothing is read before each task
    is_settled_by_its_end: ClassVar[bool] = False  # a process that has gone leaves nothing to do
    max_parallel: ClassVar[int] = 1  # how many tasks may run at the same time
    acts_in_order: ClassVar[bool] = False  # a task begins once the one before it lets it

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        self.machine = machine
        self.cancel = cancel or Cancel()
        self.automatic = False  # the tray acts by itself, so refusals are not logged
        self.activation_token: str | None = None  # from the click; lets a window take the focus

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the menu, notifications and `status` offer this action for the session.

        It must not do any I/O. By default an action is never offered.
        """
        return False

    @classmethod
    def is_still_offered(cls, session: AnySession) -> bool:
        """Return True if a press may go ahead when its turn comes. By default, `is_offered`."""
        return cls.is_offered(session)

    @classmethod
    def label_for(cls, session: AnySession) -> str:
        """Return the text of the button or menu entry for this session."""
        return cls.label

    def default_sessions(self, snapshot: Snapshot) -> Sequence[S]:
        """Return the sessions to act on if the user names none. By default there are none."""
        return ()

    @abstractmethod
    def find(self, target: str, snapshot: Snapshot) -> S:
        """Return the session that a TARGET means. Raises Refused if there is none."""

    def sort_key(self, session: S) -> int:
        """Return a session's rank in the run. The lowest goes first; equals keep their order."""
        return 0

    def run_context(self) -> AbstractContextManager[object]:
        """Return a context manager, such as a lock, to enter around a run that is not dry."""
        return nullcontext()

    def begin(self, sessions: Sequence[S]) -> None:
        """Take note of the sessions before the first task of a real run. By default, do nothing."""
        return

    @abstractmethod
    def task_for(self, session: S) -> "AnyTask":
        """Return the task that does this action to one session."""

    def keep_for_later(self, session: S) -> bool:
        """Store the press, so that the tray carries it out later, and return True if it is kept.

        This follows a NotNow from `task_for` or from the task. By default nothing is kept.
        """
        return False


class SessionAction(Action[Session]):
    """An action for sessions that are running or have crashed, and not for an `Absent`."""

    def find(self, target: str, snapshot: Snapshot) -> Session:
        """Return the running or crashed session that a TARGET means. Raises Refused if none."""
        return targets.resolve(target, snapshot, snapshot.sessions)


class Task(ABC, Generic[S]):
    """An action's work on one session.

    The runner calls `check`, and then either `preview` in a dry run, or `prepare` and `run`.
    Each raises Refused if the session was left as it was, and Failed if an attempt went wrong.
    "Actions" in docs/architecture.md lists what the runner makes of each error.
    """

    needs_pane_lock: ClassVar[bool] = False  # the runner then holds that lock during `run`

    def __init__(self, action: "AnyAction", session: S) -> None:
        self.action = action
        self.session = session
        self.machine = action.machine
        self.cancel = action.cancel
        # With `acts_in_order`, the next session's task waits until this one has ended or has called
        # this function. The runner puts the real one here.
        self.let_the_next_begin: Callable[[], None] = lambda: None

    def check(self) -> None:
        """Raise Refused if the action is unsafe or futile for this session. By default, pass.

        A dry run calls this too, so it must leave the session alone and run no user's program.
        """
        return

    def preview(self) -> str:
        """Return the message of a dry run, such as "would be resumed"."""
        return f"would be {self.action.past_tense}"

    def prepare(self) -> None:
        """Make the checks that a dry run leaves out, since they are slow or run something."""
        return

    @abstractmethod
    def run(self) -> Effect:
        """Do the work, wait for its effect, and return what was seen."""

    def record_failure(self, error: Exception) -> None:
        """Store what should be remembered of a refusal or a failure. By default, do nothing.

        The runner does not call this in a dry run, after a cancel, or if the offer has lapsed.
        """
        return

    def keep_for_later(self) -> bool:
        """Store the press after a step has raised NotNow, and return True if it is kept.

        By default the action decides. Override this if the decision needs what the task has found.
        """
        return self.action.keep_for_later(self.session)


AnyAction = Action[Any]
AnyTask = Task[Any]


def not_running_error(session: Session) -> Refused:
    """Return the refusal for a crashed session, to an action that needs a running one."""
    return Refused("it has crashed", advice=targets.advice_to_resume(session))


def still_offered(action: type[AnyAction], before: AnySession, snapshot: Snapshot) -> AnySession:
    """Return the session as the snapshot has it, if the action is still offered for it.

    `before` is the session as it was when the action was offered. Raises NoLongerOffered, which
    says what has changed.
    """
    current = _find_again(before, snapshot)

    was_on_offer = not is_running(before) and not _is_closed(before)
    if current and was_on_offer and _is_closed(current):
        raise NoLongerOffered("it was dismissed or closed", is_settled=True)
    if current and action.is_still_offered(current):
        return current

    if not is_running(before) and (successor := _running_successor(before, current, snapshot)):
        raise NoLongerOffered(f"it is already open in {successor.place}", is_settled=True)
    if current and current.held_back:
        raise NoLongerOffered(f"it is held back: {current.held_back}", is_settled=False)
    if isinstance(current, Session):
        is_settled = current.colour is Colour.GREEN or current.verdict is Verdict.RECONNECTING
        raise NoLongerOffered(_describe_state(current), is_settled=is_settled)
    fate = _describe_fate(before, snapshot)
    raise NoLongerOffered(fate, is_settled=action.is_settled_by_its_end)


def _find_again(before: AnySession, snapshot: Snapshot) -> AnySession | None:
    """Return the session as a newer snapshot has it, or None if it is not there.

    A running session is matched by its process, and any other by its conversation's id.
    """
    target = target_of(before)
    for session in all_sessions_in(snapshot):
        if target in (session.id, target_of(session)):
            return session
    return None


def _is_closed(session: AnySession) -> bool:
    """Return True if the session no longer runs, and is neither lost nor parked."""
    return isinstance(session, Absent) and session.is_closed


def _running_successor(
    before: AnySession, current: AnySession | None, snapshot: Snapshot
) -> AnySession | None:
    """Return the running session that now has the conversation of `before`, or None.

    `before` was not running, and `current` is what `_find_again` has found for it.
    """
    if current and is_running(current):
        return current
    return open_conversations(snapshot.sessions).get(target_of(before))


def _describe_state(session: Session) -> str:
    """Return a session's state for a refusal, as in "it is open elsewhere"."""
    state = headline(session.verdict, "it")
    if session.refusal and not session.can_be_reconnected:
        return f"{state}, and {session.refusal}"
    if session.failed_attempts and session.verdict is Verdict.RECONNECTABLE:
        return f"{state}, and {session.failed_attempts} attempts have failed"
    return state


def _describe_fate(before: AnySession, snapshot: Snapshot) -> str:
    """Return what became of a vanished process's conversation, as in "it is no longer there"."""
    for session in all_sessions_in(snapshot):
        if before.id and session.id == before.id:
            if is_running(session):
                return "it has been started again"
            return f"it {running_state_phrase(session)}"
    return "it is no longer there"
