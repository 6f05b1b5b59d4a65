"""This module opens the store, and handles a store that is new, old, too new, damaged or full."""

import contextlib
import os
import sqlite3
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from tray.base import files, paths
from tray.base.errors import StoreError, describe_error

FORMAT = 3  # kept in `PRAGMA user_version`, which is 0 in a store that has no tables yet
_BIRTH_NOTE = "birth"  # holds a random number that tells this store from an earlier one at its path
_KEYED_TABLES = ("memory", "attempts", "ledger", "notes")
_SCHEMA = (
    *(
        f"CREATE TABLE {table} (key TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID"
        for table in _KEYED_TABLES
    ),
    "CREATE TABLE log (number INTEGER PRIMARY KEY, process TEXT NOT NULL, body TEXT NOT NULL)",
    f"INSERT INTO notes VALUES ('{_BIRTH_NOTE}', abs(random() / 2))",
    f"PRAGMA user_version = {FORMAT}",
)
_PRIMARY_CODE_MASK = 0xFF  # turns one of SQLite's extended error codes into its primary code
_CAUSE_BY_ERROR_CODE = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_READONLY: "it or its folder is read-only",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened; is its folder read-only, or the disk full?",
    sqlite3.SQLITE_BUSY: "another process keeps it locked",
}


class Connection(sqlite3.Connection):
    """A connection that can tell whether a table may have changed since it last looked."""

    def __init__(self, path: Path | str, lock_timeout: float = 0) -> None:
        super().__init__(path, timeout=lock_timeout, isolation_level=None, check_same_thread=False)
        self.inode: int | None = None  # of the file; None if it is in memory or just created
        self._token = object()
        self._writes: dict[str, int] = {}  # by table

    def __del__(self) -> None:
        self.close()

    def note_write(self, table: str) -> None:
        """Change the table's `version`. SQLite only reports the writes of other connections."""
        self._writes[table] = self._writes.get(table, 0) + 1

    def version(self, table: str) -> object:
        """Return a value that stays equal only while the table is unchanged."""
        (data_version,) = self.execute("PRAGMA data_version").fetchone()
        return self._token, data_version, self._writes.get(table, 0)


