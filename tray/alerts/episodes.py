"""When to tell the user: soon, once for each episode, gathered, and never for a flicker. Pure.

What in a snapshot is worth telling, and what belongs together. Pure.

Which replies are worth a notification: after a long turn, or after background work. Pure.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tray.actions.offers import offered
from tray.actions.reconnect import Reconnect
from tray.claude.transcripts.background_work import Kind
from tray.config import NOTIFIABLE
from tray.model import (
    LOCAL,
    Activity,
    BackgroundWork,
    Colour,
    Host,
    Link,
    Session,
    Snapshot,
    Turn,
    Verdict,
)
from tray.model.groups import is_retrying
from tray.model.wording import has_hit_a_limit, is_limited

RETRY_SECONDS = 300  # what retries by itself is news only after this
HEALING_SECONDS = 30  # the time that an automatic reconnect gets
OFFLINE_SECONDS = 10  # a network can take that long after a wake
FINISHED, OFFLINE, OUTAGE, FLAGS_LOST = "turn_finished", "offline", "outage", "flags_lost"
QUESTIONS = (Verdict.NEEDS_HUMAN, Verdict.NEEDS_TRUST)
_FROM_NO_NETWORK = (Verdict.RECONNECTING, Verdict.RECONNECTABLE, Verdict.API_STALLED)

Key = tuple[str, ...]


GATHER_SECONDS = 2.5  # where a message cannot be amended once it is sent
SETTLE_SECONDS = 0.6  # where it can. A slash command passes for a dialog for a moment.
CALM_SECONDS = 60  # a problem that returns sooner must then last this long to be news again
_START_UP = ("start-up",)


_UNWRITTEN_SECONDS = 5  # a reply can be written this long after the file says that it has come


class Policy(NamedTuple):
    verdicts: Collection[Verdict] = NOTIFIABLE
    muted: Collection[str] = ()  # conversation ids
    snoozed: bool = False
    healing: bool = False
    long_turn: float = 0  # seconds; 0 is off


class Problem(NamedTuple):
    kind: str  # a verdict, FINISHED, OFFLINE, OUTAGE or FLAGS_LOST
    group: Key  # problems of one group share a notification
    sessions: tuple[Session, ...] = ()
    hosts: tuple[Host, ...] = ()
    delay: float = 0
    gist: object = None  # when this changes, there is something new to say
    is_a_limit: bool = False

    @property
    def can_flap(self) -> bool:
        """A new question, or another turn's end, is news however soon it comes."""
        return self.kind not in (*QUESTIONS, FINISHED)


def problems_in(snapshot: Snapshot, policy: Policy) -> Iterator[tuple[Key, Problem]]:
    for host in snapshot.hosts:
        kind = Verdict.UNREACHABLE
        if host.state == "unreachable" and kind in policy.verdicts:
            yield (kind, host.name), Problem(kind, (kind,), hosts=(host,))
    is_offline = snapshot.is_offline
    if is_offline:
        yield (OFFLINE,), Problem(OFFLINE, (OFFLINE,), delay=OFFLINE_SECONDS)
    heard = [one for one in snapshot.sessions if one.id not in policy.muted and not one.starting]
    cut_off = (one for one in heard if one.outage and not (is_offline and one.host == LOCAL))
    if unreachable := tuple(cut_off):
        yield (OUTAGE,), Problem(OUTAGE, (OUTAGE,), unreachable)
    yield from _of_accounts(heard, policy)
    for session in (one for one in heard if not one.stale):
        if session.lacks:
            problem = Problem(FLAGS_LOST, (FLAGS_LOST,), (session,), gist=session.lacks)
            yield (FLAGS_LOST, session.host, session.key), problem
        for kind in _troubles_of(session):
            is_explained = is_offline and session.host == LOCAL and kind in _FROM_NO_NETWORK
            if kind in policy.verdicts and not is_explained:
                delay = _delay(session, kind, policy)
                problem = Problem(kind, (kind,), (session,), delay=delay, gist=_gist(session))
                # One that is stuck is news again, since Restart is then on offer.
                yield ("stuck" if session.stuck else kind, session.host, session.key), problem


def _of_accounts(sessions: list[Session], policy: Policy) -> Iterator[tuple[Key, Problem]]:
    """Yield a logout or a usage limit once for each account.

    A limit lasts through a drop and through a host's silence, so that it is not told again.
    """
    accounts: dict[Key, list[Session]] = defaultdict(list)
    for session in sessions:
        if session.verdict is Verdict.NEEDS_LOGIN and not session.stale:
            accounts[Verdict.NEEDS_LOGIN, session.host, session.home].append(session)
        elif has_hit_a_limit(session):
            accounts[Verdict.API_STALLED, session.host, session.home].append(session)
    for account, members in accounts.items():
        if account[0] in policy.verdicts:
            is_a_limit = account[0] is Verdict.API_STALLED
            yield account, Problem(account[0], account, tuple(members), is_a_limit=is_a_limit)


