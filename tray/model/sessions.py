"""This module defines the sessions that the user is shown, and the snapshot of them all.

A `Session` is running or has crashed. An `Absent` was lost, parked or closed, and can be resumed.
A `Snapshot` holds both kinds. To add a field to their JSON, follow the steps in `json_format`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Literal, NamedTuple

from tray.claude.transcripts.background_work import WorkKind
from tray.model.observation import Observation
from tray.model.verdicts import COLOURS, RANK, Activity, Colour, Link, Turn, Verdict
from tray.terminal import Ability

LOCAL = "local"  # the host name of this machine
# The failed reconnects allowed in one drop. A third locks Remote Control out until a restart.
MAX_FAILED_ATTEMPTS = 2


class BackgroundWork(NamedTuple):
    """A shell, monitor, subagent or schedule that outlasts a session's reply."""

    kind: WorkKind
    description: str
    since: float


@dataclass(frozen=True)
class Session:
    """A running or crashed session, as it is shown to the user."""

    key: str  # its process key; after a crash, a TARGET for its conversation
    id: str | None  # the conversation's id; None at a start-up dialog
    name: str
    verdict: Verdict
    link: Link = Link.UNKNOWN
    activity: Activity = Activity.UNKNOWN
    evidence: str = ""  # the reason for the verdict
    refusal: str | None = None  # why typing text at it would be unsafe
    since: float = 0  # when the verdict began
    host: str = LOCAL
    home: str = ""  # its Claude home
    cwd: str = ""
    pid: int | None = None
    pane: str | None = None  # the id of its pane
    socket: str | None = None  # the socket of its terminal's server
    position: str | None = None  # where its pane is, such as "work:1.0"
    url: str | None = None  # its page on claude.ai, while it is connected
    detail: str | None = None  # what it is asking, or what it was doing when it died
    failed_attempts: int = 0  # failed reconnects in this drop
    attended: bool = False  # someone typed in its pane within the last minute
    stale: bool = False  # this is only its last known state
    # What was judged. None for a session on another host.
    observation: Observation | None = field(default=None, compare=False, repr=False)
    turn: Turn | None = None
    turn_since: float | None = None
    lead: str | None = None  # for a teammate: the id of the conversation that leads it
    held_back: str | None = None  # for a crashed session: why it is not simply resumed
    has_key: bool = False  # the reconnect key is bound
    reconnect_refusal: str | None = None  # if its link is down: why it cannot be reconnected now
    pending: bool = False  # a press on Reconnect waits for `reconnect_refusal` to clear
    stuck: bool = False  # it has been reconnecting for too long
    folder_name: str | None = None  # shown in place of `name` if nobody has named the session
    last_words: str | None = None  # if it has finished: an excerpt of its reply
    limited_until: str | None = None  # when its usage limit resets, as Claude Code words it
    in_view: bool = False  # it is attended in the focused window; set only if `groups.has_news`
    terminal: str | None = None  # the name of its terminal or editor
    abilities: Ability = Ability.ALL  # what its terminal can do with its pane
    also_open_in: str | None = None  # the places of the other processes in its conversation
    lacks: str | None = None  # the flags and the like that it lost when its terminal resumed it
    launcher: str | None = None  # if it is held back: the launcher that could resume it
    continue_at: float | None = None  # when a Continue that waits for a usage limit is due
    task: str | None = None  # what the conversation is about
    background: tuple[BackgroundWork, ...] = ()
    next_run: float | None = None  # when its next schedule is due
    scheduled_round: bool = False  # a schedule started its last turn
    in_editor: bool = False  # it runs in an editor, which `terminal` names
    starting: bool = False  # it is starting or exiting, so it is too early to trust the verdict
    outage: bool = False  # it says that it is connected, but the service does not answer
    next_try: float | None = None  # when the rate guard allows the next automatic reconnect
    version: str | None = None  # the release of Claude Code that it runs
    outdated: bool = False  # a restart would give it a newer release
    update_pending: bool = False  # the tray updates it as soon as it is idle
    update_refusal: str | None = None  # if it is outdated: why an update has to wait just now
    restart_refusal: str | None = None  # why ending it now could lose something
    memory: int | None = None  # the bytes that it and its children use; None if not measured
    limit_resets_at: float | None = None  # when its usage limit resets, if the service has said so
    files_unavailable: bool = False  # it is held back because a folder is gone or hangs
    prompt_is_hidden: bool = False  # its `reconnect_refusal` is that no prompt is on the screen

    @property
    def still_running(self) -> tuple[BackgroundWork, ...]:
        """The background work that is running now: all of it except schedules."""
        return tuple(work for work in self.background if work.kind is not WorkKind.SCHEDULE)

    @property
    def is_blocked_by_auto_mode(self) -> bool:
        """True if the session waits at a call that auto mode blocked, with no dialog open."""
        # Only a dialog and a blocked call make a turn wait, and a dialog is the activity GATE.
        return self.turn is Turn.WAITING and self.activity is not Activity.GATE

    def can(self, wanted: Ability) -> bool:
        """Return True if the session has a pane, and its terminal has this ability for it."""
        return bool(self.pane) and wanted in self.abilities

    @property
    def can_be_continued(self) -> bool:
        """True if it can be given the Continue prompt: its pane takes text, or it has crashed.

        This does not say that typing is safe right now: see `refusal`.
        """
        if self.activity is Activity.CRASHED:
            return True  # it gets the prompt as it is resumed, which works in any terminal
        return self.can(Ability.TYPE)

    @property
    def can_be_reconnected(self) -> bool:
        """True if its terminal can send the reconnect key or, if none is bound, type the command.

        This does not say that doing so is safe right now: see `reconnect_refusal`.
        """
        return self.can(Ability.KEY if self.has_key else Ability.TYPE)

    @property
    def title(self) -> str:
        """The name to show: the folder's if nobody has named the session."""
        return self.folder_name or self.name

    @property
    def colour(self) -> Colour:
        """The colour of the verdict, adjusted for problems that the verdict does not cover.

        A dialog on top of a dropped or locked-out link is red. A green session that is open twice
        or has lost flags is amber. So is an interrupted turn, unless the session is red or stale.
        """
        is_at_a_dialog = self.activity is Activity.GATE
        if is_at_a_dialog and self.link in (Link.DROPPED, Link.LOCKED_OUT):
            return Colour.RED
        colour = COLOURS[self.verdict]
        if colour is Colour.GREEN and (self.also_open_in or self.lacks):
            return Colour.AMBER
        is_cut_off = self.turn is Turn.INTERRUPTED and not self.stale
        if is_cut_off and colour is not Colour.RED:
            return Colour.AMBER
        return colour

    @property
    def rank(self) -> tuple[int, int]:
        """A sort key that puts the worst session first: by colour, then by verdict."""
        return RANK[self.colour], RANK[self.verdict]

    @property
    def place(self) -> str:
        """Where the session runs, such as "work:1" or "box · work:1"."""
        return place_of(self.host, self.position, self.terminal)

    @property
    def label(self) -> str:
        """The title and the place, such as "api (work:1)"."""
        return f"{self.title} ({self.place})"


