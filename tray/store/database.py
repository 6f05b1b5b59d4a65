"""Opening the store: its format, and what happens when it is damaged, full or too new."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from tray.base import files, paths
from tray.base.errors import StoreError, reason

FORMAT = 1
WAS_DAMAGED = "The store was damaged."
_SCHEMA = (
    *(
        f"CREATE TABLE {table} (key TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID"
        for table in ("memory", "attempts", "ledger", "notes")
    ),
    "CREATE TABLE log (number INTEGER PRIMARY KEY, process TEXT NOT NULL, body TEXT NOT NULL)",
    f"PRAGMA user_version = {FORMAT}",
)


class SetAside(StoreError):
    """The store was damaged, and the next transaction begins a new one."""


class Store:
    """Each transaction has a connection of its own, so threads and processes can share a store."""

    def __init__(self, path: Path | None = None, patience: float = 3) -> None:
        self.path = path or paths.state_dir() / "store.sqlite"
        self.news: str | None = None  # that it was set aside, until someone has told the user
        self._patience = patience

    def stamp(self) -> files.Stamp | None:
        return files.stamp(self.path)

    @contextlib.contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sqlite3.Connection]:
        """All or nothing. Raises StoreError, with one line for the user."""
        opened = self.stamp()
        try:
            with contextlib.closing(self._connect(write, exists=opened is not None)) as database:
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise self._set_aside(opened) from error
            raise self._unusable(_CAUSES.get(code, str(error))) from error
        except OSError as error:
            raise self._unusable(error.strerror or reason(error)) from error

    def _connect(self, write: bool, exists: bool) -> sqlite3.Connection:
        if write and not exists:
            files.private_dir(self.path.parent)
            with contextlib.suppress(FileExistsError):
                os.close(os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
        target = self.path if write or exists else ":memory:"
        database = sqlite3.connect(target, timeout=self._patience, isolation_level=None)
        try:
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise self._unusable(
                    f"a newer claude-tray wrote it (format {version}, this one reads {FORMAT}), "
                    "so it is left untouched until you upgrade"
                )
            if version == 0 and not write and exists:  # begun, and never committed
                database.close()
                return self._connect(write, exists=False)
            for statement in _SCHEMA if version == 0 else ():
                database.execute(statement)
        except BaseException:
            database.close()
            raise
        return database

    def _set_aside(self, opened: files.Stamp | None) -> StoreError:
        suffix = f"damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        kept = self.path.with_name(f"{self.path.name}.{suffix}")
        now = self.stamp()
        try:
            if opened and now and opened[0] == now[0]:  # else another process got there first
                self.path.rename(kept)
                with contextlib.suppress(FileNotFoundError):
                    os.rename(f"{self.path}-journal", f"{kept}-journal")
        except OSError as error:
            return self._unusable(f"it is damaged, and cannot be set aside: {error.strerror}")
        self.news = f"{WAS_DAMAGED} It is kept as {paths.tilde(kept)}, and begun anew."
        return SetAside(self.news)

    def _unusable(self, cause: str) -> StoreError:
        return StoreError(f"The store {paths.tilde(self.path)} cannot be used: {cause}.")


_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_READONLY: "it or its folder is read-only",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened; is its folder read-only, or the disk full?",
    sqlite3.SQLITE_BUSY: "another process keeps it locked",
}
