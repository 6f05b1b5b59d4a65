"""A table of the store as a dictionary: read again only when it changed, written only on change.

The app's own small memories: offers made, sessions muted, notices given.
"""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from tray.base import files
from tray.base.errors import StoreError
from tray.store.database import Store

T = TypeVar("T")
Changes = Mapping[str, T | None]  # None removes a row
_MOST_TRIES = 20


_MOST_MEMBERS = 2000


class Table(Generic[T]):
    """Changes are worked out first, and stored if their rows are still as they were read.

    So no caller's code runs under the store's write lock. While the store is out of order the rows
    live on in memory and `error` says why; with `strict`, StoreError is raised instead.
    """

    def __init__(
        self,
        store: Store,
        name: str,
        decode: Callable[[Any], T],
        encode: Callable[[T], object] = lambda row: row,
    ) -> None:
        self.error: str | None = None
        self._store, self._name, self._decode, self._encode = store, name, decode, encode
        self._rows: dict[str, T] = {}
        self._unsaved: dict[str, T | None] = {}
        self._stamp: files.Stamp | None = None
        self._identity: object = None
        self._lock = threading.RLock()

    def read(self, *, strict: bool = False) -> Mapping[str, T]:
        with self._lock:
            stamp = self._store.stamp()
            if stamp != self._stamp or self.error:
                try:
                    with self._store.transaction(write=False) as database:
                        self._load(database)
                    self._stamp, self.error = stamp, None
                except StoreError as error:
                    self._failed(error, strict)
            return self._rows

    def update(
        self, change: Callable[[Mapping[str, T]], Changes[T]], *, strict: bool = False
    ) -> None:
        """Store what `change` returns. It is asked again if another writer came in between."""
        for _ in range(_MOST_TRIES):
            rows = self.read(strict=strict)
            if self.swap(rows, change(rows), strict=strict):
                return
        self._failed(StoreError("Other processes keep changing the store."), strict)

    def swap(self, before: Mapping[str, T], changes: Changes[T], *, strict: bool = False) -> bool:
        """Store all the changes, or none and False if one of their rows is not as `before`."""
        with self._lock:
            if not (changes or self._unsaved or self.error):
                return True
            try:
                if not self._write(before, changes):
                    return False
                self._unsaved, self.error = {}, None
            except StoreError as error:
                self._failed(error, strict)
                self._unsaved |= changes
            self._rows = applied(self._rows, changes)
            return True

    def save(self) -> None:
        """Store what lives only in memory."""
        self.swap(self.read(), {})

    def _write(self, before: Mapping[str, T], changes: Changes[T]) -> bool:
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
        return True

    def _load(self, database: sqlite3.Connection) -> None:
        rows = {}
        for key, body in database.execute(f"SELECT key, body FROM {self._name}"):
            try:
                rows[key] = self._decode(json.loads(body))
            except (ValueError, TypeError, KeyError, AttributeError):
                from tray.base.log import log_fault  # noqa: PLC0415 - the hook is spared logging

                log_fault(f"Skipped a damaged row of {self._name} in {self._store.path}")
        if (identity := self._store.identity(database)) != self._identity:
            # It was deleted, emptied or set aside. What only we still know goes into the new one.
            missing = {key: row for key, row in self._rows.items() if key not in rows}
            self._identity, self._unsaved = identity, missing | self._unsaved
        self._rows = applied(rows, self._unsaved)

    def _failed(self, error: StoreError, strict: bool) -> None:
        self.error = str(error)
        if strict:
            raise error


def applied(rows: Mapping[str, T], changes: Changes[T]) -> dict[str, T]:
    return {key: row for key, row in {**rows, **changes}.items() if row is not None}


class Notes:
    def __init__(self, store: Store) -> None:
        self._table: Table[Any] = Table(store, "notes", lambda body: body)

    def get(self, key: str) -> Any:
        return self._table.read().get(key)

    def put(self, key: str, value: object) -> None:
        self._table.update(lambda rows: {} if rows.get(key) == value else {key: value})

    def save(self) -> None:
        self._table.save()

    def keys_under(self, prefix: str) -> list[str]:
        return [key.removeprefix(prefix) for key in self._table.read() if key.startswith(prefix)]

    def members(self, key: str) -> frozenset[str]:
        return frozenset(self.get(key) or ())

    def add(self, key: str, members: Iterable[str]) -> None:
        new = list(members)
        self._table.update(
            lambda rows: {key: list(dict.fromkeys([*rows.get(key, ()), *new]))[-_MOST_MEMBERS:]}
        )

    def discard(self, key: str, member: str) -> None:
        self._table.update(lambda rows: {key: [m for m in rows.get(key, ()) if m != member]})