@dataclass(frozen=True)
class Absent:
    """A session that was lost, parked or closed, and can be resumed."""

    id: str  # the conversation's id
    name: str
    host: str = LOCAL
    cwd: str = ""
    position: str | None = None  # where its pane was
    last_seen: float = 0
    flags: tuple[str, ...] = ()  # its command-line flags, without private values
    loss: str = ""  # differs each time that the conversation is lost; empty unless it was lost
    error: str | None = None  # why the last resume failed
    turn: Turn | None = None
    turn_since: float | None = None
    held_back: str | None = None  # why it is left out of Resume all
    bypasses: bool = False  # it comes back with its permissions bypassed
    folder_name: str | None = None  # shown in place of `name` if nobody has named the session
    terminal: str | None = None
    waits_for: str | None = None  # why its terminal cannot take it back just now
    pending: bool = False  # Resume was pressed, and the tray resumes it once `waits_for` clears
    launcher: str | None = None  # if it is held back: the launcher that could resume it
    lost_with: str | None = None  # "restart", "logout" or "terminal"
    task: str | None = None  # what the conversation is about
    is_parked: bool = False
    expires_at: float | None = None  # if lost or parked: when its transcript is due to be deleted
    files_unavailable: bool = False  # it is held back because a folder is gone or hangs

    @property
    def is_lost(self) -> bool:
        """True if the session was lost, and so is for Resume all. False if parked or closed."""
        return bool(self.loss)

    @property
    def is_closed(self) -> bool:
        """True if the session was neither lost nor parked."""
        return not (self.is_lost or self.is_parked)

    @property
    def title(self) -> str:
        """The name to show: the folder's if nobody has named the session."""
        return self.folder_name or self.name

    @property
    def place(self) -> str:
        """Where the session ran, such as "work:1" or "box · work:1"."""
        return place_of(self.host, self.position, self.terminal)

    @property
    def label(self) -> str:
        """The title and the place, such as "api (work:1)"."""
        return f"{self.title} ({self.place})"


AnySession = Session | Absent  # running, crashed, lost, parked or closed


class Host(NamedTuple):
    """A machine whose sessions are watched."""

    name: str
    state: Literal["up", "down", "unreachable"]  # "down" means that it answers, with no sessions
    error: str | None = None  # why it is unreachable


