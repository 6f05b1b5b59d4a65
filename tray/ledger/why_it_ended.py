"""This module finds out what became of a recorded session whose process has ended. It only reads.

`EvidenceCollector` checks whether the user closed the session, whether it was lost together with
its boot, login or terminal, and whether it crashed. `next_state` turns the result into a state.
See "Which sessions are offered" in docs/resuming.md.
"""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from tray.base import processes
from tray.base.this_computer import Clock
from tray.claude import hooks, phrases, session_files, settings
from tray.claude.home import background_job_was_stopped
from tray.claude.phrases import Markers
from tray.claude.transcripts import history
from tray.judge import turns
from tray.ledger import conversation
from tray.ledger.record import Record
from tray.ledger.states import PROVISIONAL_SECONDS, SETTLE_SECONDS, Gone, LostWith, Purpose, State
from tray.model import Turn
from tray.terminal import WINDOWED_TERMINALS, NoServer, ServerList, TerminalError, Terminals

# A session's status can still change for this long after its `/exit`.
_EXIT_GRACE_SECONDS = 0.5
# Sessions that one terminal takes with it are found to be gone within this time of each other.
_TOGETHER_SECONDS = 5
_SSH_PROGRAM = "ssh"


class Circumstances(NamedTuple):
    """What a scan knows about the machine, besides its sessions."""

    clock: Clock
    terminals: Terminals
    server_list: ServerList  # the servers and panes that the scan has listed
    markers: Markers
    shutting_down: bool  # the system has announced a shutdown
    has_blind_spot: bool  # the scan has a blind spot
    # The process key of this process if it is the tray, and otherwise "".
    tray_process_key: str = ""


