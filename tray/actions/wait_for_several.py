"""This module waits for several sessions of this machine, for all of them or for any one.

Each wait scans again and again. It leaves out the session from which it was called, which is
working for as long as it waits.
"""

import math
import os
import time
from collections.abc import Collection, Iterator, Sequence

from tray.actions.wait import NAME, TurnEnd, WaitOptions
from tray.base import processes
from tray.base.errors import Failed
from tray.base.text import join_names
from tray.base.waiting import Cancel
from tray.claude.transcripts.replies import last_reply
from tray.claude.transcripts.state import Stage
from tray.model import (
    Activity,
    CostKind,
    Observation,
    Outcome,
    RebootCost,
    Result,
    Session,
    Snapshot,
    Turn,
    targets,
)
from tray.scanning.machine import Machine

_PAUSE_SECONDS = 0.5
# A queued prompt, or the reply to background work that has ended, starts a turn within this time.
_ALL_AT_REST_SECONDS = 2
_LATE_REPLY_SECONDS = 4  # the transcript can lag behind the status
_EVERY_SESSION = "all sessions"


def wait_for_all(
    machine: Machine,
    cancel: Cancel,
    named: Sequence[str],
    options: WaitOptions,
    *,
    until_safe_to_reboot: bool = False,
) -> Outcome:
    """Wait until none of the named sessions, or none at all, has a turn or background work left.

    What cannot be seen at present is waited for too, and with `until_safe_to_reboot` every other
    cost of a reboot. The outcome's notes say what a reboot would still cost. A timeout or a cancel
    is returned as a failure. Raises Refused if a TARGET means no session.
    """
    kinds_to_wait_for = {CostKind.TURN, CostKind.UNKNOWN}
    if until_safe_to_reboot:
        kinds_to_wait_for |= {CostKind.DRAFT, CostKind.HELD_BACK, CostKind.UNSEEN_PROMPT}
    if options.for_background:
        kinds_to_wait_for.add(CostKind.BACKGROUND)
    chosen = _resolve(named, machine.scan_and_save().snapshot)
    name = join_names([session.title for session in chosen]) or _EVERY_SESSION
    own_keys = _keys_of_callers()

    unfinished = ""
    last_unfinished_at = time.monotonic()
    try:
        for snapshot in _snapshots(machine, cancel, options):
            costs = _costs_among(chosen, snapshot, leave_out=own_keys)
            waited_for = [cost.description for cost in costs if cost.kind in kinds_to_wait_for]
            if waited_for:
                last_unfinished_at = time.monotonic()
                if unfinished != "; ".join(waited_for):
                    unfinished = "; ".join(waited_for)
                    options.on_delay(f"Waiting for {unfinished}")
            elif time.monotonic() - last_unfinished_at >= _ALL_AT_REST_SECONDS:
                break
    except Failed as error:
        # A timeout that is shorter than the time at rest must not fail when nothing has worked.
        if unfinished or cancel.is_requested:
            message = f"{error}. Still waiting for {unfinished}" if unfinished else str(error)
            return Outcome(NAME, Result.FAILED, message=message, name=name)

    notes = tuple(f"before you reboot, check {cost.description}" for cost in costs)
    message = "; ".join(["nothing is working", *notes])
    return Outcome(NAME, Result.DONE, message=message, name=name, notes=notes)


def wait_for_any(
    machine: Machine, cancel: Cancel, named: Sequence[str], options: WaitOptions
) -> TurnEnd:
    """Wait until one of the named sessions needs the user or finishes, and return which one.

    With none named, it is one of those that have a turn or background work now. A session that
    needs the user already, or has an unread reply, counts at once. Having nothing to wait for, a
    timeout and a cancel are returned in the outcome. Raises Refused if a TARGET means no session.
    """
    snapshot = machine.scan_and_save().snapshot
    own_keys = _keys_of_callers()
    mid_turn = {cost.key for cost in snapshot.reboot_costs if cost.kind is CostKind.TURN}
    chosen = _resolve(named, snapshot) or [
        session
        for session in snapshot.sessions
        if _is_at_work(session, options) or (session.turn and session.key in mid_turn)
    ]
    workers = [_Worker(session, options) for session in chosen if session.key not in own_keys]
    name = join_names([worker.session.title for worker in workers]) or _EVERY_SESSION

    try:
        for snapshot in _snapshots(machine, cancel, options):
            for worker in workers:
                if ending := worker.ending_in(snapshot):
                    return ending
            if not any(worker.has_worked for worker in workers):
                break
    except Failed as error:
        return TurnEnd(Outcome(NAME, Result.FAILED, message=str(error), name=name))
    why = "there is nothing to wait for, since no session is working"
    return TurnEnd(Outcome(NAME, Result.REFUSED, message=why, name=name))


