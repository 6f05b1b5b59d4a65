"""This module finds and observes every session, from the session files and the terminals' panes.

`SessionFinder.find` is the main step, and `find_changes` a shortcut for after a file has changed.
The helpers after that class search a pane for Claude Code, and show a background session in the
pane that it is viewed from.
"""

import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tray.base import mounts, paths, processes
from tray.base.errors import describe_error
from tray.base.processes import Process, shells
from tray.base.text import one_line
from tray.base.this_computer import Clock
from tray.claude import flags, session_files
from tray.claude.home import default_home, home_named_by, sessions_folder
from tray.claude.phrases import Markers
from tray.claude.session_files import SessionFile, SessionFolder, is_background_job
from tray.model import Observation
from tray.scanning.match_files import FileMatcher
from tray.scanning.read_screens import (
    SessionProcess,
    last_output_time,
    read_screens_and_transcripts,
    server_fault_at,
)
from tray.scanning.read_session import HomeStateReader, SessionReader
from tray.terminal import (
    Address,
    Pane,
    ServerList,
    Terminals,
    Viewer,
)

_WRAPPER_START_SECONDS = 120  # for this long, a wrapper script is searched again for Claude Code

ReadersByKey = dict[str, SessionReader]  # by process key
ViewersByPane = dict[tuple[str | None, str | None], Viewer]  # by socket and pane id


class FoundSessions(NamedTuple):
    """Everything that one scan read, before any of it is judged."""

    observations: list[Observation]
    server_list: ServerList
    panes: dict[int, Pane]  # by the pid of their process
    viewers: ViewersByPane  # for each pane, the viewer who typed last
    blind_spots: list[str]


class _PaneSearch(NamedTuple):
    """The result of the last search for Claude Code in a pane that no session file led to."""

    printed_at: int | None = None  # when the pane had last printed
    job_key: str | None = None  # the process key of its foreground job
    claude_key: str | None = None  # the process key of Claude Code, if it was found


