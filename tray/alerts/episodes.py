"""This module decides when to notify the user about a problem. It does no I/O.

`problems_in` lists what is wrong in one snapshot, and `LongTurns` adds the replies that are worth
a notification. `Alerts` follows each problem from snapshot to snapshot as an episode. It announces
an episode soon and only once, gathers similar problems into one alert, and ignores a flicker.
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

# The kinds of problem that are not verdicts. `on_alert` gets these words as the event's name.
FINISHED = "turn_finished"
OFFLINE = "offline"
OUTAGE = "outage"
FLAGS_LOST = "flags_lost"
MIXED = "mixed"  # the kind of an alert whose problems are of several kinds

QUESTIONS = (Verdict.NEEDS_HUMAN, Verdict.NEEDS_TRUST)
_CAUSED_BY_NO_NETWORK = (Verdict.RECONNECTING, Verdict.RECONNECTABLE, Verdict.API_STALLED)

# How long a problem must last before it is announced.
RETRY_SECONDS = 300  # if Claude Code is retrying by itself
RECONNECT_SECONDS = 30  # if the tray is about to reconnect the session
OFFLINE_SECONDS = 10  # if there is no network, which can take this long to return after a wake
CALM_SECONDS = 60  # if it was announced, cleared, and came back within this same time

# How long an alert waits for similar problems to join it.
GATHER_SECONDS = 2.5  # where a message cannot be amended once it is sent
SETTLE_SECONDS = 0.6  # where it can. Not zero, since a slash command briefly looks like a dialog.

# A reply can reach the transcript this long after the session file says that the turn is over.
_REPLY_LAG_SECONDS = 5


class Policy(NamedTuple):
    """The user's settings that decide which problems are announced, and when."""

    verdicts: Collection[Verdict] = NOTIFIABLE  # the verdicts to notify about
    muted: Collection[str] = ()  # conversation ids
    snoozed: bool = False
    auto_reconnect: bool = False
    long_turn_seconds: float = 0  # announce the end of a turn that took this long; 0 is off


class ProblemId(NamedTuple):
    """What identifies a problem, or a group of problems, from one snapshot to the next."""

    kind: str
    host: str = ""
    item: str = ""  # a session's key, or the Claude home of an account


class Problem(NamedTuple):
    """Something in a snapshot that is worth a notification."""

    kind: str  # a verdict, FINISHED, OFFLINE, OUTAGE or FLAGS_LOST
    group: ProblemId  # problems with the same group share a notification
    sessions: tuple[Session, ...] = ()
    hosts: tuple[Host, ...] = ()
    delay: float = 0  # the seconds that it must last before it is announced
    fingerprint: object = None  # when this changes, the notification is amended
    is_usage_limit: bool = False

    @property
    def can_flap(self) -> bool:
        """Return True if a quick return of the problem is flapping, rather than a new event.

        A new question, or the end of another turn, is announced however soon it comes.
        """
        return self.kind not in (*QUESTIONS, FINISHED)


def problems_in(snapshot: Snapshot, policy: Policy) -> Iterator[tuple[ProblemId, Problem]]:
    """Yield each problem in the snapshot that the user wants to hear about, with its id."""
    for host in snapshot.hosts:
        kind = Verdict.UNREACHABLE
        if host.state == "unreachable" and kind in policy.verdicts:
            yield ProblemId(kind, host.name), Problem(kind, ProblemId(kind), hosts=(host,))

    is_offline = snapshot.is_offline
    if is_offline:
        yield ProblemId(OFFLINE), Problem(OFFLINE, ProblemId(OFFLINE), delay=OFFLINE_SECONDS)

    sessions = [
        session
        for session in snapshot.sessions
        if session.id not in policy.muted and not session.starting
    ]
    in_outage = tuple(
        session
        for session in sessions
        if session.outage and not (is_offline and session.host == LOCAL)
    )
    if in_outage:
        yield ProblemId(OUTAGE), Problem(OUTAGE, ProblemId(OUTAGE), in_outage)

    yield from _account_problems(sessions, policy)
    yield from _session_problems(sessions, policy, is_offline=is_offline)