def _troubles_of(session: Session) -> list[Verdict]:
    """Return the verdicts that it is told under. A drop behind a dialog goes with other drops."""
    is_the_accounts = session.verdict is Verdict.NEEDS_LOGIN or is_limited(session)
    troubles = [] if is_the_accounts else [session.verdict]
    if session.activity is Activity.GATE and session.link is Link.DROPPED:
        troubles.append(Verdict.RECONNECTABLE)
    return troubles


def _gist(session: Session) -> object:
    asked_at = session.turn_since if session.verdict in QUESTIONS else None
    return session.detail, asked_at, offered(session)


def _delay(session: Session, kind: Verdict, policy: Policy) -> float:
    if is_retrying(session):
        return RETRY_SECONDS
    is_in_hand = session.pending or (policy.healing and Reconnect in offered(session))
    return HEALING_SECONDS if is_in_hand and kind not in QUESTIONS else 0


class Alert(NamedTuple):
    number: int
    problems: tuple[Problem, ...]

    @property
    def kind(self) -> str:
        kinds = {problem.kind for problem in self.problems}
        return kinds.pop() if len(kinds) == 1 else "mixed"

    @property
    def sessions(self) -> tuple[Session, ...]:
        """Each once, and the newest first, which may be all that is shown. If mixed, the worst."""
        each = {(s.host, s.key): s for problem in self.problems for s in problem.sessions}.values()
        return tuple(sorted(each, key=lambda one: one.rank) if self.kind == "mixed" else each)

    @property
    def is_about_a_limit(self) -> bool:
        return all(problem.is_a_limit for problem in self.problems)

    @property
    def hosts(self) -> tuple[Host, ...]:
        return tuple(host for problem in self.problems for host in problem.hosts)


class Plan(NamedTuple):
    withdraw: list[int]
    announce: list[Alert]  # one with the number of an earlier one takes its place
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
        is_flapping = self.told and self.problem.can_flap
        return self.since + max(self.problem.delay, CALM_SECONDS if is_flapping else 0)


@dataclass
class _Raised:
    keys: set[Key] = field(default_factory=set)
    said: dict[Key, object] = field(default_factory=dict)  # the gist of each
    outdated_at: float | None = None


class Alerts:
    """With `on_screen`, alerts wait while their pane is in view, and follow who comes and goes."""

    def __init__(self, *, on_screen: bool = True) -> None:
        self._on_screen = on_screen
        self._gather = SETTLE_SECONDS if on_screen else GATHER_SECONDS
        self._episodes: dict[Key, _Episode] = {}
        self._raised: dict[int, _Raised] = {}
        self._numbers = itertools.count(1)
        self._turns = LongTurns()
        self._started = False

    def update(self, snapshot: Snapshot, now: float, policy: Policy) -> Plan:
        problems = dict(problems_in(snapshot, policy)) | self._turns.finished(snapshot, now, policy)
        self._follow(problems, now)
        for raised in self._raised.values():
            raised.keys &= problems.keys()
        due, moments = set[int](), list[float]()
        for group, episodes in self._waiting(policy).items():
            if min(episode.due for episode in episodes.values()) + self._gather <= now:
                due.add(self._raise(group, {k for k, e in episodes.items() if e.due <= now}))
            moments += [e.due + self._gather for e in episodes.values() if e.pending]
        withdraw = [number for number, raised in self._raised.items() if not raised.keys]
        self._raised = {number: raised for number, raised in self._raised.items() if raised.keys}
        for number, moment in self._outdated(now, policy):
            if moment <= now:
                due.add(number)
            else:
                moments.append(moment)
        return Plan(withdraw, [self._alert(number) for number in due], min(moments, default=None))

    def acted_on(self, sessions: Collection[Session]) -> None:
        """The user has dealt with these: a report takes over, and their next problem is new."""
        dealt_with = {(session.host, session.key) for session in sessions}
        for key, episode in self._episodes.items():
            if key[1:] in dealt_with and episode.problem.kind not in QUESTIONS:
                episode.told = False
                for raised in self._raised.values():
                    raised.keys.discard(key)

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

    def _waiting(self, policy: Policy) -> dict[Key, dict[Key, _Episode]]:
        waiting: dict[Key, dict[Key, _Episode]] = defaultdict(dict)
        for key, episode in self._episodes.items():
            if episode.pending and not episode.cleared and not self._is_held(episode, policy):
                is_early = episode.at_start and not episode.problem.delay
                waiting[_START_UP if is_early else episode.problem.group][key] = episode
        return waiting

    def _is_held(self, episode: _Episode, policy: Policy) -> bool:
        in_view = any(session.in_view for session in episode.problem.sessions)
        return policy.snoozed or (self._on_screen and in_view)

    def _raise(self, group: Key, keys: set[Key]) -> int:
        """They join the alert that already has some of their group."""
        for key in keys:
            self._episodes[key].pending, self._episodes[key].told = False, True
        alike = (
            number
            for number, raised in self._raised.items()
            if self._on_screen
            and any(self._episodes[k].problem.group == group for k in raised.keys)
        )
        number = next(alike, None) or next(self._numbers)
        self._raised.setdefault(number, _Raised()).keys |= keys
        return number

    def _outdated(self, now: float, policy: Policy) -> Iterator[tuple[int, float]]:
        """Each alert that no longer says what is so, with the moment to amend it."""
        for number, raised in self._raised.items() if self._on_screen else ():
            is_held = all(self._is_held(self._episodes[key], policy) for key in raised.keys)
            if is_held or raised.said == self._gists(raised):
                raised.outdated_at = None
            else:
                raised.outdated_at = raised.outdated_at or now
                yield number, raised.outdated_at + self._gather

    def _gists(self, raised: _Raised) -> dict[Key, object]:
        return {key: self._episodes[key].problem.gist for key in raised.keys}

    def _alert(self, number: int) -> Alert:
        raised = self._raised[number]
        raised.said, raised.outdated_at = self._gists(raised), None
        episodes = [episode for key, episode in self._episodes.items() if key in raised.keys]
        episodes.sort(key=lambda episode: episode.since, reverse=True)
        return Alert(number, tuple(episode.problem for episode in episodes))


