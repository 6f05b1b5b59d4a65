"""Reading one Claude Code process.

Fresh looks at one session, for an action that must not go by the last scan.

What the sessions of a Claude home have in common: its keys, its login, and the network.
"""

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tray.base import files, processes, this_computer
from tray.base.errors import reason
from tray.base.log import log_fault
from tray.base.processes import Process, confinement
from tray.base.this_computer import Clock, Network
from tray.claude import editors, flags, keybindings, session_files
from tray.claude.editors import Editor
from tray.claude.home import (
    credentials_written_at,
    find_transcript,
    home_of,
    likely_transcript,
    sessions_folder,
)
from tray.claude.keybindings import KeyBindings
from tray.claude.phrases import Markers
from tray.claude.screen import Screen
from tray.claude.session_files import SessionFile, is_background_job
from tray.claude.transcripts.conversation import Conversation, ConversationReader
from tray.claude.transcripts.state import TranscriptState, TranscriptStateReader
from tray.judge.safety import is_mid_frame
from tray.model import HomeState, Observation, ProcessState
from tray.store.table import Notes
from tray.terminal import Pane, TerminalError, TerminalProgram, Terminals, Viewer

_START_SECONDS = 15  # for Claude Code to write its session file, and to connect
_EXIT_SECONDS = 3  # from the removal of that file until the process has ended
SILENT_SECONDS = 60  # a link that is up carries a sign of life more often
_LISTEN_SECONDS = 20


_FRAME_SECONDS = 0.3


_FAILURE_SECONDS = 2  # a login that fails can write the credentials too


class SessionReader:
    """Kept from look to look, so that only what changed is read again."""

    def __init__(self, process: Process, terminals: Terminals) -> None:
        self.invocation = flags.invocation_of(processes.argv(process.pid))
        self.address, self.terminal_program = terminals.locate(process)
        self.screen: Screen | None = None
        self.screen_basis: object = None  # while this stays equal, so does the screen
        self.editor: Editor | None = None
        self._pid = process.pid
        self._ancestors: list[Process] | None = None
        self._transcript: TranscriptStateReader | None = None
        self._searched_for: SessionFile | None = None
        self._as_found: SessionFile | None = None
        self._own_file: SessionFile | None = None
        self._digest, self._conversation = TranscriptState(), Conversation()
        self._conversation_reader: ConversationReader | None = None
        self._fault: str | None = None
        self._file_missed_at: float | None = None
        self._is_silent, self._listened_at = False, -math.inf
        self._first_looked = time.time()
        self._began_at = 0 if process.defunct else self._first_looked - processes.age(process)

    @cached_property
    def home(self) -> Path:
        """The Claude home that its environment names."""
        return home_of(self._pid)

    def own_file(self, file: SessionFile) -> SessionFile:
        """Return its session file as part of its own home. Homes can link to one `sessions/`."""
        if file is not self._as_found:
            self._as_found = self._own_file = file
            folders = {os.path.realpath(sessions_folder(home)) for home in (file.home, self.home)}
            if file.home != self.home and len(folders) == 1:
                self._own_file = replace(file, home=self.home)
        assert self._own_file is not None
        return self._own_file

    def is_a_session(self, file: SessionFile, process: Process) -> bool:
        """Return True if the process that wrote this file is one to watch."""
        if not editors.is_an_editors(file, self.invocation):
            is_a_session = self.invocation.kind == "session" or is_background_job(file)
            return file.is_interactive and is_a_session
        if self.editor is None:
            # An editor that was started from a pane hands on that pane's variables.
            self.editor = editors.editor_of(file, process)
            self.address, self.terminal_program = None, TerminalProgram(self.editor.name, "")
        return True

    @property
    def has_a_hidden_home(self) -> bool:
        """Whether its session file is in a Claude home that only its sandbox can see."""
        path = sessions_folder(self.home) / f"{confinement.inner_pid(self._pid)}.json"
        inside = files.stamp(f"/proc/{self._pid}/root{path}")
        return inside is not None and inside != files.stamp(path)

    def pane_among(self, process: Process, by_pid: Mapping[int, Pane]) -> Pane | None:
        """The pane on whose terminal it runs, or whose foreground program it runs under."""
        if self.editor:
            return None
        if process.leader in by_pid:
            return by_pid[process.leader]
        if (
            self.address
            and self.terminal_program
            and self.address.server == self.terminal_program.key
        ):
            # Its own terminal is known, so a pane of one around that would have another screen.
            by_pid = {pid: p for pid, p in by_pid.items() if p.terminal == self.address.terminal}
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
        home_states: Callable[[Path], HomeState],
    ) -> Observation:
        """With the screen and the transcript as they were last read."""
        home = file.home if file else self.home
        home_state = home_states(home)
        if home_state.signed_in_at and home_state.signed_in_at < self._began_at:
            home_state = home_state._replace(
                signed_in_at=0
            )  # that is the login which it started with
        return Observation(
            key=process.key,
            pid=process.pid,
            process=_state(process, pane),
            invocation=self.invocation,
            home=home,
            cwd=(file and file.cwd) or processes.cwd(process.pid) or "",
            file=file,
            transcript=self._digest,
            pane=pane,
            screen=self.screen if pane and not blind else None,
            blind=blind or self._fault,
            markers=markers,
            home_state=home_state,
            terminal_program=None if is_background_job(file) else self.terminal_program,
            conversation=self._conversation,
            editor=self.editor,
            is_nested=pane is not None and pane.pid != process.leader and not process.defunct,
            grace_until=self._grace_until(file),
            link_is_silent=self._link_is_silent(file),
        )

    def read_transcript(self, file: SessionFile | None) -> None:
        if file is None:
            return
        try:
            self._digest = self._digest_for(file)
            assert self._transcript is not None and self._conversation_reader is not None
            stamp = self._transcript.stamp
            self._conversation = self._conversation_reader.read(file, self._digest, stamp)
            self._fault = None
        except Exception as error:  # one transcript must never hide the other sessions
            self._fault = f"its transcript could not be read: {reason(error)}"
            log_fault(f"Process {self._pid}: {self._fault}")

    def _grace_until(self, file: SessionFile | None) -> float:
        """Return the time until which it counts as starting or as exiting."""
        end_of_start = self._began_at + _START_SECONDS
        if file is not None:
            self._file_missed_at = None
            return end_of_start
        if files.stamp(sessions_folder(self.home) / f"{self._pid}.json"):  # it is damaged
            return 0
        if self._transcript is None:  # it has never had a file
            return end_of_start
        self._file_missed_at = self._file_missed_at or time.time()
        return self._file_missed_at + _EXIT_SECONDS

    def _link_is_silent(self, file: SessionFile | None) -> bool:
        """In an editor, Claude Code tells a drop only to the editor, and writes nothing down."""
        if not (self.editor and file and file.bridge_id):
            return False
        if time.monotonic() - self._listened_at > _LISTEN_SECONDS:
            self._listened_at = time.monotonic()
            self._is_silent = this_computer.has_received_within(self._pid, SILENT_SECONDS) is False
        return self._is_silent

    def _digest_for(self, file: SessionFile) -> TranscriptState:
        reader = self._transcript
        if file is not self._searched_for and not (
            reader and reader.exists and reader.path.stem == file.session_id
        ):
            # Searching every project is costly, so it waits for the session file to change.
            self._searched_for = file
            found = find_transcript(file.session_id, file.home, file.cwd)
            path: Path = found or likely_transcript(file.session_id, file.home, file.cwd)
            reader = self._transcript = TranscriptStateReader(path)
            self._conversation_reader = ConversationReader(path)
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