def _account_problems(
    sessions: list[Session], policy: Policy
) -> Iterator[tuple[ProblemId, Problem]]:
    """Yield a logout or a usage limit once for each account, however many sessions it affects.

    A limit lasts through a drop and through a host's silence, so that it is not announced again.
    """
    affected: dict[ProblemId, list[Session]] = defaultdict(list)
    for session in sessions:
        if session.verdict is Verdict.NEEDS_LOGIN and not session.stale:
            affected[ProblemId(Verdict.NEEDS_LOGIN, session.host, session.home)].append(session)
        elif has_hit_a_limit(session):
            affected[ProblemId(Verdict.API_STALLED, session.host, session.home)].append(session)

    for problem_id, members in affected.items():
        if problem_id.kind in policy.verdicts:
            problem = Problem(
                kind=problem_id.kind,
                group=problem_id,
                sessions=tuple(members),
                is_usage_limit=problem_id.kind is Verdict.API_STALLED,
            )
            yield problem_id, problem


def _session_problems(
    sessions: list[Session], policy: Policy, *, is_offline: bool
) -> Iterator[tuple[ProblemId, Problem]]:
    """Yield the problems that belong to a single session: its lost flags and its verdicts."""
    for session in sessions:
        if session.stale:
            continue
        if session.lacks:
            problem = Problem(
                kind=FLAGS_LOST,
                group=ProblemId(FLAGS_LOST),
                sessions=(session,),
                fingerprint=session.lacks,
            )
            yield ProblemId(FLAGS_LOST, session.host, session.key), problem

        has_no_network = is_offline and session.host == LOCAL
        for verdict in _verdicts_to_announce(session):
            is_covered_by_offline_alert = has_no_network and verdict in _CAUSED_BY_NO_NETWORK
            if verdict not in policy.verdicts or is_covered_by_offline_alert:
                continue
            problem = Problem(
                kind=verdict,
                group=ProblemId(verdict),
                sessions=(session,),
                delay=_delay_before_announcing(session, verdict, policy),
                fingerprint=_fingerprint(session),
            )
            # Getting stuck counts as a new problem, since Restart is then on offer.
            kind = "stuck" if session.stuck else verdict
            yield ProblemId(kind, session.host, session.key), problem


def _verdicts_to_announce(session: Session) -> list[Verdict]:
    """Return the verdicts under which the session is announced, apart from its account's.

    A drop behind a dialog gives two, so that the session is also listed with the other drops.
    """
    is_account_problem = session.verdict is Verdict.NEEDS_LOGIN or is_limited(session)
    verdicts = [] if is_account_problem else [session.verdict]
    if session.activity is Activity.GATE and session.link is Link.DROPPED:
        verdicts.append(Verdict.RECONNECTABLE)
    return verdicts


def _fingerprint(session: Session) -> object:
    """Return a value that changes with the session's question, its detail or its buttons."""
    asked_at = session.turn_since if session.verdict in QUESTIONS else None
    return session.detail, asked_at, offered(session)


