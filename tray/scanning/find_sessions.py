"""Finding every session, from the session files and the terminals' panes. It only reads.

Which process wrote each session file.

A background session is one session, shown in the pane that it left or is attached in.

Which conversation a process is in, where no session file says so.
"""

import itertools
import os
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tray.base import paths, processes
from tray.base.errors import reason
from tray.base.processes import Process, confinement, shells
from tray.base.text import plain
from tray.base.this_computer import Clock
from tray.claude import flags, saved_flags
from tray.claude.home import default_home, home_named_by, sessions_folder
from tray.claude.phrases import Markers
from tray.claude.screen import Screen
from tray.claude.session_files import SessionFile, SessionFolder, is_background_job
from tray.ledger import new_record
from tray.ledger.record import SERVER_MARK, Record
from tray.ledger.states import WANTED_BACK, State
from tray.model import Observation
from tray.scanning.read_session import HomeStateReader, SessionReader
from tray.terminal import (
    Address,
    NoAnswer,
    Pane,
    ServerFault,
    ServerList,
    TerminalError,
    Terminals,
    Viewer,
)

_WRAPPER_START_SECONDS = 120
Viewers = dict[tuple[str | None, str | None], Viewer]


_Writing = tuple[int, str | None, float]  # what tells one process's file from the next one's


class FoundSessions(NamedTuple):
    observations: list[Observation]
    server_list: ServerList
    panes: dict[int, Pane]  # by the pid of their process
    viewers: Viewers  # by socket and pane, the one who last pressed a key
    blind_spots: list[str]


class _Found(NamedTuple):
    process: Process
    reader: SessionReader
    file: SessionFile | None
    pane: Pane | None


class _Due(NamedTuple):
    reader: SessionReader
    pane: str
    basis: object  # of its next screen


class _Examined(NamedTuple):
    printed_at: int | None
    foreground: str | None
    claude: str | None


