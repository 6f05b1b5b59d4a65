"""Opening the store: its format, and what happens when it is damaged, full or too new."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from tray.base import files, paths
from tray.base.errors import StoreError, reason

FORMAT = 3
_BIRTH = "birth"  # a note that tells this store from one that was in its place before
KEYED_TABLES = ("memory", "attempts", "ledger", "notes")
_SCHEMA = (
    *(
        f"CREATE TABLE {table} (key TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID"
        for table in KEYED_TABLES
    ),
    "CREATE TABLE log (number INTEGER PRIMARY KEY, process TEXT NOT NULL, body TEXT NOT NULL)",
    f"INSERT INTO notes VALUES ('{_BIRTH}', abs(random() / 2))",
    f"PRAGMA user_version = {FORMAT}",
)


class Store:
    """Each transaction has a connection of its own, so threads and processes can share a store."""

    def __init__(self, path: Path | None = None, patience: float = 3) -> None:
        self.path = path or paths.state_dir() / "store.sqlite"
        self.news: str | None = None  # that it was set aside, until someone has told the user
        self._patience = patience
        self._damaged: files.Stamp | None = None
        self._is_old = False

    def stamp(self) -> files.Stamp | None:
        return files.stamp(self.path)

    def identity(self, database: sqlite3.Connection) -> object:
        """Changes when the store is begun anew, also in the same file."""
        stamp = self.stamp()
        birth = database.execute("SELECT body FROM notes WHERE key = ?", [_BIRTH]).fetchone()
        return stamp and stamp[0], birth

    @contextlib.contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sqlite3.Connection]:
        """All or nothing. Raises StoreError, with one line for the user."""
        if write:
            self.set_aside_if_damaged()
        opened = self.stamp()
        try:
            with contextlib.closing(self._connect(write, exists=opened is not None)) as database:
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                self._damaged = opened
                raise self._unusable("it is damaged, and the next scan sets it aside") from error
            raise self._unusable(_CAUSES.get(code, str(error))) from error
        except OSError as error:
            raise self._unusable(error.strerror or reason(error)) from error

    def upgrade_if_old(self) -> None:
        """Rewrite a store that was read in an older format, which may hold private text."""
        if self._is_old:
            self._is_old = False
            with contextlib.suppress(StoreError), self.transaction():
                pass

    def _connect(self, write: bool, exists: bool) -> sqlite3.Connection:
        if write and not exists:
            files.private_dir(self.path.parent)
            with contextlib.suppress(FileExistsError):
                os.close(os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
        target = self.path if write or exists else ":memory:"
        database = sqlite3.connect(target, timeout=self._patience, isolation_level=None)
        try:
            database.execute("PRAGMA fullfsync = ON")  # or on macOS a power cut can damage it
            database.execute("PRAGMA secure_delete = ON")  # what is deleted leaves no copy behind
            if write and 0 < _format_of(database) < FORMAT:
                database.execute("VACUUM")  # drops what earlier releases deleted without that
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            version = _format_of(database)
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
            if 0 < version < FORMAT:
                if not write:  # reading changes no file
                    self._is_old, database = True, _copy_in_memory(database)
                _upgrade(database, version)
                # The new number keeps out an earlier release, which would drop what it cannot read.
                database.execute(f"PRAGMA user_version = {FORMAT}")
        except BaseException:
            database.close()
            raise
        return database

    def set_aside_if_damaged(self) -> None:
        """Reading only finds the damage. This makes room for a new store. Raises StoreError."""
        damaged, self._damaged = self._damaged, None
        now = damaged and self.stamp()
        if not (damaged and now and damaged[0] == now[0]):  # or another process got there first
            return
        suffix = f"damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        kept = self.path.with_name(f"{self.path.name}.{suffix}")
        try:
            self.path.rename(kept)
            with contextlib.suppress(FileNotFoundError):
                os.rename(f"{self.path}-journal", f"{kept}-journal")
        except OSError as error:
            cause = f"it is damaged, and cannot be set aside: {error.strerror}"
            raise self._unusable(cause) from error
        self.news = f"The store was damaged. It is kept as {paths.tilde(kept)}, and begun anew."

    def _unusable(self, cause: str) -> StoreError:
        return StoreError(f"The store {paths.tilde(self.path)} cannot be used: {cause}.")


def _upgrade(database: sqlite3.Connection, found_format: int) -> None:
    from tray.store import migrations  # noqa: PLC0415 - the hook is spared its imports

    migrations.upgrade(database, found_format)


def _format_of(database: sqlite3.Connection) -> int:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    return int(version)


def _copy_in_memory(database: sqlite3.Connection) -> sqlite3.Connection:
    """Return a copy with a transaction begun, and close the original."""
    copy = sqlite3.connect(":memory:", isolation_level=None)
    with contextlib.closing(database):
        database.backup(copy)
    copy.execute("BEGIN")
    return copy


_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_READONLY: "it or its folder is read-only",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened; is its folder read-only, or the disk full?",
    sqlite3.SQLITE_BUSY: "another process keeps it locked",
}
