"""Fresh looks at one session, for an action that must not go by the last scan."""

import time
from dataclasses import replace

from tray.base import processes
from tray.base.clock import Clock
from tray.claude import keybindings, session_files
from tray.claude.screen import Screen
from tray.judge.safety import is_mid_frame
from tray.model import Observation
from tray.scanning.reader import SessionReader
from tray.terminal import Pane, TerminalError, Terminals

_FRAME_SECONDS = 0.3


class CloseUp:
    def __init__(self, first: Observation, terminals: Terminals, clock: Clock) -> None:
        self.terminals = terminals
        self._first, self._clock = first, clock
        process = processes.by_key(first.key)
        self._reader = SessionReader(process, terminals) if process else None

    def look(self) -> Observation:
        first, reader = self._first, self._reader
        pane, blind = first.pane, first.blind
        if reader and first.pane:
            try:
                pane = self._read_pane(first.pane, reader)
                blind = None if pane else "its pane is gone"
            except TerminalError as error:
                blind = str(error)
        process = processes.by_key(first.key)  # after the screen, to be no older than that
        if process is None or reader is None:
            return replace(first, process="gone", screen=None, now=self._clock.now())
        file = session_files.reload(first.home, first.file.pid if first.file else first.pid)
        file = file if file and file.belongs_to(process) else None
        reader.editor = first.editor
        reader.read_transcript(file)
        around = first.around._replace(keys=keybindings.keys_of(first.home))
        seen = reader.observe(process, file, pane, blind, first.markers, lambda _: around)
        owner = first.owner if first.editor else seen.owner
        return replace(seen, memory=first.memory, owner=owner, now=self._clock.now())

    def look_to_type(self) -> Observation:
        """Once it has loaded key bindings that were just changed, and has drawn a whole frame."""
        seen = self.look()
        changed_at = seen.keys.changed_at
        is_running_since = seen.file is not None and seen.file.started_at < changed_at
        if is_running_since and 0 <= seen.now - changed_at < keybindings.LOAD_SECONDS:
            time.sleep(changed_at + keybindings.LOAD_SECONDS - seen.now)
            seen = self.look()
        deadline = time.monotonic() + _FRAME_SECONDS
        while is_mid_frame(seen) and time.monotonic() < deadline:
            seen = self.look()
        return seen

    def _read_pane(self, before: Pane, reader: SessionReader) -> Pane | None:
        pane = self.terminals.of(before).list_panes(before.socket).panes.get(before.id)
        if pane is None or pane.pid != before.pid:
            return None
        capture = self.terminals.capture(pane)
        reader.screen = Screen(capture) if capture else None
        return pane
