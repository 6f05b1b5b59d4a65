"""Telling a running session that was cut off to go on."""

from tray.actions.action import NotWanted
from tray.actions.send import Send
from tray.base import waiting
from tray.base.errors import Refused
from tray.base.waiting import Cancel
from tray.claude import commands
from tray.judge import turns
from tray.ledger.comeback import last_turn
from tray.model import Activity, Observation, Session, Turn
from tray.scanning.machine import Machine

NOT_CUT_OFF = "its last turn was not cut off"
_READY_SECONDS = 15


class GoOn(Send):
    name, label, done = "continue", "Continue", "continued"

    def __init__(self, machine: Machine, cancel: Cancel) -> None:
        super().__init__(machine, cancel, commands.CONTINUE)

    def check(self, seen: Observation) -> None:
        """Under the pane's lock too, so that two presses send it once."""
        record = self.machine.ledger.records().get(seen.file.session_id if seen.file else "")
        turn, _ = turns.turn_of(seen, Activity.READY, record and last_turn(record), 0)
        super().check(seen)
        if turn is not Turn.INTERRUPTED:
            raise NotWanted(NOT_CUT_OFF)


def continue_once_ready(machine: Machine, cancel: Cancel, session_id: str) -> None:
    """For one that has only just been resumed."""

    def found() -> Session | None:
        return next((s for s in machine.update().snapshot.sessions if s.id == session_id), None)

    def ready() -> Session | None:
        session = found()
        return session if session and session.activity is not Activity.UNKNOWN else None

    session = waiting.poll(ready, _READY_SECONDS, 0.2, cancel) or found()
    if session is None:
        raise Refused("it is not running")
    action = GoOn(machine, cancel)
    action.guard(session)
    with action.hold(session):
        action.verify(session, action.act(session))