class SessionFinder:
    def __init__(self, terminals: Terminals, clock: Clock, home_state: HomeStateReader) -> None:
        self.homes: set[Path] = set()
        self._terminals, self._clock, self._around = terminals, clock, home_state
        self._survey = ServerList({})
        self._folders: dict[str, SessionFolder] = {}
        self._readers: dict[str, SessionReader] = {}
        self._examined: dict[int, _Examined] = {}
        self._left_behind: list[SessionFile] = []
        self._owners = _FileWriters()

    def find(
        self,
        homes: Iterable[Path],
        recorded: Collection[Address],
        markers: Markers,
        running: Collection[str] = (),
    ) -> FoundSessions:
        """`running` are the keys of the processes that the ledger takes to be running."""
        began, blind_spots = self._clock.now(), list[str]()
        known, self._readers = self._readers, {}
        in_use = (reader.home for reader in known.values())
        self._watch({home_named_by(None), default_home(), *homes, *in_use})
        filed = self._filed(known, blind_spots)
        located = (one.reader.address for one in filed if one.reader.address)
        server_list = self._survey = self._terminals.list_servers([*recorded, *located])
        by_pid = {
            pane.pid: pane for one in server_list.listings.values() for pane in one.panes.values()
        }
        found = [one._replace(pane=one.reader.pane_among(one.process, by_pid)) for one in filed]
        unfiled = self._unfiled(found, by_pid, known, began)
        if any(one.reader.home not in self.homes for one in unfiled):
            return self.find(self.homes, recorded, markers, running)  # nobody had named its home
        found += [*unfiled, *self._with_a_bad_file(running, by_pid, known)]
        blind_spots += [
            f"the session in {plain(one.pane.position)} has a Claude home inside its sandbox, "
            "so it is neither watched nor recorded"
            for one in unfiled
            if one.pane and one.reader.has_a_hidden_home
        ]
        found += list(self._defunct(found, known))
        server_list = server_list._replace(
            troubles=(*server_list.troubles, *self._read(found, began))
        )
        blind_spots += [f"{one.cause} on {paths.tilde(one.socket)}" for one in server_list.troubles]
        self._around.refresh()
        observations = [
            reader.observe(
                process,
                file,
                pane,
                _trouble_at(pane or reader.address, server_list),
                markers,
                self._around.of,
            )
            for process, reader, file, pane in found
            if not process.defunct or (reader.screen and reader.screen.says_suspended)
        ]
        viewers = (
            (socket, one) for socket, ls in server_list.listings.items() for one in ls.viewers
        )
        latest_last = sorted(viewers, key=lambda pair: pair[1].last_input)
        latest: Viewers = {(socket, one.pane): one for socket, one in latest_last}
        return FoundSessions(
            _join_background_sessions_to_panes(observations),
            server_list,
            by_pid,
            latest,
            blind_spots,
        )

    def _watch(self, homes: set[Path]) -> None:
        if homes != self.homes:
            self.homes = homes
            # Two homes that link to one folder hold the same sessions.
            real = {os.path.realpath(sessions_folder(home)): home for home in sorted(homes)[::-1]}
            self._folders = {
                path: self._folders.get(path) or SessionFolder(home) for path, home in real.items()
            }

    def _reader_for(self, process: Process, known: dict[str, SessionReader]) -> SessionReader:
        reader = self._readers[process.key] = known.get(process.key) or SessionReader(
            process, self._terminals
        )
        return reader

    def _filed(self, known: dict[str, SessionReader], blind_spots: list[str]) -> list[_Found]:
        """The living processes that have a session file."""
        filed = self._owners.of(self._files(blind_spots))
        self._left_behind = [file for file in filed.left_behind if file.pane]
        found = []
        for process, file in filed.living:
            reader = self._reader_for(process, known)
            if reader.is_a_session(file, process):
                found.append(_Found(process, reader, reader.own_file(file), None))
        return found

    def _files(self, blind_spots: list[str]) -> Iterable[SessionFile]:
        for folder in self._folders.values():
            try:
                yield from (
                    file for file in folder.read() if file.is_interactive or file.names_an_editor
                )
            except OSError as error:
                blind_spots.append(f"cannot list the sessions: {reason(error)}")

    def _unfiled(
        self,
        found: list[_Found],
        by_pid: dict[int, Pane],
        known: dict[str, SessionReader],
        now: float,
    ) -> list[_Found]:
        """Servers, and sessions that are starting or at a start-up dialog."""
        taken = {one.pane.pid for one in found if one.pane and not one.process.stopped}
        previous, self._examined = self._examined, {}
        unfiled = []
        for pid in by_pid.keys() - taken:
            pane, last = by_pid[pid], previous.get(pid, _Examined(None, None, None))
            printed_at = self._settled_output(pane, now)
            process = processes.by_key(last.claude) if last.claude else None
            if process is None and (printed_at is None or printed_at != last.printed_at):
                foreground, process = _claude_in(pane, last.foreground)
                last = _Examined(printed_at, foreground, process and process.key)
            self._examined[pid] = last
            if process and process.key not in self._readers:
                unfiled.append(_Found(process, self._reader_for(process, known), None, pane))
        return unfiled

    def _with_a_bad_file(
        self, running: Collection[str], by_pid: dict[int, Pane], known: dict[str, SessionReader]
    ) -> Iterable[_Found]:
        """Sessions that no pane has shown, and whose file is damaged or has gone."""
        damaged = (pid for folder in self._folders.values() for pid in folder.unreadable)
        missed = (key for key in running if key not in self._readers)
        for process in (*map(processes.by_pid, damaged), *map(processes.by_key, missed)):
            if process and process.key not in self._readers:
                command = flags.arguments_of(processes.argv(process.pid))
                if command and flags.invocation(*command).kind == "session":
                    reader = self._reader_for(process, known)
                    yield _Found(process, reader, None, reader.pane_among(process, by_pid))

    def _defunct(self, found: list[_Found], known: dict[str, SessionReader]) -> Iterable[_Found]:
        """Dead sessions whose pane may still tell the user that `fg` brings them back."""
        taken = {one.pane for one in found} if self._left_behind else set()
        for file in self._left_behind:
            panes_so_named = (
                ls.panes.get(file.pane or "") for ls in self._survey.listings.values()
            )
            if pane := next((pane for pane in panes_so_named if pane and pane not in taken), None):
                process = Process(file.pid, file.proc_start or "", 0, 0, 0, -1, False, defunct=True)
                yield _Found(process, self._reader_for(process, known), file, pane)

    def _settled_output(self, pane: Pane, now: float) -> int | None:
        """When it last printed. None while more could come within that second, and go unnoticed."""
        printed_at = self._survey.listings[pane.socket].printed_at.get(pane.id)
        return None if printed_at is None or int(now) <= printed_at <= now + 5 else printed_at

    def _read(self, found: list[_Found], now: float) -> list[ServerFault]:
        """Read the transcripts, while each server captures the screens that may have changed."""
        due: dict[tuple[str, str], list[_Due]] = defaultdict(list)
        for _, reader, file, pane in found:
            if pane and not _trouble_at(pane, self._survey):
                printed_at = self._settled_output(pane, now)
                basis = None if printed_at is None else (printed_at, pane, file)
                if basis is None or basis != reader.screen_basis:
                    due[pane.terminal, pane.socket].append(_Due(reader, pane.id, basis))
        troubles: list[ServerFault] = []
        with ThreadPoolExecutor(max_workers=len(due) or 1) as pool:
            captures = [
                pool.submit(self._capture, name, socket, wanted, troubles)
                for (name, socket), wanted in due.items()
            ]
            for one in found:
                one.reader.read_transcript(one.file)
        for capture in captures:
            capture.result()  # raises what its thread raised
        return troubles

    def _capture(
        self, name: str, socket: str, wanted: list[_Due], troubles: list[ServerFault]
    ) -> None:
        try:
            captures = self._terminals.named(name).capture(socket, {one.pane for one in wanted})
        except NoAnswer as error:
            troubles.append(ServerFault(socket, str(error)))
            return
        except TerminalError as error:
            captures = {}
            if self._still_has(name, socket, wanted):
                troubles.append(ServerFault(socket, str(error)))
        except Exception as error:  # one server must never hide the others
            troubles.append(
                ServerFault(socket, f"{name}'s screens could not be read: {reason(error)}")
            )
            return
        for reader, pane, basis in wanted:
            capture = captures.get(pane)
            if capture != (reader.screen and reader.screen.capture):
                reader.screen = Screen(capture) if capture else None
            reader.screen_basis = basis if capture else None

    def _still_has(self, name: str, socket: str, wanted: list[_Due]) -> bool:
        """A capture also fails when its panes have closed since they were listed."""
        try:
            panes = self._terminals.panes_at(name, socket)
        except TerminalError:
            return True
        return any(one.pane in panes for one in wanted)


