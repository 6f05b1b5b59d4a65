"""Reading a session's screen, and sending it a prompt."""

import contextlib
import time
import unicodedata
from pathlib import Path
from typing import NamedTuple

from tray.actions import keystrokes
from tray.actions.attempt import logged
from tray.base import files, locks, waiting
from tray.base.errors import Failed, Refused
from tray.claude import jsonl, prompts
from tray.claude.events import Event
from tray.claude.home import find_transcript
from tray.claude.screen import Screen
from tray.claude.statuses import Status, status_of
from tray.judge import facts
from tray.judge.safety import refusal_to_type
from tray.model import Activity, Observation, Outcome, Result, Session, targets
from tray.scanning.machine import scan
from tray.scanning.reader import CloseUp
from tray.store.log import ActionLog
from tray.terminal.tmux import panes

ACTION = "send"
EFFECT_SECONDS = 10


class Sent(NamedTuple):
    outcome: Outcome
    activity: Activity = Activity.UNKNOWN  # as it was last seen
    reply: str | None = None


def read_screen(target: str) -> tuple[Session, str]:
    session = targets.resolve(target, scan().sessions)
    socket, pane = session.socket, session.pane
    capture = panes.capture_one(socket, pane) if socket and pane else None
    if capture is None:
        raise Refused(f"{session.label} is not in a tmux pane, so its screen cannot be read")
    return session, "\n".join(Screen(capture).lines).rstrip()


def send(target: str, prompt: str, *, wait: bool = False, timeout: float | None = None) -> Sent:
    try:
        session = targets.resolve(target, scan().sessions)
    except Refused as error:
        return Sent(targets.refusal(target, ACTION, error))
    seen = session.observation
    if seen is None or (refusal := _not_ready(seen)):
        why = refusal if seen else session.evidence
        refused = Outcome.of(session, ACTION, Result.REFUSED, str(why))
        return Sent(ActionLog().add(session.key, refused), session.activity)
    turn = _Turn(seen, prompt)
    outcome = logged(session, ACTION, turn.begin)
    if outcome.ok and wait:
        result, message = turn.wait(timeout)
        outcome = Outcome.of(session, ACTION, result, f"sent; {message}")
    return Sent(outcome, facts.activity_of(turn.close_up.look())[0], turn.reply if wait else None)


def _not_ready(seen: Observation) -> str | None:
    activity, evidence = facts.activity_of(seen)
    refusal = refusal_to_type(seen)
    if activity is not Activity.READY:
        why = refusal if activity is Activity.UNKNOWN and refusal else evidence
        return f"it is {activity}, not ready: {why}"
    return refusal


def _squeezed(text: str) -> str:
    return unicodedata.normalize("NFC", "".join(text.split()))


class _Turn:
    def __init__(self, first: Observation, prompt: str) -> None:
        self.close_up = CloseUp(first)
        self.reply: str | None = None
        self._first, self._prompt = first, prompt
        self._path: Path | None = None
        self._offset, self._began = 0, time.time()
        self._arrived = self._answered = False

    def begin(self) -> str:
        assert self._first.pane is not None and self._first.file is not None
        with locks.pane_lock(self._first.pane.pid):
            seen = self.close_up.look()
            if refusal := _not_ready(seen):
                raise Refused(refusal)
            if seen.file is None or seen.file.session_id != self._first.file.session_id:
                raise Refused("it switched to another conversation")
            self._offset = path.stat().st_size if (path := self._transcript()) else 0
            keystrokes.submit(self.close_up, seen, prompts.closed_off(self._prompt))
            if not waiting.poll(self._read_on, EFFECT_SECONDS):
                raise Failed(
                    f"Enter was pressed, but {EFFECT_SECONDS} s later it was in no transcript"
                )
        return "sent"

    def wait(self, timeout: float | None) -> tuple[Result, str]:
        deadline, was_busy, idle_looks = time.monotonic() + (timeout or float("inf")), False, 0
        while time.monotonic() < deadline:
            seen = self.close_up.look()
            self._read_on()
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
            if (idle_looks > 1 and self._answered) or (idle_looks > 8 and was_busy):
                if error := facts.failed_turn(seen):
                    return Result.FAILED, f"the turn ended in: {error.text or error.kind}"
                return Result.DONE, "the turn has ended"
            time.sleep(0.25)
        return Result.FAILED, f"the turn had not ended after {timeout:g} s"

    def _question(self) -> str | None:
        screen = self.close_up.look().screen
        return screen.question if screen and screen.choice else None

    def _transcript(self) -> Path | None:
        file = self._first.file
        assert file is not None
        self._path = self._path or find_transcript(file.session_id, file.home, file.cwd)
        return self._path

    def _read_on(self) -> bool:
        """Take in what the transcript has gained. True once it has the prompt."""
        if path := self._transcript():
            with contextlib.suppress(OSError), files.open_regular(path) as file:
                file.seek(self._offset)
                for line in jsonl.forward(file, path):
                    if line.endswith(b"\n"):
                        self._offset = file.tell()
                        self._take(Event(jsonl.parse(line, path) or {}))
        return self._arrived

    def _take(self, event: Event) -> None:
        may_be_it = not self._arrived and event.type == "user"
        if may_be_it and _squeezed(self._prompt) in _squeezed(event.text):
            self._arrived = True
        # The reply of a quick first turn can be written ahead of its prompt.
        elif event.is_turn and (self._arrived or (event.at or 0) >= self._began):
            is_reply = event.type == "assistant" and bool(event.text.strip())
            self._answered = is_reply and not event.blocks("tool_use")
            self.reply = event.text if is_reply else self.reply