class SessionFinder:
    """Finds this machine's sessions. Keep it between scans, as it rereads only what changed."""

    def __init__(self, terminals: Terminals, clock: Clock, home_states: HomeStateReader) -> None:
        self.homes: set[Path] = set()  # the Claude homes of the last scan
        self._terminals = terminals
        self._clock = clock
        self._home_states = home_states
        self._server_list = ServerList({})
        self._folders: dict[str, SessionFolder] = {}  # by real path
        self._readers: ReadersByKey = {}  # for the processes that this scan has found so far
        self._pane_searches: dict[int, _PaneSearch] = {}  # by the pid of the pane's process
        self._orphaned_files: list[SessionFile] = []  # they name a pane, but their process is gone
        self._file_matcher = FileMatcher()

        # What the last `find` has found, for `find_changes` to go on from.
        self._addresses: list[Address] = []
        self._sessions: list[SessionProcess] = []
        self._observations: dict[str, Observation] = {}  # by process key
        self._last_found: FoundSessions | None = None

    def find(
        self,
        homes: Iterable[Path],
        *,
        recorded_addresses: Collection[Address],
        markers: Markers,
        recorded_keys: Collection[str],
    ) -> FoundSessions:
        """Find and observe every session, by reading its files and capturing its screen.

        Besides `homes`, this reads the default Claude home and any that a session is seen to use.
        `recorded_addresses` are the terminal servers that the ledger knows of, and `recorded_keys`
        the processes that it takes to be running. An unreadable folder or server is a blind spot.
        """
        began_at = self._clock.now()
        self._last_found = None  # in case this fails halfway
        blind_spots: list[str] = []
        old_readers = self._readers
        self._readers = {}
        homes_in_use = (reader.home for reader in old_readers.values())
        all_homes = {home_named_by(None), default_home(), *homes, *homes_in_use}
        hung_homes = {home for home in all_homes if mounts.hangs(home)}
        self._set_homes(all_homes - hung_homes)
        blind_spots += [mounts.describe_hang(home) for home in sorted(hung_homes)]

        # Start from the session files, and ask the terminals which pane each session is in.
        with_files = self._find_by_files(old_readers, blind_spots)
        addresses = [session.reader.address for session in with_files if session.reader.address]
        self._addresses = [*recorded_addresses, *addresses]
        self._server_list = self._terminals.list_servers(self._addresses)
        panes = _panes_by_pid(self._server_list)
        sessions = [
            session._replace(pane=session.reader.find_pane(session.process, panes))
            for session in with_files
        ]

        # Add the sessions that no file leads to.
        without_files = self._find_in_other_panes(
            sessions, panes=panes, old_readers=old_readers, now=began_at
        )
        if any(session.reader.home not in all_homes for session in without_files):
            # Its file may be in a home that was not read. The second call adds that home, since it
            # takes the homes in use from the readers that this call has registered.
            return self.find(
                all_homes,
                recorded_addresses=recorded_addresses,
                markers=markers,
                recorded_keys=recorded_keys,
            )
        sessions += without_files
        sessions += self._find_without_usable_files(recorded_keys, panes, old_readers)
        sessions += self._find_defunct(sessions, old_readers)
        if hung_homes:
            sessions = [session for session in sessions if session.reader.home not in hung_homes]
        blind_spots += _hidden_home_blind_spots([one for one in without_files if one in sessions])

        for session in sessions:
            session.reader.is_changing(session.file)  # so that `find_changes` goes on from here
        self._sessions = sessions
        self._observations = {}
        self._home_states.refresh()
        return self._read_and_observe(sessions, blind_spots, markers=markers, now=began_at)

    def find_changes(self, file_names: Collection[str], markers: Markers) -> FoundSessions | None:
        """Observe again only the sessions that have just changed, and keep the rest as it was.

        `file_names` are those of the files that were written since the last call. Return None if
        that is not enough: one is not a known session's, a session or a pane has come, gone or
        moved, or something could not be read. Call `find` then.
        """
        began_at = self._clock.now()
        last = self._last_found
        if last is None or last.blind_spots or not self._reload_files(file_names):
            return None
        self._server_list = self._terminals.list_servers(self._addresses)
        if self._server_list.faults or _panes_by_pid(self._server_list) != last.panes:
            return None

        changing = []
        for session in self._sessions:
            if session.file and session.reader.is_changing(session.file):
                process = processes.by_key(session.process.key)
                if process is None:
                    return None
                changing.append(session._replace(process=process))
        return self._read_and_observe(changing, blind_spots=[], markers=markers, now=began_at)

    def _reload_files(self, file_names: Collection[str]) -> bool:
        """Read these session files again. Return True if each is still that of the same session."""
        unknown_names = set(file_names)
        for index, session in enumerate(self._sessions):
            old = session.file
            if old is None or f"{old.pid}.json" not in file_names:
                continue
            new = session_files.reload(old.home, old.pid)
            if new is None or _identity_of(new) != _identity_of(old):
                return False
            self._sessions[index] = session._replace(file=new)
            unknown_names.discard(f"{old.pid}.json")
        return not unknown_names

    def _read_and_observe(
        self,
        sessions: list[SessionProcess],
        blind_spots: list[str],
        *,
        markers: Markers,
        now: float,
    ) -> FoundSessions:
        """Read the screens and transcripts of these sessions, and return all that is now known.

        A dead session is left out, unless its pane says "suspended".
        """
        capture_faults = read_screens_and_transcripts(
            sessions, terminals=self._terminals, server_list=self._server_list, now=now
        )
        faults = (*self._server_list.faults, *capture_faults)
        server_list = self._server_list._replace(faults=faults)
        blind_spots += [f"{fault.cause} on {paths.with_tilde(fault.socket)}" for fault in faults]

        for process, reader, file, pane in sessions:
            if process.defunct and not (reader.screen and reader.screen.says_suspended):
                continue
            self._observations[process.key] = reader.observe(
                process,
                file=file,
                pane=pane,
                blind=server_fault_at(pane or reader.address, server_list),
                markers=markers,
                get_home_state=self._home_states.read,
            )
        self._last_found = FoundSessions(
            observations=_join_background_sessions_to_panes(list(self._observations.values())),
            server_list=server_list,
            panes=_panes_by_pid(server_list),
            viewers=_latest_viewers(server_list),
            blind_spots=blind_spots,
        )
        return self._last_found

    def _set_homes(self, homes: set[Path]) -> None:
        """Set `homes`, the Claude homes to read, with one `SessionFolder` for each real folder."""
        if homes == self.homes:
            return
        self.homes = homes
        # Two homes that link to one folder hold the same sessions. The first by name is used.
        home_by_folder = {
            os.path.realpath(sessions_folder(home)): home for home in sorted(homes, reverse=True)
        }
        self._folders = {
            path: self._folders.get(path) or SessionFolder(home)
            for path, home in home_by_folder.items()
        }

    def _reader_for(self, process: Process, old_readers: ReadersByKey) -> SessionReader:
        """Register a reader for the process in this scan, and return it: its old one, or a new one.

        From then on the process counts as found, and its reader is kept for the next scan.
        """
        reader = old_readers.get(process.key) or SessionReader(process, self._terminals)
        self._readers[process.key] = reader
        return reader

    def _find_by_files(
        self, old_readers: ReadersByKey, blind_spots: list[str]
    ) -> list[SessionProcess]:
        """Register and return the live sessions that have a session file, still without panes.

        This also keeps the files of dead processes for `_find_defunct`, and appends any unreadable
        folder to `blind_spots`.
        """
        matches = self._file_matcher.match(self._read_session_files(blind_spots))
        self._orphaned_files = [file for file in matches.orphaned if file.pane]
        sessions = []
        for process, file in matches.live:
            reader = self._reader_for(process, old_readers)
            if reader.identify(file, process):
                own_file = reader.in_own_home(file)
                sessions.append(SessionProcess(process, reader, file=own_file, pane=None))
        return sessions

    def _read_session_files(self, blind_spots: list[str]) -> Iterable[SessionFile]:
        """Yield the files of interactive and editor sessions, appending errors to `blind_spots`."""
        for folder in self._folders.values():
            try:
                for file in folder.read():
                    if file.is_interactive or file.has_editor_entrypoint:
                        yield file
            except OSError as error:
                blind_spots.append(f"cannot list the sessions: {describe_error(error)}")

    def _find_in_other_panes(
        self,
        sessions: list[SessionProcess],
        *,
        panes: dict[int, Pane],
        old_readers: ReadersByKey,
        now: float,
    ) -> list[SessionProcess]:
        """Register and return the Claude Code processes in the panes that hold none of `sessions`.

        Those processes have no session file: Remote Control servers, and sessions that are starting
        or at a start-up dialog. The pane of a suspended session is searched too. A pane is searched
        again only if it may have printed since the last scan.
        """
        occupied = {
            session.pane.pid for session in sessions if session.pane and not session.process.stopped
        }
        old_searches = self._pane_searches
        self._pane_searches = {}
        without_files = []
        for pid in panes.keys() - occupied:
            pane = panes[pid]
            search = old_searches.get(pid) or _PaneSearch()
            printed_at = last_output_time(pane, self._server_list, now)
            process = processes.by_key(search.claude_key) if search.claude_key else None
            if process is None and (printed_at is None or printed_at != search.printed_at):
                job_key, process = _search_pane(pane, last_job_key=search.job_key)
                search = _PaneSearch(printed_at, job_key, process.key if process else None)
            self._pane_searches[pid] = search

            if process and process.key not in self._readers:
                reader = self._reader_for(process, old_readers)
                without_files.append(SessionProcess(process, reader, file=None, pane=pane))
        return without_files

    def _find_without_usable_files(
        self, recorded_keys: Collection[str], panes: dict[int, Pane], old_readers: ReadersByKey
    ) -> list[SessionProcess]:
        """Register and return the live sessions, not yet found, whose file is damaged or missing.

        The pids in the names of unreadable files are tried, and the ledger's `recorded_keys`. Those
        also find a suspended Remote Control server, which is not its pane's foreground job.
        """
        candidates = [
            processes.by_pid(pid) for folder in self._folders.values() for pid in folder.unreadable
        ]
        candidates += [processes.by_key(key) for key in recorded_keys if key not in self._readers]

        sessions = []
        for process in candidates:
            if process is None or process.key in self._readers:
                continue
            command = flags.split_claude_argv(processes.argv(process.pid))
            if command and flags.parse_invocation(*command).kind in ("session", "server"):
                reader = self._reader_for(process, old_readers)
                pane = reader.find_pane(process, panes)
                sessions.append(SessionProcess(process, reader, file=None, pane=pane))
        return sessions

    def _find_defunct(
        self, sessions: list[SessionProcess], old_readers: ReadersByKey
    ) -> list[SessionProcess]:
        """Register and return dead sessions whose leftover file names a pane with no other session.

        Such a pane may still say that Claude Code is suspended, and that `fg` brings it back.
        `_read_and_observe` drops those whose pane does not.
        """
        if not self._orphaned_files:
            return []
        occupied = {session.pane for session in sessions}
        defunct = []
        for file in self._orphaned_files:
            # The file names a pane but not its server, so every server is tried.
            for pane_list in self._server_list.listings.values():
                pane = pane_list.panes.get(file.pane or "")
                if pane and pane not in occupied:
                    process = _defunct_process(file)
                    reader = self._reader_for(process, old_readers)
                    defunct.append(SessionProcess(process, reader, file=file, pane=pane))
                    break
        return defunct


