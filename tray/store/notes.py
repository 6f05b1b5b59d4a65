"""The app's own small memories: offers made, sessions muted, notices given."""

from collections.abc import Iterable
from typing import Any

from tray.store.database import Store
from tray.store.table import Table

_MOST_MEMBERS = 2000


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
