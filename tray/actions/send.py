"""Reading a session's screen, and sending it a prompt."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

from tray.actions import keystrokes, runner
from tray.actions.action import SimpleAction
from tray.actions.turn_watch import Ending, Patience, TurnWatch
from tray.base import waiting
from tray.base.errors import Failed, Refused
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.claude import prompts
from tray.claude.replies import ArrivalReader
from tray.claude.session_files import SessionFile
from tray.judge import facts
from tray.judge.safety import refusal_to_press_enter, refusal_to_touch, refusal_to_type
from tray.model import Activity, Observation, Result, Session, Snapshot, targets
from tray.scanning.close_up import CloseUp
from tray.scanning.machine import Machine
from tray.terminal import Ability

EFFECT_SECONDS = 10
_SHOWN = 120  # of its end, where a key joins it


def read_screen(machine: Machine, target: str) -> tuple[Session, str]:
    now = machine.update().snapshot
    session = targets.resolve(target, now, now.sessions)
    seen = session.observation
    capture = machine.terminals.capture(seen.pane) if seen and seen.pane else None
    if capture is None:
        why = (seen and refusal_to_touch(seen, Ability.CAPTURE)) or "its terminal does not give it"
        raise Refused(f"the screen of {session.label} cannot be read: {why}")
    return session, "\n".join(capture.lines).rstrip()


def send(
    machine: Machine, cancel: Cancel, target: str, prompt: str, wait: Patience | None = None
) -> Ending:
    """Submit the prompt. With `wait`, it has succeeded only once the reply has come."""
    action, began_at = Send(machine, cancel, prompt), machine.clock.now()
    (outcome,) = runner.run(action, [target], apply=True)
    if (turn := action.turn) is None:
        return Ending(outcome, action.activity)
    reply = None
    if outcome.ok and wait:
        try:
            reply = TurnWatch(turn.close_up, cancel, wait).reply(turn.file, began_at)
            outcome = replace(outcome, message="sent; the turn has ended")
        except Failed as error:
            outcome = replace(outcome, result=Result.FAILED, message=f"sent; {error}")
    activity, _ = facts.activity_of(turn.close_up.look())
    return Ending(outcome, activity, reply)


class _Turn(NamedTuple):
    close_up: CloseUp
    file: SessionFile
    arrival: ArrivalReader


class Send(SimpleAction[Session, _Turn]):
    name, label, done = "send", "Send", "sent"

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
        close_up = self.machine.close_up(subject.observation)
        self.check(seen := close_up.look_to_type())
        if seen.file is None or seen.file.session_id != subject.id:
            raise Refused("it switched to another conversation")
        self.turn = _Turn(close_up, seen.file, ArrivalReader(seen.file, self._prompt))
        text = prompts.closed_off(self._prompt)
        keystrokes.submit(close_up, seen, text, pasted=self.is_pasted_already(seen))
        return self.turn

    def verify(self, subject: Session, acted: _Turn) -> str:
        if not waiting.poll(acted.arrival.read_on, EFFECT_SECONDS):
            raise Failed(f"Enter was pressed, but {EFFECT_SECONDS} s later it was in no transcript")
        if (got := acted.arrival.arrived_as) is not None:
            error = Failed("what arrived is not just what was sent, as someone typed there too")
            # A note, because a prompt is for the user to see and not for the log.
            error.add_note(f'It got: "{"…" * (len(got) > _SHOWN)}{plain(got[-_SHOWN:])}"')
            raise error
        return self.done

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
