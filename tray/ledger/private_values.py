"""This module keeps the private values of the open sessions, and of no others, in the keyring.

A session is open until it is closed for good, so that includes a lost, crashed or parked one.
`KeyringSync` writes the values, and `KeyringReader` fetches them for a resume.
"""

import contextlib
import json
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from tray.base import keyring, locks, processes
from tray.base.errors import TrayError
from tray.base.keyring import KeyringError, NoKeyring
from tray.base.this_computer import Clock
from tray.base.waiting import Cancel
from tray.claude import flags
from tray.config import Settings
from tray.ledger import new_record
from tray.ledger.launch import Launch, PrivateValues, private_values_in, revealed
from tray.ledger.ledger import Ledger
from tray.ledger.record import Record
from tray.ledger.states import is_closed_for_good

_BASE_RETRY_SECONDS = 2.0  # doubled after each failed sync
_MAX_RETRY_SECONDS = 120.0  # for a keyring that is locked or does not answer
_RECHECK_SECONDS = 900.0  # how often to check if a keyring has appeared, or has been emptied


class KeyringSync:
    """Keeps the keyring in step with the ledger. A sync never prompts the user."""

    def __init__(self, ledger: Ledger, settings: Settings, clock: Clock) -> None:
        self._ledger = ledger
        self._settings = settings
        self._clock = clock
        self._thread: threading.Thread | None = None
        # The record id and launch id of each open launch, when the last background sync began.
        self._last_attempted: set[tuple[str, str]] | None = None
        self._next_sync_at = 0.0  # by the monotonic clock
        self._retry_seconds = _BASE_RETRY_SECONDS

    @property
    def is_in_use(self) -> bool:
        """True if any record says that its private values are in the keyring."""
        return any(launch.in_keyring for _, launch in self._all_launches())

    def sync_in_background(self) -> None:
        """Start a sync in a thread if the open sessions have changed, or a retry or check is due.

        This never waits for the keyring.
        """
        if self._thread and self._thread.is_alive():
            return
        wanted = set()
        if self._settings.config.keyring:
            wanted = {(record.id, launch.id) for record, launch in self._open_launches()}
        if wanted != self._last_attempted or time.monotonic() >= self._next_sync_at:
            self._last_attempted = wanted
            self._thread = threading.Thread(target=self._sync_and_schedule_next, daemon=True)
            self._thread.start()

    def sync_now(self) -> None:
        """Write the open sessions' private values to the keyring, delete all others, and wait.

        If the keyring or the ledger cannot be used, this gives up silently.
        """
        with contextlib.suppress(TrayError):
            self._sync()

    def delete_everything(self) -> None:
        """Delete claude-tray's item from the keyring, and mark every record as not in the keyring.

        The user is prompted if the keyring is locked. Raises KeyringError if there is a keyring and
        the deletion fails.
        """
        with contextlib.suppress(NoKeyring):
            keyring.update({}, keep=(), may_prompt=True)
        self._ledger.note_keyring_contents(checked=self._all_launch_ids(), present=(), added=())

    def _sync_and_schedule_next(self) -> None:
        """Sync, and set the time of the next sync: a routine check, or a retry after a failure."""
        try:
            self._sync()
        except TrayError as error:
            # Even a missing keyring is retried soon at first: at login it may start after the tray.
            longest = _RECHECK_SECONDS if isinstance(error, NoKeyring) else _MAX_RETRY_SECONDS
            self._retry_seconds = min(self._retry_seconds * 2, longest)
            self._next_sync_at = time.monotonic() + self._retry_seconds
        else:
            self._retry_seconds = _BASE_RETRY_SECONDS
            self._next_sync_at = time.monotonic() + _RECHECK_SECONDS

    def _sync(self) -> None:
        """Write the open sessions' private values to the keyring, and delete all the others.

        The records are then marked with what the keyring has, and lose their own copies of it.
        Raises TrayError if the keyring is missing, locked or busy, or the ledger cannot be read.
        """
        if not (self._wanted_launch_ids() or self.is_in_use):
            return
        keyring.require_unlocked()
        with locks.lock("keyring", 2 * keyring.ANSWER_SECONDS, "the keyring is in use"):
            wanted_ids = self._wanted_launch_ids()
            known_ids = self._all_launch_ids()
            if self._ledger.error:  # the values of records that cannot be read must not be deleted
                raise KeyringError(self._ledger.error)

            to_add = {}
            for record, launch in self._all_launches():
                if launch.id in wanted_ids and (values := self._available_values(record, launch)):
                    to_add[launch.id] = values
            if to_add or self.is_in_use:
                entries = keyring.update(to_add, keep=wanted_ids)
                self._ledger.note_keyring_contents(
                    checked=known_ids, present=frozenset(entries), added=frozenset(to_add)
                )

    def _wanted_launch_ids(self) -> frozenset[str]:
        """Return the ids of the launches that the keyring should have; none if the setting is off.

        Those are the open sessions' launches, and each launch to go back to if a start fails.
        """
        if not self._settings.config.keyring:
            return frozenset()
        launch_ids = set()
        for record, launch in self._open_launches():
            launch_ids.add(launch.id)
            launch_ids.add(record.attempts.earlier_launch)
        launch_ids.discard("")
        return frozenset(launch_ids)

    def _open_launches(self) -> list[tuple[Record, Launch]]:
        """Return each launch of a session that is not closed for good, with its record."""
        return [
            (record, launch)
            for record, launch in self._all_launches()
            if not is_closed_for_good(record)
        ]

    def _all_launch_ids(self) -> frozenset[str]:
        return frozenset(launch.id for _, launch in self._all_launches())

    def _all_launches(self) -> Iterator[tuple[Record, Launch]]:
        """Yield each record with its launch, and again with its former launch if it has one.

        Other machines' records count too, since those may share the keyring as they do the store.
        """
        records = {**self._ledger.records_of_other_machines(), **self._ledger.records()}
        for record in records.values():
            yield record, record.launch
            if record.former:
                yield record, record.former.launch

    def _available_values(self, record: Record, launch: Launch) -> PrivateValues:
        """Return the launch's private values from its running process, or else from the store.

        The result is empty if neither has any. The keyring is not read.
        """
        if launch is record.launch and (unredacted := read_running_launch(record, self._clock)):
            return private_values_in(unredacted, launch)
        in_clear: PrivateValues = json.loads(launch.stored_in_clear or "{}")
        return in_clear


