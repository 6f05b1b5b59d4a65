"""Every migration of stored data: the store's formats, and the folders that were used on a Mac."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tray.base import files, locks, paths, processes
from tray.base.errors import Refused, StoreError, reason
from tray.base.log import log_fault

if TYPE_CHECKING:  # the store imports this module
    from tray.store.database import Store

_KEYED_TABLES_OF_FORMAT_1 = ("memory", "attempts", "ledger", "notes")
_PROCESS_KEY_ON_A_MAC = re.compile(r"\bp\d{1,7}-\d{10}\.\d{3}\b")
_SETTINGS = ("config.toml", "hosts.json")


# The formats of the store


def upgrade(database: sqlite3.Connection, found_format: int) -> None:
    """Bring the rows of an older store to the present format, inside the caller's transaction."""
    if found_format < 2:
        _to_format_2(database)


def _to_format_2(database: sqlite3.Connection) -> None:
    """Correct the process keys that were stored on a Mac. All else in format 1 is read as it is."""
    if processes.HAS_PROC:
        return

    def with_present_keys(text: str) -> str:
        return _PROCESS_KEY_ON_A_MAC.sub(lambda key: unshifted(key[0]), str(text))

    database.create_function("with_present_keys", 1, with_present_keys)
    for table in _KEYED_TABLES_OF_FORMAT_1:
        change = "key = with_present_keys(key), body = with_present_keys(body)"
        database.execute(f"UPDATE OR REPLACE {table} SET {change}")


def unshifted(key: str) -> str:
    """Return the present key of the process that format 1 knew by `key`, on a Mac.

    Format 1 took start times from psutil, which adds whole seconds once the clock has been set.
    A later process with the same pid has a later start, and hardly the same millisecond.
    """
    pid, _, start = key[1:].partition("-")
    process = processes.look(int(pid))
    if process and process.start[-4:] == start[-4:] and float(process.start) < float(start):
        return process.key
    return key


# The XDG folders on a Mac
#
# The commands of release 0.1.0 followed the XDG variables, and its LaunchAgent had none. So there
# can be data both under those folders and under ~/Library.


def counterpart_of(store: Store) -> Path | None:
    """Return the path of the store under the XDG folder, if one is still there."""
    folder = paths.earlier_state_dir()
    return folder / store.path.name if folder and os.path.exists(folder / store.path.name) else None


def take_over(earlier: Store, store: Store) -> None:
    """Merge the earlier store into `store`. A failure is logged, and tried again the next time."""
    folder = earlier.path.parent
    try:
        with contextlib.suppress(Refused), locks.lock("take-over", 5, "busy"):
            _take_state(earlier, store)
    except (OSError, StoreError) as error:
        log_fault(f"{paths.tilde(folder)} could not be taken over: {reason(error)}")


def take_over_settings(say: Callable[[str], None] = log_fault) -> None:
    """Link the settings under the XDG folder into the present one. A failure goes to `say`."""
    if folder := paths.earlier_config_dir():
        try:
            _link_settings(folder, say)
        except OSError as error:
            say(f"{paths.tilde(folder)} could not be taken over: {reason(error)}")


def _link_settings(folder: Path, say: Callable[[str], None]) -> None:
    """Link each file, as it may be one of the user's dotfiles. A removed link is not made again."""
    for earlier in (folder / name for name in _SETTINGS):
        present = paths.config_dir() / earlier.name
        mark = present.with_name(f".{earlier.name}.taken-over")
        if mark.exists() or not earlier.exists():
            continue
        files.private_dir(present.parent)
        with contextlib.suppress(FileExistsError):
            present.symlink_to(earlier)
        mark.touch(0o600)
        if os.path.realpath(present) != os.path.realpath(earlier):
            say(f"{paths.tilde(earlier)} is no longer read. Edit {paths.tilde(present)}.")


def _take_state(earlier: Store, store: Store) -> None:
    path = earlier.path
    if not path.exists():  # another process got there first
        return
    for token in path.parent.glob("tokens/*"):
        kept = files.private_dir(paths.state_dir() / "tokens") / token.name
        if not kept.exists():
            shutil.move(token, kept)
    _merge(earlier, store)
    path.rename(path.with_name(f"{path.name}.taken-over-{os.urandom(2).hex()}"))


def _merge(earlier: Store, store: Store) -> None:
    """Copy the rows that are new or newer. Merging twice is harmless, so it may be interrupted."""
    with earlier.transaction() as source, store.transaction() as target:
        for table in _KEYED_TABLES_OF_FORMAT_1:
            ours = dict(target.execute(f"SELECT key, body FROM {table}"))
            for key, body in source.execute(f"SELECT key, body FROM {table}"):
                if key not in ours or _moment_of(body) > _moment_of(ours[key]):
                    target.execute(f"REPLACE INTO {table} VALUES (?, ?)", [key, body])
        logged = set(target.execute("SELECT process, body FROM log"))
        entries = source.execute("SELECT process, body FROM log ORDER BY number")
        unknown = [entry for entry in entries if entry not in logged]
        target.executemany("INSERT INTO log VALUES (NULL, ?, ?)", unknown)


def _moment_of(body: str) -> float:
    """Return the time of a record's last change or of the last attempt, and 0 for other rows."""
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        row = json.loads(body)
        return max(float(row.get(field, 0)) for field in ("last_seen", "dismissed_at", "last"))
    return 0
