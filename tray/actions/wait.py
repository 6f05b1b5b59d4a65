"""This module waits for a session's reply, for the commands `wait` and `send --wait`.

A turn counts as over once the session has replied and its background work has ended.
"""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from tray.base import waiting
from tray.base.errors import Failed, Refused
from tray.base.text import join_names, one_line
from tray.base.waiting import Cancel
from tray.claude.session_files import SessionFile, Status
from tray.claude.transcripts.replies import last_reply
from tray.claude.transcripts.state import Stage
from tray.judge import facts, turns
from tray.model import Activity, Observation, Outcome, Result, Turn, targets
from tray.model.hints import ANSWER_IT_ADVICE
from tray.scanning.machine import Machine
from tray.scanning.read_session import LiveSession

NAME = "wait"
_PAUSE_SECONDS = 0.25
# The transcript can lag behind the status, and some turns end without writing a reply.
_LATE_REPLY_SECONDS = 4
_QUESTION_SECONDS = 2
_JUST_AFTER = 0.0005  # a transcript's times are whole milliseconds
_LIMITED = "The session is waiting for a usage limit to reset, and will then go on by itself."


class TurnEnd(NamedTuple):
    """How `send` or `wait` ended."""

    outcome: Outcome
    activity: Activity = Activity.UNKNOWN  # of the session, as it was last seen
    reply: str | None = None


class WaitOptions(NamedTuple):
    """What a caller is willing to wait for."""

    timeout: float | None = None  # in seconds; None or 0 waits for ever
    for_background: bool = True  # for shells, monitors and subagents that outlast the reply
    for_the_user: bool = True  # go on waiting at a dialog, and at a usage limit
    on_delay: Callable[[str], None] = lambda _: None  # is told why the wait goes on


def wait(machine: Machine, cancel: Cancel, target: str, options: WaitOptions) -> TurnEnd:
    """Scan and save, and wait for the reply of the session that the TARGET means.

    If its turn is already over, its last reply is returned. A refusal, a failure or a timeout is
    returned in the outcome, and is not raised.
    """
    snapshot = machine.scan_and_save().snapshot
    try:
        session = targets.resolve(target, snapshot, snapshot.sessions)
    except Refused as error:
        return TurnEnd(Outcome(NAME, Result.REFUSED, message=str(error), name=one_line(target)))
    seen = session.observation
    if seen is None or seen.file is None:
        why = f"there is nothing to wait for: {session.evidence}"
        return TurnEnd(
            Outcome.for_session(session, action=NAME, result=Result.REFUSED, message=why),
            session.activity,
        )

    # A reply from before a turn began, or before its work was cut off, is not the one to wait for.
    is_unanswered = session.turn in (Turn.WORKING, Turn.INTERRUPTED)
    since = seen.file.status_at if is_unanswered else 0
    watch = TurnWatch(machine.live_session(seen), cancel, options)
    try:
        reply = watch.wait_for_reply(seen.file, since)
    except Failed as error:
        failed = Outcome.for_session(
            session, action=NAME, result=Result.FAILED, message=str(error), advice=error.advice
        )
        return TurnEnd(failed, watch.activity)
    outcome = Outcome.for_session(
        session, action=NAME, result=Result.DONE, message="it has replied"
    )
    return TurnEnd(outcome, watch.activity, reply)