def _delay_before_announcing(session: Session, verdict: Verdict, policy: Policy) -> float:
    """Return the seconds that Claude Code or the tray gets to fix the problem unannounced."""
    if is_retrying(session):
        return RETRY_SECONDS
    will_reconnect = session.pending or (policy.auto_reconnect and Reconnect in offered(session))
    if will_reconnect and verdict not in QUESTIONS:
        return RECONNECT_SECONDS
    return 0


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
        """Return each affected session once: the newest first, or in a mixed alert the worst.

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
        return all(problem.is_usage_limit for problem in self.problems)

    @property
    def hosts(self) -> tuple[Host, ...]:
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
        """Return the time at which the problem will have lasted long enough to be announced."""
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

    def update(self, snapshot: Snapshot, now: float, policy: Policy) -> AlertChanges:
        """Take in the latest snapshot, and return what to announce and withdraw at `now`."""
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

    def _unannounced_by_group(self, policy: Policy) -> dict[ProblemId, dict[ProblemId, _Episode]]:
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

    def _is_silenced(self, episode: _Episode, policy: Policy) -> bool:
        """Return True if the episode must wait for a snooze to end, or its pane to leave view."""
        in_view = any(session.in_view for session in episode.problem.sessions)
        return policy.snoozed or (self._on_screen and in_view)

    def _put_in_alert(
        self, group: ProblemId, episodes: dict[ProblemId, _Episode], now: float
    ) -> int:
        """Put the episodes that are due into the group's alert, and return that alert's number."""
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
        """Return the number of an alert on screen with a problem of this group, or a new number."""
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

    def _outdated_alerts(self, now: float, policy: Policy) -> Iterator[tuple[int, float]]:
        """Yield the number of each alert on screen whose text is outdated, and when to amend it."""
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
        return {
            problem_id: self._episodes[problem_id].problem.fingerprint
            for problem_id in alert.problem_ids
        }

    def _announce(self, number: int) -> Alert:
        """Return the open alert with its current problems, and remember those as announced."""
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


class LongTurns:
    """Finds the replies that end a long turn, or that follow the end of background work.

    Such a reply counts as a problem until the user visits the session or the next turn begins.
    """

    def __init__(self) -> None:
        self._trackers: dict[tuple[str, str], _TurnTracker] = {}  # by host and session key

    def update(self, snapshot: Snapshot, now: float, policy: Policy) -> dict[ProblemId, Problem]:
        """Take in the latest snapshot, and return a FINISHED problem for each such reply."""
        previous = self._trackers
        self._trackers = {}
        if not policy.long_turn_seconds:
            return {}

        problems = {}
        for session in snapshot.sessions:
            identity = session.host, session.key
            tracker = previous.get(identity) or _TurnTracker()
            self._trackers[identity] = tracker
            if session.stale:
                continue
            tracker.update(session, now, policy.long_turn_seconds)
            is_well = session.colour is Colour.GREEN
            if tracker.has_reply_to_announce and is_well and session.id not in policy.muted:
                problems[ProblemId(FINISHED, session.host, session.key)] = Problem(
                    kind=FINISHED,
                    group=ProblemId(FINISHED),
                    sessions=(session,),
                    fingerprint=(session.last_words, session.still_running),
                )
        return problems


@dataclass
class _TurnTracker:
    """Follows the turns and the background work of one session from snapshot to snapshot."""

    began_at: float | None = None  # when the tray first saw the turn running, by the tray's clock
    began_at_on_host: float | None = None  # when it really began, which can be before the tray did
    idle_since: float | None = None  # when the session stopped working
    replied_at: float | None = -1  # when the last reply came; -1 is none yet, None is unknown
    left_running: set[BackgroundWork] = field(default_factory=set)  # what outlasted that reply
    work_ended_at: float | None = None  # when some of that work was first seen to have ended
    has_reply_to_announce: bool = False

    def update(self, session: Session, now: float, long_turn_seconds: float) -> None:
        """Take in the session's latest state."""
        if session.turn is not Turn.FINISHED:
            self.has_reply_to_announce = False

        if session.turn is Turn.FINISHED and session.turn_since != self.replied_at:
            self._note_reply(session, now, long_turn_seconds)
        elif session.turn is Turn.WORKING:
            self._note_working(session, now)
        elif session.turn not in (Turn.WAITING, Turn.LIMITED):  # those two only pause a turn
            self._note_idle(session, now)

    def _note_reply(self, session: Session, now: float, long_turn_seconds: float) -> None:
        """Decide whether a new reply is worth announcing, and end the turn."""
        was_long = self._turn_seconds(session, now) >= long_turn_seconds
        is_worth_announcing = was_long or self._has_work_ended(session)
        self.has_reply_to_announce = is_worth_announcing and not session.scheduled_round
        self.replied_at = session.turn_since
        self.began_at = None
        self.left_running = set(session.still_running)

    def _note_working(self, session: Session, now: float) -> None:
        """Start timing the turn, unless it is the one that is already being timed."""
        if self.began_at is None or self.idle_since is not None:
            self.began_at = now
            self.began_at_on_host = session.turn_since
            self.idle_since = None
        self.work_ended_at = None

    def _note_idle(self, session: Session, now: float) -> None:
        """Forget a turn, or work, that ended with no reply or with one that the user has seen."""
        self.idle_since = self.idle_since or now
        if session.attended or now - self.idle_since > _REPLY_LAG_SECONDS:
            self.began_at = None

        running = set(session.still_running)
        if not running.issuperset(self.left_running):
            self.work_ended_at = self.work_ended_at or now
            if now - self.work_ended_at <= _REPLY_LAG_SECONDS:
                return  # a reply about the work that ended may still come
        self.left_running = running
        self.work_ended_at = None

    def _turn_seconds(self, session: Session, now: float) -> float:
        """Return how long the turn that has just ended took, or 0 if it was not seen running."""
        if self.began_at is None:
            return 0
        if self.began_at_on_host and session.turn_since:
            return session.turn_since - self.began_at_on_host
        return now - self.began_at

    def _has_work_ended(self, session: Session) -> bool:
        """Return True if background work has ended since the last reply, and no subagent is left.

        Other work is not waited for, since it may run for ever, as a development server does.
        """
        running = set(session.still_running)
        return running < self.left_running and all(work.kind is not Kind.AGENT for work in running)
