"""Noticing a Claude Code that is too new for the rules to read."""

from collections.abc import Iterator

from tray.alerts.messages import Message
from tray.base.text import plain
from tray.claude import versions
from tray.claude.statuses import Status, is_in_background, status_of
from tray.model import Colour, Observation, Snapshot
from tray.store.notes import Notes

PATIENCE_SECONDS = 8
_NOTE = "unreadable"


class NewRelease:
    def __init__(self, notes: Notes) -> None:
        self.due_at: float | None = None
        self._notes = notes
        self._since: dict[str, float] = {}
        self._readable: set[str] = set()

    def notices(self, snapshot: Snapshot, now: float) -> Iterator[Message]:
        """One for each version. An editor hides the box too, so seeing it once clears that."""
        unread = {}
        for session in snapshot.sessions:
            seen = session.observation
            if (
                seen
                and seen.file
                and versions.is_newer_than_tested(version := seen.file.version or "")
            ):
                if seen.screen and seen.screen.box:
                    self._readable.add(version)
                is_new_status = status_of(seen.file) is Status.NEW
                if is_new_status or (version not in self._readable and _lacks_its_box(seen)):
                    unread[version] = session
        told = self._notes.members(_NOTE) if unread else ()
        self._since = {v: self._since.get(v, now) for v in unread if v not in told}
        self.due_at = min((at + PATIENCE_SECONDS for at in self._since.values()), default=None)
        for version in [v for v, at in self._since.items() if now - at >= PATIENCE_SECONDS]:
            self._notes.add(_NOTE, [version])
            session = unread[version]
            yield Message(
                f"claude-tray cannot read Claude Code {plain(version, 30)}",
                f"Nothing is typed into {session.label} while that lasts. For a bug report, run: "
                f"claude-tray explain {(session.id or '')[:8]} --save capture.json",
                Colour.GREY,
            )


def _lacks_its_box(seen: Observation) -> bool:
    is_idle = status_of(seen.file) is Status.IDLE
    is_on_screen = seen.process == "foreground" and not is_in_background(seen.file)
    return is_idle and is_on_screen and seen.screen is not None