@dataclass
class _Watched:
    """What is kept of one session between two snapshots."""

    began_at: float | None = None  # of its turn, by our clock
    dated: float | None = None  # the same by its host's, which knows of the time before we watched
    idle_since: float | None = None
    replied_at: float | None = -1  # when its last reply came
    left_running: set[BackgroundWork] = field(default_factory=set)  # with that reply
    work_ended_at: float | None = None
    is_news: bool = False


class LongTurns:
    """Such a reply stays news until the user turns up or the next turn begins."""

    def __init__(self) -> None:
        self._watched: dict[Key, _Watched] = {}

    def finished(self, snapshot: Snapshot, now: float, policy: Policy) -> dict[Key, Problem]:
        known, self._watched = self._watched, {}
        news = {}
        for session in snapshot.sessions if policy.long_turn else ():
            key: Key = FINISHED, session.host, session.key
            watched = self._watched[key] = known.get(key) or _Watched()
            if not session.stale:
                _follow(watched, session, now, policy.long_turn)
            is_well = session.colour is Colour.GREEN and not session.stale
            if watched.is_news and is_well and session.id not in policy.muted:
                gist = session.last_words, session.still_running
                news[key] = Problem(FINISHED, (FINISHED,), (session,), gist=gist)
        return news


def _follow(watched: _Watched, session: Session, now: float, long_turn: float) -> None:
    if session.turn is not Turn.FINISHED:
        watched.is_news = False
    if session.turn is Turn.FINISHED and session.turn_since != watched.replied_at:
        was_long = _length(watched, session, now) >= long_turn
        is_worth_telling = was_long or _has_work_ended(watched, session)
        watched.is_news = is_worth_telling and not session.scheduled_round
        watched.replied_at, watched.began_at = session.turn_since, None
        watched.left_running = set(session.still_running)
    elif session.turn is Turn.WORKING:
        if watched.began_at is None or watched.idle_since is not None:
            watched.began_at, watched.dated, watched.idle_since = now, session.turn_since, None
        watched.work_ended_at = None
    elif session.turn not in (Turn.WAITING, Turn.LIMITED):  # those two only pause a turn
        _follow_at_rest(watched, session, now)


def _follow_at_rest(watched: _Watched, session: Session, now: float) -> None:
    """Forget a turn, or work, that has ended with no reply or with one that the user has seen."""
    running = set(session.still_running)
    watched.idle_since = watched.idle_since or now
    if session.attended or now - watched.idle_since > _UNWRITTEN_SECONDS:
        watched.began_at = None
    if running >= watched.left_running:
        watched.left_running, watched.work_ended_at = running, None
    else:
        watched.work_ended_at = watched.work_ended_at or now
        if now - watched.work_ended_at > _UNWRITTEN_SECONDS:
            watched.left_running, watched.work_ended_at = running, None


def _length(watched: _Watched, session: Session, now: float) -> float:
    if watched.began_at is None:
        return 0
    if watched.dated and session.turn_since:
        return session.turn_since - watched.dated
    return now - watched.began_at


def _has_work_ended(watched: _Watched, session: Session) -> bool:
    """Return True if some has ended, and what is left may run for ever, as a server does."""
    left = set(session.still_running)
    return left < watched.left_running and all(work.kind is not Kind.AGENT for work in left)