class WarningKind(StrEnum):
    """The subject of a warning, which decides its title and whether it is ever withdrawn."""

    FAULT = auto()  # lasts until its cause is fixed, and is then withdrawn
    OPEN_TWICE = auto()  # several processes are in one conversation; withdrawn like a fault
    TRANSCRIPT_EXPIRES = auto()  # that of a lost or parked session; withdrawn like a fault
    PAST_EVENT = auto()  # appears in one snapshot only, and is not withdrawn


class ScanWarning(NamedTuple):
    """A problem to report to the user that is not the verdict of any session."""

    kind: WarningKind
    text: str


class CostKind(StrEnum):
    """The ways in which a reboot can cost the user something, the worst first."""

    TURN = auto()  # a turn is under way
    BACKGROUND = auto()  # background work would die
    DRAFT = auto()
    HELD_BACK = auto()  # Resume all would leave the session out
    UNKNOWN = auto()  # something cannot be seen at present
    UNSEEN_PROMPT = auto()  # the session's screen can never be read, so a draft would not show


class RebootCost(NamedTuple):
    """One thing that a reboot of a host would cost."""

    kind: CostKind
    description: str  # the session's title and what is at stake, or what cannot be seen
    key: str | None = None  # the session's process key; None if it is about no one session
    host: str = LOCAL


@dataclass(frozen=True)
class Snapshot:
    """The result of a scan, on one host or on several."""

    sessions: tuple[Session, ...] = ()  # worst first
    lost: tuple[Absent, ...] = ()
    closed: tuple[Absent, ...] = ()
    hosts: tuple[Host, ...] = ()
    blind_spots: tuple[str, ...] = ()  # what could not be checked; with any, the icon is not green
    warnings: tuple[str, ...] = field(init=False)  # the texts of `scan_warnings`, as in the JSON
    scan_warnings: tuple[ScanWarning, ...] = field(default=(), repr=False)
    offline_hosts: tuple[str, ...] = ()  # these have no network, which is also a blind spot
    parked: tuple[Absent, ...] = ()
    reboot_costs: tuple[RebootCost, ...] = ()  # a host that has none is safe to reboot

    def __post_init__(self) -> None:
        """Fill in `warnings` from `scan_warnings`."""
        # A frozen dataclass does not allow a plain assignment.
        object.__setattr__(self, "warnings", tuple(warning.text for warning in self.scan_warnings))

    @classmethod
    def merged(cls, parts: Sequence[Snapshot]) -> Snapshot:
        """Combine several hosts' snapshots: sessions worst first, and closed ones newest first."""
        sessions = (session for part in parts for session in part.sessions)
        closed = (absent for part in parts for absent in part.closed)
        return cls(
            sessions=tuple(sorted(sessions, key=lambda session: session.rank)),
            lost=tuple(absent for part in parts for absent in part.lost),
            closed=tuple(sorted(closed, key=lambda absent: -absent.last_seen)),
            hosts=tuple(host for part in parts for host in part.hosts),
            blind_spots=tuple(spot for part in parts for spot in part.blind_spots),
            scan_warnings=tuple(warning for part in parts for warning in part.scan_warnings),
            offline_hosts=tuple(name for part in parts for name in part.offline_hosts),
            parked=tuple(absent for part in parts for absent in part.parked),
            reboot_costs=tuple(cost for part in parts for cost in part.reboot_costs),
        )

    @property
    def worst(self) -> Verdict | None:
        """`unreachable` if any host is, or else the verdict of the worst session, or else None.

        A session that is starting counts only if all of them are.
        """
        if any(host.state == "unreachable" for host in self.hosts):
            return Verdict.UNREACHABLE
        if not self.sessions:
            return None
        return min(self.sessions, key=lambda session: (session.starting, session.rank)).verdict

    @property
    def colour(self) -> Colour:
        """The worst colour among the sessions that are not starting, or grey if there is none.

        An unreachable host also counts as red, a lost session as blue, and a blind spot as grey.
        """
        colours = {session.colour for session in self.sessions if not session.starting}
        if self.worst is Verdict.UNREACHABLE:
            colours.add(Colour.RED)
        if self.lost:
            colours.add(Colour.BLUE)
        if self.blind_spots:
            colours.add(Colour.GREY)
        return min(colours, key=lambda colour: RANK[colour], default=Colour.GREY)


def place_of(host: str, position: str | None, terminal: str | None = None) -> str:
    """Return where a session is, such as "work:1" or, on a remote host, "box · work:1".

    Without a pane's `position`, the place is the name of the `terminal`, or else "no tmux".
    """
    place = terminal or "no tmux"
    if position:
        place = position.removesuffix(".0")  # a window's first pane needs no number
    return place if host == LOCAL else f"{host} · {place}"
