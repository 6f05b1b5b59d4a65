"""Which replies are worth a notification: after a long turn, or after background work. Pure."""

from dataclasses import dataclass, field

from tray.alerts.problems import FINISHED, Key, Policy, Problem
from tray.claude.background_work import Kind
from tray.model import BackgroundWork, Colour, Session, Snapshot, Turn

_UNWRITTEN_SECONDS = 5  # a reply can be written this long after the file says that it has come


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