class EvidenceCollector:
    """Collects the evidence on how one session ended."""

    def __init__(
        self,
        record: Record,
        circumstances: Circumstances,
        *,
        all_records: Collection[Record],
        exited_ids: Collection[str],
    ) -> None:
        """Prepare to examine `record`, whose process has ended.

        `all_records` show what became of the other sessions in its terminal. `exited_ids` are the
        conversations that end in `/exit`.
        """
        self._record = record
        self._circumstances = circumstances
        self._clock = circumstances.clock
        self._exited_ids = exited_ids
        self._has_rebooted = record.run.boot != self._clock.boot
        self._others_of_same_boot = [
            other
            for other in all_records
            if other.id != record.id and other.run.boot == record.run.boot
        ]

    def collect(self, seen_at: float | None) -> Gone:
        """Check processes, files and panes, and return the evidence on how the session ended.

        The checks stop at the first that decides: closed by the user, parked, lost, or crashed. If
        its terminal cannot be read, the result is `too_early`. `seen_at` is the time of this
        process's previous scan if the session still ran then, and else None.
        """
        record = self._record
        gone = Gone(
            uptime=self._clock.uptime(),
            last_sign_of_life=seen_at or self._last_sign_of_life(),
            lost_with=self._lost_with(),
            too_early=self._circumstances.has_blind_spot,
            watcher=self._circumstances.tray_process_key,
            mode_is_known=record.state is State.RUNNING and self._mode_is_known(),
        )
        if record.state in (State.CRASHED, State.ENDED):
            return gone  # all that can still change is that the session turns out to be lost
        if self._was_left_by_user(record):
            return gone._replace(on_purpose=True)
        if record.ending.purpose == Purpose.PARK:
            return gone._replace(parked=True)
        was_being_restarted = record.ending.purpose == Purpose.RESTART
        if gone.lost_with:
            if self._ended_long_before_terminal() and not was_being_restarted:
                return gone._replace(on_purpose=True)
            return gone

        if was_being_restarted:
            if processes.by_key(record.ending.restarted_by):
                return gone._replace(too_early=True)
            return gone._replace(crash="its restart did not finish")
        try:
            return gone._replace(crash=self._sign_of_a_crash(), pane_closed=self._pane_closed())
        except NoServer:
            return gone
        except TerminalError:
            return gone._replace(too_early=True)

    # Was it closed?

    def _was_left_by_user(self, record: Record) -> bool:
        """Return True if the user ended this record's process on purpose.

        The signs are a background job that was stopped, the exit reason that the hook got, or an
        `/exit` in the prompt history. An `/exit` that a duplicate may have got does not count.
        """
        if record.job is not None and background_job_was_stopped(record.job, Path(record.home)):
            return True
        if record.ending.exit_reason:
            return hooks.is_deliberate_exit(record.ending.exit_reason)
        # The history does not say in which process `/exit` was typed. But `/exit` removes the
        # session file, so if this process's file remains, it was typed in another process.
        if record.run.open_twice or record.id not in self._exited_ids:
            return False
        return not _session_file_remains(record)

    def _ended_long_before_terminal(self) -> bool:
        """Return True if the session ended between turns, over 2 minutes before its terminal did.

        This applies only to an end that the hook saw and no scan did. How long the terminal lasted
        is inferred from when its other sessions were last seen.
        """
        record = self._record
        if record.state is not State.RUNNING or not record.ending.exit_reason:
            return False
        terminal_key = _terminal_process_key(record)
        last_seen_times = [
            other.last_seen
            for other in self._others_of_same_boot
            if terminal_key and _terminal_process_key(other) == terminal_key
        ]
        terminal_outlived_it_by = max(last_seen_times, default=0) - record.last_seen
        return terminal_outlived_it_by > PROVISIONAL_SECONDS and not was_mid_turn(record)

    def _pane_closed(self) -> bool:
        """Return True if the session's pane, or its window if it had no pane, has been closed.

        If the scan has not listed the pane's server, this goes by whether the first process of the
        pane or window has ended. The result is False if that process is not known.
        """
        place = self._record.place
        if place.saved_pane:
            listing = self._circumstances.server_list.listings.get(place.saved_pane.socket)
            if listing and listing.server == place.server:
                return place.saved_pane.pane not in listing.panes
        return _has_ended(place.first_process)

    # Was it lost?

    def _lost_with(self) -> LostWith | None:
        """Return what the session was lost with, or None if it was not lost.

        A session that is already ENDED was lost only if the rest ended soon after it.
        """
        record = self._record
        cause = self._what_else_has_ended()
        if cause is None or record.state is not State.ENDED:
            return cause
        if record.ending.watcher:
            # A tray that watches makes the end final after two minutes, so less time has passed.
            return cause

        # No tray was watching, so only a short time since the session's end leaves no doubt.
        if self._has_rebooted:
            is_soon = self._booted_at() - record.last_seen < 2 * PROVISIONAL_SECONDS
        else:
            is_soon = self._clock.uptime() - record.ending.left_at < PROVISIONAL_SECONDS
        return cause if is_soon else None

    def _what_else_has_ended(self) -> LostWith | None:
        """Return what seems to have taken the session with it: the boot, the login or the terminal.

        Returns None if none of them did. A shutdown that has only been announced counts as RESTART.
        """
        place = self._record.place
        if self._has_rebooted or self._circumstances.shutting_down:
            return LostWith.RESTART

        # A tray that is told to quit takes itself off the records. So a tray that has ended and is
        # still on the record is a sign of a logout.
        login_has_ended = _has_ended(place.login) or _has_ended(self._record.run.tray)
        if place.saved_pane and place.terminal not in WINDOWED_TERMINALS:
            # A server such as tmux can outlive the login, and its sessions with it.
            if not _has_ended(place.server):
                return None
            return LostWith.LOGOUT if login_has_ended else LostWith.TERMINAL
        return self._what_ended_outside_multiplexer(login_has_ended)

    def _what_ended_outside_multiplexer(self, login_has_ended: bool) -> LostWith | None:
        """Return what seems to have taken a session in a plain window, over ssh or in no terminal.

        Returns None if its terminal still runs, or if the user seems to have closed that terminal.
        `login_has_ended` is True if the display server or the watching tray has ended.
        """
        record, place = self._record, self._record.place
        if _has_ended(place.login):
            return LostWith.LOGOUT
        # The tray's end alone is not enough while both the display server and the terminal run on.
        has_no_terminal = not _terminal_process_key(record)
        if login_has_ended and (has_no_terminal or not place.login or self._terminal_has_ended()):
            return LostWith.LOGOUT

        if not self._terminal_has_ended():
            return None
        if place.terminal_program == _SSH_PROGRAM:  # an ssh connection is a login
            return LostWith.LOGOUT

        # Only the terminal has ended. The user closed it if the login is known to have gone on, the
        # session had time to remove its file, and no other session went at the same time.
        login_went_on = bool(place.login or record.run.tray)
        if login_went_on and not _session_file_remains(record) and not self._went_with_others():
            return None
        return LostWith.TERMINAL

    def _terminal_has_ended(self) -> bool:
        """Return True if the session's terminal server or program is known and has ended."""
        return _has_ended(_terminal_process_key(self._record))

    def _went_with_others(self) -> bool:
        """Return True if another session of this terminal was found gone within 5 s of this one.

        Call this only once the terminal has ended: a RUNNING record is taken to be gone as of now.
        A session that the user left does not count.
        """
        uptime = self._clock.uptime()

        def found_gone_at(record: Record) -> float:
            return uptime if record.state is State.RUNNING else record.ending.left_at

        return any(
            _terminal_process_key(other) == _terminal_process_key(self._record)
            and other.state in (State.RUNNING, State.LEAVING, State.LOST)
            and abs(found_gone_at(other) - found_gone_at(self._record)) < _TOGETHER_SECONDS
            and not self._was_left_by_user(other)
            for other in self._others_of_same_boot
        )

    # Did it crash?

    def _sign_of_a_crash(self) -> str | None:
        """Return, in words, what shows that the session crashed, or None if nothing does.

        Raises TerminalError if the pane of a Remote Control server cannot be read.
        """
        record = self._record
        if record.is_server:
            return self._server_mode_error()
        if _session_file_remains(record):
            return "its process ended without cleaning up, as after a crash or a kill"
        # The next `claude` to start deletes stale session files, so a missing file proves nothing.
        # A SessionEnd hook that did not run is the other sign of a kill.
        expects_a_hook = record.run.hooked and settings.has_hook(
            Path(record.home), hooks.SESSION_END
        )
        if expects_a_hook and not record.ending.exit_reason:
            return "its process ended without saying why"
        if self._pane_stayed() and was_mid_turn(record):
            return "a signal ended it in the middle of a turn"
        return None

    def _pane_stayed(self) -> bool:
        """Return True if the session's pane or window is known to have outlived the session."""
        record = self._record
        saved_pane = record.place.saved_pane
        listings = self._circumstances.server_list.listings
        server_is_listed = saved_pane is not None and saved_pane.socket in listings
        # A terminal that does not list its panes may only be slow to end its shell: give it time.
        waited = self._clock.uptime() - record.ending.left_at
        has_settled = record.state is State.LEAVING and waited >= SETTLE_SECONDS
        return (server_is_listed or has_settled) and not self._pane_closed()

    def _server_mode_error(self) -> str | None:
        """Capture a Remote Control server's pane, and return the error that the server died of.

        Returns None if the screen shows none, or there is no pane. Raises TerminalError if the pane
        cannot be read.
        """
        place = self._record.place
        if place.saved_pane is None:
            return None
        socket, pane_id = place.saved_pane.socket, place.saved_pane.pane
        if problem := self._circumstances.server_list.fault_cause(socket, place.server):
            raise TerminalError(problem)
        terminal = self._circumstances.terminals.named(place.terminal)
        capture = terminal.capture(socket, [pane_id]).get(pane_id)
        if not capture:
            return None
        return phrases.server_mode_death_message(capture.lines, self._circumstances.markers)

    # What was last known?

    def _mode_is_known(self) -> bool:
        """Return True if the recorded mode can be trusted as the one that the session ended in.

        The mode must have been certain at the last scan, and a tray must seem to have watched until
        the session ended, or until a shutdown. Otherwise a Shift+Tab may have gone unseen.
        """
        record, run = self._record, self._record.run
        if not (record.mode.is_current and run.tray):
            return False
        if run.shutdown_announced:
            return True
        if not run.tray_ended_at:
            tray_still_runs = not self._has_rebooted and not _has_ended(run.tray)
            # A power cut leaves no record of the tray's end, but it does leave the session file.
            return tray_still_runs or _session_file_remains(record)

        # The tray ended first. That is harmless only in a shutdown, which ends the sessions soon
        # after the tray, and lets each remove its session file.
        if record.ending.exit_reason:
            session_ended_by = record.last_seen
        elif self._has_rebooted:
            session_ended_by = self._booted_at()
        else:
            session_ended_by = self._clock.now()
        ended_together = session_ended_by - run.tray_ended_at < PROVISIONAL_SECONDS
        return ended_together and not _session_file_remains(record)

    def _last_sign_of_life(self) -> float:
        """Return the last Unix time at which the session is known to have run.

        That is `last_seen`, or for a RUNNING record the last write to its transcript if that is
        later.
        """
        record = self._record
        if record.state is not State.RUNNING:
            return record.last_seen
        try:
            path = conversation.transcript_of(record)
            if path is None:
                return record.last_seen
            written_at = min(path.stat().st_mtime, self._clock.now())
        except OSError:
            return record.last_seen
        return max(record.last_seen, written_at)

    def _booted_at(self) -> float:
        """Return the Unix time at which the present boot began."""
        return self._clock.now() - self._clock.uptime()