class Store:
    """The SQLite file that holds claude-tray's state.

    A transaction has a connection to itself, so threads and processes can share a store.
    `lock_timeout` is how many seconds to wait for another connection's lock.
    """

    def __init__(self, path: Path | None = None, lock_timeout: float = 3) -> None:
        self.path = path or paths.state_dir() / "store.sqlite"
        # The message that a damaged store was set aside. Whoever shows it to the user clears it.
        self.damage_notice: str | None = None
        self._lock_timeout = lock_timeout
        self._damaged_stamp: files.Stamp | None = None  # of the file, when it was found damaged
        self._needs_upgrade = False
        # The connection of the last transaction, if no other has taken it. Threads pop it safely.
        self._spare_connection: deque[Connection] = deque(maxlen=1)

    def stamp(self) -> files.Stamp | None:
        """Return a value that changes with every write, or None if the store does not exist."""
        return files.stamp(self.path)

    def identity(self, database: sqlite3.Connection) -> object:
        """Return a value that changes when the store is created anew, even in the same file.

        `database` is a connection from `transaction`.
        """
        inode = files.inode_of(self.stamp())
        birth = database.execute("SELECT body FROM notes WHERE key = ?", [_BIRTH_NOTE]).fetchone()
        return inode, birth

    @contextlib.contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[Connection]:
        """Yield a connection in a transaction, and commit unless the block raises.

        A write first creates a missing store, upgrades an old one, and sets aside one that was
        found damaged. With write=False, the file is left as it is. Raises StoreError, with a
        one-line message for the user, also if the store stays locked for more than `lock_timeout`.
        """
        if write:
            self._set_aside_if_damaged()
        stamp = self.stamp()
        try:
            database = self._begin(write=write, inode=files.inode_of(stamp))
            try:
                yield database
                database.execute("COMMIT")
            except BaseException:
                database.close()
                raise
            if database.inode is not None:
                self._spare_connection.append(database)
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE_MASK
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                self._damaged_stamp = stamp
                raise self._error(
                    "it is damaged. claude-tray will move it aside and start a new one"
                ) from error
            raise self._error(_CAUSE_BY_ERROR_CODE.get(code, str(error))) from error
        except OSError as error:
            raise self._error(error.strerror or describe_error(error)) from error

    def upgrade_if_old(self) -> None:
        """Upgrade the file if an earlier read found it in an older format, ignoring store errors.

        The upgrade should not wait for the next write, since an older format may hold private text.
        """
        if self._needs_upgrade:
            self._needs_upgrade = False
            with contextlib.suppress(StoreError), self.transaction():
                pass  # beginning a write transaction does the upgrade

    def _begin(self, *, write: bool, inode: int | None) -> Connection:
        """Return a connection with a transaction begun, on tables in the current format.

        A writer creates or upgrades the file if need be. A reader must not change the file, so it
        gets a database in memory: an empty one, or an upgraded copy of an old store. `inode` is
        the file's, or None if it is missing. Raises StoreError if the format is too new.
        """
        exists = inode is not None
        if write and not exists:
            self._create_private_file()
        database = self._connect(inode) if write or exists else Connection(":memory:")
        try:
            if write and 0 < _format_of(database) < FORMAT:
                database.execute("VACUUM")  # drop what earlier releases deleted without overwriting
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")

            stored_format = _format_of(database)
            if stored_format > FORMAT:
                raise self._error(
                    f"a newer claude-tray wrote it (format {stored_format}, this one reads "
                    f"{FORMAT}), so it is left untouched until you upgrade"
                )
            if stored_format == 0:
                if exists and not write:  # a writer created the file, and has not committed
                    database.close()
                    return self._begin(write=False, inode=None)
                for statement in _SCHEMA:
                    database.execute(statement)
            elif 0 < stored_format < FORMAT:
                if not write:
                    database = _copy_in_memory(database)
                    self._needs_upgrade = True
                _upgrade(database, stored_format)
        except BaseException:
            database.close()
            raise
        return database

    def _connect(self, inode: int | None) -> Connection:
        """Return the spare connection if that is to the file with this inode, or else a new one."""
        with contextlib.suppress(IndexError):
            spare = self._spare_connection.pop()
            if spare.inode == inode:
                return spare
        database = Connection(self.path, self._lock_timeout)
        database.inode = inode
        database.execute("PRAGMA fullfsync = ON")  # or a power cut can damage a Mac's store
        database.execute("PRAGMA secure_delete = ON")  # overwrite whatever is deleted
        return database

    def _create_private_file(self) -> None:
        """Create an empty store that only its owner can read, unless another process just did."""
        files.ensure_private_dir(self.path.parent)
        with contextlib.suppress(FileExistsError):
            os.close(os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))

    def _set_aside_if_damaged(self) -> None:
        """Rename the store if an earlier transaction found it damaged, and set `damage_notice`.

        That makes room for a new store. Raises StoreError if the file cannot be renamed.
        """
        damaged_stamp = self._damaged_stamp
        self._damaged_stamp = None
        if damaged_stamp is None:
            return
        if files.inode_of(self.stamp()) != files.inode_of(damaged_stamp):
            return  # another process has set it aside already

        suffix = f"damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        kept = self.path.with_name(f"{self.path.name}.{suffix}")
        try:
            self.path.rename(kept)
            with contextlib.suppress(FileNotFoundError):
                os.rename(f"{self.path}-journal", f"{kept}-journal")
        except OSError as error:
            cause = f"it is damaged, and cannot be set aside: {error.strerror}"
            raise self._error(cause) from error
        self.damage_notice = (
            "claude-tray's store was damaged, so a new one was started. "
            f"The old one is {paths.with_tilde(kept)}."
        )

    def _error(self, cause: str) -> StoreError:
        """Return the error that tells the user why the store cannot be used."""
        return StoreError(f"The store {paths.with_tilde(self.path)} cannot be used: {cause}.")


def _format_of(database: sqlite3.Connection) -> int:
    """Return the number of the store's format, or 0 if it has no tables yet."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    return int(version)


def _upgrade(database: sqlite3.Connection, stored_format: int) -> None:
    """Convert an older store to the current format, inside the open transaction."""
    from tray.store import migrations  # noqa: PLC0415 - imported here to keep the hook fast

    migrations.upgrade(database, stored_format)
    # The new number keeps out an earlier release, which would drop what it cannot read.
    database.execute(f"PRAGMA user_version = {FORMAT}")


def _copy_in_memory(database: Connection) -> Connection:
    """Return a copy of a database in memory, with a transaction begun, and close the original."""
    copy = Connection(":memory:")
    with contextlib.closing(database):
        database.backup(copy)
    copy.execute("BEGIN")
    return copy
