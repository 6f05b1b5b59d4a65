"""Which process wrote each session file."""

from collections.abc import Iterable
from typing import NamedTuple

from tray.base import processes
from tray.base.processes import Process, confinement
from tray.claude.session_files import SessionFile

_Writing = tuple[int, str | None, float]  # what tells one process's file from the next one's


class Filed(NamedTuple):
    living: list[tuple[Process, SessionFile]]
    left_behind: list[SessionFile]  # nothing has their pid


class Owners:
    def __init__(self) -> None:
        # Without procStart the proof rests on the clock, so it is kept once it is had.
        self._keys: dict[_Writing, str] = {}

    def of(self, files: Iterable[SessionFile]) -> Filed:
        known, self._keys = self._keys, {}
        living: dict[str, tuple[Process, SessionFile]] = {}
        sandboxed: list[Process] | None = None
        left_behind = []
        for file in files:
            writing = file.pid, file.proc_start, file.started_at
            process = processes.by_key(known.get(writing, "")) or _with_its_pid(file)
            if process is None and writing not in known:  # the sweep is made once for each file
                sandboxed = processes.in_sandboxes() if sandboxed is None else sandboxed
                process = next((one for one in sandboxed if _wrote_from_inside(one, file)), None)
            self._keys[writing] = process.key if process else ""
            if process:
                living.setdefault(process.key, (process, file))
            elif not processes.look(file.pid):
                left_behind.append(file)
        return Filed(list(living.values()), left_behind)


def _with_its_pid(file: SessionFile) -> Process | None:
    process = processes.look(file.pid)
    return process if process and file.belongs_to(process) else None


def _wrote_from_inside(process: Process, file: SessionFile) -> bool:
    return confinement.inner_pid(process.pid) == file.pid and file.belongs_to(process)