def _identity_of(file: SessionFile) -> tuple[object, ...]:
    """Return what a session file says of its process and conversation, without their state."""
    process = (file.pid, file.proc_start, file.started_at, file.entrypoint)
    return (*process, file.session_id, file.kind, file.job_id, file.parked_job_id)


def _panes_by_pid(server_list: ServerList) -> dict[int, Pane]:
    """Return the panes of every server by the pid of their process, if they have one."""
    return {pane.pid: pane for pane in server_list.all_panes() if pane.pid}


def _latest_viewers(server_list: ServerList) -> ViewersByPane:
    """Return, for each pane that a viewer is showing, the viewer who typed last."""
    latest: ViewersByPane = {}
    for socket, pane_list in server_list.listings.items():
        for viewer in pane_list.viewers:
            other = latest.get((socket, viewer.pane))
            if other is None or viewer.last_input >= other.last_input:
                latest[socket, viewer.pane] = viewer
    return latest


def _hidden_home_blind_spots(sessions: list[SessionProcess]) -> list[str]:
    """Return a blind spot for each session whose Claude home only its sandbox can see."""
    return [
        f"the session in {one_line(session.pane.position)} has a Claude home inside its sandbox, "
        "so claude-tray can neither watch nor resume it"
        for session in sessions
        if session.pane and session.reader.has_a_hidden_home
    ]


