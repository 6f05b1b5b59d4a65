"""This module reads one Claude Code process into an `Observation`.

`SessionReader` does the reading, and a scan keeps one for each process. `LiveSession` reads a
session afresh, for an action that must not rely on the last scan. `HomeStateReader` reads what the
sessions of a Claude home share: the key bindings, the login, and the network.
"""

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tray.base import files, processes
from tray.base.errors import describe_error
from tray.base.log import log_fault
from tray.base.network import Network, has_received_data_within
from tray.base.processes import Process, confinement
from tray.base.this_computer import Clock
from tray.claude import editors, flags, keybindings, session_files
from tray.claude.editors import Editor
from tray.claude.home import (
    credentials_written_at,
    find_transcript,
    home_of,
    likely_transcript_path,
    sessions_folder,
)
from tray.claude.keybindings import KeyBindings
from tray.claude.phrases import Markers
from tray.claude.screen import Screen
from tray.claude.session_files import SessionFile, Status, is_background_job, status_of
from tray.claude.transcripts.conversation import Conversation, ConversationReader
from tray.claude.transcripts.state import Stage, TranscriptState, TranscriptStateReader
from tray.judge.safety import is_mid_frame
from tray.model import HomeState, Observation, ProcessState
from tray.store.table import Notes
from tray.terminal import Pane, TerminalError, TerminalProgram, Terminals, Viewer

_START_SECONDS = 15  # for Claude Code to write its session file, and to connect
_EXIT_SECONDS = 3  # from the removal of that file until the process has ended
SILENT_SECONDS = 60  # a link that is up receives something more often than this
_SILENCE_CHECK_SECONDS = 20  # between two checks of whether a link is silent
SETTLE_SECONDS = 0.6  # the screen and the transcript change later than the session file
_REDRAW_SECONDS = 0.3  # for Claude Code to finish drawing a frame
# A write of the credentials file is dated back by this much. A failed login can write that file
# too, and must not pass for a login that came after its own error.
_FAILED_LOGIN_SECONDS = 2


