"""Scanning as soon as a file changes, and on the schedule for all that no file tells."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from tray.base.errors import reason
from tray.base.log import log, log_fault
from tray.model import Snapshot
from tray.scanning.file_events import FileEvents
from tray.scanning.machine import Machine
from tray.scanning.schedule import Schedule

STALE_SECONDS = 10
_GATHER_SECONDS = 0.01  # a file that is rewritten in place is emptied first
_LEAST_GAP_SECONDS = 0.2  # however often files change
_SECOND_LOOK_SECONDS = 0.7  # the screen and the transcript follow the session file


class Scanner:
    """Calls `on_scan` with each snapshot, from other threads."""

    def __init__(
        self,
        machine: Machine,
        schedule: Schedule,
        on_scan: Callable[[Snapshot], None],
        also_on: Sequence[Path] = (),
    ) -> None:
        self._machine, self._on_scan, self._also_on = machine, on_scan, also_on
        self._snapshot = Snapshot()
        self._lock = threading.Lock()
        self._began_at = float("-inf")
        self._is_scanning = self._is_wanted_again = self._file_has_changed = False
        self._events = FileEvents(self._on_file_event)
        self._job = schedule.every(self._period, self._begin)
        self.refresh()

    def refresh(self) -> None:
        """Scan now."""
        gap = self._began_at + _LEAST_GAP_SECONDS - time.monotonic()
        self._job.run_within(max(gap, _GATHER_SECONDS))

    def _on_file_event(self) -> None:
        self._file_has_changed = True
        self.refresh()

    def _period(self) -> float:
        config = self._machine.settings.config
        if self._events.sees_all:
            return config.tmux_interval
        return min(config.files_interval, config.tmux_interval)

    def _begin(self) -> None:
        """In a thread of its own, so that one which hangs stops neither the schedule nor Quit."""
        with self._lock:
            if not self._is_scanning:
                self._is_scanning, self._began_at = True, time.monotonic()
                threading.Thread(target=self._scan, daemon=True).start()
                return
            self._is_wanted_again = True
            if time.monotonic() - self._began_at > STALE_SECONDS:
                self._on_scan(self._stale("the scan does not finish"))

    def _scan(self) -> None:
        after_a_change, self._file_has_changed = self._file_has_changed, False
        try:
            snapshot = self._snapshot = self._machine.scan()
            self._machine.keyring.in_background()
            observations = (one.observation for one in snapshot.sessions if one.observation)
            self._machine.outages.ask_where_due(
                observations, self._machine.settings.config.probe_url
            )
        except Exception as error:
            log.debug("The scan failed", exc_info=True)
            snapshot = self._stale(f"the scan failed: {reason(error)}")
        try:
            with self._lock:
                self._on_scan(snapshot)
            if self._events.follow([*self._machine.files_to_follow(), *self._also_on]):
                # A file may have changed just before it was watched.
                self._is_wanted_again = self._file_has_changed = True
        finally:
            self._finish(after_a_change)

    def _finish(self, after_a_change: bool) -> None:
        with self._lock:
            is_wanted_again = self._is_wanted_again
            self._is_scanning = self._is_wanted_again = False
        if is_wanted_again:
            self.refresh()
        else:
            self._job.run_within(_SECOND_LOOK_SECONDS if after_a_change else self._period())

    def _stale(self, why: str) -> Snapshot:
        log_fault(f"Not up to date: {why}")
        sessions = tuple(replace(session, stale=True) for session in self._snapshot.sessions)
        return replace(self._snapshot, sessions=sessions, blind_spots=(why,))
