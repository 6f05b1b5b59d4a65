"""Snoozes and mutes, which outlast the tray."""

import time

from tray.store.notes import Notes


class Quiet:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes

    @property
    def snoozed_for(self) -> float:
        """Seconds to go. A clock that steps back ends a snooze rather than stretching it."""
        began, seconds = self._notes.get("snooze") or (0, 0)
        elapsed = time.time() - began
        return float(seconds - elapsed) if -1 < elapsed < seconds else 0

    @property
    def muted(self) -> frozenset[str]:
        return self._notes.members("muted")

    def snooze(self, seconds: float) -> None:
        self._notes.put("snooze", [time.time(), seconds] if seconds else None)

    def mute(self, session_id: str, *, on: bool) -> None:
        if on:
            self._notes.add("muted", [session_id])
        else:
            self._notes.discard("muted", session_id)
