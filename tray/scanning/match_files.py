"""This module finds the process that wrote each session file, also inside a sandbox."""

from collections.abc import Iterable
from typing import NamedTuple

from tray.base import processes
from tray.base.processes import Process, confinement
from tray.claude.session_files import SessionFile

# A file's pid, proc_start and started_at, which distinguish it from a later process's file.
_FileIdentity = tuple[int, str | None, float]


class FileMatches(NamedTuple):
    """Session files, sorted by whether their process still runs."""

    live: list[tuple[Process, SessionFile]]
    orphaned: list[SessionFile]  # no process has their pid


class FileMatcher:
    """Finds the process that wrote each session file, even from inside a sandbox."""

    def __init__(self) -> None:
        # The key of each file's process, or "" if none was found. For a file without procStart the
        # match depends on the clock, which can change, so a match is kept once it is made.
        self._process_keys: dict[_FileIdentity, str] = {}

    def match(self, files: Iterable[SessionFile]) -> FileMatches:
        """Pair each file with its process, and remember the pairs for the next call.

        A file whose pid no process has is orphaned. One whose pid has been reused is left out.
        """
        old_keys = self._process_keys
        self._process_keys = {}
        live: dict[str, tuple[Process, SessionFile]] = {}
        orphaned = []
        sandboxed: list[Process] | None = None
        for file in files:
            identity = (file.pid, file.proc_start, file.started_at)
            process = processes.by_key(old_keys.get(identity, ""))
            holder_of_its_pid = process or processes.by_pid(file.pid)
            if process is None and holder_of_its_pid and file.belongs_to(holder_of_its_pid):
                process = holder_of_its_pid
            if process is None and identity not in old_keys:
                # This sweeps the process table, so it is done only once for each file.
                if sandboxed is None:
                    sandboxed = processes.sandboxed_processes()
                process = _writer_in_a_sandbox(file, sandboxed)
            self._process_keys[identity] = process.key if process else ""

            if process:
                live.setdefault(process.key, (process, file))
            elif holder_of_its_pid is None:
                orphaned.append(file)
        return FileMatches(list(live.values()), orphaned)


def _writer_in_a_sandbox(file: SessionFile, sandboxed: list[Process]) -> Process | None:
    """Return the one of `sandboxed` that wrote the file, by its pid inside the sandbox, or None."""
    for process in sandboxed:
        if confinement.inner_pid(process.pid) == file.pid and file.belongs_to(process):
            return process
    return None
