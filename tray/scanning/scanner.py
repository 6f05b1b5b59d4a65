"""This module decides when to scan: as soon as a file changes, and otherwise at intervals.

`Schedule` is the program's one scheduler, which keeps going through sleep and changes of the clock.
`FileEvents` is woken by the kernel when a file changes. `Scanner`, at the end, combines the two.
"""

import contextlib
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from enum import IntEnum, auto
from pathlib import Path
from typing import Any, NamedTuple

from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.memory import MemoryJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from tray.base.errors import describe_error
from tray.base.log import log, log_fault
from tray.claude.session_files import Status, status_of
from tray.model import Colour, CostKind, RebootCost, Snapshot, Turn
from tray.scanning.machine import Machine, Scope
from tray.scanning.read_session import SETTLE_SECONDS

STALE_SECONDS = 10  # a scan that takes longer than this makes the sessions stale
_SCAN_DELAY_SECONDS = 0.01  # so that a file being rewritten in place is not read while it is empty
_MIN_GAP_SECONDS = 0.2  # between the scans that changes lead to, however often files change
_FOLLOW_UP_SECONDS = SETTLE_SECONDS + 0.1  # then a session that has changed is read once more
# When a terminal ends, some of its sessions exit later than others, and an exit changes no file.
_AFTER_A_LOSS_SECONDS = 5  # for so long, scans follow each other closely
_GAP_AFTER_A_LOSS_SECONDS = 1
_CLOCK_STEP_SECONDS = 0.5  # a clock that loses more than this has been set back

_FOLDER_EVENTS = (events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent)
# The events for reading a file are left out, or each scan would start the next.
_FILE_EVENTS = (
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
)


class Schedule:
    """Runs repeating jobs, all in one thread, so each must hand anything slow to another thread."""

    def __init__(self) -> None:
        self.is_stopped = False
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},  # runs all work in the scheduler's thread
            jobstores={"default": _ClockChangeJobStore()},
        )

    def start(self) -> None:
        """Start the thread that runs the repeating jobs, and return at once."""
        self._scheduler.start()

    def stop(self) -> None:
        """Start no more runs. This does not wait for one that is under way, or end the thread."""
        self.is_stopped = True
        self._scheduler.pause()

    def every(self, seconds: Callable[[], float], work: Callable[[], None]) -> "Job":
        """Add a repeating job that calls `work` after each pause, and return it.

        `seconds` is called for the length of each pause, including the one before the first run.
        """
        trigger = _PauseTrigger(seconds)
        job = self._scheduler.add_job(work, trigger, coalesce=True, misfire_grace_time=None)
        return Job(self._scheduler, job.id)


class Job:
    """A repeating job of the `Schedule`."""

    def __init__(self, scheduler: Any, job_id: str) -> None:
        self._scheduler = scheduler
        self._id = job_id
        self._lock = threading.Lock()

    def run_within(self, seconds: float) -> None:
        """Bring the next run forward to at most `seconds` from now. It is never put off.

        Do not call this from the `work` of the repeating job itself.
        """
        with self._lock:
            moment = datetime.now(UTC) + timedelta(seconds=seconds)
            if moment < self._scheduler.get_job(self._id).next_run_time:
                self._scheduler.modify_job(self._id, next_run_time=moment)


class _PauseTrigger(BaseTrigger):  # type: ignore[misc]
    """A trigger that counts each pause from the present.

    APScheduler's interval trigger would list every run that was missed during a long sleep.
    """

    def __init__(self, seconds: Callable[[], float]) -> None:
        self.seconds = seconds

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        """Return `now` plus one pause, whenever the previous run was."""
        return now + timedelta(seconds=self.seconds())


class _ClockChangeJobStore(MemoryJobStore):  # type: ignore[misc]
    """A store of repeating jobs that makes them all due when the clock is set back.

    Otherwise each would wait until the clock reached its old time again.
    """

    _clock_offset = float("-inf")  # the wall clock minus the monotonic clock, at the last check

    def get_due_jobs(self, now: datetime) -> Any:
        """Make every repeating job due if the clock has been set back, and return the due ones."""
        old_offset = self._clock_offset
        self._clock_offset = time.time() - time.monotonic()
        if self._clock_offset < old_offset - _CLOCK_STEP_SECONDS:
            for job in self.get_all_jobs():
                job.modify(next_run_time=now)
        return super().get_due_jobs(now)


