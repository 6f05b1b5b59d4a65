"""The vocabulary: what is observed, what is concluded from it, and what an action came to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from tray.claude.digest import Digest, Notice
from tray.claude.flags import Invocation
from tray.claude.markers import DEFAULT_MARKERS, Markers

if TYPE_CHECKING:
    from tray.claude.screen import Screen
    from tray.claude.session_files import SessionFile
    from tray.tmux.panes import Pane

LOCAL = "local"


class Colour(StrEnum):
    """Worst first."""

    RED = "red"
    AMBER = "amber"
    BLUE = "blue"
    GREEN = "green"
    GREY = "grey"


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
_RANK: dict[str, int] = {name: rank for rank, name in enumerate([*Colour, *Verdict])}

ProcessState = Literal["foreground", "background", "stopped", "defunct", "gone"]


class Memory(NamedTuple):
    """What is remembered of one process, since `/clear` leaves no trace in the transcript."""

    notice: Notice | None = None
    noticed_in: str | None = None  # the conversation that the notice stood in
    up_at: float = 0
    attempts: tuple[float, ...] = ()
    connected: bool = False
    verdict: str | None = None
    since: float = 0


@dataclass(frozen=True)
class Observation:
    """Everything known of one session at one moment: the whole input of `classify`."""

    key: str = ""  # of its process
    pid: int = 0
    process: ProcessState = "foreground"
    invocation: Invocation = field(default=Invocation("session"), repr=False)
    home: Path = Path()
    cwd: str = ""
    file: SessionFile | None = None
    transcript: Digest = field(default_factory=Digest)
    pane: Pane | None = None
    screen: Screen | None = None
    blind: str | None = None  # why its pane could not be read
    death: str | None = None  # how the ledger knows that it died
    memory: Memory = field(default=Memory())
    markers: Markers = field(default=DEFAULT_MARKERS, repr=False)
    now: float = 0

    @property
    def is_server(self) -> bool:
        return self.invocation.kind == "server"


class Judgement(NamedTuple):
    verdict: Verdict
    link: Link
    activity: Activity
    evidence: str


@dataclass(frozen=True)
class Session:
    key: str  # a TARGET that means this very process, or once it is dead its conversation
    id: str | None
    name: str
    verdict: Verdict
    link: Link = Link.UNKNOWN
    activity: Activity = Activity.UNKNOWN
    evidence: str = ""
    refusal: str | None = None
    since: float = 0
    host: str = LOCAL
    home: str = ""
    cwd: str = ""
    pid: int | None = None
    pane: str | None = None
    socket: str | None = None
    position: str | None = None
    url: str | None = None
    detail: str | None = None  # what it is asking, or what it was doing when it died
    failed_attempts: int = 0
    attended: bool = False  # someone typed in its pane within the last minute
    stale: bool = False
    observation: Observation | None = field(default=None, compare=False, repr=False)

    @property
    def colour(self) -> Colour:
        behind_dialog = self.activity is Activity.GATE
        if behind_dialog and self.link in (Link.DROPPED, Link.LOCKED_OUT):
            return Colour.RED
        return COLOURS[self.verdict]

    @property
    def rank(self) -> tuple[int, int]:
        return _RANK[self.colour], _RANK[self.verdict]

    @property
    def place(self) -> str:
        return _place(self.host, self.position)

    @property
    def label(self) -> str:
        return f"{self.name} ({self.place})"


@dataclass(frozen=True)
class Absent:
    """A session that no longer runs, and can be resumed."""

    id: str
    name: str
    host: str = LOCAL
    cwd: str = ""
    position: str | None = None
    last_seen: float = 0
    flags: tuple[str, ...] = ()
    loss: str = ""  # tells this loss from the conversation's next one; empty if it was closed
    error: str | None = None  # why the last resume did not work

    @property
    def place(self) -> str:
        return _place(self.host, self.position)

    @property
    def label(self) -> str:
        return f"{self.name} ({self.place})"


class Host(NamedTuple):
    name: str
    state: Literal["up", "down", "unreachable"]
    error: str | None = None


@dataclass(frozen=True)
class Snapshot:
    sessions: tuple[Session, ...] = ()  # worst first
    lost: tuple[Absent, ...] = ()
    closed: tuple[Absent, ...] = ()
    hosts: tuple[Host, ...] = ()
    blind_spots: tuple[str, ...] = ()  # what could not be looked at, so that green would be a lie
    warnings: tuple[str, ...] = ()

    @classmethod
    def merged(cls, parts: Sequence[Snapshot]) -> Snapshot:
        """Several machines as one."""
        sessions = (session for part in parts for session in part.sessions)
        closed = (closed for part in parts for closed in part.closed)
        return cls(
            tuple(sorted(sessions, key=lambda session: session.rank)),
            tuple(lost for part in parts for lost in part.lost),
            tuple(sorted(closed, key=lambda one: -one.last_seen)),
            tuple(host for part in parts for host in part.hosts),
            tuple(spot for part in parts for spot in part.blind_spots),
            tuple(warning for part in parts for warning in part.warnings),
        )

    @property
    def worst(self) -> Verdict | None:
        if any(host.state == "unreachable" for host in self.hosts):
            return Verdict.UNREACHABLE
        return min(self.sessions, key=lambda s: s.rank).verdict if self.sessions else None

    @property
    def colour(self) -> Colour:
        colours = {session.colour for session in self.sessions} | {Colour.GREY}
        colours |= {Colour.BLUE} if self.lost else set()
        colours |= {Colour.RED} if self.worst is Verdict.UNREACHABLE else set()
        colours -= {Colour.GREEN} if self.blind_spots else set()
        return min(colours, key=_RANK.__getitem__)


class Result(StrEnum):
    DONE = "done"
    PLANNED = "planned"  # a dry run
    SKIPPED = "skipped"  # there was nothing to do
    REFUSED = "refused"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    action: str
    result: Result
    message: str
    name: str
    id: str | None = None
    host: str = LOCAL
    position: str | None = None

    @classmethod
    def of(cls, subject: Session | Absent, action: str, result: Result, message: str) -> Outcome:
        return cls(
            action, result, message, subject.name, subject.id, subject.host, subject.position
        )

    @property
    def ok(self) -> bool:
        return self.result not in (Result.REFUSED, Result.FAILED)

    @property
    def refusal(self) -> str | None:
        """Why the session was left alone, if it was."""
        return self.message if self.result in (Result.REFUSED, Result.SKIPPED) else None

    @property
    def label(self) -> str:
        is_placed = self.id or self.position
        return f"{self.name} ({_place(self.host, self.position)})" if is_placed else self.name


def _place(host: str, position: str | None) -> str:
    where = position.removesuffix(".0") if position else "no tmux"
    return where if host == LOCAL else f"{host} · {where}"
