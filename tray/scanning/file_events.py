"""Being woken by the kernel when a file changes."""

import contextlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from tray.base.errors import reason
from tray.base.log import log_fault

_OF_FOLDERS = (events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent)
# Not those of a file that is read, or each scan would wake the next.
_OF_FILES = (
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
)


class _Folder(NamedTuple):
    path: str
    inode: int
    holds_the_files: bool  # or else it is only on the way to a folder that is not there yet


class FileEvents(events.FileSystemEventHandler):
    """Calls `on_change`, from a thread of the library's."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.sees_all = True
        self._on_change = on_change
        self._observer = Observer()
        self._wanted: frozenset[str] = frozenset()
        self._watches: dict[_Folder, ObservedWatch] = {}
        self._deleted: set[str] = set()
        self._observer.start()

    def follow(self, paths: Iterable[Path]) -> bool:
        """Follow these files, and the files in these folders, whether or not they exist yet.

        To be called again after each change. True if one may have been missed until now.
        """
        self._wanted = frozenset(name for path in paths for name in _real_names(path))
        folders, deleted, self._deleted = _folders_for(self._wanted), self._deleted, set()
        for folder in list(self._watches):
            if folder not in folders or folder.path in deleted:  # a new one can have its inode
                with contextlib.suppress(KeyError, OSError):
                    self._observer.unschedule(self._watches.pop(folder))
        added = [self._watch(folder) for folder in folders - self._watches.keys()]
        self.sees_all = all(added)
        return any(added)

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        if isinstance(event, events.DirDeletedEvent) and self._concerns_us(paths[0]):
            self._deleted.add(paths[0])
        if any(map(self._concerns_us, paths)):
            self._on_change()

    def _concerns_us(self, path: str) -> bool:
        is_on_the_way = any(wanted.startswith(path + "/") for wanted in self._wanted)
        return is_on_the_way or path in self._wanted or os.path.dirname(path) in self._wanted

    def _watch(self, folder: _Folder) -> bool:
        kinds: list[type[events.FileSystemEvent]] = [*_OF_FOLDERS]
        kinds += _OF_FILES if folder.holds_the_files else ()
        try:
            self._watches[folder] = self._observer.schedule(self, folder.path, event_filter=kinds)
        except OSError as error:
            log_fault(f"{folder.path} cannot be watched, and is polled: {reason(error)}")
            return False
        return True


def _real_names(path: Path) -> set[str]:
    """A link can be replaced, and so can what it leads to."""
    return {os.path.realpath(path), os.path.join(os.path.realpath(path.parent), path.name)}


def _folders_for(wanted: Iterable[str]) -> set[_Folder]:
    found: dict[str, _Folder] = {}
    for name in wanted:
        nearest = name
        while not os.path.isdir(nearest) or os.path.islink(nearest):
            nearest = os.path.dirname(nearest)
        holds_the_files = nearest in (name, os.path.dirname(name))
        with contextlib.suppress(OSError):
            if holds_the_files or nearest not in found:
                found[nearest] = _Folder(nearest, os.stat(nearest).st_ino, holds_the_files)
    return set(found.values())
