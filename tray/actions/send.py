"""Reading a session's screen, and sending it a prompt.

Continue: setting a session whose turn was cut off back to work.
"""

import contextlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

from tray.actions import keystrokes, runner
from tray.actions.action import NotWanted, SimpleAction, Task
from tray.actions.launch.plan import Options
from tray.actions.resume import Resume
from tray.actions.wait import Ending, TurnWatch, WaitOptions
from tray.base import waiting
from tray.base.errors import Failed, NotNow, Refused
from tray.base.text import plain, time_of_day
from tray.base.waiting import Cancel
from tray.claude import commands, input_box
from tray.claude.session_files import SessionFile
from tray.claude.transcripts.replies import ArrivalReader
from tray.judge import facts, turns
from tray.judge.safety import refusal_to_press_enter, refusal_to_touch, refusal_to_type
from tray.ledger.conversation import last_turn
from tray.model import Activity, AnySession, Observation, Result, Session, Snapshot, Turn, targets
from tray.scanning.machine import Machine
from tray.scanning.read_session import LiveSession
from tray.terminal import Ability

EFFECT_SECONDS = 10
_SHOWN = 120  # of its end, where a key joins it


_NOT_CUT_OFF = "its last turn was not cut off"


def read_screen(machine: Machine, target: str) -> tuple[Session, str]:
    now = machine.scan_and_save().snapshot
    session = targets.resolve(target, now, now.sessions)
    seen = session.observation
    capture = machine.terminals.capture(seen.pane) if seen and seen.pane else None
    if capture is None:
        why = (seen and refusal_to_touch(seen, Ability.CAPTURE)) or "its terminal does not give it"
        raise Refused(f"the screen of {session.label} cannot be read: {why}")
    return session, "\n".join(capture.lines).rstrip()


def send(
    machine: Machine, cancel: Cancel, target: str, prompt: str, wait: WaitOptions | None = None
) -> Ending:
    """Submit the prompt. With `wait`, it has succeeded only once the reply has come."""
    action, began_at = Send(machine, cancel, prompt), machine.clock.now()
    (outcome,) = runner.run(action, [target], apply=True)
    if (turn := action.turn) is None:
        return Ending(outcome, action.activity)
    reply = None
    if outcome.ok and wait:
        try:
            reply = TurnWatch(turn.live, cancel, wait).reply(turn.file, began_at)
            outcome = replace(outcome, message="sent; the turn has ended")
        except Failed as error:
            outcome = replace(outcome, result=Result.FAILED, message=f"sent; {error}")
    activity, _ = facts.activity_of(turn.live.observe())
    return Ending(outcome, activity, reply)


class _Turn(NamedTuple):
    live: LiveSession
    file: SessionFile
    arrival: ArrivalReader


class Send(SimpleAction[Session, _Turn]):
    name, label, past_tense = "send", "Send", "sent"

    def __init__(self, machine: Machine, cancel: Cancel, prompt: str) -> None:
        super().__init__(machine, cancel)
        self.activity = Activity.UNKNOWN
        self.turn: _Turn | None = None
        self._prompt = prompt

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def guard(self, subject: Session) -> None:
        if subject.observation is None:
            raise Refused(subject.evidence)
        self.check(subject.observation)

    def hold(self, subject: Session) -> AbstractContextManager[None]:
        return keystrokes.pane_lock(subject, self.cancel)

    def act(self, subject: Session) -> _Turn:
        assert subject.observation is not None
        live = self.machine.live_session(subject.observation)
        self.check(seen := live.observe_before_typing())
        if seen.file is None or seen.file.session_id != subject.id:
            raise Refused("it switched to another conversation")
        self.turn = _Turn(live, seen.file, ArrivalReader(seen.file, self._prompt))
        text = input_box.closed_off(self._prompt)
        keystrokes.submit(live, seen, text, pasted=self.is_pasted_already(seen))
        return self.turn

    def verify(self, subject: Session, acted: _Turn) -> str:
        if not waiting.poll(acted.arrival.read_on, EFFECT_SECONDS):
            raise Failed(f"Enter was pressed, but {EFFECT_SECONDS} s later it was in no transcript")
        if (got := acted.arrival.arrived_as) is not None:
            error = Failed("what arrived is not just what was sent, as someone typed there too")
            # A note, because a prompt is for the user to see and not for the log.
            error.add_note(f'It got: "{"…" * (len(got) > _SHOWN)}{plain(got[-_SHOWN:])}"')
            raise error
        return self.past_tense

    def is_pasted_already(self, seen: Observation) -> bool:
        return False

    def check(self, seen: Observation) -> None:
        self.activity, evidence = facts.activity_of(seen)
        if self.is_pasted_already(seen) and not refusal_to_press_enter(seen):
            return
        refusal = refusal_to_type(seen)
        if self.activity is not Activity.READY:
            why = refusal if self.activity is Activity.UNKNOWN and refusal else evidence
            raise Refused(f"it is {self.activity}, not ready: {why}")
        if refusal:
            raise Refused(refusal)


class Continue(Send):
    """Send the fixed prompt. A session that has crashed gets it as it is resumed."""

    name, label, past_tense = "continue", "Continue", "continued"
    cli_flags = ("--apply",)

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel or Cancel(), commands.CONTINUE)
        self._resume = Resume(machine, self.cancel, Options(and_continue=True))

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        if not isinstance(subject, Session) or subject.turn is not Turn.INTERRUPTED:
            return False
        is_hindered = subject.activity in (Activity.UNAUTH, Activity.GATE) or subject.held_back
        return subject.can_be_continued and not is_hindered

    def run_context(self) -> contextlib.AbstractContextManager[None]:
        return self._resume.run_context()

    def default_sessions(self, now: Snapshot) -> Sequence[Session]:
        return [session for session in now.sessions if session.turn is Turn.INTERRUPTED]

    def task_for(self, subject: Session) -> Task:
        if subject.turn is not Turn.INTERRUPTED:
            raise NotWanted(_NOT_CUT_OFF)
        if not targets.is_running(subject):
            return self._resume.task_for(subject)
        return super().task_for(subject)

    def is_pasted_already(self, seen: Observation) -> bool:
        """A Continue that was killed after its paste has left the prompt in the box."""
        return input_box.holds_only(seen.screen, commands.CONTINUE)

    def check(self, seen: Observation) -> None:
        """This runs under the pane's lock too, so that two presses send the prompt once."""
        record = self.machine.ledger.records().get(seen.file.session_id if seen.file else "")
        turn, _ = turns.turn_of(seen, Activity.READY, record and last_turn(record), 0)
        if resets_at := self._limit_resets_at(seen):
            raise NotNow(f"its usage limit resets at {time_of_day(resets_at)}")
        super().check(seen)
        if turn is not Turn.INTERRUPTED:
            raise NotWanted(_NOT_CUT_OFF)

    def keep_for_later(self, subject: Session) -> bool:
        resets_at = self._limit_resets_at(subject.observation) if subject.observation else 0
        if resets_at and subject.id:
            self.machine.ledger.note_wish_to_continue(subject.id, resets_at)
        return bool(resets_at)

    def _limit_resets_at(self, seen: Observation) -> float:
        """Return when the usage limit that ended its turn resets; 0 if none is to come."""
        error = seen.transcript.error
        return error.resets_at if error and error.resets_at > self.machine.clock.now() else 0
