"""Observing one Claude Code process."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tray.base import processes
from tray.base.processes import Process
from tray.claude import flags, home, session_files, variables
from tray.claude.digest import Digest, DigestReader
from tray.claude.markers import Markers
from tray.claude.screen import Screen
from tray.claude.session_files import SessionFile
from tray.model import Observation, ProcessState
from tray.terminal.tmux import client, panes
from tray.terminal.tmux.panes import Pane


class SessionReader:
    """What is kept between scans, so that only what changed is read again."""

    def __init__(self, process: Process) -> None:
        self.invocation = flags.invocation_of(processes.argv(process.pid))
        environment = processes.environ(process.pid, ("TMUX", variables.HOME))
        self.socket = client.socket_named_by(environment.get("TMUX", ""))
        self.home = home.home_named_by(environment.get(variables.HOME))
        self.screen: Screen | None = None
        self.screen_basis: object = None  # while this stays equal, so does the screen
        self._ancestors: list[Process] | None = None
        self._reader: DigestReader | None = None
        self._searched_for: SessionFile | None = None
        self._digest = Digest()
        self._first_looked = time.time()
        self._basis: object = None
        self._observation = Observation()

    def pane_among(self, process: Process, by_pid: Mapping[int, Pane]) -> Pane | None:
        """The pane on whose terminal it runs, or whose foreground program it runs under."""
        if process.leader in by_pid:
            return by_pid[process.leader]
        if self._ancestors is None:
            self._ancestors = list(processes.ancestors(process))
        inner = next((parent for parent in self._ancestors if parent.leader in by_pid), None)
        inner = inner and processes.by_key(inner.key)
        if inner and processes.foreground_group(inner) == inner.group:
            return by_pid.get(inner.leader)
        return None

    def observe(
        self,
        process: Process,
        file: SessionFile | None,
        pane: Pane | None,
        blind: str | None,
        markers: Markers,
    ) -> Observation:
        """After `read_transcript`. The very same object as last time, if nothing has changed."""
        screen = self.screen if pane and not blind else None
        digest = self._digest
        basis = process, file, pane, screen, digest, blind, markers
        if basis != self._basis:
            self._basis = basis
            self._observation = Observation(
                key=process.key,
                pid=process.pid,
                process=_state(process, pane),
                invocation=self.invocation,
                home=file.home if file else self.home,
                cwd=(file and file.cwd) or processes.cwd(process.pid) or "",
                file=file,
                transcript=digest,
                pane=pane,
                screen=screen,
                blind=blind,
                markers=markers,
            )
        return self._observation

    def read_transcript(self, file: SessionFile | None) -> None:
        if file:
            self._digest = self._read(file)

    def _read(self, file: SessionFile) -> Digest:
        reader = self._reader
        if file is not self._searched_for and not (
            reader and reader.exists and reader.path.stem == file.session_id
        ):
            # Searching every project is costly, so it waits for the session file to change.
            self._searched_for = file
            found = home.find_transcript(file.session_id, file.home, file.cwd)
            path: Path = found or home.likely_transcript(file.session_id, file.home, file.cwd)
            reader = self._reader = DigestReader(path)
        assert reader is not None
        # A link that is up needs only the latest records, and one that dropped may need any.
        if file.bridge_id:
            return reader.read(self._first_looked)
        return reader.read(0 if file.was_connected else file.started_at)


def _state(process: Process, pane: Pane | None) -> ProcessState:
    if process.stopped or process.defunct:
        return "stopped" if process.stopped else "defunct"
    on_its_terminal = pane is None or pane.pid == process.leader
    in_front = on_its_terminal and processes.foreground_group(process) == process.group
    return "foreground" if in_front else "background"


class CloseUp:
    """Fresh looks at one session, for an action that must not go by the last scan."""

    def __init__(self, seen: Observation) -> None:
        self._first = seen
        self._tracked: SessionReader | None = None

    def look(self) -> Observation:
        first, pane, blind = self._first, self._first.pane, None
        process = processes.by_key(first.key)
        tracked = self._tracked = self._tracked or (SessionReader(process) if process else None)
        if pane and process and tracked:
            try:
                listed = panes.list_panes(pane.socket).panes.get(pane.id)
                pane = listed if listed and listed.pid == pane.pid else None
                capture = panes.capture_one(pane.socket, pane.id) if pane else None
                tracked.screen = Screen(capture) if capture else None
            except client.TmuxError as error:
                blind = str(error)
            blind = blind or (None if pane else "its pane is gone")
        process = processes.by_key(first.key)  # again, to be no older than the screen
        if process is None or tracked is None:
            return replace(first, process="gone", screen=None, now=time.time())
        file = session_files.reload(first.home, first.pid)
        file = file if file and file.belongs_to(process) else None
        tracked.read_transcript(file)
        seen = tracked.observe(process, file, pane, blind, first.markers)
        return replace(seen, memory=first.memory, now=time.time())
