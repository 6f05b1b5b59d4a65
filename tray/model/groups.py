"""This module sorts sessions into the groups of the summary and the menu, and in order for `next`.

Nothing here does I/O.
"""

from collections.abc import Iterable
from enum import Enum, StrEnum, auto

from tray.model.sessions import Session
from tray.model.verdicts import Activity, Colour, Turn, Verdict


class Group(Enum):
    """The group that a session is shown in. Groups are shown in this order."""

    NEEDS_YOU = auto()
    RETRYING = auto()
    ELSEWHERE = auto()  # another device or terminal holds its Remote Control link
    FINISHED = auto()
    STILL_RUNNING = auto()  # it has replied, but its background work still runs
    WORKING = auto()
    SCHEDULED = auto()  # its only background work is scheduled for later
    LIMITED = auto()  # it waits for a usage limit to reset
    IDLE = auto()
    STARTING = auto()
    UNKNOWN = auto()
    STALE = auto()  # only its last known state is available


class Sign(StrEnum):
    """The symbol in front of a session's name.

    Each colour has a symbol. Green is split in three: GREEN (finished), WORKING and IDLE.
    """

    RED = auto()
    AMBER = auto()
    BLUE = auto()
    GREEN = auto()
    GREY = auto()
    WORKING = auto()
    IDLE = auto()


_SIGN_OF_GROUP = {
    Group.STILL_RUNNING: Sign.WORKING,
    Group.WORKING: Sign.WORKING,
    Group.SCHEDULED: Sign.IDLE,
    Group.STARTING: Sign.IDLE,
    Group.IDLE: Sign.IDLE,
    Group.STALE: Sign.GREY,
}
_GROUP_OF_COLOUR = {Colour.BLUE: Group.ELSEWHERE, Colour.GREY: Group.UNKNOWN}
# With these verdicts, what the user sees of a session is the state of its turn.
_VERDICTS_SHOWN_BY_TURN = (Verdict.CONNECTED, Verdict.LOCAL_ONLY, Verdict.NEEDS_HUMAN)
_TURNS_TO_VISIT = (Turn.WAITING, Turn.INTERRUPTED, Turn.FINISHED)  # most urgent first


def group_of(session: Session) -> Group:
    """Return the group that the session is shown in."""
    if session.stale:
        return Group.STALE
    if session.starting:
        return Group.STARTING
    if session.verdict is Verdict.API_STALLED and session.turn is Turn.LIMITED:
        return Group.LIMITED
    if is_retrying(session):
        return Group.RETRYING
    if session.colour in (Colour.RED, Colour.AMBER):
        return Group.NEEDS_YOU
    if session.colour is not Colour.GREEN:
        return _GROUP_OF_COLOUR[session.colour]

    if session.turn is Turn.WORKING:
        return Group.WORKING
    if session.still_running:
        return Group.STILL_RUNNING
    if session.activity is Activity.BUSY:
        return Group.WORKING
    if session.background:
        return Group.SCHEDULED
    return Group.FINISHED if session.turn is Turn.FINISHED else Group.IDLE


def has_news(session: Session) -> bool:
    """Return True if the session is anything other than working, idle or starting."""
    return group_of(session) not in (Group.WORKING, Group.IDLE, Group.STARTING)


def sign_of(session: Session) -> Sign:
    """Return the symbol to show in front of the session's name."""
    if session.colour is Colour.GREEN or session.stale or session.starting:
        return _SIGN_OF_GROUP.get(group_of(session), Sign.GREEN)
    return Sign(session.colour)


def is_retrying(session: Session) -> bool:
    """Return True if Claude Code is retrying an API call, or is reconnecting and not `stuck`."""
    if session.verdict is Verdict.API_STALLED:
        return session.activity is Activity.BUSY
    return session.verdict is Verdict.RECONNECTING and not session.stuck


def shown_state_since(session: Session) -> float:
    """Return the Unix time at which the state that is shown for the session began.

    That is `turn_since`, if known, for a `connected`, `local_only` or `needs_human` session.
    Otherwise it is when the verdict began.
    """
    if session.verdict in _VERDICTS_SHOWN_BY_TURN and session.turn_since:
        return session.turn_since
    return session.since


def sessions_by_group(sessions: Iterable[Session]) -> dict[Group, list[Session]]:
    """Return the sessions by group, in the order of `Group` and without empty groups.

    NEEDS_YOU is sorted most urgent first, as for the `next` command. The others keep their order.
    """
    groups: dict[Group, list[Session]] = {group: [] for group in Group}
    for session in sessions:
        groups[group_of(session)].append(session)
    groups[Group.NEEDS_YOU].sort(key=_visit_order)
    return {group: members for group, members in groups.items() if members}


def sessions_to_visit(sessions: Iterable[Session]) -> list[Session]:
    """Return the sessions that the `next` command visits, in order, without the stale ones.

    Red sessions come first, then waiting, interrupted and finished ones. Within each kind, the
    session that has waited longest comes first.
    """
    to_visit = [
        session
        for session in sessions
        if (session.colour is Colour.RED or session.turn in _TURNS_TO_VISIT) and not session.stale
    ]
    return sorted(to_visit, key=_visit_order)


def _visit_order(session: Session) -> tuple[int, float]:
    """Return a sort key: the session's urgency (lowest first), then when it began to wait."""
    if session.colour is Colour.RED:
        return -1, session.since
    if session.turn not in _TURNS_TO_VISIT:
        return len(_TURNS_TO_VISIT), session.since
    return _TURNS_TO_VISIT.index(session.turn), session.turn_since or session.since