class LiveSession:
    def __init__(self, first: Observation, terminals: Terminals, clock: Clock) -> None:
        self.terminals = terminals
        self.viewer: Viewer | None = None  # who last pressed a key in its pane, as last observed
        self._first, self._clock = first, clock
        process = processes.by_key(first.key)
        self._reader = SessionReader(process, terminals) if process else None

    def observe(self) -> Observation:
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
        home_state = first.home_state._replace(key_bindings=keybindings.key_bindings_of(first.home))
        seen = reader.observe(process, file, pane, blind, first.markers, lambda _: home_state)
        owner = first.terminal_program if first.editor else seen.terminal_program
        return replace(seen, memory=first.memory, terminal_program=owner, now=self._clock.now())

    def observe_before_typing(self) -> Observation:
        """Once it has loaded key bindings that were just changed, and has drawn a whole frame."""
        seen = self.observe()
        changed_at = seen.key_bindings.changed_at
        is_running_since = seen.file is not None and seen.file.started_at < changed_at
        if is_running_since and 0 <= seen.now - changed_at < keybindings.LOAD_SECONDS:
            time.sleep(changed_at + keybindings.LOAD_SECONDS - seen.now)
            seen = self.observe()
        deadline = time.monotonic() + _FRAME_SECONDS
        while is_mid_frame(seen) and time.monotonic() < deadline:
            seen = self.observe()
        return seen

    def _read_pane(self, before: Pane, reader: SessionReader) -> Pane | None:
        pane_list = self.terminals.of(before).list_panes(before.socket)
        viewers = [viewer for viewer in pane_list.viewers if viewer.pane == before.id]
        self.viewer = max(viewers, key=lambda viewer: viewer.last_input, default=None)
        pane = pane_list.panes.get(before.id)
        if pane is None or pane.pid != before.pid:
            return None
        capture = self.terminals.capture(pane)
        reader.screen = Screen(capture) if capture else None
        return pane


class HomeStateReader:
    def __init__(self, notes: Notes) -> None:
        self.is_offline, self.long_turn = False, 0.0
        self._notes, self._network = notes, Network()
        self._keys: dict[Path, tuple[files.Stamp | None, KeyBindings]] = {}
        self._of_this_look: dict[Path, HomeState] = {}

    def refresh(self) -> None:
        self.is_offline, self._of_this_look = self._network.is_down(), {}

    def of(self, home: Path) -> HomeState:
        if home not in self._of_this_look:
            written_at = credentials_written_at(home) - _FAILURE_SECONDS
            signed_in_at = max(self._last_login(home), written_at)
            found = HomeState(self._keys_of(home), signed_in_at, self.is_offline, self.long_turn)
            self._of_this_look[home] = found
        return self._of_this_look[home]

    def note_login(self, home: Path, at: float) -> None:
        self._notes.put(f"login:{home}", at)

    def learn(self, observations: Iterable[Observation]) -> bool:
        """Note each login in a session. False if there was one, which the others are yet to see."""
        is_known = True
        for seen in (one for one in observations if one.transcript.signed_in_at):
            if seen.transcript.signed_in_at > self._last_login(seen.home):
                self.note_login(seen.home, seen.transcript.signed_in_at)
                is_known = False
        return is_known

    def _last_login(self, home: Path) -> float:
        return float(self._notes.get(f"login:{home}") or 0)

    def _keys_of(self, home: Path) -> KeyBindings:
        stamp = files.stamp(keybindings.keybindings_path(home))
        if home not in self._keys or self._keys[home][0] != stamp:
            self._keys[home] = stamp, keybindings.key_bindings_of(home)
        return self._keys[home][1]
