"""Finding every session, from the session files and the tmux panes. All of a scan's reading."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tray.base import paths, processes, shells
from tray.base.errors import reason
from tray.base.processes import Process
from tray.claude import flags
from tray.claude.home import default_home, home_named_by
from tray.claude.markers import Markers
from tray.claude.screen import Screen
from tray.claude.session_files import SessionFile, SessionFolder
from tray.claude.statuses import is_background_job
from tray.model import Observation
from tray.scanning.reader import SessionReader
from tray.terminal.tmux import client, panes
from tray.terminal.tmux.panes import Pane
from tray.terminal.tmux.servers import Servers

_ATTENDED_SECONDS = 60
_WRAPPER_START_SECONDS = 120


class Sighting(NamedTuple):
    observations: list[Observation]
    panes: dict[int, Pane]  # by the pid of their process
    attended: set[tuple[str, str]]  # the socket and id of each pane that someone is typing in
    blind_spots: list[str]


class _Found(NamedTuple):
    process: Process
    tracked: SessionReader
    file: SessionFile | None
    pane: Pane | None


_Due = tuple[SessionReader, str, object]  # with its pane's id, and the basis of its next screen


class _Examined(NamedTuple):
    activity: int | None
    foreground: str | None
    claude: str | None


class Observer:
    def __init__(self) -> None:
        self._servers = Servers()
        self.homes: set[Path] = set()
        self._folders: dict[str, SessionFolder] = {}
        self._tracked: dict[str, SessionReader] = {}
        self._examined: dict[int, _Examined] = {}
        self._left_behind: list[SessionFile] = []
        self._verified: set[tuple[str, float]] = set()

    def files_changed(self) -> bool:
        """The cheap question that is asked every second."""
        return any(folder.changed() for folder in self._folders.values())

    def look(self, homes: Iterable[Path], sockets: set[str], markers: Markers) -> Sighting:
        began, blind_spots = time.time(), list[str]()
        known = self._tracked
        self._watch(
            {home_named_by(None), default_home(), *homes, *(t.home for t in known.values())}
        )
        self._tracked = {}
        filed = self._filed(known, blind_spots)
        self._servers.refresh(sockets | {one.tracked.socket for one in filed if one.tracked.socket})
        listings = self._servers.listings.values()
        by_pid = {pane.pid: pane for listing in listings for pane in listing.panes.values()}
        found = [one._replace(pane=one.tracked.pane_among(one.process, by_pid)) for one in filed]
        unfiled = self._unfiled(found, by_pid, known, began)
        if any(one.tracked.home not in self.homes for one in unfiled):
            return self.look(self.homes, sockets, markers)  # it uses a home that nobody had named
        found += unfiled
        found += list(self._defunct(found, known))
        troubles = self._servers.silent | self._read(found, began)
        blind_spots += [f"{what} on {paths.tilde(socket)}" for socket, what in troubles.items()]
        observations = [
            tracked.observe(
                process, file, pane, troubles.get(pane.socket if pane else tracked.socket), markers
            )
            for process, tracked, file, pane in found
            if not process.defunct or (tracked.screen and tracked.screen.says_suspended)
        ]
        attended = {
            (socket, viewer.pane)
            for socket, listing in self._servers.listings.items()
            for viewer in listing.clients
            if -2 < began - viewer.last_input < _ATTENDED_SECONDS
        }
        return Sighting(_merge_parked(observations), by_pid, attended, blind_spots)

    def _watch(self, homes: set[Path]) -> None:
        if homes != self.homes:
            self.homes = homes
            # Two homes that link to one folder hold the same sessions.
            real = {os.path.realpath(home / "sessions"): home for home in sorted(homes)[::-1]}
            self._folders = {
                path: self._folders.get(path) or SessionFolder(home) for path, home in real.items()
            }

    def _track(self, process: Process, known: dict[str, SessionReader]) -> SessionReader:
        tracked = self._tracked[process.key] = known.get(process.key) or SessionReader(process)
        return tracked

    def _filed(self, known: dict[str, SessionReader], blind_spots: list[str]) -> list[_Found]:
        """The living processes that have a session file."""
        found, verified, self._left_behind = [], set(), []
        for folder in self._folders.values():
            try:
                in_folder = folder.read()
            except OSError as error:
                blind_spots.append(f"cannot list the sessions: {reason(error)}")
                continue
            for file in in_folder:
                process = processes.look(file.pid) if file.is_interactive else None
                if process is None and file.is_interactive and file.pane:
                    self._left_behind.append(file)
                if process is None or process.key in self._tracked:
                    continue
                # Without procStart the proof rests on the clock, so it is kept once it is had.
                proof = process.key, file.started_at
                if (file.proc_start is None and proof in self._verified) or file.belongs_to(
                    process
                ):
                    verified.add(proof)
                    tracked = self._track(process, known)
                    if tracked.invocation.kind == "session" or is_background_job(file):
                        found.append(_Found(process, tracked, file, None))
        self._verified = verified
        return found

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
            activity = self._settled_activity(pane, now)
            process = processes.by_key(last.claude) if last.claude else None
            if process is None and (activity is None or activity != last.activity):
                foreground, process = _claude_in(pane, last.foreground)
                last = _Examined(activity, foreground, process and process.key)
            self._examined[pid] = last
            if process and process.key not in self._tracked:
                unfiled.append(_Found(process, self._track(process, known), None, pane))
        return unfiled

    def _defunct(self, found: list[_Found], known: dict[str, SessionReader]) -> Iterable[_Found]:
        """Dead sessions whose pane may still tell the user that `fg` brings them back."""
        taken = {one.pane for one in found} if self._left_behind else set()
        for file in self._left_behind:
            panes_so_named = (
                ls.panes.get(file.pane or "") for ls in self._servers.listings.values()
            )
            if pane := next((pane for pane in panes_so_named if pane and pane not in taken), None):
                process = Process(file.pid, file.proc_start or "", 0, 0, 0, -1, False, defunct=True)
                yield _Found(process, self._track(process, known), file, pane)

    def _settled_activity(self, pane: Pane, now: float) -> int | None:
        """None while more output could come within the same second, and so go unnoticed."""
        activity = self._servers.listings[pane.socket].activity[pane.id]
        return None if int(now) <= activity <= now + 5 else activity

    def _read(self, found: list[_Found], now: float) -> dict[str, str]:
        """Read the transcripts, while tmux captures the screens that may have changed.

        Returns what went wrong, by socket.
        """
        due: dict[str, list[_Due]] = defaultdict(list)
        for _, tracked, file, pane in found:
            if pane and pane.socket not in self._servers.silent:
                activity = self._settled_activity(pane, now)
                basis = None if activity is None else (activity, pane, file)
                if basis is None or basis != tracked.screen_basis:
                    due[pane.socket].append((tracked, pane.id, basis))
        troubles: dict[str, str] = {}
        listings = self._servers.listings
        threads = [
            threading.Thread(target=_capture, args=[socket, listings[socket], wanted, troubles])
            for socket, wanted in due.items()
        ]
        for thread in threads:
            thread.start()
        for one in found:
            one.tracked.read_transcript(one.file)
        for thread in threads:
            thread.join()
        return troubles


def _capture(
    socket: str, listing: panes.Listing, wanted: list[_Due], troubles: dict[str, str]
) -> None:
    try:
        captures = panes.glance(socket, {pane: listing.cursor_rows[pane] for _, pane, _ in wanted})
    except client.NoAnswer as error:
        troubles[socket] = str(error)
        return
    except client.TmuxError:
        captures = {}  # the server or the panes went away since they were listed
    for tracked, pane_id, basis in wanted:
        capture = captures.get(pane_id)
        if capture != (tracked.screen and tracked.screen.capture):
            tracked.screen = Screen(capture) if capture else None
        tracked.screen_basis = basis if capture else None


def _claude_in(pane: Pane, examined: str | None) -> tuple[str | None, Process | None]:
    """The key of the pane's foreground job, and the interactive Claude Code in it, if any."""
    owner = processes.look(pane.pid)
    group = processes.foreground_group(owner) if owner else -1
    job = processes.look(group) if group > 0 else None
    if job is None:
        return None, None
    argv = processes.argv(job.pid)
    is_new = job.key != examined or processes.age(job) < _WRAPPER_START_SECONDS
    is_wrapped = is_new and not flags.arguments_of(argv) and shells.is_wrapper(argv)
    for pid in processes.started_under(job) if is_wrapped else [job.pid]:
        if command := flags.arguments_of(processes.argv(pid)):
            process = processes.look(pid)
            if process and process.group == group and flags.invocation(*command).kind != "other":
                return job.key, process
    return job.key, None


def _merge_parked(observations: list[Observation]) -> list[Observation]:
    """A conversation that moved to the background is one session, shown in the pane it left."""
    fronts = {o.file.parked_job_id: o for o in observations if o.file and o.file.parked_job_id}
    if not fronts:
        return observations
    jobs = {o.file.job_id for o in observations if o.file and is_background_job(o.file)}
    merged = []
    for seen in observations:
        if seen.file and is_background_job(seen.file) and seen.file.job_id in fronts:
            merged.append(replace(seen, pane=fronts[seen.file.job_id or ""].pane))
        elif not (seen.file and seen.file.parked_job_id and seen.file.parked_job_id in jobs):
            merged.append(seen)
    return merged
