"""Taking over what release 0.1.0 kept under XDG folders on a Mac.

Its commands followed those variables, and its LaunchAgent had none, so both places can be in use.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from tray.base import files, locks, paths
from tray.base.errors import Refused, StoreError, reason
from tray.base.log import log_fault
from tray.store.database import KEYED_TABLES, Store

EARLIER_LOCK = "tray"  # which a tray of that release takes for itself
_SETTINGS = ("config.toml", "hosts.json")


def counterpart_of(store: Store) -> Path | None:
    folder = paths.earlier_state_dir()
    return folder / store.path.name if folder and os.path.exists(folder / store.path.name) else None


def take_over(earlier: Store, store: Store) -> None:
    """It never raises: what could not be taken over is tried again the next time."""
    folder = earlier.path.parent
    # Not under a tray that still uses it: both would resume the same sessions.
    unused = locks.lock(EARLIER_LOCK, 0, "in use", shared=True, state=folder)
    try:
        with contextlib.suppress(Refused), locks.lock("take-over", 5, "busy"), unused:
            _take_state(earlier, store)
    except (OSError, StoreError) as error:
        log_fault(f"{paths.tilde(folder)} could not be taken over: {reason(error)}")


def take_over_settings(say: Callable[[str], None] = log_fault) -> None:
    if folder := paths.earlier_config_dir():
        try:
            _link_settings(folder, say)
        except OSError as error:
            say(f"{paths.tilde(folder)} could not be taken over: {reason(error)}")


def _link_settings(folder: Path, say: Callable[[str], None]) -> None:
    """Linked, since the file may be one of the user's dotfiles. Once, so that it can be undone."""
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
    """Done twice, it gives the same, so it can be cut short anywhere."""
    with earlier.transaction() as source, store.transaction() as target:
        for table in KEYED_TABLES:
            ours = dict(target.execute(f"SELECT key, body FROM {table}"))
            for key, body in source.execute(f"SELECT key, body FROM {table}"):
                if key not in ours or _moment_of(body) > _moment_of(ours[key]):
                    target.execute(f"REPLACE INTO {table} VALUES (?, ?)", [key, body])
        logged = set(target.execute("SELECT process, body FROM log"))
        entries = source.execute("SELECT process, body FROM log ORDER BY number")
        unknown = [entry for entry in entries if entry not in logged]
        target.executemany("INSERT INTO log VALUES (NULL, ?, ?)", unknown)


def _moment_of(body: str) -> float:
    """Of the last news in a record, or of the last attempt. Other rows have none."""
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        row = json.loads(body)
        return max(float(row.get(field, 0)) for field in ("last_seen", "dismissed_at", "last"))
    return 0
