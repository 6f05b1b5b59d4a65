"""When to tell the user: once for each episode, gathered, and never for a flicker. Pure."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tray.actions.offers import offered
from tray.actions.reconnect import Reconnect
from tray.config import NOTIFIABLE
from tray.model import LOCAL, Activity, Colour, Host, NoNetwork, Session, Snapshot, Verdict

GATHER_SECONDS = 2.5
RETRY_SECONDS = 300  # what retries by itself is news only after this
CALM_SECONDS = 60  # a problem that returns sooner must then last this long to be news again
HEALING_SECONDS = 30  # the time that an automatic reconnect gets
_MERGE_SECONDS = 15
OFFLINE_SECONDS = 10  # a network can take that long after a wake
FINISHED, OFFLINE = "turn_finished", "offline"
_FROM_NO_NETWORK = (Verdict.RECONNECTING, Verdict.RECONNECTABLE, Verdict.API_STALLED)

Key = tuple[str, ...]


class Policy(NamedTuple):
    verdicts: Collection[Verdict] = NOTIFIABLE
    muted: Collection[str] = ()  # conversation ids
    snoozed: bool = False
    healing: bool = False
    long_turn: float = 0  # seconds; 0 is off


class Problem(NamedTuple):
    kind: str  # a verdict, FINISHED or OFFLINE
    group: Key  # problems of one group share a notification
    sessions: tuple[Session, ...] = ()
    hosts: tuple[Host, ...] = ()
    delay: float = 0


class Alert(NamedTuple):
    number: int
    problems: tuple[Problem, ...]

    @property
    def kind(self) -> str:
        kinds = {problem.kind for problem in self.problems}
        return kinds.pop() if len(kinds) == 1 else "mixed"

    @property
    def sessions(self) -> tuple[Session, ...]:
        sessions = (session for problem in self.problems for session in problem.sessions)
        return tuple(sorted(sessions, key=lambda session: session.rank))

    @property
    def hosts(self) -> tuple[Host, ...]:
        return tuple(host for problem in self.problems for host in problem.hosts)


class Plan(NamedTuple):
    withdraw: list[int]
    announce: list[Alert]
    next_look: float | None  # when `update` should be called again, if nothing changes


@dataclass
class _Episode:
    problem: Problem
    since: float
    at_start: bool = False
    cleared: bool = False
    pending: bool = True
    told: bool = False

    @property
    def due(self) -> float:
        return self.since + max(self.problem.delay, CALM_SECONDS if self.told else 0)


@dataclass
class _Standing:
    group: Key
    raised_at: float
    keys: set[Key] = field(default_factory=set)


class Alerts:
    """With `on_screen`, alerts wait while the user is in the pane, and late arrivals join one."""

    def __init__(self, *, on_screen: bool = True) -> None:
        self._on_screen = on_screen
        self._episodes: dict[Key, _Episode] = {}
        self._standing: dict[int, _Standing] = {}
        self._numbers = itertools.count(1)
        self._turns = _LongTurns()
        self._started = False

    def update(self, snapshot: Snapshot, now: float, policy: Policy) -> Plan:
        problems = dict(_problems(snapshot, policy)) | self._turns.finished(snapshot, now, policy)
        self._follow(problems, now)
        withdraw = []
        for number, standing in list(self._standing.items()):
            standing.keys &= problems.keys()
            if not standing.keys:
                withdraw.append(number)
                del self._standing[number]
        waiting: dict[Key, dict[Key, _Episode]] = defaultdict(dict)
        for key, episode in self._episodes.items():
            sessions = episode.problem.sessions
            is_held = policy.snoozed or (self._on_screen and any(s.attended for s in sessions))
            if episode.pending and not episode.cleared and not is_held:
                is_early = episode.at_start and not episode.problem.delay
                waiting[("start-up",) if is_early else episode.problem.group][key] = episode
        announce, moments = [], []
        for group, episodes in waiting.items():
            ready_at = min(episode.due for episode in episodes.values()) + GATHER_SECONDS
            if ready_at <= now:
                due = {key for key, episode in episodes.items() if episode.due <= now}
                announce.append(self._announce(group, due, now, withdraw))
            moments += [e.due + GATHER_SECONDS for e in episodes.values() if e.pending]
        return Plan(withdraw, announce, min(moments, default=None))

    def acted_on(self, sessions: Collection[Session]) -> None:
        """The user has dealt with these, so their next problem is a new episode."""
        keys = {(session.host, session.key) for session in sessions}
        for key, episode in list(self._episodes.items()):
            if key[1:] in keys:
                episode.told = False

    def _follow(self, problems: dict[Key, Problem], now: float) -> None:
        for key, episode in list(self._episodes.items()):
            if key not in problems and not episode.cleared:
                episode.cleared, episode.since, episode.at_start = True, now, False
            if episode.cleared and (not episode.told or now - episode.since > CALM_SECONDS):
                del self._episodes[key]
        for key, problem in problems.items():
            episode = self._episodes.setdefault(key, _Episode(problem, now, not self._started))
            episode.problem = problem
            if episode.cleared:
                episode.cleared, episode.since, episode.pending = False, now, True
        self._started = True

    def _announce(self, group: Key, keys: set[Key], now: float, withdraw: list[int]) -> Alert:
        for number, standing in list(self._standing.items()):
            is_recent = now - standing.raised_at < _MERGE_SECONDS
            if self._on_screen and standing.group == group and is_recent:
                keys |= self._standing.pop(number).keys
                withdraw.append(number)
        episodes = [episode for key, episode in self._episodes.items() if key in keys]
        for episode in episodes:
            episode.pending, episode.told = False, True
        number = next(self._numbers)
        self._standing[number] = _Standing(group, now, keys)
        return Alert(number, tuple(episode.problem for episode in episodes))


def _problems(snapshot: Snapshot, policy: Policy) -> Iterator[tuple[Key, Problem]]:
    for host in snapshot.hosts:
        kind = Verdict.UNREACHABLE
        if host.state == "unreachable" and kind in policy.verdicts:
            yield (kind, host.name), Problem(kind, (kind,), hosts=(host,))
    is_offline = any(isinstance(spot, NoNetwork) for spot in snapshot.blind_spots)
    if is_offline:
        yield (OFFLINE,), Problem(OFFLINE, (OFFLINE,), delay=OFFLINE_SECONDS)
    accounts: dict[Key, list[Session]] = defaultdict(list)
    for session in snapshot.sessions:
        kind = session.verdict
        if kind not in policy.verdicts or session.stale or session.id in policy.muted:
            continue
        if is_offline and session.host == LOCAL and kind in _FROM_NO_NETWORK:
            continue
        if kind is Verdict.NEEDS_LOGIN:
            accounts[kind, session.host, session.home].append(session)
        else:
            problem = Problem(kind, (kind,), (session,), delay=_delay(session, policy))
            # One that is stuck is news again, since Restart is then on offer.
            yield ("stuck" if session.stuck else kind, session.host, session.key), problem
    for account, sessions in accounts.items():
        yield account, Problem(Verdict.NEEDS_LOGIN, account, tuple(sessions))


def _delay(session: Session, policy: Policy) -> float:
    is_retrying = session.verdict is Verdict.API_STALLED and session.activity is Activity.BUSY
    if is_retrying or (session.verdict is Verdict.RECONNECTING and not session.stuck):
        return RETRY_SECONDS
    is_in_hand = session.pending or (policy.healing and Reconnect in offered(session))
    return HEALING_SECONDS if is_in_hand and session.verdict is not Verdict.NEEDS_HUMAN else 0


class _LongTurns:
    """A long turn that has ended stays news until the user turns up or the next one begins."""

    def __init__(self) -> None:
        self._began: dict[Key, float] = {}
        self._finished: dict[Key, Problem] = {}

    def finished(self, snapshot: Snapshot, now: float, policy: Policy) -> dict[Key, Problem]:
        began, finished = {}, {}
        for session in snapshot.sessions if policy.long_turn else ():
            key: Key = FINISHED, session.host, session.key
            in_a_pause = session.activity is Activity.GATE or session.stale
            if session.activity is Activity.BUSY or (in_a_pause and key in self._began):
                began[key] = self._began.get(key, now)
            elif key in self._finished or now - self._began.get(key, now) >= policy.long_turn:
                is_news = not session.attended and session.id not in policy.muted
                if is_news and session.colour is Colour.GREEN:
                    finished[key] = Problem(FINISHED, (FINISHED,), (session,))
        self._began, self._finished = began, finished
        return finished
