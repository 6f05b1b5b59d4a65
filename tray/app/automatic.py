"""This module decides when the tray presses Reconnect, Resume, Continue or Update by itself.

Each behaviour is an `Automation`, and `all_automations` lists them. They only choose the moment.
Whether an attempt is safe and allowed is up to the action, the rate guard and the probe.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tray.actions import offers
from tray.actions.offers import Request
from tray.actions.pending_reconnect import PendingReconnect
from tray.actions.reconnect import Reconnect
from tray.actions.resume import Resume
from tray.actions.send import Continue
from tray.actions.update import PendingUpdate
from tray.config import Config
from tray.model import AnySession, Outcome, Session, Snapshot, Turn, Verdict
from tray.model.targets import target_of

# All in seconds. The pause between reconnect requests doubles from the first to the longest.
FIRST_RECONNECT_PAUSE = 4
LONGEST_RECONNECT_PAUSE = 30
RESUME_PAUSES = (5, 15, 45, 120, 300)  # one before each retry
UPDATE_PAUSE = 5  # between two requests, should one be put off again
CONTINUE_PAUSES = (30, 120, 600)  # one before each attempt

_Conversation = tuple[str, str | None]  # a host, and a conversation's id


class Automation(ABC):
    """Something that the tray does by itself. Every time is on the event loop's clock."""

    def is_enabled(self, config: Config) -> bool:
        """Return True if the settings allow it. While they do not, `due` is not called."""
        return True

    @abstractmethod
    def due(self, snapshot: Snapshot, now: float) -> Request | None:
        """Return the request to carry out now, or None, and remember it as made.

        The caller must carry it out: the next call may not return it again.
        """

    @property
    def due_at(self) -> float | None:
        """Return when to call `due` again, or None if only a new snapshot can make it due."""
        return None

    def on_wake(self) -> None:
        """React to a wake from sleep, a change of network, or Check now. By default, do nothing."""
        return

    def on_outcomes(self, request: Request, outcomes: Sequence[Outcome] | None, now: float) -> None:
        """React to the outcomes of a request, whoever made it. By default, do nothing.

        `outcomes` is None if the request was put off without being tried.
        """
        return


def all_automations() -> list[Automation]:
    """Return a new instance of each automation, in the order in which the tray asks them."""
    return [
        ReconnectWhenFree(),
        ResumeWhenTerminalOpens(),
        ContinueAfterUsageLimit(),
        UpdateWhenIdle(),
        ReconnectAutomatically(),
        RetryAutomaticResume(),
        ContinueAfterApiErrors(),
    ]


class ReconnectWhenFree(Automation):
    """Carries out a press on Reconnect that had to wait, once the session can take it."""

    def __init__(self) -> None:
        self._pacer = _ReconnectPacer(PendingReconnect)

    def due(self, snapshot: Snapshot, now: float) -> Request | None:
        """Return a request for the pending reconnects that can be done now, and start a pause.

        Returns None if there are none, or during the pause, which grows from 4 s to 30 s.
        """
        return self._pacer.request_if_due(snapshot.sessions, now)

    @property
    def due_at(self) -> float | None:
        """Return when the pause between requests ends, or None if there is no pause."""
        return self._pacer.due_at


class ResumeWhenTerminalOpens(Automation):
    """Carries out a press on Resume that waits for a terminal, once each time that it opens."""

    def __init__(self) -> None:
        self._tried: set[_Conversation] = set()

    def due(self, snapshot: Snapshot, now: float) -> Request | None:
        """Return Resume for the pending sessions whose terminal is ready, and mark them as tried.

        Returns None if all have been tried. A session is tried again only after a snapshot in which
        it was not pending, or its terminal was not ready.
        """
        ready = [lost for lost in snapshot.lost if lost.pending and not lost.waits_for]
        untried = tuple(lost for lost in ready if _conversation(lost) not in self._tried)
        self._tried = {_conversation(lost) for lost in ready}
        request = offers.request_for(Resume, untried)
        return request if request.sessions else None


class ContinueAfterUsageLimit(Automation):
    """Carries out a press on Continue that waits for a usage limit to reset. It is tried once."""

    def __init__(self) -> None:
        self._next_reset_at: float | None = None
        self._tried: set[tuple[str | None, float | None]] = set()  # ids, each with its reset time

    def due(self, snapshot: Snapshot, now: float) -> Request | None:
        """Return Continue for the sessions whose usage limit has reset, and mark them as tried.

        Returns None if there are none. A session at which typing is unsafe is left for a later
        call. This also sets `due_at`.
        """
        waiting = [session for session in snapshot.sessions if session.continue_at]
        self._tried &= {(session.id, session.continue_at) for session in waiting}

        ready = []
        reset_times = []
        for session in waiting:
            seconds_left = (session.continue_at or 0) - time.time()  # it is a wall-clock time
            if seconds_left > 0:
                reset_times.append(now + seconds_left)
            elif session.refusal is None and (session.id, session.continue_at) not in self._tried:
                ready.append(session)
        self._next_reset_at = min(reset_times, default=None)

        self._tried |= {(session.id, session.continue_at) for session in ready}
        request = offers.request_for(Continue, tuple(ready))
        return request if request.sessions else None

    @property
    def due_at(self) -> float | None:
        """Return when the next awaited usage limit resets, or None if no reset lies ahead."""
        return self._next_reset_at


