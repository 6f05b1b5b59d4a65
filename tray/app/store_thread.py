"""This module keeps the store off the tray's event loop.

Any use of the store can wait for seconds. A write waits for another process's lock, and a read
waits for a commit, or for another thread that is writing to the same table. So the loop hands its
store work to the `StoreThread`, and reads notes from `CachedNotes`.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from tray.store.table import Notes

T = TypeVar("T")


class StoreThread:
    """Runs the event loop's store work in one thread, in the order in which it was submitted."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="store")
        self._unfinished: set[asyncio.Future[Any]] = set()

    def submit(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Queue the work, and return a future for its result. Call this on the event loop.

        The work is done even if nobody awaits the future.
        """
        future = asyncio.get_running_loop().run_in_executor(self._executor, work)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    async def finish(self) -> None:
        """Wait until all the work is done, including any that is submitted in the meantime."""
        while self._unfinished:
            await asyncio.wait(self._unfinished)


class CachedNotes:
    """A copy of some notes, for use on the event loop. Its methods are those of `Notes`.

    A change shows in the copy at once, and is then written by the store thread. A change by
    another process shows after `reload`. Reading a note that is not in `names` raises KeyError.
    """

    def __init__(self, notes: Notes, names: Sequence[str], store_thread: StoreThread) -> None:
        """Read the notes. This blocks, so that the first snapshot already finds the mutes."""
        self._notes = notes
        self._names = names
        self._store_thread = store_thread
        self._values = self._read_from_store()
        self._is_reloading = False
        self._must_read_again = False

    def get(self, name: str) -> Any:
        """Return a note's value from the copy, or None if the note is not set.

        Raises KeyError for a name that the copy does not hold.
        """
        return self._values[name]

    def members(self, name: str) -> frozenset[str]:
        """Return the strings in a note from the copy, or an empty set if the note is not set."""
        return frozenset(self.get(name) or ())

    def put(self, name: str, value: object) -> None:
        """Set a note's value in the copy, and queue the write to the store. None clears a note."""
        self._values[name] = value
        self._write(lambda: self._notes.put(name, value))

    def add(self, name: str, members: Iterable[str]) -> None:
        """Add strings to a note in the copy, and queue the same change to the store."""
        new_members = list(members)
        self._values[name] = self.members(name).union(new_members)
        self._write(lambda: self._notes.add(name, new_members))

    def discard(self, name: str, member: str) -> None:
        """Remove a string from a note in the copy, and queue the same change to the store."""
        self._values[name] = self.members(name) - {member}
        self._write(lambda: self._notes.discard(name, member))

    async def reload(self) -> bool:
        """Replace the copy with the notes in the store, and return True if it may have changed.

        This waits for the queued writes. If another reload is under way, that one is made to read
        again, and this one returns False at once.
        """
        self._must_read_again = True
        if self._is_reloading:
            return False
        self._is_reloading = True
        try:
            while self._must_read_again:
                self._must_read_again = False
                stored = await self._store_thread.submit(self._read_from_store)
        finally:
            self._is_reloading = False
        has_changed = stored != self._values
        self._values = stored
        return has_changed

    def _write(self, write: Callable[[], None]) -> None:
        """Queue a write to the store, and make any reload that is under way read again.

        Otherwise that reload would put the value from before the write back into the copy.
        """
        self._must_read_again = True
        self._store_thread.submit(write)

    def _read_from_store(self) -> dict[str, Any]:
        """Return the stored value of each cached note, or None, by name. This can block."""
        return {name: self._notes.get(name) for name in self._names}
