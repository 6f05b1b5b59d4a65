"""This module presents a table of the store as a dictionary.

A `Table` is read again only when the store has changed, and written only when a row changes.
`Notes` is the table for small facts, such as which offers were made and which sessions are muted.
"""

import json
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, Protocol, TypeVar

from tray.base import files
from tray.base.errors import StoreError
from tray.store.database import Connection, Store

T = TypeVar("T")
Changes = Mapping[str, T | None]  # new rows by their keys; None deletes a row
_MAX_UPDATE_TRIES = 20
_MAX_NOTE_MEMBERS = 2000


class Table(Generic[T]):
    """A cached table of the store, whose rows are JSON values under string keys.

    Writes are optimistic: the caller works out its changes first, and they are stored only if their
    rows are still as it read them. So no caller's code runs under the store's write lock.

    While the store cannot be used, the rows live on in memory and `error` says why. A method that
    is called with strict=True raises StoreError instead.
    """

    def __init__(
        self,
        store: Store,
        name: str,
        decode: Callable[[Any], T],
        encode: Callable[[T], object] = lambda row: row,
    ) -> None:
        """Open a table. `decode` makes a row from parsed JSON, and `encode` does the reverse."""
        self.error: str | None = None
        self._store = store
        self._name = name
        self._decode = decode
        self._encode = encode
        self._rows: dict[str, T] = {}  # the stored rows, with the unsaved changes applied
        self._unsaved: dict[str, T | None] = {}  # changes that the store does not have yet
        self._decoded: dict[str, tuple[str, T]] = {}  # each stored row's JSON text, and its value
        self._store_stamp: files.Stamp | None = None  # as of the last read
        self._loaded_version: object = None  # of the table, as of the last load or write
        self._store_identity: object = None
        self._lock = threading.RLock()

    def read(self, *, strict: bool = False) -> Mapping[str, T]:
        """Return all rows, loading them again if the store has changed or had an error.

        If the store cannot be read, set `error`, and return the rows last known or with `strict`
        raise StoreError. Damaged rows are logged and left out.
        """
        with self._lock:
            stamp = self._store.stamp()
            if stamp != self._store_stamp or self.error:
                try:
                    with self._store.transaction(write=False) as database:
                        self._load(database)
                    self._store_stamp = stamp
                    self.error = None
                except StoreError as error:
                    self._note_error(error, strict=strict)
            return self._rows

    def update(
        self, change: Callable[[Mapping[str, T]], Changes[T]], *, strict: bool = False
    ) -> None:
        """Call `change` with the current rows, and store the changes that it returns.

        If another writer changes those rows in between, `change` is called again. After 20 tries
        the changes are dropped and `error` is set, or with `strict` StoreError is raised.
        """
        for _ in range(_MAX_UPDATE_TRIES):
            rows = self.read(strict=strict)
            if self.compare_and_swap(rows, change(rows), strict=strict):
                return
        self._note_error(StoreError("Other processes keep changing the store."), strict=strict)

    def compare_and_swap(
        self, before: Mapping[str, T], changes: Changes[T], *, strict: bool = False
    ) -> bool:
        """Store all the changes and return True, provided that their rows are still as in `before`.

        Otherwise store none and return False. Earlier unsaved changes are stored with them. If the
        store cannot be used, the changes are kept in memory and the result is True, or with
        `strict` StoreError is raised.
        """
        with self._lock:
            if not (changes or self._unsaved or self.error):
                return True
            try:
                if not self._write_if_unchanged(before, changes):
                    return False
                self._unsaved = {}
                self.error = None
            except StoreError as error:
                self._note_error(error, strict=strict)
                self._unsaved |= changes
            self._rows = with_changes(self._rows, changes)
            return True

    def save(self) -> None:
        """Try to store the changes that so far live only in memory."""
        self.compare_and_swap(self.read(), {})

    def _write_if_unchanged(self, before: Mapping[str, T], changes: Changes[T]) -> bool:
        """Reload the rows, write these and all unsaved changes, and return True. Raises StoreError.

        Returns False, with nothing written, if a row that is to change differs from `before`.
        """
        with self._store.transaction() as database:
            self._load(database)
            if any(self._rows.get(key) != before.get(key) for key in changes):
                return False
            for key, row in {**self._unsaved, **changes}.items():
                if row is None:
                    database.execute(f"DELETE FROM {self._name} WHERE key = ?", [key])
                else:
                    body = json.dumps(self._encode(row))
                    database.execute(f"REPLACE INTO {self._name} VALUES (?, ?)", [key, body])
            database.note_write(self._name)
            version = database.version(self._name)
        self._loaded_version = version  # the caller puts the same changes into the cached rows
        return True

    def _load(self, database: Connection) -> None:
        """Replace the cached rows with the stored ones, and apply the unsaved changes to them.

        Nothing is read if the table has not changed. If the store has been created anew, the cached
        rows that it lacks are kept as unsaved changes.
        """
        version = database.version(self._name)
        if version == self._loaded_version:
            return
        self._decoded = self._decode_rows(database)
        rows = {key: row for key, (_, row) in self._decoded.items()}

        identity = self._store.identity(database)
        if identity != self._store_identity:
            # The store was deleted, emptied or set aside. The cached rows that the new store lacks
            # become unsaved changes, so that the next write restores them.
            missing = {key: row for key, row in self._rows.items() if key not in rows}
            self._store_identity = identity
            self._unsaved = missing | self._unsaved
        self._rows = with_changes(rows, self._unsaved)
        self._loaded_version = version

    def _decode_rows(self, database: Connection) -> dict[str, tuple[str, T]]:
        """Return the JSON text and the value of each stored row. A damaged row is only logged.

        A row whose text is unchanged stays the same object, which is quick to compare.
        """
        decoded = {}
        for key, body in database.execute(f"SELECT key, body FROM {self._name}"):
            known = self._decoded.get(key)
            if known and known[0] == body:
                decoded[key] = known
                continue
            try:
                decoded[key] = (body, self._decode(json.loads(body)))
            except (ValueError, TypeError, KeyError, AttributeError):
                from tray.base.log import log_fault  # noqa: PLC0415 - logging would slow the hook

                log_fault(f"Skipped a damaged row of {self._name} in {self._store.path}")
        return decoded

    def _note_error(self, error: StoreError, *, strict: bool) -> None:
        """Keep an error's message in `self.error`, and raise the error if `strict`."""
        self.error = str(error)
        if strict:
            raise error