def _trouble_at(place: Pane | Address | None, server_list: ServerList) -> str | None:
    return (
        server_list.trouble_with(place.socket, place.server)
        if place and server_list.troubles
        else None
    )


def _claude_in(pane: Pane, examined: str | None) -> tuple[str | None, Process | None]:
    """The key of the pane's foreground job, and the interactive Claude Code in it, if any."""
    owner = processes.by_pid(pane.pid)
    group = processes.foreground_group(owner) if owner else -1
    job = processes.by_pid(group) if group > 0 else None
    if job is None:
        return None, None
    argv = processes.argv(job.pid)
    is_new = job.key != examined or processes.age(job) < _WRAPPER_START_SECONDS
    is_wrapped = is_new and not flags.arguments_of(argv) and shells.is_wrapper(argv)
    for pid in _under(job, argv) if is_wrapped else [job.pid]:
        if command := flags.arguments_of(processes.argv(pid)):
            process, invocation = processes.by_pid(pid), flags.invocation(*command)
            is_in_front = process and (process.group == group or process.leader != job.leader)
            if is_in_front and (invocation.kind != "other" or invocation.attached_to):
                return job.key, process
    return job.key, None


def _under(wrapper: Process, argv: list[str]) -> list[int]:
    """A sandbox may give its program a terminal session of its own."""
    if shells.is_a_sandbox(argv):
        return processes.descendants(wrapper.pid)
    return processes.started_under(wrapper)