def read_running_launch(record: Record, clock: Clock) -> Launch | None:
    """Read the launch, with its private values, from the record's running process.

    Returns None if the process has ended, is a background session, or hides its variables.
    """
    process = processes.by_key(record.run.process) if record.run.boot == clock.boot else None
    if process is None or record.job:
        return None
    launch = new_record.read_launch(
        process,
        flags.invocation_of(processes.argv(process.pid)),
        home=Path(record.home),
        server=record.place.server,
        salt=record.launch.salt,
    )
    # The proof of this can be gone by now, as when a shim has been written again.
    launch = launch._replace(program_chosen=record.launch.program_chosen)
    # If the process ended while it was being read, the launch may be incomplete.
    is_complete = new_record.is_alive(record, clock) and launch.has_every_variable
    return launch if is_complete else None


class KeyringReader:
    """Reads the keyring for one run of Resume, and at most once, since reading can prompt."""

    def __init__(self, cancel: Cancel) -> None:
        self.problem: KeyringError | None = None  # why the keyring could not be read
        self._cancel = cancel
        self._entries: Mapping[str, PrivateValues] | None = None
        self._lock = threading.Lock()

    def with_private_values(self, launch: Launch) -> Launch:
        """Return the launch with every private value that can be fetched. Never store the result.

        The first call that needs the keyring reads it, and may wait for the user to unlock it. If
        that fails, `problem` is set and the keyring's values stay redacted.
        """
        from_keyring = self._read_once().get(launch.id, {}) if launch.in_keyring else {}
        return revealed(launch, from_keyring)

    def _read_once(self) -> Mapping[str, PrivateValues]:
        """Return the keyring's entries by launch id. Only the first call reads, and may prompt.

        If the read fails, set `problem`, and return no entries from then on.
        """
        with self._lock:
            if self._entries is None:
                try:
                    self._entries = keyring.read(self._cancel)
                except KeyringError as error:
                    self._entries = {}
                    self.problem = error
            return self._entries
