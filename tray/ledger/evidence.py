"""Finding out what became of a recorded session that is no longer seen running. It only reads."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from tray.base import processes
from tray.base.clock import Clock
from tray.claude import history, hooks, remains, session_files, transcripts
from tray.claude.digest import Digest, DigestReader
from tray.claude.home import find_transcript
from tray.claude.markers import Markers
from tray.ledger.record import Record
from tray.ledger.states import Gone, State
from tray.terminal import NoServer, Survey, TerminalError, Terminals


class Circumstances(NamedTuple):
    clock: Clock
    terminals: Terminals
    survey: Survey
    markers: Markers
    shutting_down: bool
    blind: bool


def is_alive(record: Record, clock: Clock) -> bool:
    return record.boot == clock.boot and processes.by_key(record.process) is not None


def of_its_end(record: Record, now: Circumstances, *, was_watched: bool) -> Gone:
    """`was_watched`: it was still running at the last scan of this process."""
    clock = now.clock
    host_is_gone = bool(record.host_process) and not processes.by_key(record.host_process)
    gone = Gone(
        clock.uptime(),
        clock.now() if was_watched else _last_sign(record, clock),
        with_everything=host_is_gone or record.boot != clock.boot or now.shutting_down,
        blind=now.blind,
    )
    if record.state is State.CRASHED:
        return gone
    gone = gone._replace(on_purpose=_was_closed(record))
    if gone.on_purpose or gone.with_everything:
        return gone
    try:
        crash = _error_of_server(record, now) if record.is_server else _file_left_behind(record)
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


def last_word(record: Record) -> Digest:
    path = transcript_of(record)
    return DigestReader(path).read(record.started_at) if path else Digest()


def _last_sign(record: Record, clock: Clock) -> float:
    with contextlib.suppress(OSError):
        if record.state is State.RUNNING and (path := transcript_of(record)):
            return max(record.last_seen, min(path.stat().st_mtime, clock.now()))
    return record.last_seen


def _was_closed(record: Record) -> bool:
    return hooks.is_on_purpose(record.exit_reason) or history.exited(
        record.id, Path(record.home), record.started_at
    )


def _file_left_behind(record: Record) -> str | None:
    pid, _, start = record.process[1:].partition("-")
    file = session_files.reload(Path(record.home), int(pid)) if pid.isdecimal() else None
    is_its_own = file and (file.session_id == record.id or file.proc_start == start)
    return "its process is gone, and its session file stayed behind" if is_its_own else None


def _error_of_server(record: Record, now: Circumstances) -> str | None:
    seat = record.seat
    if seat is None:
        return None
    if trouble := now.survey.trouble_with(seat.socket, record.host_process):
        raise TerminalError(trouble)
    capture = now.terminals.named(record.terminal).capture(seat.socket, [seat.pane]).get(seat.pane)
    return remains.error_of_server(capture.lines, now.markers) if capture else None
