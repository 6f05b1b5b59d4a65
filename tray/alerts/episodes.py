"""This module decides when to notify the user about a problem. It does no I/O.

`problems.py` lists what is wrong in one snapshot, and `long_turns.py` adds the replies worth a
notification. `Alerts` follows each problem from snapshot to snapshot as an episode. It announces
an episode soon and only once, gathers similar problems into one alert, and ignores a flicker.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tray.alerts.long_turns import LongTurns
from tray.alerts.problems import QUESTIONS, AlertPolicy, Problem, ProblemId, problems_in
from tray.model import (
    Host,
    Session,
    Snapshot,
)

MIXED = "mixed"  # the kind of an alert whose problems are of several kinds
# A problem is flapping if it was announced, cleared, and came back within this time. It must then
# last this long before it is announced again.
CALM_SECONDS = 60

# How long an alert waits for similar problems to join it.
GATHER_SECONDS = 2.5  # where a message cannot be amended once it is sent
# Where a message can be amended. Not zero, since a slash command briefly looks like a dialog.
SETTLE_SECONDS = 0.6


class Alert(NamedTuple):
    """The problems that share one notification."""

    number: int  # stays the same when the notification is amended
    problems: tuple[Problem, ...]  # the newest first

    @property
    def kind(self) -> str:
        """Return the kind that all the problems have, or MIXED."""
        kinds = {problem.kind for problem in self.problems}
        return kinds.pop() if len(kinds) == 1 else MIXED

    @property
    def sessions(self) -> tuple[Session, ...]:
        """Return each affected session once, newest problem first, or worst first if MIXED.

        The order matters because a desktop may show only the first.
        """
        unique = {
            (session.host, session.key): session
            for problem in self.problems
            for session in problem.sessions
        }
        if self.kind == MIXED:
            return tuple(sorted(unique.values(), key=lambda session: session.rank))
        return tuple(unique.values())

    @property
    def is_usage_limit(self) -> bool:
        """Return True if every one of the problems is a usage limit."""
        return all(problem.is_usage_limit for problem in self.problems)

    @property
    def hosts(self) -> tuple[Host, ...]:
        """Return the hosts that the alert reports as unreachable, or as having no network."""
        return tuple(host for problem in self.problems for host in problem.hosts)


class AlertChanges(NamedTuple):
    """What to do with the notifications after one call of `Alerts.update`."""

    withdraw: list[int]  # the numbers of the alerts whose problems have all cleared
    announce: list[Alert]  # an alert replaces an earlier one with the same number
    due_at: float | None  # when to call `update` again, even if nothing changes


@dataclass
class _Episode:
    """A problem from its start until it clears, and for CALM_SECONDS more if it was announced."""

    problem: Problem
    since: float  # when the problem appeared, or once it has cleared, when it cleared
    found_at_start: bool = False  # it was already there in the first snapshot
    has_cleared: bool = False
    awaits_alert: bool = True  # it has not been announced since it last appeared
    was_announced: bool = False  # now or in an earlier appearance

    @property
    def due_at(self) -> float:
        """Return the time at which the problem will have lasted long enough to be announced.

        That is after its own delay, and after at least CALM_SECONDS if it is flapping.
        """
        is_flapping = self.was_announced and self.problem.can_flap
        return self.since + max(self.problem.delay, CALM_SECONDS if is_flapping else 0)


@dataclass
class _OpenAlert:
    """An alert that has been announced, and not yet withdrawn."""

    problem_ids: set[ProblemId] = field(default_factory=set)
    announced: dict[ProblemId, object] = field(default_factory=dict)  # the fingerprints as sent
    outdated_at: float | None = None  # when its text stopped matching its problems


_START_UP_GROUP = ProblemId("start-up")  # the problems found at start-up share one alert


class Alerts:
    """Turns a series of snapshots into alerts to announce and to withdraw.

    With `on_screen`, the alerts are desktop notifications: they wait while their pane is in view,
    and are amended as sessions join and leave. Without it, they are never amended.
    """

    def __init__(self, *, on_screen: bool = True) -> None:
        self._on_screen = on_screen
        self._gather_seconds = SETTLE_SECONDS if on_screen else GATHER_SECONDS
        self._episodes: dict[ProblemId, _Episode] = {}
        self._open_alerts: dict[int, _OpenAlert] = {}  # by number
        self._numbers = itertools.count(1)
        self._long_turns = LongTurns()
        self._is_first_update = True

    def update(self, snapshot: Snapshot, now: float, policy: AlertPolicy) -> AlertChanges:
        """Update the episodes from the latest snapshot, and return what to announce and withdraw.

        The caller must act on the result, since those changes count as made.
        """
        problems = dict(problems_in(snapshot, policy))
        problems |= self._long_turns.update(snapshot, now, policy)
        self._update_episodes(problems, now)
        for alert in self._open_alerts.values():
            alert.problem_ids &= problems.keys()

        to_announce: set[int] = set()
        due_times: list[float] = []
        for group, episodes in self._unannounced_by_group(policy).items():
            first_due_at = min(episode.due_at for episode in episodes.values())
            if first_due_at + self._gather_seconds <= now:
                to_announce.add(self._put_in_alert(group, episodes, now))
            for episode in episodes.values():
                if episode.awaits_alert:
                    due_times.append(episode.due_at + self._gather_seconds)

        withdrawn = self._close_empty_alerts()

        for number, amend_at in self._outdated_alerts(now, policy):
            if amend_at <= now:
                to_announce.add(number)
            else:
                due_times.append(amend_at)

        return AlertChanges(
            withdraw=withdrawn,
            announce=[self._announce(number) for number in to_announce],
            due_at=min(due_times, default=None),
        )

    def acted_on(self, sessions: Collection[Session]) -> None:
        """Take these sessions out of their alerts, because the user has pressed a button for them.

        The report on the press takes over, and their next problem does not count as flapping.
        A question stays, since the press does not answer it.
        """
        handled = {(session.host, session.key) for session in sessions}
        for problem_id, episode in self._episodes.items():
            is_handled = (problem_id.host, problem_id.item) in handled
            if is_handled and episode.problem.kind not in QUESTIONS:
                episode.was_announced = False
                for alert in self._open_alerts.values():
                    alert.problem_ids.discard(problem_id)

    def _update_episodes(self, problems: dict[ProblemId, Problem], now: float) -> None:
        """Clear or forget the episodes whose problem has gone, and start or reopen the others."""
        for problem_id, episode in list(self._episodes.items()):
            if problem_id not in problems and not episode.has_cleared:
                episode.has_cleared = True
                episode.since = now
                episode.found_at_start = False
            could_flap = episode.was_announced and now - episode.since <= CALM_SECONDS
            if episode.has_cleared and not could_flap:
                del self._episodes[problem_id]

        for problem_id, problem in problems.items():
            new_episode = _Episode(problem, since=now, found_at_start=self._is_first_update)
            episode = self._episodes.setdefault(problem_id, new_episode)
            episode.problem = problem
            if episode.has_cleared:
                episode.has_cleared = False
                episode.since = now
                episode.awaits_alert = True
        self._is_first_update = False

    def _unannounced_by_group(
        self, policy: AlertPolicy
    ) -> dict[ProblemId, dict[ProblemId, _Episode]]:
        """Return the episodes that await an alert and are not silenced, by group and then by id."""
        groups: dict[ProblemId, dict[ProblemId, _Episode]] = defaultdict(dict)
        for problem_id, episode in self._episodes.items():
            is_waiting = episode.awaits_alert and not episode.has_cleared
            if not is_waiting or self._is_silenced(episode, policy):
                continue
            if episode.found_at_start and not episode.problem.delay:
                groups[_START_UP_GROUP][problem_id] = episode
            else:
                groups[episode.problem.group][problem_id] = episode
        return groups

    def _is_silenced(self, episode: _Episode, policy: AlertPolicy) -> bool:
        """Return True during a snooze or, with `on_screen`, if the episode's pane is in view."""
        in_view = any(session.in_view for session in episode.problem.sessions)
        return policy.snoozed or (self._on_screen and in_view)

    def _put_in_alert(
        self, group: ProblemId, episodes: dict[ProblemId, _Episode], now: float
    ) -> int:
        """Mark the episodes that are due as announced, and add them to the group's alert.

        A new alert is opened if there is none to amend. Returns the alert's number.
        """
        due_ids = set()
        for problem_id, episode in episodes.items():
            if episode.due_at <= now:
                episode.awaits_alert = False
                episode.was_announced = True
                due_ids.add(problem_id)

        number = self._alert_number_for(group)
        self._open_alerts.setdefault(number, _OpenAlert()).problem_ids |= due_ids
        return number

    def _alert_number_for(self, group: ProblemId) -> int:
        """Return the number of an open alert with a problem of this group, or use up a new number.

        Without `on_screen` no alert can be amended, so the number is always new. The group of the
        problems found at start-up is no problem's own, so those always get a new number too.
        """
        if self._on_screen:
            for number, alert in self._open_alerts.items():
                for problem_id in alert.problem_ids:
                    if self._episodes[problem_id].problem.group == group:
                        return number
        return next(self._numbers)

    def _close_empty_alerts(self) -> list[int]:
        """Forget the alerts that have no problem left, and return their numbers."""
        numbers = [number for number, alert in self._open_alerts.items() if not alert.problem_ids]
        for number in numbers:
            del self._open_alerts[number]
        return numbers

    def _outdated_alerts(self, now: float, policy: AlertPolicy) -> Iterator[tuple[int, float]]:
        """Note when each alert's text became outdated, and yield its number and when to amend it.

        An alert whose problems are all silenced is left out. Without `on_screen`, nothing is
        yielded.
        """
        if not self._on_screen:
            return
        for number, alert in self._open_alerts.items():
            episodes = (self._episodes[problem_id] for problem_id in alert.problem_ids)
            is_silenced = all(self._is_silenced(episode, policy) for episode in episodes)
            if is_silenced or alert.announced == self._current_fingerprints(alert):
                alert.outdated_at = None
            else:
                alert.outdated_at = alert.outdated_at or now
                yield number, alert.outdated_at + self._gather_seconds

    def _current_fingerprints(self, alert: _OpenAlert) -> dict[ProblemId, object]:
        """Return the fingerprint that each of the alert's problems has now, by problem id."""
        return {
            problem_id: self._episodes[problem_id].problem.fingerprint
            for problem_id in alert.problem_ids
        }

    def _announce(self, number: int) -> Alert:
        """Mark an open alert's current problems as announced, and return it. Nothing is sent."""
        alert = self._open_alerts[number]
        alert.announced = self._current_fingerprints(alert)
        alert.outdated_at = None

        episodes = [
            episode
            for problem_id, episode in self._episodes.items()
            if problem_id in alert.problem_ids
        ]
        episodes.sort(key=lambda episode: episode.since, reverse=True)
        return Alert(number, tuple(episode.problem for episode in episodes))
