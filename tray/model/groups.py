"""Who needs the user, and in which order: the groups of the summary, the menu and `next`. Pure."""

from collections.abc import Iterable
from enum import Enum, StrEnum, auto

from tray.model.sessions import Session
from tray.model.verdicts import Activity, Colour, Turn, Verdict


class Group(Enum):
    """In the order in which they are shown."""

    NEEDS_YOU = auto()
    RETRYING = auto()
    ELSEWHERE = auto()
    FINISHED = auto()
    STILL_RUNNING = auto()  # it has replied, and has background work
    WORKING = auto()
    SCHEDULED = auto()
    LIMITED = auto()
    IDLE = auto()
    STARTING = auto()
    UNKNOWN = auto()
    STALE = auto()


class Sign(StrEnum):
    """What stands before a session: its colour's, but that green tells three turns apart."""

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
_BY_COLOUR = {Colour.BLUE: Group.ELSEWHERE, Colour.GREY: Group.UNKNOWN}
_WELL = (Verdict.CONNECTED, Verdict.LOCAL_ONLY)
_VISITED = (Turn.WAITING, Turn.INTERRUPTED, Turn.FINISHED)


def group_of(session: Session) -> Group:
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
        return _BY_COLOUR[session.colour]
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
    return group_of(session) not in (Group.WORKING, Group.IDLE, Group.STARTING)


def sign_of(session: Session) -> Sign:
    if session.colour is Colour.GREEN or session.stale or session.starting:
        return _SIGN_OF_GROUP.get(group_of(session), Sign.GREEN)
    return Sign(session.colour)


def is_retrying(session: Session) -> bool:
    if session.verdict is Verdict.API_STALLED:
        return session.activity is Activity.BUSY
    return session.verdict is Verdict.RECONNECTING and not session.stuck


def since_of(session: Session) -> float:
    """When the state that is shown began: the turn of one that is well, else its verdict."""
    is_about_its_turn = session.verdict in _WELL or session.verdict is Verdict.NEEDS_HUMAN
    return (is_about_its_turn and session.turn_since) or session.since


def grouped(sessions: Iterable[Session]) -> dict[Group, list[Session]]:
    """Return the sessions by standing. Those that need the user are in the order of `next`."""
    groups: dict[Group, list[Session]] = {group: [] for group in Group}
    for session in sessions:
        groups[group_of(session)].append(session)
    groups[Group.NEEDS_YOU].sort(key=_place_in_line)
    return {group: members for group, members in groups.items() if members}


def in_line(sessions: Iterable[Session]) -> list[Session]:
    """Red ones, then the waiting, the interrupted and the finished; the longest-waiting first."""
    wanting = (s for s in sessions if s.colour is Colour.RED or s.turn in _VISITED)
    return sorted((session for session in wanting if not session.stale), key=_place_in_line)


def _place_in_line(session: Session) -> tuple[int, float]:
    if session.colour is Colour.RED:
        return -1, session.since
    if session.turn not in _VISITED:
        return len(_VISITED), session.since
    return _VISITED.index(session.turn), session.turn_since or session.since