class UpdateWhenIdle(Automation):
    """Carries out a press on Update that had to wait, once the session is idle."""

    def __init__(self) -> None:
        self._pause_ends_at: float | None = None

    def due(self, snapshot: Snapshot, now: float) -> Request | None:
        """Return a request for the pending updates that can be done now, and start a pause.

        Returns None if there are none, or during the pause. A session that is no longer outdated is
        included, which ends its request: that must not be carried out at some later release.
        """
        if self._pause_ends_at is not None and now < self._pause_ends_at:
            return None
        ready = tuple(session for session in snapshot.sessions if not session.update_refusal)
        request = offers.request_for(PendingUpdate, ready)
        self._pause_ends_at = now + UPDATE_PAUSE if request.sessions else None
        return request._replace(automatic=True) if request.sessions else None

    @property
    def due_at(self) -> float | None:
        """Return when the pause between requests ends, or None if there is no pause."""
        return self._pause_ends_at


class ReconnectAutomatically(Automation):
    """Reconnects the dropped sessions, if the setting `auto_reconnect` is on."""

    def __init__(self) -> None:
        self._pacer = _ReconnectPacer(Reconnect)

    def is_enabled(self, config: Config) -> bool:
        """Return True if the setting `auto_reconnect` is on."""
        return config.auto_reconnect

    def due(self, snapshot: Snapshot, now: float) -> Request | None:
        """Return Reconnect for the dropped sessions that can take it now, and start a pause.

        Returns None if there are none, or during the pause, which grows from 4 s to 30 s.
        """
        # A session has a `next_try` while the rate guard holds it up.
        allowed = (session for session in snapshot.sessions if session.next_try is None)
        return self._pacer.request_if_due(allowed, now)

    @property
    def due_at(self) -> float | None:
        """Return when the pause between requests ends, or None if there is no pause."""
        return self._pacer.due_at

    def on_wake(self) -> None:
        """End the pause between requests, and make the next pause the shortest again."""
        self._pacer.reset()


class RetryAutomaticResume(Automation):
    """Retries the sessions that `resume = "auto"` did not bring back.

    The first attempt comes from the `Notifier`, which knows which losses are new.
    """

    def __init__(self) -> None:
        self._back_off = _BackOff(RESUME_PAUSES)

    def is_enabled(self, config: Config) -> bool:
        """Return True if the setting `resume` is "auto"."""
        return config.resume == "auto"

    def due(self, snapshot: Snapshot, now: float) -> Request | None:
        """Use up the retries that are due, and return Resume for their sessions, or None.

        A session that is held back, or is no longer lost, is left out.
        """
        request = offers.request_for(Resume, self._back_off.take_due(snapshot.lost, now))
        return request._replace(automatic=True) if request.sessions else None

    @property
    def due_at(self) -> float | None:
        """Return the time of the earliest scheduled retry, or None if there is none."""
        return self._back_off.due_at

    def on_outcomes(self, request: Request, outcomes: Sequence[Outcome] | None, now: float) -> None:
        """Schedule a retry for each session that an automatic resume left neither back nor pending.

        Each session has five retries, which a request that was put off gives back. Any other kind
        of request is ignored.
        """
        if not is_automatic_resume(request):
            return
        if outcomes is None:
            self._back_off.postpone(request.sessions, now)
            return
        settled = {_conversation(outcome) for outcome in outcomes if outcome.ok or outcome.pending}
        self._back_off.forget(settled)
        failed = (session for session in request.sessions if _conversation(session) not in settled)
        self._back_off.schedule(failed, now)


class ContinueAfterApiErrors(Automation):
    """Continues the turns that an API error ended, if the setting `continue_interrupted` is on.

    A session's attempts are counted until a turn ends well, so a lasting error causes no loop.
    """

    def __init__(self) -> None:
        self._back_off = _BackOff(CONTINUE_PAUSES)

    def is_enabled(self, config: Config) -> bool:
        """Return True if the setting `continue_interrupted` is on."""
        return config.continue_interrupted

    def due(self, snapshot: Snapshot, now: float) -> Request | None:
        """Schedule attempts for the stalled sessions, and return Continue for those due, or None.

        A session gets three attempts, after 30 s, 2 min and 10 min. It is skipped while typing at
        it is unsafe, or while the user is typing in its pane.
        """
        unfinished = [
            session
            for session in snapshot.sessions
            if session.turn not in (Turn.FINISHED, Turn.IDLE)
        ]
        self._back_off.forget_all_but(unfinished)

        stalled = (session for session in unfinished if session.verdict is Verdict.API_STALLED)
        free = (session for session in stalled if session.refusal is None and not session.attended)
        candidates = offers.request_for(Continue, tuple(free)).sessions
        due = self._back_off.take_due(candidates, now)
        self._back_off.schedule((session for session in candidates if session not in due), now)
        return Request(Continue, due, automatic=True) if due else None

    @property
    def due_at(self) -> float | None:
        """Return the time of the earliest scheduled attempt, or None if there is none."""
        return self._back_off.due_at