class _WatchedFolder(NamedTuple):
    """An existing folder that the kernel is asked to watch."""

    path: str
    inode: int
    holds_the_files: bool  # if False, it is only an ancestor of a folder that does not exist yet


class FileEvents(events.FileSystemEventHandler):
    """Calls `on_change`, from one of watchdog's threads, whenever a followed file changes.

    Its argument is the file's name if that was only written, and None if anything was created,
    moved or deleted.
    """

    def __init__(self, on_change: Callable[[str | None], None]) -> None:
        """Start watchdog's thread. Nothing is watched until `follow` is called."""
        self.watches_everything = True  # False if the kernel refused a watch
        self._on_change = on_change
        self._observer = Observer()
        self._followed_paths: frozenset[str] = frozenset()
        self._watches: dict[_WatchedFolder, ObservedWatch] = {}
        self._deleted_folders: set[str] = set()  # since the last call of `follow`
        self._observer.start()

    def follow(self, paths: Iterable[Path]) -> bool:
        """Watch just these files, and the files in these folders, whether or not they exist yet.

        Call this again after each change, since a folder can be watched only once it exists. Return
        True if a watch was added, in which case a change may have been missed until now. If the
        kernel refuses a watch, `watches_everything` becomes False.
        """
        self._followed_paths = frozenset(real for path in paths for real in _real_paths(path))
        folders = _folders_to_watch(self._followed_paths)
        deleted = self._deleted_folders
        self._deleted_folders = set()

        for folder in list(self._watches):
            # A folder that was deleted and made again can have the same inode as before.
            if folder not in folders or folder.path in deleted:
                with contextlib.suppress(KeyError, OSError):
                    self._observer.unschedule(self._watches.pop(folder))

        successes = [self._add_watch(folder) for folder in folders - self._watches.keys()]
        self.watches_everything = all(successes)
        return any(successes)

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        """Call `on_change` if watchdog's event concerns a followed path.

        A deleted folder is also noted, so that the next `follow` renews its watch.
        """
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        if isinstance(event, events.DirDeletedEvent) and self._is_relevant(paths[0]):
            self._deleted_folders.add(paths[0])
        if any(self._is_relevant(path) for path in paths):
            was_only_written = isinstance(event, events.FileModifiedEvent)
            self._on_change(os.path.basename(paths[0]) if was_only_written else None)

    def _is_relevant(self, path: str) -> bool:
        """Return True for a followed path, its ancestors and its direct children."""
        followed = self._followed_paths
        is_an_ancestor = any(other.startswith(path + "/") for other in followed)
        return is_an_ancestor or path in followed or os.path.dirname(path) in followed

    def _add_watch(self, folder: _WatchedFolder) -> bool:
        """Start watching the folder. If the kernel refuses, log that and return False."""
        kinds: list[type[events.FileSystemEvent]] = list(_FOLDER_EVENTS)
        if folder.holds_the_files:
            kinds += _FILE_EVENTS
        try:
            self._watches[folder] = self._observer.schedule(self, folder.path, event_filter=kinds)
        except OSError as error:
            log_fault(f"{folder.path} cannot be watched, and is polled: {describe_error(error)}")
            return False
        return True


def _real_paths(path: Path) -> set[str]:
    """Return the path with all symlinks resolved and, if it is itself a symlink, the link's too.

    Both must be followed, since either the link or its target can be replaced.
    """
    return {os.path.realpath(path), os.path.join(os.path.realpath(path.parent), path.name)}


def _folders_to_watch(paths: Iterable[str]) -> set[_WatchedFolder]:
    """Return the nearest existing folder for each path: the path itself, or an ancestor."""
    folders: dict[str, _WatchedFolder] = {}
    for path in paths:
        nearest = path
        while not os.path.isdir(nearest) or os.path.islink(nearest):
            nearest = os.path.dirname(nearest)
        holds_the_files = nearest in (path, os.path.dirname(path))
        if holds_the_files or nearest not in folders:
            with contextlib.suppress(OSError):
                folders[nearest] = _WatchedFolder(nearest, os.stat(nearest).st_ino, holds_the_files)
    return set(folders.values())


