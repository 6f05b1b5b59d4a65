"""Continue: setting a session whose turn was cut off back to work."""

import contextlib
from collections.abc import Sequence

from tray.actions.action import NotWanted, Task
from tray.actions.launch.plan import Options
from tray.actions.resume import Resume
from tray.actions.send import Send
from tray.base.errors import NotNow
from tray.base.text import time_of_day
from tray.base.waiting import Cancel
from tray.claude import commands, prompts
from tray.judge import turns
from tray.ledger.conversation import last_turn
from tray.model import Activity, Observation, Session, Snapshot, Subject, Turn, targets
from tray.scanning.machine import Machine

_NOT_CUT_OFF = "its last turn was not cut off"


class Continue(Send):
    """Send the fixed prompt. A session that has crashed gets it as it is resumed."""

    name, label, done = "continue", "Continue", "continued"
    flags = ("--apply",)

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel or Cancel(), commands.CONTINUE)
        self._resume = Resume(machine, self.cancel, Options(and_continue=True))

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        if not isinstance(subject, Session) or subject.turn is not Turn.INTERRUPTED:
            return False
        is_hindered = subject.activity in (Activity.UNAUTH, Activity.GATE) or subject.held_back
        return subject.can_be_continued and not is_hindered

    def whole_run(self) -> contextlib.AbstractContextManager[None]:
        return self._resume.whole_run()

    def everyone(self, now: Snapshot) -> Sequence[Session]:
        return [session for session in now.sessions if session.turn is Turn.INTERRUPTED]

    def task_for(self, subject: Session) -> Task:
        if subject.turn is not Turn.INTERRUPTED:
            raise NotWanted(_NOT_CUT_OFF)
        if not targets.is_running(subject):
            return self._resume.task_for(subject)
        return super().task_for(subject)

    def is_pasted_already(self, seen: Observation) -> bool:
        """A Continue that was killed after its paste has left the prompt in the box."""
        return prompts.holds_only(seen.screen, commands.CONTINUE)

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
