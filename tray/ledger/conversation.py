"""What the transcript and the history say of a recorded conversation."""

import time
from pathlib import Path

from tray.claude import settings
from tray.claude.home import find_transcript
from tray.claude.transcripts import history, summary
from tray.claude.transcripts.background_work import WorkReader
from tray.claude.transcripts.conversation import TaskReader
from tray.claude.transcripts.state import TranscriptState, TranscriptStateReader
from tray.ledger.record import Record
from tray.model import Turn, TurnState


def transcript_of(record: Record) -> Path | None:
    if record.is_server:
        return None
    return find_transcript(record.id, Path(record.home), record.cwd)


def can_resume(record: Record) -> bool:
    """Claude Code resumes no conversation that has no messages. A server needs none."""
    path = transcript_of(record)
    return record.is_server or (path is not None and summary.has_messages(path))


def had_messages(record: Record) -> bool:
    """Return True if there was a conversation, whatever has become of its transcript."""
    if record.is_server or record.job or not record.id:
        return False
    if record.progress.has_messages or transcript_of(record):
        return record.progress.has_messages or can_resume(record)
    # No scan has seen any. Only for an old one is it worth reading all of the history.
    home, started_at = Path(record.home), record.run.started_at
    is_old = time.time() - started_at > settings.cleanup_days(home) * 86400
    return record.id in history.conversations_asked_in(home, record.id, 0 if is_old else started_at)


def last_word(record: Record) -> TranscriptState:
    path = transcript_of(record)
    return TranscriptStateReader(path).read(record.run.started_at) if path else TranscriptState()


def last_turn(record: Record) -> TurnState:
    """Return its turn as it was last known. One with background work was still under way."""
    last = TurnState.of(record.progress.turn, record.progress.turn_since)
    is_at_rest = last.turn in (None, Turn.FINISHED, Turn.IDLE)
    if is_at_rest and record.progress.has_background_work:
        return last._replace(turn=Turn.WORKING)
    return last


def with_its_lost_work(record: Record) -> Record:
    """Return the record of a process that has ended, with a note if background work ended too."""
    progress, path, started_at = record.progress, transcript_of(record), record.run.started_at
    exchange = last_word(record).exchange
    if path is None or exchange is None:
        return record
    reader = WorkReader(path)
    unfinished = [
        work
        for work in reader.read(far_back_to=started_at)
        if not work.outlasts_its_process and work.since >= started_at
    ]
    # Not every end is written down, so a scan that has since seen it without any knows better.
    has_died = any(
        progress.has_background_work or w.since > progress.turn_since for w in unfinished
    )
    # At a shutdown the work may die first. Its end is then reported, and never answered.
    is_unanswered = reader.last_end_at > max(exchange.at, started_at)
    if has_died or is_unanswered:
        return record.with_progress(has_background_work=True, turn_since=exchange.at)
    return record


def task_of(record: Record) -> str | None:
    """This is read when it is needed and never stored, since a prompt can hold a secret."""
    path = transcript_of(record)
    return TaskReader(path).read() if path else None