class _Kind(IntEnum):
    """The kinds of scan that can be asked for. Each reads all that those before it read."""

    CHANGES = auto()
    REGULAR = auto()
    THOROUGH = auto()


class Scanner:
    """Scans the machine again and again, and calls `on_scan` with each snapshot.

    `on_scan` is called from other threads. A change in `extra_files` also starts a scan.
    """

    def __init__(
        self,
        machine: Machine,
        schedule: Schedule,
        on_scan: Callable[[Snapshot], None],
        extra_files: Sequence[Path] = (),
    ) -> None:
        """Add the regular scans to `schedule`, which the caller starts, and begin the first."""
        self._machine = machine
        self._schedule = schedule
        self._on_scan = on_scan
        self._extra_files = extra_files
        self._snapshot = Snapshot()  # from the last scan that succeeded

        # Times are on the monotonic clock.
        self._condition = threading.Condition()  # guards the next five, and the calls of `on_scan`
        self._due_at: dict[_Kind, float] = {}  # the scans that have been asked for
        self._scan_began_at: float | None = None  # None between two scans
        self._file_has_changed = False  # since the last scan began
        self._written_files: set[str] = set()  # their names, since the last scan began
        self._next_reaction_at = 0.0  # the earliest time for another scan after a change

        self._file_events = FileEvents(self._on_file_event)
        self._job = schedule.every(self._scan_interval, self._on_interval)
        self.refresh()
        # In a thread of its own, so that a scan that hangs blocks neither the schedule nor Quit.
        threading.Thread(target=self._scan_until_stopped, daemon=True).start()

    def refresh(self) -> None:
        """Ask for a scan that reads everything again. This does not wait."""
        self._ask_for_scan(_Kind.THOROUGH, within=_SCAN_DELAY_SECONDS)

    def _on_interval(self) -> None:
        """Ask for a regular scan."""
        self._ask_for_scan(_Kind.REGULAR, within=0)
        self._report_a_hung_scan()

    def _on_file_event(self, written_file: str | None) -> None:
        """Ask for a scan, and note that a file has changed, so that a follow-up scan comes too."""
        kind = _Kind.CHANGES if written_file else _Kind.REGULAR
        with self._condition:
            self._file_has_changed = True
            if written_file:
                self._written_files.add(written_file)
            rest_of_gap = self._next_reaction_at - time.monotonic()
            self._ask_for_scan(kind, within=max(rest_of_gap, _SCAN_DELAY_SECONDS))
        self._report_a_hung_scan()

    def _ask_for_scan(self, kind: _Kind, *, within: float) -> None:
        """Have a scan of this kind begin within that many seconds, or after the running one."""
        due_at = time.monotonic() + within
        with self._condition:
            if due_at < self._due_at.get(kind, math.inf):
                self._due_at[kind] = due_at
                self._condition.notify()

    def _report_a_hung_scan(self) -> None:
        """If the running scan began `STALE_SECONDS` ago, pass on the last snapshot as stale."""
        with self._condition:
            began_at = self._scan_began_at
            if began_at is not None and time.monotonic() - began_at > STALE_SECONDS:
                self._on_scan(self._stale_snapshot("the check of your sessions is taking too long"))

    def _scan_interval(self) -> float:
        """Return the seconds between regular scans: the `tmux_interval` setting.

        If some files cannot be watched, it is `files_interval` where that is shorter.
        """
        config = self._machine.settings.config
        if self._file_events.watches_everything:
            return config.tmux_interval
        return min(config.files_interval, config.tmux_interval)

    def _scan_until_stopped(self) -> None:
        """Run each scan when it is due, until the schedule is stopped.

        A scan after a change gets a follow-up, since the screen and the transcript change later.
        A loss is followed by more scans, so that one offer has all the sessions that go together.
        """
        follow_up_at = 0.0
        last_loss_at = -math.inf
        while True:
            scope, is_after_a_change = self._wait_for_next_scan()
            began_at = time.monotonic()
            if self._schedule.is_stopped:
                with self._condition:
                    self._scan_began_at = None  # or this scan would later be reported as hung
                return
            before = self._snapshot
            try:
                self._run_scan(scope)
            except Exception as error:  # the scans must go on
                log_fault(f"A scan could not be passed on: {describe_error(error)}")

            if is_after_a_change and not _are_all_at_work(scope.changed_files, self._snapshot):
                follow_up_at = time.monotonic() + _FOLLOW_UP_SECONDS
            if began_at < follow_up_at:
                self._ask_for_scan(_Kind.CHANGES, within=follow_up_at - time.monotonic())

            if before.sessions and len(self._snapshot.lost) > len(before.lost):
                last_loss_at = began_at
            if began_at - last_loss_at < _AFTER_A_LOSS_SECONDS:
                self._ask_for_scan(_Kind.REGULAR, within=_GAP_AFTER_A_LOSS_SECONDS)

    def _wait_for_next_scan(self) -> tuple[Scope, bool]:
        """Wait until a scan is due. Return its scope, and whether a file's change has led to it."""
        with self._condition:
            self._scan_began_at = None
            while True:
                now = time.monotonic()
                due = [kind for kind, due_at in self._due_at.items() if due_at <= now]
                if due:
                    break
                self._condition.wait(min(self._due_at.values()) - now if self._due_at else None)

            for kind in due:
                del self._due_at[kind]
            self._scan_began_at = now
            is_after_a_change = self._file_has_changed
            if is_after_a_change:
                self._file_has_changed = False
                self._next_reaction_at = now + _MIN_GAP_SECONDS
            return self._take_scope(max(due)), is_after_a_change

    def _take_scope(self, kind: _Kind) -> Scope:
        """Return the scope for a scan of this kind, and forget the files that were written."""
        written_files = frozenset(self._written_files)
        self._written_files.clear()
        return Scope(
            is_thorough=kind is _Kind.THOROUGH,
            changed_files=written_files if kind is _Kind.CHANGES else None,
        )

    def _run_scan(self, scope: Scope) -> None:
        """Scan, pass the snapshot to `on_scan`, and update the file watches and the interval."""
        interval = self._scan_interval()
        snapshot, is_partial = self._take_snapshot(scope)
        with self._condition:
            self._on_scan(snapshot)
        if is_partial:
            return

        if self._file_events.follow([*self._machine.files_to_follow(), *self._extra_files]):
            # A file may have changed just before it was watched.
            self._on_file_event(written_file=None)
        if self._scan_interval() < interval:
            self._job.run_within(self._scan_interval())

    def _take_snapshot(self, scope: Scope) -> tuple[Snapshot, bool]:
        """Scan and save. Return the snapshot, and whether the scan was only a partial one.

        After a whole scan, start the keyring sync and any due probes. If anything fails, log it and
        return the last snapshot, marked as stale.
        """
        machine = self._machine
        try:
            snapshot = machine.take_snapshot(scope=scope, with_memory=True)
            self._snapshot = snapshot
            if machine.last_scan().is_partial:
                return snapshot, True
            machine.keyring.sync_in_background()
            observations = (
                session.observation for session in snapshot.sessions if session.observation
            )
            machine.outages.probe_due_routes(observations, machine.settings.config.probe_url)
        except Exception as error:
            log.debug("The scan failed", exc_info=True)
            return self._stale_snapshot(
                f"the check of your sessions failed: {describe_error(error)}"
            ), False
        return snapshot, False

    def _stale_snapshot(self, why: str) -> Snapshot:
        """Log `why`. Return the last snapshot, marked stale and with `why` as its blind spot."""
        log_fault(f"Not up to date: {why}")
        sessions = tuple(replace(session, stale=True) for session in self._snapshot.sessions)
        return replace(
            self._snapshot,
            sessions=sessions,
            blind_spots=(why,),
            offline_hosts=(),
            reboot_costs=(RebootCost(CostKind.UNKNOWN, why),),
        )


def _are_all_at_work(file_names: frozenset[str] | None, snapshot: Snapshot) -> bool:
    """Return True if each of these files is that of a healthy session that is working.

    Such a session needs no follow-up scan: its screen has only the spinner to add.
    """
    if not file_names:
        return False
    at_work = set()
    for session in snapshot.sessions:
        file = session.observation.file if session.observation else None
        if file is None or status_of(file) is not Status.BUSY:
            continue
        if session.turn is Turn.WORKING and session.colour is Colour.GREEN:
            at_work.add(f"{file.pid}.json")
    return file_names <= at_work