def _defunct_process(file: SessionFile) -> Process:
    """Return a placeholder for the dead process that left this file."""
    return Process(
        pid=file.pid,
        start=file.proc_start or "",
        parent=0,
        group=0,
        leader=0,
        foreground=-1,
        stopped=False,
        defunct=True,
    )


def _search_pane(pane: Pane, last_job_key: str | None) -> tuple[str | None, Process | None]:
    """Return the key of the pane's foreground job, and the interactive Claude Code in that job.

    Either is None if there is none. `last_job_key` is the foreground job of the last search. If the
    job is a wrapper script or a sandbox, the processes under it are searched too, but only if it is
    not that job, or is younger than `_WRAPPER_START_SECONDS`.
    """
    pane_process = processes.by_pid(pane.pid)
    group = processes.foreground_group(pane_process) if pane_process else -1
    job = processes.by_pid(group) if group > 0 else None
    if job is None:
        return None, None

    argv = processes.argv(job.pid)
    is_new_job = job.key != last_job_key or processes.age(job) < _WRAPPER_START_SECONDS
    if is_new_job and not flags.split_claude_argv(argv) and shells.is_wrapper(argv):
        pids = _pids_under_wrapper(job, argv)
    else:
        pids = [job.pid]

    for pid in pids:
        command = flags.split_claude_argv(processes.argv(pid))
        if not command:
            continue
        process = processes.by_pid(pid)
        invocation = flags.parse_invocation(*command)
        # A sandbox may give Claude Code a terminal session of its own, with another leader.
        is_in_front = process and (process.group == group or process.leader != job.leader)
        if is_in_front and (invocation.kind != "other" or invocation.attached_to):
            return job.key, process
    return job.key, None


def _pids_under_wrapper(wrapper: Process, argv: list[str]) -> list[int]:
    """Return the pids of the processes that a wrapper script or a sandbox has started."""
    if shells.is_a_sandbox(argv):  # a sandbox may start its program in a new terminal session
        return processes.descendants(wrapper.pid)
    return processes.pids_started_under(wrapper)


# Background sessions


def _join_background_sessions_to_panes(observations: list[Observation]) -> list[Observation]:
    """Return the observations, with each background session in place of its front processes.

    A front process shows a background session in a pane: either the conversation moved out of it,
    or it was attached later. The background session takes the pane of its first front process. A
    process that was started only to attach is left out even if its session was not found.
    """
    fronts = [seen for seen in observations if _job_shown_by(seen)]
    if not fronts:
        return observations

    joined = []
    replaced_keys: set[str] = set()
    for seen in observations:
        its_fronts = [front for front in fronts if _is_front_of(front, seen)]
        if its_fronts:
            replaced_keys.update(front.key for front in its_fronts)
            seen = replace(seen, pane=its_fronts[0].pane)
        joined.append(seen)
    return [
        seen for seen in joined if seen.key not in replaced_keys and not seen.invocation.attached_to
    ]


def _job_shown_by(seen: Observation) -> str | None:
    """Return the id or name of the background job that this process shows in its pane, or None."""
    return seen.file.parked_job_id if seen.file else seen.invocation.attached_to


def _is_front_of(front: Observation, seen: Observation) -> bool:
    """Return True if `seen` is the background session that `front` shows."""
    if seen.file is None or not is_background_job(seen.file):
        return False
    return _job_shown_by(front) in (seen.file.job_id, seen.file.name)