class SessionReader:
    """Reads one process. Keep it between scans, as it rereads only what changed.

    The caller sets `screen` and calls `read_transcript`, and then calls `observe`.
    """

    def __init__(self, process: Process, terminals: Terminals) -> None:
        """Read the process's command line, and find out which terminal it runs in."""
        self.invocation = flags.invocation_of(processes.argv(process.pid))
        self.address, self.terminal_program = terminals.locate(process)
        self.screen: Screen | None = None
        self.screen_stamp: object = None  # while this stays equal, the screen has not changed
        self.editor: Editor | None = None
        self._pid = process.pid
        self._is_in_safe_mode = keybindings.ignores_key_bindings(self.invocation, process.pid)
        self._ancestors: list[Process] | None = None

        # The last argument of `in_own_home`, and its result.
        self._file_as_found: SessionFile | None = None
        self._file_in_own_home: SessionFile | None = None
        self._file_missing_since: float | None = None

        self._transcript_reader: TranscriptStateReader | None = None
        self._conversation_reader: ConversationReader | None = None
        self._file_at_last_search: SessionFile | None = None  # when its transcript was searched for
        self._file_at_last_read: SessionFile | None = None
        self._transcript = TranscriptState()
        self._conversation = Conversation()
        self._transcript_fault: str | None = None

        self._last_file: SessionFile | None = None  # as of the last call of `is_changing`
        self._changed_at: float | None = None  # None once the session has been read after a change

        self._is_silent = False
        self._silence_checked_at = -math.inf
        self._first_seen_at = time.time()
        self._started_at = 0 if process.defunct else self._first_seen_at - processes.age(process)

    @cached_property
    def home(self) -> Path:
        """The Claude home that the process's environment names."""
        return home_of(self._pid)

    @property
    def has_a_hidden_home(self) -> bool:
        """True if the session file is in a Claude home that only the process's sandbox can see."""
        folder = sessions_folder(self.home)
        # /proc/PID/root is the file system as that process sees it.
        folder_inside = f"/proc/{self._pid}/root{folder}"
        if not os.path.exists(f"{folder_inside}/{confinement.inner_pid(self._pid)}.json"):
            return False
        # The folders are compared, since the file can be written or replaced at any moment.
        try:
            return not os.path.samefile(folder_inside, folder)
        except OSError:  # there is no such folder outside, or the process has just ended
            return os.path.exists(folder_inside)

    def identify(self, file: SessionFile, process: Process) -> bool:
        """Set `editor` if the process runs in one, and return True if it is a session to watch.

        Sessions in a terminal, an editor or the background are watched. `claude -p` is not. For an
        editor, this also clears `address`, and makes the editor the `terminal_program`.
        """
        if not editors.is_run_by_editor(file, self.invocation):
            is_a_session = self.invocation.kind == "session" or is_background_job(file)
            return file.is_interactive and is_a_session
        if self.editor is None:
            self.editor = editors.editor_of(file, process)
            # An editor that was started from a pane passes on that pane's variables.
            self.address = None
            self.terminal_program = TerminalProgram(self.editor.name, "")
        return True

    def in_own_home(self, file: SessionFile) -> SessionFile:
        """Return the session file, with `home` set to the process's own if it was found in another.

        That happens when several homes link to one `sessions/` folder. Passing the same object
        twice in a row returns the same object.
        """
        if file is not self._file_as_found:
            self._file_as_found = file
            self._file_in_own_home = file
            if file.home != self.home and _share_a_sessions_folder(file.home, self.home):
                self._file_in_own_home = replace(file, home=self.home)
        assert self._file_in_own_home is not None
        return self._file_in_own_home

    def find_pane(self, process: Process, panes: Mapping[int, Pane]) -> Pane | None:
        """Return the pane that the process runs in, or None. `panes` are by their process's pid.

        The process may be on the pane's tty, or nested under the pane's foreground program.
        """
        if self.editor:
            return None
        if process.leader in panes:
            return panes[process.leader]

        address = self.address
        if (
            address
            and self.terminal_program
            and address.server == self.terminal_program.process_key
        ):
            # Its terminal is known, and a pane of an outer terminal would show another screen.
            panes = {pid: pane for pid, pane in panes.items() if pane.terminal == address.terminal}
        if self._ancestors is None:
            self._ancestors = list(processes.ancestors(process))
        for ancestor in self._ancestors:
            if ancestor.leader in panes:  # only the nearest ancestor in a pane counts
                current = processes.by_key(ancestor.key)
                if current and processes.foreground_group(current) == current.group:
                    return panes.get(current.leader)
                return None
        return None

    def is_changing(self, file: SessionFile | None) -> bool:
        """Return True if the screen and the transcript should be read since the file has changed.

        That is so from when it differs from the last call's, up to and including the first call
        that comes `SETTLE_SECONDS` later.
        """
        now = time.monotonic()
        if file != self._last_file:
            self._last_file = file
            self._changed_at = now
        if self._changed_at is None:
            return False
        if now - self._changed_at >= SETTLE_SECONDS:
            self._changed_at = None
        return True

    def read_transcript(self, file: SessionFile | None) -> None:
        """Read what is new in the transcript, and keep it for `observe`. Do nothing without a file.

        An error is logged instead of raised, and becomes the observation's `blind`.
        """
        if file is None:
            return
        try:
            state = self._read_transcript_state(file)
            if not (
                file == self._file_at_last_read and _is_the_same_work(self._transcript, state, file)
            ):
                self._transcript = state
            self._file_at_last_read = file
            assert self._transcript_reader is not None and self._conversation_reader is not None
            stamp = self._transcript_reader.stamp
            self._conversation = self._conversation_reader.read(file, self._transcript, stamp)
            self._transcript_fault = None
        except Exception as error:  # one transcript must never hide the other sessions
            self._transcript_fault = f"its transcript could not be read: {describe_error(error)}"
            log_fault(f"Process {self._pid}: {self._transcript_fault}")

    def observe(
        self,
        process: Process,
        *,
        file: SessionFile | None,
        pane: Pane | None,
        blind: str | None,
        markers: Markers,
        get_home_state: Callable[[Path], HomeState],
    ) -> Observation:
        """Return an observation, with the screen and the transcript as they were last read.

        `blind` is why the pane could not be read, if so. `memory` and `now` are left unset. This
        advances the reader's timers for a missing session file and for a silent link.
        """
        home = file.home if file else self.home
        home_state = get_home_state(home)
        if home_state.signed_in_at and home_state.signed_in_at < self._started_at:
            # That login came before this process started, so it fixes none of the process's errors.
            home_state = home_state._replace(signed_in_at=0)
        cwd = file.cwd if file else None
        return Observation(
            key=process.key,
            pid=process.pid,
            process=_process_state(process, pane),
            invocation=self.invocation,
            home=home,
            cwd=cwd or processes.cwd(process.pid) or "",
            file=file,
            transcript=self._transcript,
            pane=pane,
            screen=self.screen if pane and not blind else None,
            blind=blind or self._transcript_fault,
            markers=markers,
            home_state=home_state,
            terminal_program=None if is_background_job(file) else self.terminal_program,
            conversation=self._conversation,
            editor=self.editor,
            is_nested=pane is not None and pane.pid != process.leader and not process.defunct,
            grace_until=self._grace_until(file),
            link_is_silent=self._link_is_silent(file),
            is_in_safe_mode=self._is_in_safe_mode,
        )

    def _read_transcript_state(self, file: SessionFile) -> TranscriptState:
        """Read what is new in the transcript, and return its state.

        If the conversation has changed, or its transcript has not been found yet, this first
        searches for it and replaces both transcript readers.
        """
        reader = self._transcript_reader
        # Searching every project is costly, so it is repeated only when the session file changes.
        if file is not self._file_at_last_search:
            has_its_transcript = reader and reader.exists and reader.path.stem == file.session_id
            if not has_its_transcript:
                self._file_at_last_search = file
                path = find_transcript(file.session_id, file.home, file.cwd)
                if path is None:
                    path = likely_transcript_path(file.session_id, file.home, file.cwd)
                reader = TranscriptStateReader(path)
                self._transcript_reader = reader
                self._conversation_reader = ConversationReader(path)
        assert reader is not None

        # The argument is how far back to search for Remote Control events. A link that is up needs
        # only recent ones, but the notice of a drop can be anywhere in the transcript.
        if file.bridge_id:
            return reader.read(self._first_seen_at)
        return reader.read(0 if file.was_connected else file.started_at)

    def _grace_until(self, file: SessionFile | None) -> float:
        """Return the Unix time until which the session counts as starting or as exiting.

        The first call that finds the session file gone notes the time, from which the exit is
        counted. Return 0, for no grace, if the file is damaged.
        """
        end_of_start = self._started_at + _START_SECONDS
        if file is not None:
            self._file_missing_since = None
            return end_of_start
        if self._has_a_damaged_file():
            return 0
        if self._transcript_reader is None:
            return end_of_start  # the process has never had a file
        if not self._file_missing_since:
            self._file_missing_since = time.time()
        return self._file_missing_since + _EXIT_SECONDS

    def _has_a_damaged_file(self) -> bool:
        """Return True if the process's session file exists and cannot be read.

        The file is read again, since Claude Code may have written it after the folder was listed.
        """
        if files.stamp(sessions_folder(self.home) / f"{self._pid}.json") is None:
            return False
        return session_files.reload(self.home, self._pid) is None

    def _link_is_silent(self, file: SessionFile | None) -> bool:
        """Return True if a connected editor session has received nothing for `SILENT_SECONDS`.

        The system is asked at most every `_SILENCE_CHECK_SECONDS`, and the answer is kept. This is
        needed because in an editor, Claude Code reports a drop only to the editor.
        """
        if not (self.editor and file and file.bridge_id):
            return False
        if time.monotonic() - self._silence_checked_at > _SILENCE_CHECK_SECONDS:
            self._silence_checked_at = time.monotonic()
            has_received = has_received_data_within(self._pid, SILENT_SECONDS)
            self._is_silent = has_received is False  # None means that it is not known
        return self._is_silent