class _Worker:
    """Follows one of the sessions of `wait --any` from scan to scan."""

    def __init__(self, session: Session, options: WaitOptions) -> None:
        self.session = session  # as it was last seen
        self.has_worked = False
        self._options = options
        self._at_rest_since: float | None = None

    def ending_in(self, snapshot: Snapshot) -> TurnEnd | None:
        """Return what to report if the session needs the user or has finished, and else None."""
        session = _find_again(self.session, snapshot)
        if session is None:  # an idle one may only be restarting
            return self._ending(Result.FAILED, "it has ended") if self.has_worked else None
        self.session = session

        if not targets.is_running(session):
            return self._ending(Result.FAILED, f"it has crashed: {session.evidence}")
        if _is_at_work(session, self._options):
            self.has_worked = True
            self._at_rest_since = None
            return None
        if session.turn is Turn.WAITING or session.activity is Activity.UNAUTH:
            return self._ending(Result.DONE, f"it needs you: {session.detail or session.evidence}")
        if session.turn is Turn.INTERRUPTED:
            return self._ending(Result.DONE, "it needs you: its turn was cut off")
        if session.turn is Turn.FINISHED or (self.has_worked and session.turn is Turn.IDLE):
            self.has_worked = True
            return self._ending_once_at_rest()
        return None

    def _ending_once_at_rest(self) -> TurnEnd | None:
        """Return the session's reply, if it was at rest in the last scan too; otherwise None.

        A turn that ends with no reply, as after Esc, is reported once none can be on its way.
        """
        if self._at_rest_since is None:
            self._at_rest_since = time.monotonic()
            return None
        seen = self.session.observation
        if seen and seen.file and _has_replied(seen):
            return self._ending(Result.DONE, "it has finished", last_reply(seen.file, 0))
        if time.monotonic() - self._at_rest_since > _LATE_REPLY_SECONDS:
            return self._ending(Result.DONE, "it has stopped without a reply")
        return None

    def _ending(self, result: Result, message: str, reply: str | None = None) -> TurnEnd:
        outcome = Outcome.for_session(self.session, action=NAME, result=result, message=message)
        return TurnEnd(outcome, self.session.activity, reply)


def _has_replied(seen: Observation) -> bool:
    """Return True if the last step in the session's transcript is a reply."""
    exchange = seen.transcript.exchange
    return exchange is not None and exchange.stage is Stage.REPLIED


def _is_at_work(session: Session, options: WaitOptions) -> bool:
    """Return True if the session goes on by itself: in a turn, after a limit, or in background."""
    if session.turn in (Turn.WORKING, Turn.LIMITED):
        return True
    is_at_a_dialog = session.turn is Turn.WAITING
    return options.for_background and bool(session.still_running) and not is_at_a_dialog


def _snapshots(machine: Machine, cancel: Cancel, options: WaitOptions) -> Iterator[Snapshot]:
    """Scan and save twice a second, and yield each snapshot, until a timeout or a cancel.

    Raises Failed then.
    """
    deadline = time.monotonic() + (options.timeout or math.inf)
    while True:
        yield machine.scan_and_save().snapshot
        if cancel.is_requested:
            raise Failed("the wait was cancelled")
        if time.monotonic() >= deadline:
            raise Failed(f"the wait timed out after {options.timeout:g} s")
        time.sleep(_PAUSE_SECONDS)


def _resolve(named: Sequence[str], snapshot: Snapshot) -> list[Session]:
    """Return the running or crashed session that each TARGET means, once. Raises Refused."""
    sessions = [targets.resolve(target, snapshot, snapshot.sessions) for target in named]
    return list({session.key: session for session in sessions}.values())


def _find_again(before: Session, snapshot: Snapshot) -> Session | None:
    """Return the session with the same process, or else the same conversation; None if neither."""
    for session in snapshot.sessions:
        if session.key == before.key:
            return session
    for session in snapshot.sessions:
        if before.id and session.id == before.id:
            return session
    return None


def _costs_among(
    chosen: Sequence[Session], snapshot: Snapshot, *, leave_out: Collection[str]
) -> list[RebootCost]:
    """Return the costs of a reboot for the chosen sessions, or for the machine if none is chosen.

    `leave_out` holds process keys.
    """
    costs = [cost for cost in snapshot.reboot_costs if cost.key not in leave_out]
    if not chosen:
        return costs
    found = (_find_again(session, snapshot) for session in chosen)
    chosen_keys = {session.key for session in found if session}
    return [cost for cost in costs if cost.key in chosen_keys]


def _keys_of_callers() -> set[str]:
    """Return the process keys of this process's ancestors. A session among them has called it."""
    own = processes.by_pid(os.getpid())
    return {ancestor.key for ancestor in processes.ancestors(own)} if own else set()
