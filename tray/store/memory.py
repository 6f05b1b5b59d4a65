"""What is remembered of each live process, shared by the tray and the command line."""

from typing import Any

from tray.claude.digest import Notice
from tray.model import Memory
from tray.store.database import Store
from tray.store.table import Table


def memory_table(store: Store) -> Table[Memory]:
    return Table(store, "memory", _decode, Memory._asdict)


def _decode(body: dict[str, Any]) -> Memory:
    memory = Memory(**body)
    notice = Notice(*memory.notice) if memory.notice else None
    return memory._replace(notice=notice, attempts=tuple(memory.attempts))
