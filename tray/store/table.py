"""A table of the store as a dictionary: read again only when it changed, written only on change."""

import json
import sqlite3
import threading
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from tray.base import files
from tray.base.errors import StoreError, warn_once
from tray.store.database import SetAside, Store

T = TypeVar("T")
Changes = Mapping[str, T | None]  # None removes a row


class Table(Generic[T]):
    """While the store is out of order the rows live on in memory, and `error` says why."""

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
        self._decoded: dict[str, T] = {}
        self._unsaved: dict[str, T | None] = {}
        self._stamp: files.Stamp | None = None
        self._lock = threading.RLock()

    def read(self, *, strict: bool = False) -> Mapping[str, T]:
        with self._lock:
            stamp = self._store.stamp()
            if stamp != self._stamp or self.error:
                if self._stamp and (stamp is None or stamp[0] != self._stamp[0]):
                    self._unsaved = {**self._rows, **self._unsaved}  # set aside by another process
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
        """Apply what `change` returns. It is asked again, of the latest rows, under the lock.

        With `strict`, a change that cannot be stored is not made, and raises StoreError.
        """
        with self._lock:
            changes = change(self.read(strict=strict))
            if not changes and not self._unsaved:
                return
            try:
                if self.error is None:
                    changes = self._write(change)
                    self._unsaved = {}
            except StoreError as error:
                self._failed(error, strict)
            if self.error:
                self._unsaved |= changes
            self._rows = _applied(self._rows, changes)

    def _write(self, change: Callable[[Mapping[str, T]], Changes[T]]) -> Changes[T]:
        with self._store.transaction() as database:
            self._load(database)
            changes = change(self._rows)
            for key, row in {**self._unsaved, **changes}.items():
                if row is None:
                    database.execute(f"DELETE FROM {self._name} WHERE key = ?", [key])
                else:
                    body = json.dumps(self._encode(row))
                    self._decoded[body] = row
                    database.execute(f"REPLACE INTO {self._name} VALUES (?, ?)", [key, body])
        return changes

    def _load(self, database: sqlite3.Connection) -> None:
        rows, decoded = {}, {}
        for key, body in database.execute(f"SELECT key, body FROM {self._name}"):
            try:
                known = self._decoded.get(body)
                rows[key] = decoded[body] = (
                    self._decode(json.loads(body)) if known is None else known
                )
            except (ValueError, TypeError, KeyError, AttributeError):
                warn_once(f"Skipped a damaged row of {self._name} in {self._store.path}")
        self._rows, self._decoded = _applied(rows, self._unsaved), decoded

    def _failed(self, error: StoreError, strict: bool) -> None:
        if isinstance(error, SetAside):
            self._unsaved = {**self._rows, **self._unsaved}
        self.error = str(error)
        if strict:
            raise error


def _applied(rows: Mapping[str, T], changes: Changes[T]) -> dict[str, T]:
    return {key: row for key, row in {**rows, **changes}.items() if row is not None}
