"""A record's states, and the one place that changes them. Pure. See docs/architecture.md."""

from __future__ import annotations

from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tray.ledger.record import Record

SETTLE_SECONDS = 5
PROVISIONAL_SECONDS = 120  # in a slow logout, tmux outlives its sessions by this much


class State(StrEnum):
    RUNNING = "running"
    LEAVING = "leaving"  # gone, and it is too early to say whether its terminal is going too
    CRASHED = "crashed"
    LOST = "lost"
    CLOSED = "closed"
    ENDED = "ended"


WANTED_BACK = (State.CRASHED, State.LOST)
OVER = (State.CLOSED, State.ENDED)


class Event(Enum):
    SEEN_RUNNING = auto()
    LEFT = auto()  # for another conversation: by /clear, /resume or a move to the background
    DISMISSED = auto()
    RESTART_FAILED = auto()  # after we had ended its process


class Gone(NamedTuple):
    """Its process no longer runs. What else is known of that."""

    uptime: float
    last_sign: float  # of its life
    on_purpose: bool = False
    with_everything: bool = False  # its terminal is gone too, or the boot is over or ending
    crash: str | None = None  # what shows that it crashed
    blind: bool = False  # something could not be looked at
    watcher: str = ""  # the tray that is looking


Evidence = Event | Gone


def is_undecided(record: Record) -> bool:
    """Whether a scan can still change its state."""
    return record.provisional or record.state in (State.RUNNING, State.LEAVING, State.CRASHED)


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
    if gone.with_everything:
        return State.LOST
    if record.state is State.ENDED:
        return State.ENDED
    if gone.crash or record.state is State.CRASHED:
        return State.CRASHED
    waited = gone.uptime - record.left_at if record.state is State.LEAVING else 0
    return State.ENDED if waited >= SETTLE_SECONDS and not gone.blind else State.LEAVING


def advance(record: Record, evidence: Evidence) -> Record:
    """The record in its next state, with when and why it left."""
    if isinstance(evidence, Gone) and not is_undecided(record):
        return record
    after = record._replace(state=next_state(record, evidence))
    if isinstance(evidence, Gone) and record.state is State.RUNNING:
        after = after._replace(left_at=evidence.uptime, last_seen=evidence.last_sign)
    is_provisional = isinstance(evidence, Gone) and _may_yet_be_lost(after, evidence)
    watcher = evidence.watcher if isinstance(evidence, Gone) and is_provisional else ""
    if is_provisional != record.provisional:
        after = after._replace(provisional=is_provisional, watcher=watcher)
    if after.state is State.CRASHED and record.state is not State.CRASHED:
        if isinstance(evidence, Gone):
            return after._replace(cause=evidence.crash)
        if evidence is Event.RESTART_FAILED:
            return after._replace(cause="its restart failed")
    return after


def _may_yet_be_lost(record: Record, gone: Gone) -> bool:
    is_recent = 0 <= gone.uptime - record.left_at < PROVISIONAL_SECONDS
    return record.state is State.ENDED and is_recent
