"""What in a snapshot is worth telling, and what belongs together. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tray.actions.offers import offered
from tray.actions.reconnect import Reconnect
from tray.claude.digest import Stage
from tray.config import NOTIFIABLE
from tray.model import LOCAL, Activity, Host, NoNetwork, Session, Snapshot, Turn, Verdict
from tray.model.standing import Standing, is_retrying, standing_of
from tray.model.wording import is_limited

RETRY_SECONDS = 300  # what retries by itself is news only after this
HEALING_SECONDS = 30  # the time that an automatic reconnect gets
OFFLINE_SECONDS = 10  # a network can take that long after a wake
FINISHED, OFFLINE, FLAGS_LOST = "turn_finished", "offline", "flags_lost"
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
    kind: str  # a verdict, FINISHED, OFFLINE or FLAGS_LOST
    group: Key  # problems of one group share a notification
    sessions: tuple[Session, ...] = ()
    hosts: tuple[Host, ...] = ()
    delay: float = 0
    gist: object = None  # when this changes, there is something new to say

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
    accounts: dict[Key, list[Session]] = defaultdict(list)
    for session in snapshot.sessions:
        if session.lacks and not (session.stale or session.id in policy.muted):
            problem = Problem(FLAGS_LOST, (FLAGS_LOST,), (session,), gist=session.lacks)
            yield (FLAGS_LOST, session.host, session.key), problem
        kind = session.verdict
        if kind not in policy.verdicts or session.stale or session.id in policy.muted:
            continue
        if is_offline and session.host == LOCAL and kind in _FROM_NO_NETWORK:
            continue
        if kind is Verdict.NEEDS_LOGIN or is_limited(session):
            accounts[kind, session.host, session.home].append(session)
        else:
            problem = Problem(
                kind, (kind,), (session,), (), _delay(session, policy), _gist(session)
            )
            # One that is stuck is news again, since Restart is then on offer.
            yield ("stuck" if session.stuck else kind, session.host, session.key), problem
    for account, sessions in accounts.items():
        yield account, Problem(account[0], account, tuple(sessions))


def _gist(session: Session) -> object:
    asked_at = session.turn_since if session.verdict in QUESTIONS else None
    return session.detail, asked_at, offered(session)


def _delay(session: Session, policy: Policy) -> float:
    if is_retrying(session):
        return RETRY_SECONDS
    is_in_hand = session.pending or (policy.healing and Reconnect in offered(session))
    return HEALING_SECONDS if is_in_hand and session.verdict is not Verdict.NEEDS_HUMAN else 0


class _Began(NamedTuple):
    seen_at: float  # by our clock
    dated: float | None  # by its host's, which also knows of the time before we watched


class LongTurns:
    """A long turn that has ended stays news until the user turns up or the next one begins."""

    def __init__(self) -> None:
        self._began: dict[Key, _Began] = {}
        self._finished: dict[Key, Problem] = {}

    def finished(self, snapshot: Snapshot, now: float, policy: Policy) -> dict[Key, Problem]:
        began, finished = {}, {}
        for session in snapshot.sessions if policy.long_turn else ():
            key: Key = FINISHED, session.host, session.key
            start = self._began.get(key)
            if session.activity is Activity.BUSY:
                began[key] = start or _Began(now, session.turn_since)
            elif start and _may_go_on(session):
                began[key] = start
            elif standing_of(session) is Standing.FINISHED and session.id not in policy.muted:
                was_long = start and _length(start, session, now) >= policy.long_turn
                if was_long or key in self._finished:
                    gist = session.last_words
                    finished[key] = Problem(FINISHED, (FINISHED,), (session,), gist=gist)
        self._began, self._finished = began, finished
        return finished


def _may_go_on(session: Session) -> bool:
    """Its reply can also be written a moment after its file says that the turn is over."""
    seen = session.observation
    exchange = seen and seen.transcript.exchange
    is_unwritten = session.turn is Turn.IDLE and exchange and exchange.stage is Stage.OPEN
    is_paused = session.activity is Activity.GATE or session.turn is Turn.LIMITED
    return bool(is_paused or session.stale or (is_unwritten and not session.attended))


def _length(start: _Began, session: Session, now: float) -> float:
    if start.dated and session.turn_since:
        return session.turn_since - start.dated
    return now - start.seen_at