def with_changes(rows: Mapping[str, T], changes: Changes[T]) -> dict[str, T]:
    """Return a copy of the rows with the changes made."""
    changed = dict(rows)
    for key, row in changes.items():
        if row is None:
            changed.pop(key, None)
        else:
            changed[key] = row
    return changed


class NoteStore(Protocol):
    """The store's `Notes`, or the running tray's copy of them, which never blocks."""

    def get(self, name: str, /) -> Any:
        """Return a note's value, or None if the note is not set."""

    def put(self, name: str, value: object, /) -> None:
        """Set a note's value. None clears the note."""

    def members(self, name: str, /) -> frozenset[str]:
        """Return the strings in a note, or an empty set if the note is not set."""

    def add(self, name: str, members: Iterable[str], /) -> None:
        """Add strings to a note that holds a set of them."""

    def discard(self, name: str, member: str, /) -> None:
        """Remove a string from a note, if it is there."""


class Notes:
    """Small JSON values in the store, each under a name (`key`).

    If the store fails, a change is kept in memory, and only `require_saved` raises. `members`,
    `add` and `discard` treat a note as a set of strings.
    """

    def __init__(self, store: Store) -> None:
        self._table: Table[Any] = Table(store, "notes", decode=lambda body: body)

    def get(self, key: str) -> Any:
        """Return a note's value, or None if there is no such note."""
        return self._table.read().get(key)

    def put(self, key: str, value: object) -> None:
        """Set a note's value. None deletes the note."""

        def set_value(rows: Mapping[str, Any]) -> Changes[Any]:
            return {} if rows.get(key) == value else {key: value}

        self._table.update(set_value)

    def save(self) -> None:
        """Try to store the notes that so far live only in memory."""
        self._table.save()

    def require_saved(self) -> None:
        """Raise StoreError if a change lives only in memory, and still cannot be stored."""
        self._table.compare_and_swap(self._table.read(strict=True), {}, strict=True)

    def names_under(self, prefix: str) -> list[str]:
        """Return the names of the notes that begin with a prefix, without that prefix."""
        return [name.removeprefix(prefix) for name in self._table.read() if name.startswith(prefix)]

    def members(self, key: str) -> frozenset[str]:
        """Return the strings in a note, or an empty set if there is no such note."""
        return frozenset(self.get(key) or ())

    def add(self, key: str, members: Iterable[str]) -> None:
        """Add strings to a note, creating it if need be. Only the newest 2000 strings are kept."""
        new_members = list(members)  # an iterator would be empty if the update is tried again

        def add_members(rows: Mapping[str, Any]) -> Changes[Any]:
            without_repeats = list(dict.fromkeys([*rows.get(key, ()), *new_members]))
            return {key: without_repeats[-_MAX_NOTE_MEMBERS:]}

        self._table.update(add_members)

    def discard(self, key: str, member: str) -> None:
        """Remove a string from a note, if it is there."""

        def remove_member(rows: Mapping[str, Any]) -> Changes[Any]:
            return {key: [other for other in rows.get(key, ()) if other != member]}

        self._table.update(remove_member)
