"""Restarting a session as it ran before its terminal resumed it."""

from collections.abc import Sequence

from tray.actions.action import Seen
from tray.actions.launch.start import Start
from tray.actions.restart import Restart
from tray.base.errors import NothingToDo
from tray.base.processes import Process
from tray.ledger.comeback import Comeback
from tray.ledger.former import as_it_was
from tray.ledger.record import Record
from tray.model import Observation, Outcome, Session, Snapshot, Subject
from tray.terminal import Ability


class RestartWithItsFlags(Restart):
    label, flags = "Restart with its flags", ("--apply", "--with-its-flags")
    label_for_all = "Restart with their flags"

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        if not isinstance(subject, Session) or subject.also_open_in:
            return False
        return bool(subject.lacks) and subject.can(Ability.CAPTURE)

    def everyone(self, now: Snapshot) -> Sequence[Session]:
        return [session for session in now.sessions if session.lacks]

    def guard(self, subject: Session) -> None:
        if not subject.lacks:
            raise NothingToDo("it lacks nothing that it had")
        super().guard(subject)

    def preview(self, subject: Session) -> str:
        return f"would be restarted {self._plans[subject.key].plan.described(subject.place)}"

    def verify(self, subject: Session, acted: Start) -> Seen:
        seen = super().verify(subject, acted)
        self.machine.update()
        self.machine.ledger.note_as_wanted(subject.id or "")
        return seen

    def went_wrong(self, subject: Session, outcome: Outcome) -> None:
        """Resume is then to bring back the flags too."""
        if subject.key in self._ended:
            record = self._plans[subject.key].plan.record._replace(former=None)
            self.machine.ledger.note_failed_restart(record, outcome.message)

    def _comeback_of(self, record: Record, process: Process, seen: Observation) -> Comeback:
        return as_it_was(record)
