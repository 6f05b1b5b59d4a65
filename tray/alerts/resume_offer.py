"""Offering lost sessions once for each loss."""

from collections.abc import Iterable

from tray.alerts.episodes import GATHER_SECONDS
from tray.model import Absent, Snapshot
from tray.store.notes import Notes


def _loss(lost: Absent) -> str:
    return f"{lost.host}/{lost.id}/{lost.loss}"


class ResumeOffers:
    def __init__(self, notes: Notes, key: str) -> None:
        self.due_at: float | None = None
        self._notes, self._key = notes, key
        self._new: set[str] = set()
        self._raised: set[str] = set()  # and perhaps not yet delivered
        self._standing: set[str] = set()

    def due(self, snapshot: Snapshot, now: float) -> tuple[Absent, ...]:
        """The new losses, once no more are coming in: tmux takes a moment to die."""
        known = self._raised | self._notes.members(self._key) if snapshot.lost else set()
        new = {_loss(lost): lost for lost in snapshot.lost if _loss(lost) not in known}
        if new.keys() != self._new:
            self._new, self.due_at = set(new), now + GATHER_SECONDS if new else None
        if self.due_at is None or now < self.due_at:
            return ()
        self._raised |= self._new
        self._standing |= {key for key, lost in new.items() if not lost.held_back} or self._new
        self._new, self.due_at = set(), None
        return tuple(new.values())

    def made(self, losses: Iterable[Absent]) -> None:
        self._notes.add(self._key, map(_loss, losses))

    def has_lapsed(self, snapshot: Snapshot) -> bool:
        """True once, when nothing that its button was for is still lost."""
        if not self._standing or self._standing & set(map(_loss, snapshot.lost)):
            return False
        self._standing = set()
        return True