def _share_a_sessions_folder(home: Path, other_home: Path) -> bool:
    return os.path.realpath(sessions_folder(home)) == os.path.realpath(sessions_folder(other_home))


def _is_the_same_work(old: TranscriptState, new: TranscriptState, file: SessionFile) -> bool:
    """Return True if a turn of this process has only gone on, from one tool call to the next.

    That changes no judgement, so the old state can stand, and the session is not judged again.
    """
    if not (old.exchange and new.exchange) or status_of(file) is Status.WAITING:
        return False
    is_under_way = old.exchange.stage is Stage.OPEN and new.exchange.stage is Stage.OPEN
    is_from_this_process = old.exchange.at >= file.started_at
    return is_under_way and is_from_this_process and replace(new, exchange=old.exchange) == old


def _process_state(process: Process, pane: Pane | None) -> ProcessState:
    """Return the state of the process. If it is nested in its pane, it counts as "background"."""
    if process.stopped:
        return "stopped"
    if process.defunct:
        return "defunct"
    is_on_the_panes_tty = pane is None or pane.pid == process.leader
    if is_on_the_panes_tty and processes.foreground_group(process) == process.group:
        return "foreground"
    return "background"


class LiveSession:
    """One session that an action can observe afresh, as often as it needs to."""

    def __init__(self, first: Observation, terminals: Terminals, clock: Clock) -> None:
        """Follow the process and the pane that the earlier observation `first` shows."""
        self.terminals = terminals
        self.viewer: Viewer | None = None  # who last typed in its pane, as last observed
        self._first = first
        self._clock = clock
        process = processes.by_key(first.key)
        self._reader = SessionReader(process, terminals) if process else None

    def observe(self) -> Observation:
        """Read the session's pane, process, file and transcript again, and update `viewer`.

        If the process has ended, `process` is "gone". If the pane cannot be read, `blind` says why.
        The key bindings are read again too, but `memory`, the login and the network state stay as
        in the first observation, and `is_in_an_outage` is not set.
        """
        first = self._first
        reader = self._reader
        pane = first.pane
        blind = first.blind
        if reader and first.pane:
            try:
                pane = self._read_pane(first.pane, reader)
                blind = None if pane else "its pane is gone"
            except TerminalError as error:
                blind = str(error)

        # The process and its file are read after the screen, so that they are no older than it.
        process = processes.by_key(first.key)
        if process is None or reader is None:
            return replace(first, process="gone", screen=None, now=self._clock.now())
        file = session_files.reload(first.home, first.file.pid if first.file else first.pid)
        if file and not file.belongs_to(process):
            file = None
        reader.editor = first.editor
        reader.read_transcript(file)

        home_state = first.home_state._replace(
            key_bindings=keybindings.read_key_bindings(first.home)
        )
        seen = reader.observe(
            process,
            file=file,
            pane=pane,
            blind=blind,
            markers=first.markers,
            get_home_state=lambda _home: home_state,
        )
        return replace(
            seen,
            memory=first.memory,
            terminal_program=first.terminal_program if first.editor else seen.terminal_program,
            now=self._clock.now(),
        )

    def observe_before_typing(self) -> Observation:
        """Wait briefly for the session to settle, and return a fresh observation of it.

        This waits for Claude Code to load key bindings that have just changed, and then up to
        `_REDRAW_SECONDS` for it to finish drawing a frame. The last observation is returned even
        if it has not, so the caller must still check that typing is safe.
        """
        seen = self.observe()
        changed_at = seen.key_bindings.changed_at
        started_before_change = seen.file is not None and seen.file.started_at < changed_at
        if started_before_change and 0 <= seen.now - changed_at < keybindings.LOAD_SECONDS:
            time.sleep(changed_at + keybindings.LOAD_SECONDS - seen.now)
            seen = self.observe()

        deadline = time.monotonic() + _REDRAW_SECONDS
        while is_mid_frame(seen) and time.monotonic() < deadline:
            seen = self.observe()
        return seen

    def _read_pane(self, before: Pane, reader: SessionReader) -> Pane | None:
        """Update `viewer` and the reader's screen from the terminal, and return the pane as it is.

        Return None if the pane has closed or has another process. Raises TerminalError if the
        terminal cannot be asked.
        """
        pane_list = self.terminals.for_pane(before).list_panes(before.socket)
        viewers = [viewer for viewer in pane_list.viewers if viewer.pane == before.id]
        self.viewer = max(viewers, key=lambda viewer: viewer.last_input, default=None)
        pane = pane_list.panes.get(before.id)
        if pane is None or pane.pid != before.pid:
            return None
        capture = self.terminals.capture(pane)
        reader.screen = Screen(capture) if capture else None
        return pane


