"""This module logs what each action did to which session. It never stores a prompt's text."""

import contextlib
import json
import sqlite3
import time
from collections.abc import Mapping
from typing import Any

from tray.base.errors import StoreError
from tray.base.text import to_iso
from tray.model import Outcome
from tray.model.json_format import logged_outcome_json
from tray.store.database import Store

_MAX_ENTRIES = 2000
_ENTRIES_SEARCHED_FOR_A_PASTE = 20


class ActionLog:
    """The store's table of recent actions and their outcomes.

    Each entry is filed under `process`: a running session's process key, or else the id of a lost
    or closed session's conversation.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    def begin(self, process: str, outcome: Outcome) -> int:
        """Log an attempt before it is made, and return the entry's number for `finish`.

        Only the newest 2000 entries are kept. Raises StoreError if the entry cannot be stored, and
        then the attempt must not be made.
        """
        with self._store.transaction() as database:
            return _insert_entry(database, process, outcome)

    def finish(self, number: int, outcome: Outcome, *, left_in_box: bool = False) -> None:
        """Replace an entry from `begin` with the final outcome. A store error is ignored.

        `left_in_box` records that the action pasted text, and left it unsent in the input box.
        """
        body = _encode_entry(outcome, left_in_box=left_in_box)
        with contextlib.suppress(StoreError), self._store.transaction() as database:
            database.execute("UPDATE log SET body = ? WHERE number = ?", [body, number])

    def add(self, process: str, outcome: Outcome) -> Outcome:
        """Log a final outcome in one step, and return it. A store error is ignored."""
        with contextlib.suppress(StoreError):
            self.begin(process, outcome)
        return outcome

    def add_all(self, outcomes: Mapping[str, Outcome]) -> None:
        """Log final outcomes, each under its key, in one write. A store error is ignored."""
        with contextlib.suppress(StoreError), self._store.transaction() as database:
            for process, outcome in outcomes.items():
                _insert_entry(database, process, outcome)

    def left_text_in_box(self, process: str, action: str) -> bool:
        """Return True if, by the log, `action` was the last to act on a process and left text.

        That is text which it pasted into the input box and did not send. Only the process's last 20
        entries are searched, for one that is done or failed. Raises StoreError.
        """
        for entry in self.entries(_ENTRIES_SEARCHED_FOR_A_PASTE, process):
            if entry.get("result") in ("done", "failed"):  # with any other, nothing was typed
                return entry.get("action") == action and entry.get("left_in_box") is True
        return False

    def entries(self, limit: int, process: str | None = None) -> list[dict[str, Any]]:
        """Return up to `limit` entries, newest first, of one process or with None of all.

        A `limit` of 0 returns them all. An entry is an outcome's JSON, with its time under "at".
        Damaged entries are skipped. Raises StoreError if the store cannot be read.
        """
        # An empty first parameter matches every row.
        query = "SELECT body FROM log WHERE ? IN (process, '') ORDER BY number DESC LIMIT ?"
        row_limit = limit or -1  # which SQLite takes for no limit
        with self._store.transaction(write=False) as database:
            rows = database.execute(query, [process or "", row_limit]).fetchall()

        entries = []
        for (body,) in rows:
            with contextlib.suppress(ValueError):
                entries.append(json.loads(body))
        return entries


def _insert_entry(database: sqlite3.Connection, process: str, outcome: Outcome) -> int:
    """Add an entry, drop any that is too old to keep, and return the new entry's number."""
    row = [process, _encode_entry(outcome)]
    number = database.execute("INSERT INTO log VALUES (NULL, ?, ?)", row).lastrowid or 0
    database.execute("DELETE FROM log WHERE number <= ?", [number - _MAX_ENTRIES])
    return number


def _encode_entry(outcome: Outcome, *, left_in_box: bool = False) -> str:
    """Return the JSON that is stored for an outcome, dated with the current time."""
    entry = {"at": to_iso(time.time()), **logged_outcome_json(outcome)}
    if left_in_box:
        entry["left_in_box"] = True
    return json.dumps(entry)