def is_automatic_resume(request: Request) -> bool:
    """Return True if the request comes from `resume = "auto"`, and not from a press."""
    return request.automatic and request.action is Resume


class _ReconnectPacer:
    """Spaces out the requests for a reconnect action, with one growing pause for all sessions."""

    def __init__(self, action: type[Reconnect]) -> None:
        self.due_at: float | None = None  # when the pause ends; None if there is none
        self._action = action
        self._free_before: set[tuple[str, str]] = set()  # hosts and targets, as of the last call
        self._next_pause = FIRST_RECONNECT_PAUSE

    def request_if_due(self, sessions: Iterable[Session], now: float) -> Request | None:
        """Return an automatic request for the sessions that can be reconnected, and start a pause.

        Returns None if there are none, or during the pause. Each pause is twice the last, up to
        30 s. A session that could not be reconnected at the last call, and now can, resets the
        pause.
        """
        candidates = tuple(session for session in sessions if _is_free_to_reconnect(session))
        request = offers.request_for(self._action, candidates)
        free = {(session.host, target_of(session)) for session in request.sessions}
        if free - self._free_before:
            self.reset()
        self._free_before = free

        if not free:
            self.due_at = None
            return None
        if self.due_at is not None and now < self.due_at:
            return None
        self.due_at = now + self._next_pause
        self._next_pause = min(2 * self._next_pause, LONGEST_RECONNECT_PAUSE)
        return request._replace(automatic=True)

    def reset(self) -> None:
        """End the current pause, and make the next one the shortest again."""
        self.due_at = None
        self._next_pause = FIRST_RECONNECT_PAUSE


def _is_free_to_reconnect(session: Session) -> bool:
    """Return True if nothing refuses a reconnect, and it would not disturb the user's typing.

    Without the reconnect key, nobody may have typed in the pane within the last minute.
    """
    if session.reconnect_refusal:
        return False
    return session.has_key or not session.attended


class _Attempts(NamedTuple):
    """How far one conversation has got through the pauses of a `_BackOff`."""

    pauses_used: int = 0
    due_at: float | None = None  # None while an attempt is under way, and after the last one


class _BackOff:
    """Schedules attempts for each conversation: one after each of the pauses, and then no more."""

    def __init__(self, pauses: tuple[int, ...]) -> None:
        self._pauses = pauses
        self._attempts: dict[_Conversation, _Attempts] = {}

    @property
    def due_at(self) -> float | None:
        """Return the time of the earliest scheduled attempt, or None."""
        due_times = (attempts.due_at for attempts in self._attempts.values() if attempts.due_at)
        return min(due_times, default=None)

    def schedule(self, sessions: Iterable[AnySession], now: float) -> None:
        """Schedule each session's next attempt, unless one is scheduled or it has none left."""
        for session in sessions:
            pauses_used, due_at = self._attempts.get(_conversation(session), _Attempts())
            if due_at is None and pauses_used < len(self._pauses):
                due_at = now + self._pauses[pauses_used]
                self._attempts[_conversation(session)] = _Attempts(pauses_used + 1, due_at)

    def postpone(self, sessions: Iterable[AnySession], now: float) -> None:
        """Schedule an attempt after the first pause, and give each session all its retries back."""
        for session in sessions:
            self._attempts[_conversation(session)] = _Attempts(due_at=now + self._pauses[0])

    def take_due(self, sessions: Iterable[AnySession], now: float) -> tuple[AnySession, ...]:
        """Use up every attempt that is due, and return those of `sessions` that had one.

        The attempt of a conversation that is not among `sessions` is used up too.
        """
        due = set()
        for conversation, attempts in list(self._attempts.items()):
            if attempts.due_at and attempts.due_at <= now:
                self._attempts[conversation] = attempts._replace(due_at=None)
                due.add(conversation)
        return tuple(session for session in sessions if _conversation(session) in due)

    def forget(self, conversations: Iterable[_Conversation]) -> None:
        """Drop the count and the scheduled attempt of these conversations."""
        for conversation in conversations:
            self._attempts.pop(conversation, None)

    def forget_all_but(self, sessions: Iterable[AnySession]) -> None:
        """Drop the count and the scheduled attempt of each conversation not in `sessions`."""
        self.forget(self._attempts.keys() - {_conversation(session) for session in sessions})


def _conversation(session: AnySession | Outcome) -> _Conversation:
    """Return the host and the conversation's id, which together identify a conversation."""
    return session.host, session.id
