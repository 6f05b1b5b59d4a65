"""Sessions, running or not, and the snapshot of them that every surface shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, NamedTuple

from tray.claude.transcripts.background_work import Kind
from tray.model.observation import Observation
from tray.model.verdicts import COLOURS, RANK, Activity, Colour, Link, Turn, Verdict
from tray.terminal import Ability

LOCAL = "local"
MOST_FAILURES = 2  # a third locks Remote Control out until the process restarts


class BackgroundWork(NamedTuple):
    """Something that still runs, or is scheduled, after a reply."""

    kind: Kind
    description: str
    since: float


@dataclass(frozen=True)
class Session:
    """One session as a surface shows it: running, or crashed."""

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
    turn: Turn | None = None
    turn_since: float | None = None
    lead: str | None = None  # of a teammate, the conversation that leads it
    held_back: str | None = None  # why one that has crashed is not simply resumed
    has_key: bool = False  # the key that reconnects is bound
    reconnect_refusal: str | None = None  # of one that could be reconnected, why not just now
    pending: bool = False  # a press waits for that to pass
    stuck: bool = False  # it has been reconnecting for too long
    folder_name: str | None = None  # which it is known by, if nobody has named it
    last_words: str | None = None  # an excerpt of the reply with which it has finished
    limited_until: str | None = None  # in Claude Code's own time of day
    in_view: bool = False  # it has news, and someone attends it in the window that has the focus
    terminal: str | None = None
    abilities: Ability = Ability.ALL  # of its terminal, for its pane
    also_open_in: str | None = None  # the places of the other processes in its conversation
    lacks: str | None = None  # what it had before its terminal resumed it
    launcher: str | None = None  # through which one that is held back could be resumed
    continue_at: float | None = None  # Continue waits for its usage limit to reset at this time
    task: str | None = None  # what the conversation is about
    background: tuple[BackgroundWork, ...] = ()
    next_run: float | None = None  # of its schedules
    scheduled_round: bool = False  # a schedule set off its last turn
    in_editor: bool = False  # which `terminal` then names
    starting: bool = False  # or ending, so that it is too early to say how it is
    outage: bool = False  # it says that it is connected, and the service does not answer
    next_try: float | None = None  # of an automatic reconnect that the rate guard holds up

    @property
    def still_running(self) -> tuple[BackgroundWork, ...]:
        return tuple(work for work in self.background if work.kind is not Kind.SCHEDULE)

    @property
    def is_blocked(self) -> bool:
        """Whether it waits for approval of a call that auto mode blocked, with no dialog open."""
        return self.turn is Turn.WAITING and self.activity is not Activity.GATE

    def can(self, wanted: Ability) -> bool:
        return bool(self.pane) and wanted in self.abilities

    @property
    def can_be_continued(self) -> bool:
        """One that has crashed gets the prompt as it is resumed, in any terminal."""
        if self.activity is Activity.CRASHED:
            return True
        return self.can(Ability.TYPE)

    @property
    def can_be_reconnected(self) -> bool:
        """From here, once nothing else is in the way."""
        return self.can(Ability.KEY if self.has_key else Ability.TYPE)

    @property
    def title(self) -> str:
        return self.folder_name or self.name

    @property
    def colour(self) -> Colour:
        behind_dialog = self.activity is Activity.GATE
        if behind_dialog and self.link in (Link.DROPPED, Link.LOCKED_OUT):
            return Colour.RED
        colour = COLOURS[self.verdict]
        is_cut_off = self.turn is Turn.INTERRUPTED and not self.stale
        is_amiss = colour is Colour.GREEN and (self.also_open_in or self.lacks)
        return Colour.AMBER if is_amiss or (is_cut_off and colour is not Colour.RED) else colour

    @property
    def rank(self) -> tuple[int, int]:
        return RANK[self.colour], RANK[self.verdict]

    @property
    def place(self) -> str:
        return place_of(self.host, self.position, self.terminal)

    @property
    def label(self) -> str:
        return f"{self.title} ({self.place})"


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
    turn: Turn | None = None
    turn_since: float | None = None
    held_back: str | None = None  # why it is left out of Resume all
    bypasses: bool = False  # it comes back with its permissions bypassed
    folder_name: str | None = None
    terminal: str | None = None
    waits_for: str | None = None  # why its terminal cannot take it back just now
    pending: bool = False  # Resume was pressed, and the tray does it once that has passed
    launcher: str | None = None  # through which it could be resumed, if it is held back
    lost_with: str | None = None  # "restart", "logout" or "terminal"
    task: str | None = None

    @property
    def title(self) -> str:
        return self.folder_name or self.name

    @property
    def place(self) -> str:
        return place_of(self.host, self.position, self.terminal)

    @property
    def label(self) -> str:
        return f"{self.title} ({self.place})"


AnySession = Session | Absent  # what an action can be about


class Host(NamedTuple):
    name: str
    state: Literal["up", "down", "unreachable"]
    error: str | None = None


class WarningKind(Enum):
    """What a warning is about, which decides its title and whether it is ever withdrawn."""

    FAULT = auto()  # holds until its cause is mended, and is then withdrawn
    OPEN_TWICE = auto()  # the same, for a conversation that more than one process is in
    PAST_EVENT = auto()  # is in one snapshot only, and is not withdrawn


class ScanWarning(NamedTuple):
    """Something that the user should know, and that is no session's verdict."""

    kind: WarningKind
    text: str


@dataclass(frozen=True)
class Snapshot:
    """What one scan found."""

    sessions: tuple[Session, ...] = ()  # worst first
    lost: tuple[Absent, ...] = ()
    closed: tuple[Absent, ...] = ()
    hosts: tuple[Host, ...] = ()
    blind_spots: tuple[str, ...] = ()  # what could not be looked at, so that green would be a lie
    warnings: tuple[str, ...] = field(init=False)  # the texts of `scan_warnings`, as in the JSON
    scan_warnings: tuple[ScanWarning, ...] = field(default=(), repr=False)
    is_offline: bool = False  # one of the blind spots is that this machine has no network

    def __post_init__(self) -> None:
        object.__setattr__(self, "warnings", tuple(warning.text for warning in self.scan_warnings))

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
            tuple(warning for part in parts for warning in part.scan_warnings),
            any(part.is_offline for part in parts),
        )

    @property
    def worst(self) -> Verdict | None:
        if any(host.state == "unreachable" for host in self.hosts):
            return Verdict.UNREACHABLE
        worst = min(self.sessions, key=lambda one: (one.starting, one.rank), default=None)
        return worst.verdict if worst else None

    @property
    def colour(self) -> Colour:
        """The worst colour. Green means that every session is known to be well."""
        colours = {session.colour for session in self.sessions if not session.starting}
        if self.worst is Verdict.UNREACHABLE:
            colours.add(Colour.RED)
        if self.lost:
            colours.add(Colour.BLUE)
        if self.blind_spots:
            colours.add(Colour.GREY)
        return min(colours, key=RANK.__getitem__, default=Colour.GREY)


def place_of(host: str, position: str | None, terminal: str | None = None) -> str:
    where = position.removesuffix(".0") if position else terminal or "no tmux"
    return where if host == LOCAL else f"{host} · {where}"
