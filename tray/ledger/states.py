"""A record's states, and the one place that changes them. Pure. See docs/architecture.md."""

from __future__ import annotations

from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tray.ledger.record import Record

SETTLE_SECONDS = 10  # after this long, a pane that was closed is not the start of a logout
PROVISIONAL_SECONDS = 120  # in a slow logout, tmux outlives its sessions by this much


class State(StrEnum):
    RUNNING = "running"
    LEAVING = "leaving"  # gone, and it is too early to say whether its login is going too
    CRASHED = "crashed"
    LOST = "lost"
    CLOSED = "closed"
    ENDED = "ended"  # by a signal while it was idle


WANTED_BACK = (State.CRASHED, State.LOST)
OVER = (State.CLOSED, State.ENDED)


class LostWith(StrEnum):
    """What ended, and took the session with it."""

    RESTART = "restart"
    LOGOUT = "logout"
    TERMINAL = "terminal"


class Event(Enum):
    SEEN_RUNNING = auto()
    LEFT = auto()  # for another conversation: by /clear, /resume or a move to the background
    DISMISSED = auto()
    RESTART_FAILED = auto()  # after we had ended its process


class Gone(NamedTuple):
    """The process no longer runs. This is what else is known of its end."""

    uptime: float
    last_sign: float  # of its life
    on_purpose: bool = False
    lost_with: LostWith | None = None
    pane_closed: bool = False  # or its window or terminal, while the login went on
    crash: str | None = None  # what shows that it crashed
    too_early: bool = False  # something could not be looked at, or we are restarting it
    watcher: str = ""  # the tray that is looking
    mode_is_known: bool = False


Evidence = Event | Gone


def is_undecided(record: Record) -> bool:
    """Return True if a scan can still change its state."""
    is_open = record.state in (State.RUNNING, State.LEAVING, State.CRASHED)
    return is_open or record.ending.provisional


def is_closed_for_good(record: Record) -> bool:
    return record.state in OVER and not record.ending.provisional


def next_state(record: Record, evidence: Evidence) -> State:
    match evidence:
        case Event.SEEN_RUNNING:
            return State.RUNNING
        case Event.LEFT:
            return State.CLOSED
        case Event.DISMISSED:
            return State.CLOSED if record.state in WANTED_BACK else record.state
        case Event.RESTART_FAILED:
            return State.CRASHED
        case Gone():
            return _once_gone(record, evidence) if is_undecided(record) else record.state


def _once_gone(record: Record, gone: Gone) -> State:
    if gone.on_purpose and record.state is not State.CRASHED:
        return State.CLOSED
    if gone.lost_with:
        return State.LOST
    if record.state is State.ENDED:
        return State.ENDED
    if gone.crash or record.state is State.CRASHED:
        return State.CRASHED
    waited = gone.uptime - record.ending.left_at if record.state is State.LEAVING else 0
    if waited < SETTLE_SECONDS or gone.too_early:
        return State.LEAVING
    return State.CLOSED if gone.pane_closed else State.ENDED


def advance(record: Record, evidence: Evidence) -> Record:
    """Return the record in its next state, with when and why it left."""
    if isinstance(evidence, Gone) and not is_undecided(record):
        return record
    after = record._replace(state=next_state(record, evidence))
    if isinstance(evidence, Gone):
        after = _with_its_end(record, after, evidence)
    elif record.ending.provisional:
        after = after.with_ending(provisional=False, watcher="")
    if evidence is Event.RESTART_FAILED and record.state is not State.CRASHED:
        after = after.with_ending(cause="its restart failed")
    if is_closed_for_good(after) and after.launch.stored_in_clear:
        after = after.with_launch(stored_in_clear="")
    return after


def _with_its_end(before: Record, after: Record, gone: Gone) -> Record:
    if before.state is State.RUNNING:
        after = after._replace(last_seen=gone.last_sign)
        after = after.with_ending(left_at=gone.uptime, mode_is_known=gone.mode_is_known)
    is_recent = 0 <= gone.uptime - after.ending.left_at < PROVISIONAL_SECONDS
    may_yet_be_lost = after.state is State.ENDED and is_recent
    if may_yet_be_lost != before.ending.provisional:
        watcher = gone.watcher if may_yet_be_lost else ""
        after = after.with_ending(provisional=may_yet_be_lost, watcher=watcher)
    if after.state is State.LOST:
        after = after.with_ending(lost_with=str(gone.lost_with))
    if after.state is State.CRASHED and before.state is not State.CRASHED:
        after = after.with_ending(cause=gone.crash)
    return after