class TurnWatch:
    """Observes one session again and again, until its turn is over."""

    def __init__(self, live: LiveSession, cancel: Cancel, options: WaitOptions) -> None:
        self.activity = Activity.UNKNOWN
        self._live = live
        self._cancel = cancel
        self._options = options
        self._deadline = time.monotonic() + (options.timeout or math.inf)
        # What the last observation showed.
        self._evidence = ""
        self._has_replied = False
        self._background_work = ""
        self._at_rest_since: float | None = None
        # What the caller was last told.
        self._reported_delay = ""
        self._was_at_a_dialog = False

    def wait_for_reply(self, file: SessionFile, since: float = 0) -> str:
        """Wait until the turn is over, and return the text of the reply.

        `since` is a Unix time, and an older reply does not count. Raises Failed on a timeout or a
        cancel, if the session stops or comes to rest with no reply, or if it needs the user and the
        options do not wait for that. A turn that ends at a blocked tool call fails too.
        """
        had_background_work = False
        while True:
            seen = self._observe(file)
            exchange = seen.transcript.exchange
            if exchange and self._background_work:
                # Only a reply that follows the end of this work can tell how it went.
                since = max(since, exchange.at + _JUST_AFTER)
                had_background_work = True
            elif exchange and exchange.stage is not Stage.REPLIED:
                since = max(since, exchange.at)
                had_background_work = False
            self._report_delay(seen)

            # It must be at rest twice in a row, since a queued prompt can follow at once.
            seconds_at_rest = self._seconds_at_rest(seen)
            has_a_reply = exchange and exchange.stage is Stage.REPLIED and exchange.at >= since
            if seconds_at_rest and has_a_reply and (reply := last_reply(file, since)):
                if facts.blocked_call(seen):
                    raise Failed(
                        f"it needs you: {facts.question_of(seen)}", advice=ANSWER_IT_ADVICE
                    )
                return reply
            if seconds_at_rest > _LATE_REPLY_SECONDS:
                raise Failed(_why_no_reply(seen, had_background_work))
            self._pause()

    def _observe(self, file: SessionFile) -> Observation:
        """Observe the session, update `activity` and the other findings, and return what was seen.

        Raises Failed if it has halted, moved to the background, or left the conversation of `file`.
        """
        seen = self._live.observe()
        self.activity, self._evidence = facts.activity_of(seen)
        if seen.process in facts.HALTED_STATES:
            raise Failed(f"it stopped before it had replied: {self._evidence}")
        if seen.file and seen.file.parked_job_id:
            raise Failed("the conversation has moved to the background")
        if seen.file and seen.file.session_id != file.session_id:
            raise Failed("it switched to another conversation")

        is_mid_turn = self.activity is Activity.BUSY and not turns.only_subagents_are_working(seen)
        self._has_replied = not is_mid_turn and self.activity is not Activity.GATE
        self._background_work = ""
        if self._has_replied and self._options.for_background:
            self._background_work = join_names(
                [work.description for work in turns.running_work(seen)]
            )
        return seen

    def _seconds_at_rest(self, seen: Observation) -> float:
        """Start or reset the timer of how long the session has had nothing to do, and return it.

        The result is 0 while the session has work left, and on the first call that finds it at
        rest.
        """
        has_ended = self._has_replied and facts.corrected_status(seen) in (Status.IDLE, Status.BUSY)
        if not has_ended or self._background_work or turns.waits_out_a_limit(seen):
            self._at_rest_since = None
            return 0
        now = time.monotonic()
        if self._at_rest_since is None:
            self._at_rest_since = now
        return now - self._at_rest_since

    def _report_delay(self, seen: Observation) -> None:
        """Tell `on_delay` why the wait goes on, whenever there is a new reason.

        Without the option `for_the_user`, raise Failed at a dialog or a usage limit instead.
        """
        is_at_a_dialog = self.activity is Activity.GATE
        is_limited = turns.waits_out_a_limit(seen)
        if not self._options.for_the_user:
            if is_limited or facts.is_at_the_limit_menu(seen):
                raise Failed(_why_no_reply(seen, had_background_work=False))
            if is_at_a_dialog:
                raise Failed(f"it needs you: {self._wait_for_question()}", advice=ANSWER_IT_ADVICE)

        delay = ""
        if is_at_a_dialog and self._was_at_a_dialog:
            delay = self._reported_delay
        elif is_at_a_dialog:
            delay = f"The session needs you: {self._wait_for_question()}"
        elif is_limited:
            delay = _LIMITED
        elif self._background_work:
            delay = (
                f"The session has replied. Waiting for its background work: {self._background_work}"
            )

        if delay and delay != self._reported_delay:
            self._options.on_delay(delay)
        self._reported_delay = delay
        self._was_at_a_dialog = is_at_a_dialog

    def _wait_for_question(self) -> str:
        """Wait up to 2 s for the open dialog's question to show, and return it.

        The session file reports a dialog a moment before it is drawn. If no question shows, the
        evidence for the session's activity is returned.
        """

        def question() -> str | None:
            seen = self._live.observe()
            is_shown = seen.conversation.questions or (seen.screen and seen.screen.choice)
            return facts.question_of(seen) if is_shown else None

        return waiting.poll(question, _QUESTION_SECONDS) or self._evidence

    def _pause(self) -> None:
        """Sleep until the next observation. Raises Failed if cancelled, or out of time."""
        if self._cancel.is_requested:
            raise Failed("the wait for its reply was cancelled")
        if time.monotonic() >= self._deadline:
            unfinished = "its turn had not ended"
            if self._background_work:
                unfinished = f"{self._background_work} was still running"
            raise Failed(f"{unfinished} after {self._options.timeout:g} s")
        time.sleep(_PAUSE_SECONDS)


def _why_no_reply(seen: Observation, had_background_work: bool) -> str:
    """Return the reason why a session has come to rest without a reply."""
    if error := facts.last_turn_error(seen):
        return f"its turn ended in an error: {error.text or error.kind}"
    if had_background_work:
        return "its background work was stopped, and no reply followed"
    if seen.transcript.exchange is None:
        return "it has had no prompt, so there is nothing to wait for"
    return "its turn was stopped before it replied"
