"""Finding out what became of a recorded session that is no longer seen running. It only reads."""

import contextlib
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tray.base import processes
from tray.base.clock import Clock
from tray.claude import background, history, hooks, remains, session_files, settings, transcripts
from tray.claude.digest import Digest, DigestReader
from tray.claude.home import find_transcript
from tray.claude.markers import Markers
from tray.claude.session_files import SessionFile
from tray.ledger.record import Record
from tray.ledger.states import PROVISIONAL_SECONDS, Gone, State
from tray.terminal import NoServer, Survey, TerminalError, Terminals

_LEAVING_SECONDS = 0.5  # its status can still change as it leaves


class Circumstances(NamedTuple):
    clock: Clock
    terminals: Terminals
    survey: Survey
    markers: Markers
    shutting_down: bool
    blind: bool
    keeper: str = ""  # the tray, if this is one


def is_alive(record: Record, clock: Clock) -> bool:
    return record.boot == clock.boot and processes.by_key(record.process) is not None


def of_its_end(record: Record, now: Circumstances, *, seen_at: float | None, exited: bool) -> Gone:
    """`seen_at`: the last scan of this process, if it still ran then. `exited`: by the history."""
    clock = now.clock
    gone = Gone(
        clock.uptime(),
        seen_at or _last_sign(record, clock),
        with_everything=_went_with_everything(record, now),
        blind=now.blind,
        watcher=now.keeper,
    )
    if record.state in (State.CRASHED, State.ENDED):
        return gone
    was_stopped = record.job is not None and background.was_stopped(record.job, Path(record.home))
    gone = gone._replace(
        on_purpose=exited or was_stopped or hooks.is_on_purpose(record.exit_reason)
    )
    if gone.on_purpose or gone.with_everything:
        return gone
    try:
        crash = _error_of_server(record, now) if record.is_server else _sign_of_a_crash(record)
    except NoServer:
        return gone
    except TerminalError:
        return gone._replace(blind=True)
    return gone._replace(crash=crash)


def transcript_of(record: Record) -> Path | None:
    if record.is_server:
        return None
    return find_transcript(record.id, Path(record.home), record.cwd)


def can_resume(record: Record) -> bool:
    """Claude Code resumes no conversation that has no messages. A server needs none."""
    path = transcript_of(record)
    return record.is_server or (path is not None and transcripts.has_messages(path))


def had_messages(record: Record) -> bool:
    """Whether there was a conversation, whatever has become of its transcript."""
    if record.is_server or record.job or not record.id:
        return False
    if record.has_messages or transcript_of(record):
        return record.has_messages or can_resume(record)
    # No scan has seen any. Only for an old one is it worth reading all of the history.
    home = Path(record.home)
    is_old = time.time() - record.started_at > settings.cleanup_days(home) * 86400
    since = 0 if is_old else record.started_at
    return record.id in history.conversations_asked_in(home, record.id, since)


def last_word(record: Record) -> Digest:
    path = transcript_of(record)
    return DigestReader(path).read(record.started_at) if path else Digest()


def _last_sign(record: Record, clock: Clock) -> float:
    with contextlib.suppress(OSError):
        if record.state is State.RUNNING and (path := transcript_of(record)):
            return max(record.last_seen, min(path.stat().st_mtime, clock.now()))
    return record.last_seen


def closed_by_exit(records: Iterable[Record]) -> set[str]:
    """Those whose last word was `/exit`. One that its process outlived closed nothing."""
    by_home: dict[str, list[Record]] = {}
    for record in records:
        by_home.setdefault(record.home, []).append(record)
    found = set()
    for home, its_own in by_home.items():
        active = {file.session_id: file.status_at for file in _files_in(home)}
        since = {
            r.id: max(r.started_at, max(r.active_at, active.get(r.id, 0)) - _LEAVING_SECONDS)
            for r in its_own
        }
        found |= history.closed_by_exit(Path(home), since)
    return found


def _went_with_everything(record: Record, now: Circumstances) -> bool:
    clock = now.clock
    is_new_boot = record.boot != clock.boot
    owner = "" if record.seat else record.owner_process  # which can be one for each pane
    hosts = filter(None, (record.host_process, record.login, owner))
    if not (is_new_boot or now.shutting_down or not all(map(processes.by_key, hosts))):
        return False
    if record.state is not State.ENDED or record.watcher:
        return True  # a tray that had seen two minutes pass would have said so
    # Nobody was watching, so only a short time leaves no doubt.
    if is_new_boot:
        return clock.now() - clock.uptime() - record.last_seen < 2 * PROVISIONAL_SECONDS
    return clock.uptime() - record.left_at < PROVISIONAL_SECONDS


def _files_in(home: str) -> list[SessionFile]:
    with contextlib.suppress(OSError):
        return session_files.list_session_files(Path(home))
    return []


def _sign_of_a_crash(record: Record) -> str | None:
    start = record.process.partition("-")[2]
    for file in _files_in(record.home):
        is_its_process = file.names_start(start) and not file.is_live
        if file.session_id == record.id or is_its_process:
            return "its process is gone, and its session file stayed behind"
    # The next `claude` sweeps that file away.
    if record.hooked and not record.exit_reason and settings.has_hook(Path(record.home), hooks.END):
        return "its process is gone, and ran no hook as it went"
    return None


def _error_of_server(record: Record, now: Circumstances) -> str | None:
    seat = record.seat
    if seat is None:
        return None
    if trouble := now.survey.trouble_with(seat.socket, record.host_process):
        raise TerminalError(trouble)
    capture = now.terminals.named(record.terminal).capture(seat.socket, [seat.pane]).get(seat.pane)
    return remains.error_of_server(capture.lines, now.markers) if capture else None
