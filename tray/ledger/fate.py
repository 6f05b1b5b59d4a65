"""What became of a recorded session that is no longer seen running."""

import contextlib
import time
from pathlib import Path
from typing import NamedTuple

from tray.base import processes
from tray.claude import history, hooks, remains, session_files, transcripts
from tray.claude.digest import Digest, DigestReader
from tray.claude.home import find_transcript
from tray.claude.markers import Markers
from tray.claude.screen import Screen
from tray.ledger.record import Record
from tray.terminal.tmux import client, panes

SETTLE_SECONDS = 5


class Circumstances(NamedTuple):
    markers: Markers
    shutting_down: bool = False
    blind: bool = False
    was_watched: bool = False  # it was running at the last scan of this process


def is_alive(record: Record) -> bool:
    return record.boot == processes.boot_id() and processes.by_key(record.process) is not None


def judged(record: Record, now: Circumstances) -> Record:
    """The record of a session whose process has gone, in the state that it is in now."""
    if record.state == "running":
        record = record._replace(
            state="leaving", left_at=processes.uptime(), last_seen=_last_sign(record, now)
        )
    if record.state == "leaving" and _was_closed(record):
        return record._replace(state="closed")
    host_is_gone = record.host_process and not processes.by_key(record.host_process)
    if host_is_gone or record.boot != processes.boot_id() or now.shutting_down:
        return record._replace(state="lost")
    if record.state == "crashed":
        return record
    if cause := _crash(record, now.markers):
        return record._replace(state="crashed", cause=cause)
    has_settled = processes.uptime() - record.left_at >= SETTLE_SECONDS
    return record._replace(state="ended") if has_settled and not now.blind else record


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


def _last_sign(record: Record, now: Circumstances) -> float:
    if now.was_watched:
        return time.time()
    with contextlib.suppress(OSError):
        if path := transcript_of(record):
            return max(record.last_seen, min(path.stat().st_mtime, time.time()))
    return record.last_seen


def _was_closed(record: Record) -> bool:
    return hooks.is_on_purpose(record.exit_reason) or history.exited(
        record.id, Path(record.home), record.started_at
    )


def _crash(record: Record, markers: Markers) -> str | None:
    if record.is_server:
        return _server_error(record, markers)
    pid, _, start = record.process[1:].partition("-")
    file = session_files.reload(Path(record.home), int(pid)) if pid.isdecimal() else None
    is_its_own = file and (file.session_id == record.id or file.proc_start == start)
    return "its process is gone, and its session file stayed behind" if is_its_own else None


def _server_error(record: Record, markers: Markers) -> str | None:
    """A server leaves no file, only its last words on the screen."""
    seat = record.seat
    try:
        capture = panes.capture_one(seat.socket, seat.pane) if seat else None
    except client.TmuxError:
        return None
    lines = Screen(capture).lines if capture else []
    return remains.error_of_server(lines, markers)
