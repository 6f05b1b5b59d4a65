"""This module picks the replies worth a notification: after a long turn, or background work."""

from dataclasses import dataclass, field

from tray.alerts.problems import FINISHED, AlertPolicy, Problem, ProblemId
from tray.claude.transcripts.background_work import WorkKind
from tray.model import (
    BackgroundWork,
    Colour,
    Session,
    Snapshot,
    Turn,
)

# A reply can reach the transcript this long after the session file says that the turn is over.
_REPLY_LAG_SECONDS = 5
_RESTART_SECONDS = 120  # how long a session may be away, and still have its reply announced


class LongTurns:
    """Finds the replies that end a long turn, or that follow the end of background work.

    Such a reply counts as a problem until the user visits the session or the next turn begins.
    """

    def __init__(self) -> None:
        self._trackers: dict[tuple[str, str], _TurnTracker] = {}  # by `_identity_of`

    def update(
        self, snapshot: Snapshot, now: float, policy: AlertPolicy
    ) -> dict[ProblemId, Problem]:
        """Follow each session's turn, and return a FINISHED problem for each reply to announce.

        Sessions that are muted, stale or not green get none. If `policy.long_turn_seconds` is 0,
        all turns are forgotten and the result is empty.
        """
        previous = self._trackers
        self._trackers = {}
        if not policy.long_turn_seconds:
            return {}

        # An update restarts a session just after its reply, which is still unread afterwards.
        for identity, tracker in previous.items():
            if tracker.has_reply_to_announce and now - tracker.seen_at < _RESTART_SECONDS:
                self._trackers[identity] = tracker

        problems = {}
        for session in snapshot.sessions:
            identity = _identity_of(session)
            tracker = previous.get(identity) or _TurnTracker()
            self._trackers[identity] = tracker
            tracker.seen_at = now
            if session.stale or session.turn is None:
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


def _identity_of(session: Session) -> tuple[str, str]:
    """Return the host, and the conversation's id or, if that is open twice, the process key."""
    if session.id and not session.also_open_in:
        return session.host, session.id
    return session.host, session.key


@dataclass
class _TurnTracker:
    """Follows the turns and the background work of one session from snapshot to snapshot."""

    began_at: float | None = None  # when the tray first saw the turn running, by the tray's clock
    began_at_on_host: float | None = None  # when the turn really began, by its host's clock
    idle_since: float | None = None  # when the session stopped working
    replied_at: float | None = -1  # when the last reply came; -1 is none yet, None is unknown
    left_running: set[BackgroundWork] = field(default_factory=set)  # what outlasted that reply
    work_ended_at: float | None = None  # when some of that work was first seen to have ended
    has_reply_to_announce: bool = False
    seen_at: float = 0  # when the session was last in a snapshot

    def update(self, session: Session, now: float, long_turn_seconds: float) -> None:
        """Follow the session's turn, and set or clear `has_reply_to_announce`.

        A turn counts as long if it takes at least `long_turn_seconds`.
        """
        if session.turn is not Turn.FINISHED:
            self.has_reply_to_announce = False

        if session.turn is Turn.FINISHED and session.turn_since != self.replied_at:
            self._note_reply(session, now, long_turn_seconds)
        elif session.turn is Turn.WORKING:
            self._note_working(session, now)
        elif session.turn not in (Turn.WAITING, Turn.LIMITED):  # those two only pause a turn
            self._note_idle(session, now)

    def _note_reply(self, session: Session, now: float, long_turn_seconds: float) -> None:
        """Set `has_reply_to_announce` for a new reply, and stop timing the turn.

        A reply is announced if its turn was long or background work has ended, unless a schedule
        started the turn.
        """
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
        """Forget the timed turn, and background work that has ended, after 5 s with no reply.

        The turn is forgotten at once if the user has typed in the pane within the last minute.
        """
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

        Returns False if new work has started since. Work other than subagents is not waited for,
        since it may run for ever, as a development server does.
        """
        running = set(session.still_running)
        return running < self.left_running and all(
            work.kind is not WorkKind.AGENT for work in running
        )
