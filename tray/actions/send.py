"""Reading a session's screen, and sending it a prompt."""

import time
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

from tray.actions import keystrokes, runner
from tray.actions.action import Action
from tray.base import waiting
from tray.base.errors import Failed, Refused
from tray.base.waiting import Cancel
from tray.claude import prompts
from tray.claude.replies import ReplyReader
from tray.claude.statuses import Status, status_of
from tray.judge import facts
from tray.judge.safety import refusal_to_type
from tray.model import Activity, Observation, Outcome, Result, Session, Snapshot, targets
from tray.scanning.close_up import CloseUp
from tray.scanning.machine import Machine

EFFECT_SECONDS = 10


class Sent(NamedTuple):
    outcome: Outcome
    activity: Activity = Activity.UNKNOWN  # as it was last seen
    reply: str | None = None


def read_screen(machine: Machine, target: str) -> tuple[Session, str]:
    now = machine.update().snapshot
    session = targets.resolve(target, now, now.sessions)
    seen = session.observation
    capture = machine.terminals.capture(seen.pane) if seen and seen.pane else None
    if capture is None:
        why = (seen and seen.blind) or "it is not in a tmux pane"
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
) -> Sent:
    action = Send(machine, cancel, prompt)
    (outcome,) = runner.run(action, [target], apply=True)
    if (turn := action.turn) is None:
        return Sent(outcome, action.activity)
    if outcome.ok and wait:
        result, message = turn.wait(timeout, cancel)
        outcome = replace(outcome, result=result, message=f"sent; {message}")
    activity, _ = facts.activity_of(turn.close_up.look())
    return Sent(outcome, activity, turn.replies.reply if wait else None)


class _Turn(NamedTuple):
    close_up: CloseUp
    replies: ReplyReader

    def wait(self, timeout: float | None, cancel: Cancel) -> tuple[Result, str]:
        deadline, was_busy, idle_looks = time.monotonic() + (timeout or float("inf")), False, 0
        while time.monotonic() < deadline:
            seen = self.close_up.look()
            self.replies.read_on()
            activity, evidence = facts.activity_of(seen)
            if activity is Activity.GATE:
                asking = waiting.poll(self._question, 2)  # it is drawn after the file says so
                return Result.DONE, f"it needs a human: {asking or evidence}"
            if activity in (Activity.CRASHED, Activity.UNAUTH) or seen.process in facts.HALTED:
                return Result.FAILED, f"then it stopped: {evidence}"
            was_busy |= activity is Activity.BUSY
            is_idle = activity is not Activity.BUSY and status_of(seen.file) is Status.IDLE
            idle_looks = idle_looks + 1 if is_idle else 0
            # The transcript is written a moment after the status, and never for some endings.
            if (idle_looks > 1 and self.replies.is_answered) or (idle_looks > 8 and was_busy):
                if error := facts.failed_turn(seen):
                    return Result.FAILED, f"the turn ended in: {error.text or error.kind}"
                return Result.DONE, "the turn has ended"
            if cancel.is_requested:
                return Result.FAILED, "the wait for its turn was cancelled"
            time.sleep(0.25)
        return Result.FAILED, f"the turn had not ended after {timeout:g} s"

    def _question(self) -> str | None:
        screen = self.close_up.look().screen
        return screen.question if screen and screen.choice else None


class Send(Action[Session, _Turn]):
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
        self.check(seen := close_up.look())
        if seen.file is None or seen.file.session_id != subject.id:
            raise Refused("it switched to another conversation")
        self.turn = _Turn(close_up, ReplyReader(seen.file, self._prompt))
        keystrokes.submit(close_up, seen, prompts.closed_off(self._prompt))
        return self.turn

    def verify(self, subject: Session, acted: _Turn) -> str:
        if not waiting.poll(acted.replies.read_on, EFFECT_SECONDS):
            raise Failed(f"Enter was pressed, but {EFFECT_SECONDS} s later it was in no transcript")
        return self.done

    def check(self, seen: Observation) -> None:
        self.activity, evidence = facts.activity_of(seen)
        refusal = refusal_to_type(seen)
        if self.activity is not Activity.READY:
            why = refusal if self.activity is Activity.UNKNOWN and refusal else evidence
            raise Refused(f"it is {self.activity}, not ready: {why}")
        if refusal:
            raise Refused(refusal)