class _CachedKeyBindings(NamedTuple):
    stamp: files.Stamp | None  # the stamp of the file that they were read from
    key_bindings: KeyBindings


class HomeStateReader:
    """Reads the `HomeState` of each Claude home, once for each scan."""

    def __init__(self, notes: Notes) -> None:
        self.is_offline = False
        self.long_turn = 0.0  # the `long_turn_seconds` setting, which each scan sets
        self._notes = notes
        self._network = Network()
        self._key_bindings: dict[Path, _CachedKeyBindings] = {}
        self._states: dict[Path, HomeState] = {}  # read since the last `refresh`

    def refresh(self) -> None:
        """Update `is_offline`, and forget the cached home states. Call this once for each scan."""
        self.is_offline = self._network.is_down()
        self._states = {}

    def read(self, home: Path) -> HomeState:
        """Return the state of this home. It is cached until the next `refresh`."""
        if home not in self._states:
            written_at = credentials_written_at(home) - _FAILED_LOGIN_SECONDS
            signed_in_at = max(self._last_noted_login(home), written_at)
            self._states[home] = HomeState(
                key_bindings=self._key_bindings_of(home),
                signed_in_at=signed_in_at,
                is_offline=self.is_offline,
                long_turn=self.long_turn,
            )
        return self._states[home]

    def note_login(self, home: Path, at: float) -> None:
        """Store the Unix time `at` as that of the last login in this home."""
        self._notes.put(f"login:{home}", at)

    def note_new_logins(self, observations: Iterable[Observation]) -> bool:
        """Store the logins that the sessions' transcripts show. Return True if any was new."""
        has_a_new_login = False
        for seen in observations:
            signed_in_at = seen.transcript.signed_in_at
            if signed_in_at and signed_in_at > self._last_noted_login(seen.home):
                self.note_login(seen.home, signed_in_at)
                has_a_new_login = True
        return has_a_new_login

    def _last_noted_login(self, home: Path) -> float:
        """Return the stored time of the last login in this home, or 0."""
        return float(self._notes.get(f"login:{home}") or 0)

    def _key_bindings_of(self, home: Path) -> KeyBindings:
        """Return the home's key bindings. Their file is read again only if it has changed."""
        stamp = files.stamp(keybindings.keybindings_path(home))
        cached = self._key_bindings.get(home)
        if cached is None or cached.stamp != stamp:
            cached = _CachedKeyBindings(stamp, keybindings.read_key_bindings(home))
            self._key_bindings[home] = cached
        return cached.key_bindings
