"""Finding out what became of a recorded session that no longer runs. It only reads."""

import contextlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from tray.base import processes
from tray.base.this_computer import Clock
from tray.claude import hooks, phrases, session_files, settings
from tray.claude.home import background_job_was_stopped
from tray.claude.phrases import Markers
from tray.claude.session_files import SessionFile
from tray.claude.transcripts import history
from tray.judge import turns
from tray.ledger import conversation
from tray.ledger.record import Record
from tray.ledger.states import PROVISIONAL_SECONDS, SETTLE_SECONDS, Gone, LostWith, State
from tray.model import Turn
from tray.terminal import WINDOWED, NoServer, ServerList, TerminalError, Terminals

_LEAVING_SECONDS = 0.5  # its status can still change as it leaves
_TOGETHER_SECONDS = 5  # sessions that one terminal takes with it are missed within this time
_OVER_SSH = "ssh"


class Circumstances(NamedTuple):
    clock: Clock
    terminals: Terminals
    server_list: ServerList
    markers: Markers
    shutting_down: bool
    blind: bool
    tray: str = ""  # the key of this process, if it is the tray


class Inquiry:
    """Gathers the evidence on the end of one session."""

    def __init__(
        self,
        record: Record,
        now: Circumstances,
        others: Collection[Record],
        exited: Collection[str],
    ) -> None:
        """`exited` are the conversations whose history ends in an `/exit`."""
        self._record, self._now, self._clock, self._exited = record, now, now.clock, exited
        self._is_new_boot = record.run.boot != now.clock.boot
        self._of_its_boot = [
            one for one in others if one.id != record.id and one.run.boot == record.run.boot
        ]

    def evidence(self, seen_at: float | None) -> Gone:
        """`seen_at` is the time of this process's last scan, if the session still ran then."""
        record = self._record
        gone = Gone(
            uptime=self._clock.uptime(),
            last_sign=seen_at or self._last_sign(),
            lost_with=self._lost_with(),
            too_early=self._now.blind,
            watcher=self._now.tray,
            mode_is_known=record.state is State.RUNNING and self._mode_is_known(),
        )
        if record.state in (State.CRASHED, State.ENDED):
            return gone
        if self._was_left(record) or (gone.lost_with and self._ended_long_before()):
            return gone._replace(on_purpose=True)
        if gone.lost_with:
            return gone
        if record.ending.restarted_by:
            if processes.by_key(record.ending.restarted_by):
                return gone._replace(too_early=True)
            return gone._replace(crash="its restart did not finish")
        try:
            return gone._replace(crash=self._sign_of_a_crash(), pane_closed=self._pane_closed())
        except NoServer:
            return gone
        except TerminalError:
            return gone._replace(too_early=True)

    # Closed

    def _was_left(self, record: Record) -> bool:
        """Return True if the user left that very process, and not a second copy of it."""
        if record.job is not None and background_job_was_stopped(record.job, Path(record.home)):
            return True
        if record.ending.exit_reason:
            return hooks.is_on_purpose(record.ending.exit_reason)
        # The history does not say in which process `/exit` was typed, but that one left no file.
        is_ambiguous = record.run.open_twice or record.id not in self._exited
        return not is_ambiguous and not _left_its_file(record)

    def _ended_long_before(self) -> bool:
        """Return True if, with no tray, the hook saw it end idle long before its terminal."""
        record = self._record
        if record.state is not State.RUNNING or not record.ending.exit_reason:
            return False
        terminal = _terminal_of(record)
        beside = (one for one in self._of_its_boot if terminal and _terminal_of(one) == terminal)
        went_on_until = max((one.last_seen for one in beside), default=0)
        return went_on_until - record.last_seen > PROVISIONAL_SECONDS and not was_mid_turn(record)

    def _pane_closed(self) -> bool:
        place = self._record.place
        listing = (
            self._now.server_list.listings.get(place.saved_pane.socket)
            if place.saved_pane
            else None
        )
        if place.saved_pane and listing and listing.server == place.server:
            return place.saved_pane.pane not in listing.panes
        return _has_ended(place.first_process)

    # Lost

    def _lost_with(self) -> LostWith | None:
        record = self._record
        cause = self._what_has_ended()
        if cause is None or record.state is not State.ENDED or record.ending.watcher:
            return cause  # a tray that had seen two minutes pass would have said so
        # Nobody was watching, so only a short time leaves no doubt.
        if self._is_new_boot:
            is_soon = self._booted_at() - record.last_seen < 2 * PROVISIONAL_SECONDS
        else:
            is_soon = self._clock.uptime() - record.ending.left_at < PROVISIONAL_SECONDS
        return cause if is_soon else None

    def _what_has_ended(self) -> LostWith | None:
        place = self._record.place
        if self._is_new_boot or self._now.shutting_down:
            return LostWith.RESTART
        # A tray that is told to quit takes its name off the records, so this one was not told.
        login_has_ended = _has_ended(place.login) or _has_ended(self._record.run.tray)
        if place.saved_pane and place.terminal not in WINDOWED:
            if not _has_ended(place.server):
                return None
            return LostWith.LOGOUT if login_has_ended else LostWith.TERMINAL
        if _has_ended(place.login):
            return LostWith.LOGOUT
        has_no_terminal = not _terminal_of(self._record)
        if login_has_ended and (has_no_terminal or not place.login or self._terminal_has_ended()):
            return LostWith.LOGOUT
        if not self._terminal_has_ended():
            return None
        if place.terminal_program == _OVER_SSH:
            return LostWith.LOGOUT
        login_went_on = place.login or self._record.run.tray
        was_closed = login_went_on and not _left_its_file(self._record)
        return None if was_closed and not self._went_with_others() else LostWith.TERMINAL

    def _terminal_has_ended(self) -> bool:
        return _has_ended(_terminal_of(self._record))

    def _went_with_others(self) -> bool:
        """Return True if its terminal's program took another session with it at the same time."""
        now = self._clock.uptime()

        def missed_at(record: Record) -> float:
            return now if record.state is State.RUNNING else record.ending.left_at

        return any(
            _terminal_of(other) == _terminal_of(self._record)
            and other.state in (State.RUNNING, State.LEAVING, State.LOST)
            and abs(missed_at(other) - missed_at(self._record)) < _TOGETHER_SECONDS
            and not self._was_left(other)
            for other in self._of_its_boot
        )

    # Crashed

    def _sign_of_a_crash(self) -> str | None:
        record = self._record
        if record.is_server:
            return self._error_of_server()
        if _left_its_file(record):
            return "its process is gone, and its session file stayed behind"
        # The next `claude` sweeps that file away.
        expects_a_hook = record.run.hooked and settings.has_hook(Path(record.home), hooks.END)
        if expects_a_hook and not record.ending.exit_reason:
            return "its process is gone, and ran no hook as it went"
        if self._pane_stayed() and was_mid_turn(record):
            return "a signal ended it in the middle of a turn"
        return None

    def _pane_stayed(self) -> bool:
        """A terminal that lists no panes may only be slow to end its shell, so it is given time."""
        record = self._record
        is_listed = (
            record.place.saved_pane
            and record.place.saved_pane.socket in self._now.server_list.listings
        )
        waited = self._clock.uptime() - record.ending.left_at
        has_settled = record.state is State.LEAVING and waited >= SETTLE_SECONDS
        return bool(is_listed or has_settled) and not self._pane_closed()

    def _error_of_server(self) -> str | None:
        place = self._record.place
        if place.saved_pane is None:
            return None
        socket, pane = place.saved_pane.socket, place.saved_pane.pane
        if trouble := self._now.server_list.trouble_with(socket, place.server):
            raise TerminalError(trouble)
        capture = self._now.terminals.named(place.terminal).capture(socket, [pane]).get(pane)
        return phrases.error_of_server(capture.lines, self._now.markers) if capture else None

    # What was last known

    def _mode_is_known(self) -> bool:
        """Return True if a tray followed its mode to the end, so no Shift+Tab went unseen."""
        record, run = self._record, self._record.run
        if not (record.mode.is_current and run.tray):
            return False
        if run.shutdown_announced:
            return True
        if not run.tray_ended_at:
            tray_still_runs = not self._is_new_boot and not _has_ended(run.tray)
            # A power cut leaves no note of the tray's end, but it does leave the session's file.
            return tray_still_runs or _left_its_file(record)
        # A shutdown ends the tray and the sessions together, and each session removes its file.
        ended_by = self._booted_at() if self._is_new_boot else self._clock.now()
        if record.ending.exit_reason:
            ended_by = record.last_seen
        return ended_by - run.tray_ended_at < PROVISIONAL_SECONDS and not _left_its_file(record)

    def _last_sign(self) -> float:
        record = self._record
        with contextlib.suppress(OSError):
            if record.state is State.RUNNING and (path := conversation.transcript_of(record)):
                return max(record.last_seen, min(path.stat().st_mtime, self._clock.now()))
        return record.last_seen

    def _booted_at(self) -> float:
        return self._clock.now() - self._clock.uptime()


