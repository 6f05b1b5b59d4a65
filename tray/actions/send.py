"""These actions put a prompt to a session: `send` and Continue. `read` gets its screen."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tray.actions import keystrokes, runner
from tray.actions.action import (
    AnyAction,
    AnyTask,
    Effect,
    NotWanted,
    SessionAction,
    Task,
    not_running_error,
)
from tray.actions.launch.plan import StartOptions
from tray.actions.resume import Resume
from tray.actions.wait import TurnEnd, TurnWatch, WaitOptions
from tray.base import waiting
from tray.base.errors import Failed, NotNow, Refused
from tray.base.text import one_line, time_until
from tray.base.waiting import Cancel
from tray.claude import commands, input_box
from tray.claude.session_files import SessionFile
from tray.claude.transcripts.replies import ArrivalReader
from tray.judge import facts, turns
from tray.judge.safety import refusal_to_paste, refusal_to_press_enter, refusal_to_send_to_pane
from tray.ledger.conversation import last_turn
from tray.model import Activity, AnySession, Observation, Result, Session, Snapshot, Turn, targets
from tray.scanning.machine import Machine
from tray.scanning.read_session import LiveSession
from tray.terminal import Ability

EFFECT_SECONDS = 10  # for the prompt to show up in the transcript
_QUOTED_LENGTH = 120  # of the end of a garbled prompt, which is where a stray keystroke joins it
_NOT_CUT_OFF = "its last turn was not cut off"


def read_screen(machine: Machine, target: str) -> tuple[Session, str]:
    """Scan and save, and return the session that the TARGET means and the text on its screen.

    Raises Refused if there is no such session, or its screen cannot be read.
    """
    snapshot = machine.scan_and_save().snapshot
    session = targets.resolve(target, snapshot, snapshot.sessions)
    seen = session.observation
    capture = machine.terminals.capture(seen.pane) if seen and seen.pane else None
    if capture is None:
        refusal = refusal_to_send_to_pane(seen, Ability.CAPTURE) if seen else None
        why = refusal or "its terminal does not let claude-tray read it"
        raise Refused(f"the screen of {session.label} cannot be read: {why}")
    return session, "\n".join(capture.lines).rstrip()


def send(
    machine: Machine, cancel: Cancel, target: str, prompt: str, wait: WaitOptions | None = None
) -> TurnEnd:
    """Type the prompt at the session that the TARGET means, and submit it.

    With `wait`, also wait for the reply, and succeed only once it has come. A refusal, a failure or
    a timeout is returned in the outcome, and is not raised.
    """
    began_at = machine.clock.now()
    action = Send(machine, cancel, prompt)
    (outcome,) = runner.run(action, [target], apply=True)
    if action.task is None:
        return TurnEnd(outcome)
    recipient = action.task.recipient
    if recipient is None:
        return TurnEnd(outcome, action.task.activity)

    reply = None
    if outcome.ok and wait:
        try:
            watch = TurnWatch(recipient.live, cancel, wait)
            reply = watch.wait_for_reply(recipient.file, since=began_at)
            outcome = replace(outcome, message="the prompt was sent, and it has replied")
        except Failed as error:
            message = f"the prompt was sent, but {error}"
            outcome = replace(outcome, result=Result.FAILED, message=message, advice=error.advice)
    activity, _ = facts.activity_of(recipient.live.observe())
    return TurnEnd(outcome, activity, reply)


class _Recipient(NamedTuple):
    """The session and conversation at which a prompt was typed."""

    live: LiveSession
    file: SessionFile


class Send(SessionAction):
    """Type a prompt at one idle session."""

    name = "send"
    label = "Send"
    past_tense = "sent"

    def __init__(self, machine: Machine, cancel: Cancel, prompt: str) -> None:
        super().__init__(machine, cancel)
        self.task: SendOne | None = None  # kept, so that `send` can wait for the reply
        self._prompt = prompt

    def task_for(self, session: Session) -> AnyTask:
        """Return the task that types the prompt, and keep it in `self.task`."""
        self.task = SendOne(self, session, self._prompt)
        return self.task


class SendOne(Task[Session]):
    """Paste a prompt into a session's empty input box, submit it, and see it arrive."""

    needs_pane_lock = True
    success_message = "the prompt was sent"

    def __init__(self, action: AnyAction, session: Session, prompt: str) -> None:
        """Set the task up. Raises Refused if the session could not be observed."""
        super().__init__(action, session)
        if session.observation is None:
            raise Refused(session.evidence)
        self.activity = Activity.UNKNOWN  # as it was last checked
        self.recipient: _Recipient | None = None  # set just before the typing begins
        self._first_seen = session.observation
        self._prompt = prompt

    def check(self) -> None:
        """Raise Refused unless the session was ready for a prompt when the task was made."""
        self.check_ready(self._first_seen)

    def run(self) -> Effect:
        """Check the session afresh, submit the prompt, and wait for it to reach the transcript.

        Sets `recipient` before typing. Raises Refused if nothing was typed, and Failed if the
        prompt did not arrive unchanged.
        """
        live = self.machine.live_session(self._first_seen)
        seen = live.observe_before_typing()
        self.check_ready(seen)
        if seen.file is None or seen.file.session_id != self.session.id:
            raise Refused("it switched to another conversation")

        arrival = ArrivalReader(seen.file, self._prompt)
        self.recipient = _Recipient(live, seen.file)
        text = input_box.make_submittable(self._prompt)
        keystrokes.submit(live, seen, text, pasted=self.is_pasted_already(seen))
        _confirm_arrival(arrival)
        return Effect(self.success_message)

    def check_ready(self, seen: Observation) -> None:
        """Set `activity`, and raise Refused unless it is safe to type a prompt at the session.

        It must be idle, with an input box that is empty or for which `is_pasted_already` holds.
        """
        self.activity, evidence = facts.activity_of(seen)
        if self.is_pasted_already(seen) and not refusal_to_press_enter(seen):
            return
        if self.activity is Activity.CRASHED:
            raise not_running_error(self.session)
        if self.activity is Activity.GATE:
            raise Refused(evidence, advice="Answer that first.")
        if self.activity is Activity.UNAUTH:
            advice = f"Run {commands.LOG_IN} in the session first."
            raise Refused(f"it is logged out: {evidence}", advice=advice)
        if refusal := refusal_to_paste(seen):
            raise refusal.as_error(Refused)
        if self.activity is not Activity.READY:
            raise Refused(evidence)

    def is_pasted_already(self, seen: Observation) -> bool:
        """Return True if an earlier attempt left the prompt in the box, so only Enter is due.

        Here that is always False. `ContinueOne` overrides it.
        """
        return False