def was_mid_turn(record: Record) -> bool:
    """Return True if the end of the record's process cut off a turn or background work."""
    transcript = conversation.final_transcript_state(record)
    turn_state = turns.turn_after_death(conversation.last_turn(record), transcript)
    # An API error, or the end of an earlier process, may already have cut the turn off.
    was_cut_off_earlier = transcript.error or turn_state.since < record.run.started_at
    return turn_state.turn is Turn.INTERRUPTED and not was_cut_off_earlier


def closed_by_exit(records: Iterable[Record]) -> set[str]:
    """Return the ids of the conversations in which the last thing typed was `/exit` or the like.

    This reads Claude Code's prompt history. An `/exit` does not count if the record's process
    started, or was still active, after it.
    """
    records_by_home: dict[str, list[Record]] = {}
    for record in records:
        records_by_home.setdefault(record.home, []).append(record)

    exited_ids = set()
    for home, records_in_home in records_by_home.items():
        since = {
            record.id: max(record.run.started_at, record.run.active_at - _EXIT_GRACE_SECONDS)
            for record in records_in_home
        }
        exited_ids |= history.closed_by_exit(Path(home), since)
    return exited_ids


def _terminal_process_key(record: Record) -> str:
    """Return the process key of the saved pane's server, or with no pane of the terminal program.

    Returns "" if that process is not known.
    """
    return record.place.server if record.place.saved_pane else record.place.terminal_process


def _has_ended(process_key: str) -> bool:
    """Return True if this process is not running. An empty process key gives False."""
    return bool(process_key) and processes.by_key(process_key) is None


def _session_file_remains(record: Record) -> bool:
    """Return True if the session file of the record's process is still on disk.

    Claude Code removes that file at `/exit`, and at any signal but SIGKILL, so a file that remains
    suggests a kill or a power cut. Returns False if the session files cannot be listed.
    """
    pid, _, start = record.run.process[1:].partition("-")  # a process key is "p<pid>-<start>"
    try:
        files = session_files.list_session_files(Path(record.home))
    except OSError:
        return False

    for file in files:
        has_same_id = file.session_id == record.id
        has_same_pid = str(file.pid) == pid
        has_same_start = file.matches_process_start(start)
        if has_same_start is None:  # the file gives no start time, so both of the others must match
            is_match = has_same_id and has_same_pid
        else:
            is_match = has_same_start and (has_same_id or has_same_pid)
        if is_match:
            return True
    return False