def was_mid_turn(record: Record) -> bool:
    """Return True if the end of this process cut a turn, or its background work, off."""
    last, digest = conversation.last_turn(record), conversation.last_word(record)
    turn, since = turns.after_a_death(last, digest)
    was_cut_off_earlier = digest.error or since < record.run.started_at
    return turn is Turn.INTERRUPTED and not was_cut_off_earlier


def closed_by_exit(records: Iterable[Record]) -> set[str]:
    """Return the conversations that end in an `/exit` which their process did not outlive."""
    by_home: dict[str, list[Record]] = {}
    for record in records:
        by_home.setdefault(record.home, []).append(record)
    found = set()
    for home, its_own in by_home.items():
        since = {
            record.id: max(record.run.started_at, record.run.active_at - _LEAVING_SECONDS)
            for record in its_own
        }
        found |= history.closed_by_exit(Path(home), since)
    return found


def _terminal_of(record: Record) -> str:
    return record.place.server if record.place.saved_pane else record.place.terminal_process


def _has_ended(key: str) -> bool:
    """Return True if this process was known, and no longer runs."""
    return bool(key) and processes.by_key(key) is None


def _left_its_file(record: Record) -> bool:
    """Claude Code removes its session file at `/exit` and at any signal but SIGKILL."""
    pid, _, start = record.run.process[1:].partition("-")
    for file in _files_in(record.home):
        names_its_start = file.names_start(start)
        if names_its_start is None:
            is_its_own = file.session_id == record.id and str(file.pid) == pid
        else:
            is_its_own = names_its_start and (file.session_id == record.id or str(file.pid) == pid)
        if is_its_own:
            return True
    return False


def _files_in(home: str) -> list[SessionFile]:
    with contextlib.suppress(OSError):
        return session_files.list_session_files(Path(home))
    return []
