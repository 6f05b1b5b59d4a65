"""Waiting for a turn to end, so that a script can go on only after a reply.

Watching a session until its turn, and the work that it left in the background, are over.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from tray.base import waiting
from tray.base.errors import Failed, Refused
from tray.base.text import listed, plain
from tray.base.waiting import Cancel
from tray.claude.session_files import SessionFile, Status
from tray.claude.transcripts.replies import last_reply
from tray.claude.transcripts.state import Stage
from tray.judge import facts, turns
from tray.model import Activity, Observation, Outcome, Result, Turn, targets
from tray.scanning.machine import Machine
from tray.scanning.read_session import LiveSession

_PAUSE_SECONDS = 0.25
_LAST_WORD_SECONDS = 4  # the transcript can lag behind the status, and some endings write no reply
_LIMITED = "It waits for a usage limit to reset, and then goes on by itself."


NAME = "wait"


class Ending(NamedTuple):
    outcome: Outcome
    activity: Activity = Activity.UNKNOWN  # as it was last seen
    reply: str | None = None


class WaitOptions(NamedTuple):
    """What a caller will wait for."""

    timeout: float | None = None
    for_background: bool = True
    for_the_user: bool = True  # at a dialog, and at a usage limit
    on_delay: Callable[[str], None] = lambda _: None  # is told why the wait goes on


class TurnWatch:
    def __init__(self, live: LiveSession, cancel: Cancel, patience: WaitOptions) -> None:
        self.activity = Activity.UNKNOWN
        self._close_up, self._cancel, self._patience = live, cancel, patience
        self._deadline = time.monotonic() + (patience.timeout or float("inf"))
        self._evidence = self._delay = self._running = ""
        self._was_asking = self._has_replied = False
        self._at_rest_since: float | None = None

    def reply(self, file: SessionFile, since: float = 0) -> str:
        """Wait for a reply that is no older than `since`, and return it. Raises Failed."""
        had_background_work = False
        while True:
            seen = self._look(file)
            exchange = seen.transcript.exchange
            if self._running and exchange:
                # Only a reply that follows the end of this work can tell how it went.
                since, had_background_work = max(since, exchange.at + 0.0005), True
            elif exchange and exchange.stage is not Stage.REPLIED:
                since, had_background_work = max(since, exchange.at), False
            self._note_delay(seen)
            # It takes two looks, since a prompt that was queued can follow at once.
            rested_for = self._rested_for(seen)
            has_a_reply = exchange and exchange.stage is Stage.REPLIED and exchange.at >= since
            if rested_for and has_a_reply and (reply := last_reply(file, since)):
                if facts.blocked_call(seen):
                    raise Failed(f"it needs a human: {facts.question_of(seen)}")
                return reply
            if rested_for > _LAST_WORD_SECONDS:
                raise Failed(_why_no_reply(seen, had_background_work))
            self._pause()

    def _look(self, file: SessionFile) -> Observation:
        seen = self._close_up.observe()
        self.activity, self._evidence = facts.activity_of(seen)
        if seen.process in facts.HALTED:
            raise Failed(f"then it stopped: {self._evidence}")
        if seen.file and seen.file.parked_job_id:
            raise Failed("the conversation has moved to the background")
        if seen.file and seen.file.session_id != file.session_id:
            raise Failed("it switched to another conversation")
        is_mid_turn = self.activity is Activity.BUSY and not turns.only_agents_work(seen)
        self._has_replied = not is_mid_turn and self.activity is not Activity.GATE
        waits_for_it = self._has_replied and self._patience.for_background
        running = turns.running_in(seen) if waits_for_it else []
        self._running = listed([work.description for work in running])
        return seen

    def _rested_for(self, seen: Observation) -> float:
        has_ended = self._has_replied and facts.status_in(seen) in (Status.IDLE, Status.BUSY)
        if not has_ended or self._running or turns.waits_out_a_limit(seen):
            self._at_rest_since = None
            return 0
        now = time.monotonic()
        self._at_rest_since = self._at_rest_since or now
        return now - self._at_rest_since

    def _note_delay(self, seen: Observation) -> None:
        """Say once why the wait goes on, or raise Failed if the caller will not wait for that."""
        is_asking, is_limited = self.activity is Activity.GATE, turns.waits_out_a_limit(seen)
        if not self._patience.for_the_user:
            if is_limited or facts.is_at_the_limit_menu(seen):
                raise Failed(_why_no_reply(seen, had_background_work=False))
            if is_asking:
                raise Failed(f"it needs a human: {self._question()}")
        delay = ""
        if is_asking:
            delay = self._delay if self._was_asking else f"It needs a human: {self._question()}"
        elif is_limited:
            delay = _LIMITED
        elif self._running:
            delay = f"It has replied, and this still runs: {self._running}"
        if delay and delay != self._delay:
            self._patience.on_delay(delay)
        self._delay, self._was_asking = delay, is_asking

    def _question(self) -> str:
        """A dialog is drawn, and its call written down, after the file says that it is open."""

        def known() -> str | None:
            seen = self._close_up.observe()
            is_there = seen.conversation.questions or (seen.screen and seen.screen.choice)
            return facts.question_of(seen) if is_there else None

        return waiting.poll(known, 2) or self._evidence

    def _pause(self) -> None:
        if self._cancel.is_requested:
            raise Failed("the wait for its turn was cancelled")
        if time.monotonic() >= self._deadline:
            what = f"{self._running} still ran" if self._running else "the turn had not ended"
            raise Failed(f"{what} after {self._patience.timeout:g} s")
        time.sleep(_PAUSE_SECONDS)


def _why_no_reply(seen: Observation, had_background_work: bool) -> str:
    if error := facts.failed_turn(seen):
        return f"the turn ended in: {error.text or error.kind}"
    if had_background_work:
        return "its background work was stopped, and no reply followed"
    return "it is idle, and its last word is no reply"


def wait(machine: Machine, cancel: Cancel, target: str, patience: WaitOptions) -> Ending:
    """Wait for the session's reply. A dialog or a usage limit does not end a turn."""
    now = machine.scan_and_save().snapshot
    try:
        session = targets.resolve(target, now, now.sessions)
    except Refused as error:
        return Ending(Outcome(NAME, Result.REFUSED, str(error), plain(target)))
    seen = session.observation
    if seen is None or seen.file is None:
        why = f"it has no turn to wait for: {session.evidence}"
        return Ending(Outcome.of(session, NAME, Result.REFUSED, why), session.activity)
    # A reply from before a turn began, or before its work was cut off, is not the one to wait for.
    is_unanswered = session.turn in (Turn.WORKING, Turn.INTERRUPTED)
    since = seen.file.status_at if is_unanswered else 0
    watch = TurnWatch(machine.live_session(seen), cancel, patience)
    try:
        reply = watch.reply(seen.file, since)
    except Failed as error:
        return Ending(Outcome.of(session, NAME, Result.FAILED, str(error)), watch.activity)
    ended = Outcome.of(session, NAME, Result.DONE, "the turn has ended with a reply")
    return Ending(ended, watch.activity, reply)
