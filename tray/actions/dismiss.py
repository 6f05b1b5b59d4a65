"""Taking sessions that were lost or have crashed off offer. They can still be resumed."""

from collections.abc import Sequence

from tray.actions.action import Action
from tray.base.errors import NothingToDo
from tray.ledger.states import OVER
from tray.model import Absent, Snapshot, Subject, targets


class Dismiss(Action[Subject, None]):
    name, label, done = "dismiss", "Dismiss", "dismissed"
    is_plain_to_see = True

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        return (
            bool(subject.loss) if isinstance(subject, Absent) else not targets.is_running(subject)
        )

    def everyone(self, now: Snapshot) -> Sequence[Subject]:
        return now.lost

    def find(self, target: str, now: Snapshot) -> Subject:
        return targets.resolve(target, now, targets.wanted_back(now))

    def act(self, subject: Subject) -> None:
        self.machine.ledger.note_dismissal(subject.id or "")

    def verify(self, subject: Subject, acted: None) -> str:
        record = self.machine.ledger.records().get(subject.id or "")
        if record and record.state not in OVER:
            raise NothingToDo("it has come back in the meantime")
        return self.done
