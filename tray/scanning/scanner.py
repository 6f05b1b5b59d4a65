"""Scanning as soon as a file changes, and on the schedule for all that no file tells.

The one scheduler. It keeps going through sleep, and when the clock is set.

Being woken by the kernel when a file changes.
"""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.memory import MemoryJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from tray.base.errors import reason
from tray.base.log import log, log_fault
from tray.model import Snapshot
from tray.scanning.machine import Machine

_CLOCK_STEP_SECONDS = 0.5


_OF_FOLDERS = (events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent)
# Not those of a file that is read, or each scan would wake the next.
_OF_FILES = (
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
)


STALE_SECONDS = 10
_GATHER_SECONDS = 0.01  # a file that is rewritten in place is emptied first
_LEAST_GAP_SECONDS = 0.2  # however often files change
_SECOND_LOOK_SECONDS = 0.7  # the screen and the transcript follow the session file


class Schedule:
    """Work runs in the scheduler's own thread, so it hands over anything that can block."""

    def __init__(self) -> None:
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._scheduler = BackgroundScheduler(
            timezone=UTC, executors={"default": DebugExecutor()}, jobstores={"default": _Jobs()}
        )

    def start(self) -> None:
        self._scheduler.start()

    def stop(self) -> None:
        self._scheduler.pause()

    def every(self, seconds: Callable[[], float], work: Callable[[], None]) -> "Job":
        trigger = _AfterAPause(seconds)
        job = self._scheduler.add_job(work, trigger, coalesce=True, misfire_grace_time=None)
        return Job(self._scheduler, job.id)


class Job:
    def __init__(self, scheduler: Any, job_id: str) -> None:
        self._scheduler, self._id, self._lock = scheduler, job_id, threading.Lock()

    def run_within(self, seconds: float) -> None:
        """Bring the next run forward, if it is later than that. Not from the work itself."""
        with self._lock:
            moment = datetime.now(UTC) + timedelta(seconds=seconds)
            if moment < self._scheduler.get_job(self._id).next_run_time:
                self._scheduler.modify_job(self._id, next_run_time=moment)


class _AfterAPause(BaseTrigger):  # type: ignore[misc]
    """Counts from now. An interval trigger would list every run missed during a long sleep."""

    def __init__(self, seconds: Callable[[], float]) -> None:
        self.seconds = seconds

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return now + timedelta(seconds=self.seconds())


class _Jobs(MemoryJobStore):  # type: ignore[misc]
    """Once the clock has been set back, each job is due. It would else wait for the old time."""

    _clock_offset = float("-inf")

    def get_due_jobs(self, now: datetime) -> Any:
        before, self._clock_offset = self._clock_offset, time.time() - time.monotonic()
        if self._clock_offset < before - _CLOCK_STEP_SECONDS:
            for job in self.get_all_jobs():
                job.modify(next_run_time=now)
        return super().get_due_jobs(now)


class _Folder(NamedTuple):
    path: str
    inode: int
    holds_the_files: bool  # or else it is only on the way to a folder that is not there yet


class FileEvents(events.FileSystemEventHandler):
    """Calls `on_change`, from a thread of the library's."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.sees_all = True
        self._on_change = on_change
        self._observer = Observer()
        self._wanted: frozenset[str] = frozenset()
        self._watches: dict[_Folder, ObservedWatch] = {}
        self._deleted: set[str] = set()
        self._observer.start()

    def follow(self, paths: Iterable[Path]) -> bool:
        """Follow these files, and the files in these folders, whether or not they exist yet.

        To be called again after each change. True if one may have been missed until now.
        """
        self._wanted = frozenset(name for path in paths for name in _real_names(path))
        folders, deleted, self._deleted = _folders_for(self._wanted), self._deleted, set()
        for folder in list(self._watches):
            if folder not in folders or folder.path in deleted:  # a new one can have its inode
                with contextlib.suppress(KeyError, OSError):
                    self._observer.unschedule(self._watches.pop(folder))
        added = [self._watch(folder) for folder in folders - self._watches.keys()]
        self.sees_all = all(added)
        return any(added)

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        if isinstance(event, events.DirDeletedEvent) and self._concerns_us(paths[0]):
            self._deleted.add(paths[0])
        if any(map(self._concerns_us, paths)):
            self._on_change()

    def _concerns_us(self, path: str) -> bool:
        is_on_the_way = any(wanted.startswith(path + "/") for wanted in self._wanted)
        return is_on_the_way or path in self._wanted or os.path.dirname(path) in self._wanted

    def _watch(self, folder: _Folder) -> bool:
        kinds: list[type[events.FileSystemEvent]] = [*_OF_FOLDERS]
        kinds += _OF_FILES if folder.holds_the_files else ()
        try:
            self._watches[folder] = self._observer.schedule(self, folder.path, event_filter=kinds)
        except OSError as error:
            log_fault(f"{folder.path} cannot be watched, and is polled: {reason(error)}")
            return False
        return True


def _real_names(path: Path) -> set[str]:
    """A link can be replaced, and so can what it leads to."""
    return {os.path.realpath(path), os.path.join(os.path.realpath(path.parent), path.name)}


def _folders_for(wanted: Iterable[str]) -> set[_Folder]:
    found: dict[str, _Folder] = {}
    for name in wanted:
        nearest = name
        while not os.path.isdir(nearest) or os.path.islink(nearest):
            nearest = os.path.dirname(nearest)
        holds_the_files = nearest in (name, os.path.dirname(name))
        with contextlib.suppress(OSError):
            if holds_the_files or nearest not in found:
                found[nearest] = _Folder(nearest, os.stat(nearest).st_ino, holds_the_files)
    return set(found.values())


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
            snapshot = self._snapshot = self._machine.take_snapshot()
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
        return replace(self._snapshot, sessions=sessions, blind_spots=(why,), is_offline=False)
