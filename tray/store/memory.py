"""What is remembered of each live process, shared by the tray and the command line."""

from collections.abc import Mapping
from typing import Any

from tray.claude.transcripts.state import Notice
from tray.model import Link, Memory
from tray.store.database import Store
from tray.store.table import Changes, Table


def memory_table(store: Store) -> Table[Memory]:
    return Table(store, "memory", _decode, Memory._asdict)


def _decode(body: dict[str, Any]) -> Memory:
    memory = Memory(**body)
    notice = Notice(*memory.notice) if memory.notice else None
    return memory._replace(notice=notice, attempts=tuple(memory.attempts))


class PendingPresses:
    """A press is kept with its process. A scan forgets it once that drop is over."""

    def __init__(self, store: Store) -> None:
        self._table = memory_table(store)

    def keep(self, key: str, link: Link, up_at: float) -> bool:
        """False if the drop that followed `up_at` is over already."""

        def kept(rows: Mapping[str, Memory]) -> Changes[Memory]:
            is_the_same_drop = key in rows and rows[key].up_at == up_at
            return {key: rows[key]._replace(pending=link.value)} if is_the_same_drop else {}

        self._table.update(kept, strict=True)
        return self.has(key, link, up_at)

    def has(self, key: str, link: Link, up_at: float) -> bool:
        memory = self._table.read(strict=True).get(key, Memory())
        return memory.pending == link and memory.up_at == up_at

    def drop(self, key: str) -> None:
        def dropped(rows: Mapping[str, Memory]) -> Changes[Memory]:
            is_kept = key in rows and rows[key].pending
            return {key: rows[key]._replace(pending=None)} if is_kept else {}

        self._table.update(dropped, strict=True)


class ReadMarks:
    """ "Mark as read" is kept with the process, since an editor's session has no record."""

    def __init__(self, store: Store) -> None:
        self._table = memory_table(store)

    def mark(self, key: str, at: float) -> None:
        """Raises StoreError."""
        self._table.update(
            lambda rows: {key: rows.get(key, Memory())._replace(read_at=at)}, strict=True
        )
