"""What in a snapshot is worth telling, and what belongs together. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tray.actions.offers import offered
from tray.actions.reconnect import Reconnect
from tray.config import NOTIFIABLE
from tray.model import LOCAL, Activity, Host, Link, NoNetwork, Session, Snapshot, Verdict
from tray.model.standing import is_retrying
from tray.model.wording import has_hit_a_limit, is_limited

RETRY_SECONDS = 300  # what retries by itself is news only after this
HEALING_SECONDS = 30  # the time that an automatic reconnect gets
OFFLINE_SECONDS = 10  # a network can take that long after a wake
FINISHED, OFFLINE, OUTAGE, FLAGS_LOST = "turn_finished", "offline", "outage", "flags_lost"
QUESTIONS = (Verdict.NEEDS_HUMAN, Verdict.NEEDS_TRUST)
_FROM_NO_NETWORK = (Verdict.RECONNECTING, Verdict.RECONNECTABLE, Verdict.API_STALLED)

Key = tuple[str, ...]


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
    is_offline = any(isinstance(spot, NoNetwork) for spot in snapshot.blind_spots)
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
