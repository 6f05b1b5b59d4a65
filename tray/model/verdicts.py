"""The states that a session can be in, and their colours."""

from enum import StrEnum, auto
from typing import NamedTuple, Self


class Colour(StrEnum):
    """Worst first."""

    RED = "red"
    AMBER = "amber"
    BLUE = "blue"
    GREY = "grey"
    GREEN = "green"


class Verdict(StrEnum):
    """In rule order."""

    UNREACHABLE = "unreachable"
    SERVER_MODE = "server_mode"
    NO_CLAUDE = "no_claude"
    NEEDS_TRUST = "needs_trust"
    NEEDS_HUMAN = "needs_human"
    NEEDS_LOGIN = "needs_login"
    HELD_ELSEWHERE = "held_elsewhere"
    LOCKED_OUT = "locked_out"
    RECONNECTING = "reconnecting"
    RECONNECTABLE = "reconnectable"
    API_STALLED = "api_stalled"
    CONNECTED = "connected"
    LOCAL_ONLY = "local_only"
    UNKNOWN = "unknown"


class Link(StrEnum):
    CONNECTED = "connected"
    RECONNECTING = "reconnecting"
    DROPPED = "dropped"
    HELD_ELSEWHERE = "held_elsewhere"
    LOCKED_OUT = "locked_out"
    OFF = "off"
    UNKNOWN = "unknown"


class Activity(StrEnum):
    READY = "ready"
    BUSY = "busy"
    GATE = "gate"
    UNAUTH = "unauth"
    CRASHED = "crashed"
    UNKNOWN = "unknown"


class Turn(StrEnum):
    WORKING = auto()
    WAITING = auto()
    FINISHED = auto()
    INTERRUPTED = auto()
    LIMITED = auto()
    IDLE = auto()


class TurnState(NamedTuple):
    """A turn's state, and since when."""

    turn: Turn | None = None
    since: float = 0

    @classmethod
    def of(cls, word: object, since: float) -> Self:
        """From what was stored or sent, which a later release may have written."""
        return cls(_TURNS.get(str(word)), since)


_TURNS = {str(turn): turn for turn in Turn}
COLOURS = {
    Verdict.UNREACHABLE: Colour.RED,
    Verdict.SERVER_MODE: Colour.RED,
    Verdict.NO_CLAUDE: Colour.RED,
    Verdict.NEEDS_TRUST: Colour.AMBER,
    Verdict.NEEDS_HUMAN: Colour.AMBER,
    Verdict.NEEDS_LOGIN: Colour.RED,
    Verdict.HELD_ELSEWHERE: Colour.BLUE,
    Verdict.LOCKED_OUT: Colour.RED,
    Verdict.RECONNECTING: Colour.AMBER,
    Verdict.RECONNECTABLE: Colour.RED,
    Verdict.API_STALLED: Colour.AMBER,
    Verdict.CONNECTED: Colour.GREEN,
    Verdict.LOCAL_ONLY: Colour.GREEN,
    Verdict.UNKNOWN: Colour.GREY,
}
RANK: dict[str, int] = {name: rank for rank, name in enumerate([*Colour, *Verdict])}
