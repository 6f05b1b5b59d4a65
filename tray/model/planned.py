"""This module has the rules and the words of planned restarts: updating, parking and rebooting.

They use only the fields of a `Session`, so they hold for another host's too. Nothing here does I/O.
"""

from collections.abc import Sequence
from enum import StrEnum

from tray.base.text import count_noun, format_bytes
from tray.model.sessions import CostKind, RebootCost, Session, Snapshot
from tray.model.targets import is_running
from tray.model.verdicts import Activity, Colour, Link, Turn
from tray.terminal import Ability


class RebootVerdict(StrEnum):
    """Whether a host can be rebooted, in the words that the user is shown."""

    SAFE = "Safe to reboot"
    CHECK_FOR_DRAFTS = "Check for drafts before a reboot"  # all else is safe
    NOT_YET = "Don't reboot yet"


def can_be_ended(session: Session) -> bool:
    """Return True if claude-tray could end the session and start it again, once that is idle.

    That takes a conversation of its own, in a pane that can be read. `version` is missing without a
    session file, and from a host whose claude-tray is too old for planned restarts.
    """
    is_a_plain_session = bool(session.version and session.id) and not session.also_open_in
    return is_a_plain_session and is_running(session) and session.can(Ability.CAPTURE)


def reason_to_wait(session: Session) -> str | None:
    """Return why an update or a park would cost the user something just now, or None.

    This is stricter than `restart_refusal`, which is for a Restart of that very session.
    """
    if session.turn is Turn.WORKING:
        return "it is working"
    if session.restart_refusal:
        return session.restart_refusal
    if session.background:
        return "it has scheduled work"
    if session.continue_at:
        return "it will be continued when its usage limit resets"
    if session.starting or session.activity is not Activity.READY:
        return session.evidence
    return None


def reason_to_put_off_update(session: Session, *, is_offline: bool) -> str | None:
    """Return why the session is not to be updated just now, or None if it can be.

    `is_offline` says that its machine has no network.
    """
    if reason := reason_to_wait(session):
        return reason
    if session.attended:
        return "someone typed in its pane in the last minute"
    would_lose_its_link = is_offline and session.link is Link.CONNECTED
    if would_lose_its_link or session.outage or session.link is Link.RECONNECTING:
        return "its Remote Control might not reconnect just now"
    return None


def is_idle_enough_to_park(session: Session) -> bool:
    """Return True if "Park idle sessions" takes this one.

    It leaves out any that has Remote Control, since parking takes it off the phone.
    """
    is_local_and_well = session.link is Link.OFF and session.colour is Colour.GREEN
    is_free = not (reason_to_wait(session) or session.attended)
    return is_local_and_well and is_free and can_be_ended(session)


def outdated_count_text(number: int) -> str:
    """Return a phrase such as "9 sessions run an older Claude Code"."""
    verb = "runs" if number == 1 else "run"
    return f"{count_noun(number, 'session')} {verb} an older Claude Code"


def update_state_of(session: Session) -> str:
    """Return how the update of an outdated session stands, such as "waits: it is working"."""
    if not session.update_pending:
        return f"runs {session.version}" if can_be_ended(session) else "restart it yourself"
    return f"waits: {session.update_refusal}" if session.update_refusal else "is next"


def park_label(sessions: Sequence[Session]) -> str:
    """Return a label such as "Park 7 idle sessions (5.1 GB)"."""
    label = f"Park {count_noun(len(sessions), 'idle session')}"
    total = sum(session.memory or 0 for session in sessions)
    return f"{label} ({format_bytes(total)})" if total else label


def reboot_costs_of(snapshot: Snapshot, host: str) -> list[RebootCost]:
    """Return what a reboot of this host would cost."""
    return [cost for cost in snapshot.reboot_costs if cost.host == host]


def reboot_verdict(snapshot: Snapshot, host: str) -> RebootVerdict:
    """Return whether this host can be rebooted. One that the snapshot does not cover cannot."""
    is_covered = any(known.name == host for known in snapshot.hosts)
    kinds = {cost.kind for cost in reboot_costs_of(snapshot, host)}
    if not is_covered or kinds - {CostKind.UNSEEN_PROMPT}:
        return RebootVerdict.NOT_YET
    return RebootVerdict.CHECK_FOR_DRAFTS if kinds else RebootVerdict.SAFE
