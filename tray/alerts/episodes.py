"""When to tell the user: soon, once for each episode, gathered, and never for a flicker. Pure."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tray.alerts.long_turns import LongTurns
from tray.alerts.problems import QUESTIONS, Key, Policy, Problem, problems_in
from tray.model import Host, Session, Snapshot

GATHER_SECONDS = 2.5  # where a message cannot be amended once it is sent
SETTLE_SECONDS = 0.6  # where it can. A slash command passes for a dialog for a moment.
CALM_SECONDS = 60  # a problem that returns sooner must then last this long to be news again
_START_UP = ("start-up",)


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
