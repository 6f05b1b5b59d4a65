"""This module defines the states of a record, and is the only place that changes them.

`next_state` picks the state from the evidence, and `advance` applies it to a record. Nothing here
does any I/O. docs/architecture/resuming.md has a diagram of the transitions.
"""

from __future__ import annotations

from enum import Enum, StrEnum, auto
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tray.ledger.record import Record

# If the user is still logged in this long after a pane closes, no logout closed that pane.
SETTLE_SECONDS = 10
# In a slow logout, tmux can outlive its sessions by this long. Until then ENDED can become LOST.
PROVISIONAL_SECONDS = 120


class State(StrEnum):
    """What has become of a recorded session. The values are stored."""

    RUNNING = "running"
    LEAVING = "leaving"  # the process is gone, and it is too early to say if a logout ended it
    CRASHED = "crashed"  # it was killed or ended mid-turn, or its restart failed
    LOST = "lost"  # it ended together with the boot, the login or its terminal
    PARKED = "parked"  # claude-tray ended it at the user's wish, to be resumed when it is named
    CLOSED = "closed"  # the user left it, closed its pane or dismissed it
    ENDED = "ended"  # a signal ended it while it was idle, and its pane stayed


ON_OFFER = (State.CRASHED, State.LOST, State.PARKED)  # kept until it is resumed or dismissed
CLOSED_OR_ENDED = (State.CLOSED, State.ENDED)  # the session is listed as recently closed


class LostWith(StrEnum):
    """What ended and took a lost session with it. The values are stored."""

    RESTART = "restart"  # a reboot or shutdown of the machine
    LOGOUT = "logout"
    TERMINAL = "terminal"


class Purpose(StrEnum):
    """Why claude-tray is ending a session's process. The values are stored."""

    RESTART = "restart"
    PARK = "park"


class Event(Enum):
    """Something that happened to a session, and that decides its state without more evidence."""

    SEEN_RUNNING = auto()
    LEFT = auto()  # it went on in another conversation: /clear, /resume or a move to the background
    DISMISSED = auto()
    RESTART_FAILED = auto()  # claude-tray ended the process, and then could not start the new one


class Gone(NamedTuple):
    """The evidence about a session whose process is not running any more."""

    uptime: float  # the uptime at which this evidence was collected
    last_sign_of_life: float  # the time of the last sign that the session was running
    on_purpose: bool = False  # the session is to count as closed by the user
    parked: bool = False  # claude-tray ended it in order to park it
    lost_with: LostWith | None = None  # what else has ended and took the session with it
    pane_closed: bool = False  # its pane, window or terminal was closed while the login went on
    crash: str | None = None  # in words, what shows that it crashed
    too_early: bool = False  # something could not be checked, or claude-tray is restarting it
    watcher: str = ""  # the process key of the tray that collected this; "" for a single command
    mode_is_known: bool = False  # a tray followed the permission mode until the end


Evidence = Event | Gone


def is_undecided(record: Record) -> bool:
    """Return True if evidence about the end of its process can still change the record's state.

    That holds for RUNNING and LEAVING. It also holds for CRASHED, and for an ENDED that is still
    provisional, since those two can yet turn out to be LOST.
    """
    is_open = record.state in (State.RUNNING, State.LEAVING, State.CRASHED)
    return is_open or record.ending.provisional


def is_closed_for_good(record: Record) -> bool:
    """Return True if the session is closed or ended, and cannot turn out to be lost after all."""
    return record.state in CLOSED_OR_ENDED and not record.ending.provisional


def next_state(record: Record, evidence: Evidence) -> State:
    """Return the state that the evidence puts the record in, which may be its present state.

    `Gone` changes only a record that `is_undecided`, and DISMISSED only one that is on offer.
    """
    match evidence:
        case Event.SEEN_RUNNING:
            return State.RUNNING
        case Event.LEFT:
            return State.CLOSED
        case Event.DISMISSED:
            return State.CLOSED if record.state in ON_OFFER else record.state
        case Event.RESTART_FAILED:
            return State.CRASHED
        case Gone():
            return _state_once_gone(record, evidence) if is_undecided(record) else record.state


def _state_once_gone(record: Record, gone: Gone) -> State:
    """Return the next state of an undecided record whose process has ended.

    With no sign of why it ended, the record is LEAVING for at least `SETTLE_SECONDS`. After that it
    is CLOSED if its pane was closed, and otherwise ENDED.
    """
    if gone.on_purpose and record.state is not State.CRASHED:
        return State.CLOSED
    if gone.parked:
        return State.PARKED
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
    """Return a copy of the record in its next state, erasing its private values if closed for good.

    The values erased are those in `launch.stored_in_clear`; the keyring is not touched. The copy's
    `ending` is brought up to date too. `Gone` changes nothing unless the record `is_undecided`.
    """
    if isinstance(evidence, Gone) and not is_undecided(record):
        return record

    after = record._replace(state=next_state(record, evidence))
    if isinstance(evidence, Gone):
        after = _fill_in_ending(record, after, evidence)
    elif record.ending.provisional:
        after = after.with_ending(provisional=False, watcher="")

    if evidence is Event.RESTART_FAILED and record.state is not State.CRASHED:
        after = after.with_ending(cause="its restart failed")
    if is_closed_for_good(after) and after.launch.stored_in_clear:
        after = after.with_launch(stored_in_clear="")  # a closed session keeps no private values
    return after


def _fill_in_ending(before: Record, after: Record, gone: Gone) -> Record:
    """Return `after`, which is the record `before` in its new state, with its `ending` updated.

    If the record was RUNNING, this sets `last_seen`, `left_at` and `mode_is_known`. A LOST record
    gets `lost_with`, and a newly CRASHED one its `cause`. An ENDED record is `provisional`, and
    names its `watcher`, until `PROVISIONAL_SECONDS` after `left_at`; any other record is not.
    """
    if before.state is State.RUNNING:
        after = after._replace(last_seen=gone.last_sign_of_life)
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
