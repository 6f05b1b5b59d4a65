"""Noticing a Claude Code that is too new for the rules to read."""

import re
from collections.abc import Iterator

from tray.alerts.messages import Message
from tray.base.text import plain
from tray.claude.markers import TESTED_VERSIONS
from tray.judge import facts
from tray.model import Colour, Observation, Snapshot
from tray.store.notes import Notes

PATIENCE_SECONDS = 8
_NOTE = "unreadable"


def version_key(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", version)[:3]))


def is_untested(version: str) -> bool:
    return version_key(version) > version_key(TESTED_VERSIONS[-1])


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
            if seen and seen.file and is_untested(version := seen.file.version or ""):
                if seen.screen and seen.screen.box:
                    self._readable.add(version)
                is_new_status = seen.file.status not in facts.KNOWN_STATUSES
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
    is_idle = seen.file is not None and seen.file.status in facts.IDLE
    is_on_screen = seen.process == "foreground" and not facts.is_in_background(seen)
    return is_idle and is_on_screen and seen.screen is not None
