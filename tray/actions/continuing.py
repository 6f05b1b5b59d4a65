"""Continue: setting a session whose turn was cut off back to work."""

import contextlib
from collections.abc import Sequence

from tray.actions.action import AnyAction, NotWanted
from tray.actions.going_on import NOT_CUT_OFF, GoOn
from tray.actions.resume import Resume
from tray.base.waiting import Cancel
from tray.model import Activity, Session, Snapshot, Subject, Turn, targets
from tray.scanning.machine import Machine


class Continue(GoOn):
    """One that has crashed is resumed first."""

    flags = ("--apply",)

    def __init__(self, machine: Machine, cancel: Cancel | None = None) -> None:
        super().__init__(machine, cancel or Cancel())
        self._resume = Resume(machine, self.cancel, and_continue=True)

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        if not isinstance(subject, Session) or subject.turn is not Turn.INTERRUPTED:
            return False
        is_hindered = subject.activity is Activity.UNAUTH or subject.held_back
        return subject.can_be_continued and not is_hindered

    def whole_run(self) -> contextlib.AbstractContextManager[None]:
        return self._resume.whole_run()

    def everyone(self, now: Snapshot) -> Sequence[Session]:
        return [session for session in now.sessions if session.turn is Turn.INTERRUPTED]

    def carried_out_by(self, subject: Session) -> AnyAction:
        if subject.turn is not Turn.INTERRUPTED:
            raise NotWanted(NOT_CUT_OFF)
        return self if targets.is_running(subject) else self._resume
