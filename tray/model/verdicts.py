"""This module lists a session's possible states, and their colours. See docs/verdicts.md."""

from enum import StrEnum, auto
from typing import NamedTuple, Self


class Colour(StrEnum):
    """The colour of a session, or of the tray icon. The worst comes first."""

    RED = "red"
    AMBER = "amber"
    BLUE = "blue"
    GREY = "grey"
    GREEN = "green"


class Verdict(StrEnum):
    """The one word that sums up a session's state. The members are in rule order."""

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
    """The state of a session's Remote Control connection."""

    CONNECTED = "connected"
    RECONNECTING = "reconnecting"
    DROPPED = "dropped"
    HELD_ELSEWHERE = "held_elsewhere"
    LOCKED_OUT = "locked_out"
    OFF = "off"
    UNKNOWN = "unknown"


class Activity(StrEnum):
    """What a session is doing, whatever the state of its link."""

    READY = "ready"  # proven to be idle at an empty prompt; never a fallback
    BUSY = "busy"
    GATE = "gate"  # a dialog is open
    UNAUTH = "unauth"  # it is logged out, or its credential has expired
    CRASHED = "crashed"
    UNKNOWN = "unknown"


class Turn(StrEnum):
    """Where a session is between a prompt and the user's reading of the reply."""

    WORKING = auto()
    WAITING = auto()  # at a dialog, or at a call that auto mode blocked
    FINISHED = auto()  # it has replied, and nobody has seen the reply
    INTERRUPTED = auto()  # the death of its process, or a final API error, cut the turn off
    LIMITED = auto()  # it waits for a usage limit to reset, and will then continue by itself
    IDLE = auto()


class TurnState(NamedTuple):
    """The state of a session's turn, and the time at which that state began."""

    turn: Turn | None = None  # None if it is not known
    since: float = 0  # 0 if it is not known

    @classmethod
    def parse(cls, name: object, since: float) -> Self:
        """Return the state for a turn's stored `name`. An unknown name gives a `turn` of None."""
        return cls(_TURNS_BY_NAME.get(str(name)), since)


_TURNS_BY_NAME = {str(turn): turn for turn in Turn}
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
# The sort position of each colour, and of each verdict. Lower is worse.
RANK: dict[str, int] = {name: rank for rank, name in enumerate([*Colour, *Verdict])}
