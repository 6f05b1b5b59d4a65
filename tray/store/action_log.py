"""The action log. It says what was done to which session, and never holds a prompt's text."""

import contextlib
import json
import time
from typing import Any

from tray.base.errors import StoreError
from tray.base.text import iso
from tray.model import Outcome
from tray.model.json_format import outcome_json
from tray.store.database import Store

MOST_ENTRIES = 2000


def _body(outcome: Outcome, **more: object) -> str:
    return json.dumps({"at": iso(time.time()), **outcome_json(outcome), **more})


class ActionLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    def begin(self, process: str, outcome: Outcome) -> int:
        """Write down an attempt before it is made. Raises StoreError, and then none is made."""
        with self._store.transaction() as database:
            row = [process, _body(outcome)]
            number = database.execute("INSERT INTO log VALUES (NULL, ?, ?)", row).lastrowid or 0
            database.execute("DELETE FROM log WHERE number <= ?", [number - MOST_ENTRIES])
        return number

    def finish(self, number: int, outcome: Outcome, *, left_in_box: bool = False) -> None:
        body = _body(outcome, left_in_box=True) if left_in_box else _body(outcome)
        with contextlib.suppress(StoreError), self._store.transaction() as database:
            database.execute("UPDATE log SET body = ? WHERE number = ?", [body, number])

    def add(self, process: str, outcome: Outcome) -> Outcome:
        with contextlib.suppress(StoreError):
            self.begin(process, outcome)
        return outcome

    def left_a_paste(self, process: str, action: str) -> bool:
        """Whether the last time we typed at this process, it was this action, cut short."""
        typed = (e for e in self.entries(20, process) if e.get("result") in ("done", "failed"))
        last: dict[str, Any] = next(typed, {})
        return last.get("action") == action and last.get("left_in_box") is True

    def entries(self, limit: int, process: str | None = None) -> list[dict[str, Any]]:
        """Newest first."""
        query = "SELECT body FROM log WHERE ? IN (process, '') ORDER BY number DESC LIMIT ?"
        with self._store.transaction(write=False) as database:
            bodies = database.execute(query, [process or "", limit]).fetchall()
        entries = []
        for (body,) in bodies:
            with contextlib.suppress(ValueError):
                entries.append(json.loads(body))
        return entries
