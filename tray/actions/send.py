"""Reading a session's screen, and sending it a prompt."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

from tray.actions import keystrokes, runner
from tray.actions.action import SimpleAction
from tray.actions.turn_watch import Ending, TurnWatch
from tray.base import waiting
from tray.base.errors import Failed, Refused
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.claude import prompts
from tray.claude.replies import ReplyReader
from tray.judge import facts, turns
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
    machine: Machine,
    cancel: Cancel,
    target: str,
    prompt: str,
    *,
    wait: bool = False,
    timeout: float | None = None,
) -> Ending:
    action = Send(machine, cancel, prompt)
    (outcome,) = runner.run(action, [target], apply=True)
    if (turn := action.turn) is None:
        return Ending(outcome, action.activity)
    if outcome.ok and wait:
        try:
            outcome = replace(outcome, message=f"sent; {turn.wait(timeout, cancel)}")
        except Failed as error:
            outcome = replace(outcome, result=Result.FAILED, message=f"sent; {error}")
    activity, _ = facts.activity_of(turn.close_up.look())
    return Ending(outcome, activity, turn.replies.reply if wait else None)


class _Turn(NamedTuple):
    close_up: CloseUp
    replies: ReplyReader

    def wait(self, timeout: float | None, cancel: Cancel) -> str:
        """Returns how it ended, or that it needs a human. Raises Failed."""
        watch = TurnWatch(self.close_up, cancel, timeout)
        while True:
            seen = watch.look()
            self.replies.read_on()
            if watch.activity is Activity.GATE:
                return f"it needs a human: {watch.question()}"
            if watch.activity is Activity.UNAUTH:
                raise Failed(f"then it stopped: {watch.evidence}")
            if turns.waits_out_a_limit(seen) or watch.is_over(has_replied=self.replies.is_answered):
                if error := facts.failed_turn(seen):
                    raise Failed(f"the turn ended in: {error.text or error.kind}")
                return "the turn has ended"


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
        self.turn = _Turn(close_up, ReplyReader(seen.file, self._prompt))
        text = prompts.closed_off(self._prompt)
        keystrokes.submit(close_up, seen, text, pasted=self.is_pasted_already(seen))
        return self.turn

    def verify(self, subject: Session, acted: _Turn) -> str:
        if not waiting.poll(acted.replies.read_on, EFFECT_SECONDS):
            raise Failed(f"Enter was pressed, but {EFFECT_SECONDS} s later it was in no transcript")
        if (got := acted.replies.arrived_as) is not None:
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