class _Writers(NamedTuple):
    living: list[tuple[Process, SessionFile]]
    left_behind: list[SessionFile]  # nothing has their pid


class _FileWriters:
    def __init__(self) -> None:
        # Without procStart the proof rests on the clock, so it is kept once it is had.
        self._keys: dict[_Writing, str] = {}

    def of(self, files: Iterable[SessionFile]) -> _Writers:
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
            elif not processes.by_pid(file.pid):
                left_behind.append(file)
        return _Writers(list(living.values()), left_behind)


def _with_its_pid(file: SessionFile) -> Process | None:
    process = processes.by_pid(file.pid)
    return process if process and file.belongs_to(process) else None


def _wrote_from_inside(process: Process, file: SessionFile) -> bool:
    return confinement.inner_pid(process.pid) == file.pid and file.belongs_to(process)


def _join_background_sessions_to_panes(observations: list[Observation]) -> list[Observation]:
    fronts = [seen for seen in observations if _job_shown_by(seen)]
    if not fronts:
        return observations
    merged, shown = [], set()
    for seen in observations:
        if front := next((front for front in fronts if _shows(front, seen)), None):
            shown |= {one.key for one in fronts if _shows(one, seen)}
            seen = replace(seen, pane=front.pane)
        merged.append(seen)
    return [seen for seen in merged if seen.key not in shown and not seen.invocation.attached_to]


def _job_shown_by(seen: Observation) -> str | None:
    return seen.file.parked_job_id if seen.file else seen.invocation.attached_to


def _shows(front: Observation, seen: Observation) -> bool:
    file = seen.file if is_background_job(seen.file) else None
    return file is not None and _job_shown_by(front) in (file.job_id, file.name)


def with_ids_from_the_ledger(
    observations: list[Observation], records: Mapping[str, Record], clock: Clock
) -> list[Observation]:
    if all(seen.file for seen in observations):
        return observations
    running = [record for record in records.values() if record.state is State.RUNNING]
    taken = {r.id for r in running if r.is_server and new_record.is_alive(r, clock)}

    def with_id(seen: Observation) -> Observation:
        own = next((r for r in running if new_record.is_run_by(r, seen.key, clock)), None)
        if seen.is_server:
            server_id = own.id if own else _new_server_id(seen, records, taken)
            taken.add(server_id)
            return replace(seen, known_as=(server_id, ""))
        # Sandboxes give their sessions the same pid, so these write over each other's file.
        process = processes.by_key(seen.key)
        if process is None or confinement.inner_pid(seen.pid) == seen.pid:
            return seen
        from_inside = (r for r in running if new_record.is_known_inside_as(r, process, clock))
        own = own or next(from_inside, None)
        return replace(seen, known_as=(own.id, own.name)) if own else seen

    return [seen if seen.file else with_id(seen) for seen in observations]


def _new_server_id(seen: Observation, records: Mapping[str, Record], taken: set[str]) -> str:
    """A server has no id of its own, so it is numbered among those of its folder."""

    def numbered(number: int) -> str:
        place = os.fsencode(f"{seen.home}\0{seen.cwd}").hex()
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{place} {number}" if number else place))

    resumed = records.get(processes.environ(seen.pid, [SERVER_MARK]).get(SERVER_MARK, ""))
    words = saved_flags.redacted(saved_flags.repeated(seen.invocation).words)
    same_place = (r for r in records.values() if (r.home, r.cwd) == (str(seen.home), seen.cwd))
    free = [r for r in same_place if r.is_server and r.id not in taken]
    if alike := [r for r in free if r is resumed or r.launch.flags == words]:
        return max(alike, key=lambda r: (r is resumed, r.state in WANTED_BACK)).id
    return next(one for one in map(numbered, itertools.count()) if one not in taken)
