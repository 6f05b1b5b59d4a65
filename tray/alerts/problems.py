"""This module picks out what in a snapshot is worth a notification. It is pure."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tray.actions.offers import offered
from tray.actions.reconnect import Reconnect
from tray.config import NOTIFIABLE
from tray.model import (
    LOCAL,
    Activity,
    Host,
    Link,
    Session,
    Snapshot,
    Verdict,
)
from tray.model.groups import is_retrying
from tray.model.wording import has_hit_a_limit, is_stalled_by_limit

# The kinds of problem that are not verdicts. `on_alert` gets these words as the event's name.
FINISHED = "turn_finished"
OFFLINE = "offline"
OUTAGE = "outage"
FLAGS_LOST = "flags_lost"

QUESTIONS = (Verdict.NEEDS_HUMAN, Verdict.NEEDS_TRUST)
_CAUSED_BY_NO_NETWORK = (Verdict.RECONNECTING, Verdict.RECONNECTABLE, Verdict.API_STALLED)

# How long a problem must last before it is announced.
RETRY_SECONDS = 300  # if Claude Code is retrying by itself
RECONNECT_SECONDS = 30  # if the tray is about to reconnect the session
OFFLINE_SECONDS = 10  # if there is no network, which can take this long to return after a wake


class AlertPolicy(NamedTuple):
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
        """Return True if the problem must last longer to be announced when it soon comes back.

        False is for a question or the end of a turn, which is announced however soon it comes.
        """
        return self.kind not in (*QUESTIONS, FINISHED)


def problems_in(snapshot: Snapshot, policy: AlertPolicy) -> Iterator[tuple[ProblemId, Problem]]:
    """Yield each problem in the snapshot that the user wants to hear about, with its id."""
    for host in snapshot.hosts:
        kind = Verdict.UNREACHABLE
        if host.state == "unreachable" and kind in policy.verdicts:
            yield ProblemId(kind, host.name), Problem(kind, ProblemId(kind), hosts=(host,))

    for name in snapshot.offline_hosts:
        problem_id = ProblemId(OFFLINE, name)
        hosts = tuple(host for host in snapshot.hosts if host.name == name and name != LOCAL)
        yield problem_id, Problem(OFFLINE, problem_id, hosts=hosts, delay=OFFLINE_SECONDS)

    sessions = [
        session
        for session in snapshot.sessions
        if session.id not in policy.muted and not session.starting
    ]
    in_outage = tuple(
        session
        for session in sessions
        if session.outage and session.host not in snapshot.offline_hosts
    )
    if in_outage:
        yield ProblemId(OUTAGE), Problem(OUTAGE, ProblemId(OUTAGE), in_outage)

    yield from _account_problems(sessions, policy)
    yield from _session_problems(sessions, policy, offline_hosts=snapshot.offline_hosts)


def _account_problems(
    sessions: list[Session], policy: AlertPolicy
) -> Iterator[tuple[ProblemId, Problem]]:
    """Yield a logout or a usage limit once for each account, however many sessions it affects.

    Only verdicts in `policy.verdicts` are yielded. A limit still counts while the session's link is
    down or its host is unreachable, so that it is not announced again afterwards.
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
    sessions: list[Session], policy: AlertPolicy, *, offline_hosts: Collection[str]
) -> Iterator[tuple[ProblemId, Problem]]:
    """Yield the problems that belong to a single session: its lost flags and its verdicts.

    Stale sessions, and verdicts not in `policy.verdicts`, are skipped. On the `offline_hosts`, so
    are the problems that having no network causes.
    """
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

        has_no_network = session.host in offline_hosts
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
    """Return the session's verdict, plus RECONNECTABLE if it has dropped while a dialog is open.

    A logout or a usage limit is left out, since it is announced once for the whole account.
    """
    is_account_problem = session.verdict is Verdict.NEEDS_LOGIN or is_stalled_by_limit(session)
    verdicts = [] if is_account_problem else [session.verdict]
    if session.activity is Activity.GATE and session.link is Link.DROPPED:
        verdicts.append(Verdict.RECONNECTABLE)
    return verdicts


def _fingerprint(session: Session) -> object:
    """Return a value that changes with the session's question, its detail or its buttons."""
    asked_at = session.turn_since if session.verdict in QUESTIONS else None
    return session.detail, asked_at, offered(session)


def _delay_before_announcing(session: Session, verdict: Verdict, policy: AlertPolicy) -> float:
    """Return the seconds that the problem must last before it is announced.

    That is 300 while Claude Code is retrying, 30 if the tray is about to reconnect and the verdict
    is not a question, and otherwise 0.
    """
    if is_retrying(session):
        return RETRY_SECONDS
    will_reconnect = session.pending or (policy.auto_reconnect and Reconnect in offered(session))
    if will_reconnect and verdict not in QUESTIONS:
        return RECONNECT_SECONDS
    return 0
