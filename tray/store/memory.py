"""This module stores the `Memory` of each running process, for the tray and the command line.

Rows are stored by process key, which is what `key` means in every method here.
"""

from collections.abc import Collection, Mapping
from typing import Any

from tray.claude.transcripts.state import Notice
from tray.model import Link, Memory
from tray.store.database import Store
from tray.store.table import Changes, Table


def memory_table(store: Store) -> Table[Memory]:
    """Return the store's table of each process's `Memory`, keyed by process key."""
    return Table(store, "memory", decode=_decode_memory, encode=Memory._asdict)


def _decode_memory(body: dict[str, Any]) -> Memory:
    """Build a Memory from its stored JSON, in which tuples have become lists."""
    memory = Memory(**body)
    notice = Notice(*memory.notice) if memory.notice else None
    return memory._replace(notice=notice, attempts=tuple(memory.attempts))


class PendingPresses:
    """The presses of Reconnect that wait until their session can be typed at.

    A press belongs to one drop, identified by `up_at`: when the link was last up. A scan forgets
    the press once that drop is over. Every method raises StoreError if the store cannot be used.
    """

    def __init__(self, store: Store) -> None:
        self._table = memory_table(store)

    def remember(self, key: str, link: Link, up_at: float) -> bool:
        """Store a press with the link that it found, and return True if it is now pending.

        Nothing is stored if the drop `up_at` is already over, or no scan has stored this process.
        """

        def set_pending(rows: Mapping[str, Memory]) -> Changes[Memory]:
            memory = rows.get(key)
            if memory is None or memory.up_at != up_at:
                return {}
            return {key: memory._replace(pending=link.value)}

        self._table.update(set_pending, strict=True)
        return self.is_pending(key, link, up_at)

    def is_pending(self, key: str, link: Link, up_at: float) -> bool:
        """Return True if a press is pending for this process, link and drop."""
        memory = self._table.read(strict=True).get(key, Memory())
        return memory.pending == link and memory.up_at == up_at

    def forget(self, key: str) -> None:
        """Forget a process's pending press, if it has one."""

        def clear_pending(rows: Mapping[str, Memory]) -> Changes[Memory]:
            memory = rows.get(key)
            if memory is None or not memory.pending:
                return {}
            return {key: memory._replace(pending=None)}

        self._table.update(clear_pending, strict=True)


class PendingUpdates:
    """The updates that the user has asked for, and that are not done yet.

    A request is for one process, and ends with it. Every method raises StoreError if the store
    cannot be used.
    """

    def __init__(self, store: Store) -> None:
        self._table = memory_table(store)

    def remember(self, keys: Collection[str]) -> None:
        """Store that these processes are to be updated."""
        self._set(keys, is_pending=True)

    def forget(self, keys: Collection[str]) -> None:
        """Store that these processes are not to be updated."""
        self._set(keys, is_pending=False)

    def process_keys(self) -> set[str]:
        """Return the keys of the processes that are to be updated."""
        rows = self._table.read(strict=True)
        return {key for key, memory in rows.items() if memory.update_pending}

    def _set(self, keys: Collection[str], *, is_pending: bool) -> None:
        def set_pending(rows: Mapping[str, Memory]) -> Changes[Memory]:
            return {
                key: memory._replace(update_pending=is_pending)
                for key, memory in rows.items()
                if key in keys and memory.update_pending != is_pending
            }

        self._table.update(set_pending, strict=True)


class ReadMarks:
    """The times at which the user marked sessions as read.

    They are stored by process and not in the ledger, since a session in an editor has no record.
    """

    def __init__(self, store: Store) -> None:
        self._table = memory_table(store)

    def mark(self, key: str, at: float) -> None:
        """Mark a process's session as read at the Unix time `at`. Raises StoreError."""

        def set_read_at(rows: Mapping[str, Memory]) -> Changes[Memory]:
            memory = rows.get(key, Memory())
            return {key: memory._replace(read_at=at)}

        self._table.update(set_read_at, strict=True)
