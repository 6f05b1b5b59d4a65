"""Keeping the private values of every open session in the keyring, and those of no other."""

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

_FIRST_RETRY_SECONDS = 2
_LOCKED_RETRY_SECONDS = 120  # at most
_CHECK_SECONDS = 900  # whether a keyring has appeared, or the user has emptied it


class KeyringSync:
    """Writes to the keyring. It never prompts, and `in_background` never waits."""

    def __init__(self, ledger: Ledger, settings: Settings, clock: Clock) -> None:
        self._ledger, self._settings, self._clock = ledger, settings, clock
        self._thread: threading.Thread | None = None
        self._tried_for: set[tuple[str, str]] | None = None
        self._due_at, self._pause = 0.0, float(_FIRST_RETRY_SECONDS)

    def in_background(self) -> None:
        """Start a sync if the open sessions have changed, or if a retry or a check is due."""
        if self._thread and self._thread.is_alive():
            return
        is_on = self._settings.config.keyring
        wanted = {(record.id, launch.id) for record, launch in self._open_launches() if is_on}
        if wanted != self._tried_for or time.monotonic() >= self._due_at:
            self._tried_for = wanted
            self._thread = threading.Thread(target=self._sync_and_plan_the_next, daemon=True)
            self._thread.start()

    def now(self) -> None:
        """Sync, and wait for it. A keyring that cannot be used is left for the next time."""
        with contextlib.suppress(TrayError):
            self._sync()

    def delete_everything(self) -> None:
        """Delete our item, with a prompt if the keyring is locked. Raises KeyringError."""
        with contextlib.suppress(NoKeyring):
            keyring.update({}, keep=(), may_prompt=True)
        self._ledger.note_keyring(has=frozenset(), of=self._launch_ids(), moved=frozenset())

    @property
    def is_in_use(self) -> bool:
        return any(launch.in_keyring for _, launch in self._launches())

    def _sync_and_plan_the_next(self) -> None:
        try:
            self._sync()
            pause, self._pause = float(_CHECK_SECONDS), _FIRST_RETRY_SECONDS
        except TrayError as error:
            # Just after a login, the keyring may be a moment behind the tray.
            longest = _CHECK_SECONDS if isinstance(error, NoKeyring) else _LOCKED_RETRY_SECONDS
            pause = self._pause = min(self._pause * 2, longest)
        self._due_at = time.monotonic() + pause

    def _sync(self) -> None:
        if not (self._wanted() or self.is_in_use):
            return
        keyring.check_it_is_unlocked()
        with locks.lock("keyring", 2 * keyring.ANSWER_SECONDS, "the keyring is in use"):
            wanted, known = self._wanted(), self._launch_ids()
            if self._ledger.error:  # what cannot be read just now must not be deleted
                raise KeyringError(self._ledger.error)
            add = {
                launch.id: values
                for record, launch in self._launches()
                if launch.id in wanted and (values := self._values_of(record, launch))
            }
            if add or self.is_in_use:
                entries = keyring.update(add, keep=wanted)
                self._ledger.note_keyring(has=frozenset(entries), of=known, moved=frozenset(add))

    def _wanted(self) -> frozenset[str]:
        """Return the ids of the launches that the keyring should have."""
        if not self._settings.config.keyring:
            return frozenset()
        is_open = self._open_launches()
        ids = {launch.id for _, launch in is_open}
        ids |= {record.attempts.earlier_launch for record, _ in is_open}
        return frozenset(ids - {""})

    def _open_launches(self) -> list[tuple[Record, Launch]]:
        return [(record, one) for record, one in self._launches() if not is_closed_for_good(record)]

    def _launch_ids(self) -> frozenset[str]:
        return frozenset(launch.id for _, launch in self._launches())

    def _launches(self) -> Iterator[tuple[Record, Launch]]:
        """Yield those of other machines too, which may share the keyring as they do the store."""
        for record in {**self._ledger.of_other_machines(), **self._ledger.records()}.values():
            yield record, record.launch
            if record.former:
                yield record, record.former.launch

    def _values_of(self, record: Record, launch: Launch) -> PrivateValues:
        """Return the private values that can be had without the keyring."""
        if launch is record.launch and (running := as_it_runs(record, self._clock)):
            return private_values_in(running, launch)
        in_clear: PrivateValues = json.loads(launch.stored_in_clear or "{}")
        return in_clear


def as_it_runs(record: Record, clock: Clock) -> Launch | None:
    """Return the whole launch from the record's process, or None if that no longer runs."""
    process = processes.by_key(record.run.process) if record.run.boot == clock.boot else None
    if process is None or record.job:
        return None
    launch = new_record.launch_of(
        process,
        flags.invocation_of(processes.argv(process.pid)),
        home=Path(record.home),
        server=record.place.server,
        salt=record.launch.salt,
    )
    # If it ended as it was read, the launch may be partial.
    return launch if new_record.is_alive(record, clock) and launch.has_every_variable else None


class KeyringReader:
    """Reads the keyring for one run of Resume: at most once, since that can prompt."""

    def __init__(self, cancel: Cancel) -> None:
        self.problem: KeyringError | None = None  # why it could not be read
        self._cancel = cancel
        self._entries: Mapping[str, PrivateValues] | None = None
        self._lock = threading.Lock()

    def whole(self, launch: Launch) -> Launch:
        """Return the launch with every private value that can be had."""
        return revealed(launch, self._read().get(launch.id, {}) if launch.in_keyring else {})

    def _read(self) -> Mapping[str, PrivateValues]:
        with self._lock:
            if self._entries is None:
                try:
                    self._entries = keyring.read(self._cancel)
                except KeyringError as error:
                    self._entries, self.problem = {}, error
            return self._entries