def _confirm_arrival(arrival: ArrivalReader) -> None:
    """Wait up to 10 s for the prompt to reach the transcript unchanged, or raise Failed."""
    if not waiting.poll(arrival.check_arrived, EFFECT_SECONDS):
        raise Failed(
            f"Enter was pressed, but the prompt had not arrived {EFFECT_SECONDS} s later",
            advice="Look at the session before you send it again.",
        )
    garbled = arrival.arrived_as
    if garbled is None:
        return
    quote = one_line(garbled[-_QUOTED_LENGTH:])
    if len(garbled) > _QUOTED_LENGTH:
        quote = f"…{quote}"
    error = Failed("someone typed in it at the same moment, so it got a different prompt")
    # The quote goes in an exception note, which is shown to the user and is never logged.
    error.add_note(f'It got: "{quote}"')
    raise error


class Continue(SessionAction):
    """Set sessions whose turn was cut off back to work, with a fixed prompt.

    A session that has crashed is resumed, and gets the prompt on its command line.
    """

    name = "continue"
    label = "Continue"
    past_tense = "continued"
    cli_flags = ("--apply",)

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel)
        self._resume = Resume(machine, self.cancel, StartOptions(and_continue=True))

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session's turn was cut off, and it can be continued.

        That excludes one that is logged out, at a dialog or held back.
        """
        if not isinstance(session, Session) or session.turn is not Turn.INTERRUPTED:
            return False
        if session.activity in (Activity.UNAUTH, Activity.GATE) or session.held_back:
            return False
        return session.can_be_continued

    def default_sessions(self, snapshot: Snapshot) -> Sequence[Session]:
        return [session for session in snapshot.sessions if session.turn is Turn.INTERRUPTED]

    def run_context(self) -> contextlib.AbstractContextManager[None]:
        """Return Resume's context, with its launch lock, since a crashed session is resumed."""
        return self._resume.run_context()

    def task_for(self, session: Session) -> AnyTask:
        """Return a task that types at a running session, or one that resumes a crashed session.

        Raises NotWanted if the session's turn was not cut off.
        """
        if session.turn is not Turn.INTERRUPTED:
            raise NotWanted(_NOT_CUT_OFF)
        if not targets.is_running(session):
            return self._resume.task_for(session)
        return ContinueOne(self, session, commands.CONTINUE_PROMPT)


class ContinueOne(SendOne):
    """Type the prompt of Continue at one running session, if its turn is still cut off."""

    success_message = Continue.past_tense

    def check_ready(self, seen: Observation) -> None:
        """Check as `SendOne` does, and raise NotWanted if the turn is no longer cut off.

        Raises NotNow first if a usage limit is still in force.
        """
        if resets_at := self._usage_limit_resets_at(seen):
            raise NotNow(f"its usage limit resets in {time_until(resets_at)}")
        super().check_ready(seen)
        # This also runs under the pane's lock, so two presses send the prompt once.
        if self._turn_in(seen) is not Turn.INTERRUPTED:
            raise NotWanted(_NOT_CUT_OFF)

    def is_pasted_already(self, seen: Observation) -> bool:
        """Return True if the input box holds just the prompt of Continue."""
        # A Continue that was killed after its paste has left the prompt there.
        return input_box.holds_only(seen.screen, commands.CONTINUE_PROMPT)

    def keep_for_later(self) -> bool:
        """Schedule Continue for when the usage limit resets. Return False if none is in force."""
        resets_at = self._usage_limit_resets_at(self._first_seen)
        if resets_at and self.session.id:
            self.machine.ledger.schedule_continue(self.session.id, resets_at)
        return bool(resets_at)

    def _turn_in(self, seen: Observation) -> Turn | None:
        """Return the turn of a session that is at its prompt, given what the ledger last saw."""
        record = self.machine.ledger.records().get(seen.file.session_id if seen.file else "")
        recorded_turn = last_turn(record) if record else None
        return turns.turn_of(seen, Activity.READY, recorded=recorded_turn, visited_at=0).turn

    def _usage_limit_resets_at(self, seen: Observation) -> float:
        """Return the Unix time at which the turn's usage limit resets, or 0 if none is in force."""
        error = seen.transcript.error
        if error and error.resets_at > self.machine.clock.now():
            return error.resets_at
        return 0
