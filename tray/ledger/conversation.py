"""This module reads what the transcript and the prompt history say about a recorded conversation.

Finding a transcript can mean searching every project folder. A caller that needs several facts
calls `transcript_of` once, and passes the path to the functions that take one.
"""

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

_SECONDS_PER_DAY = 86400


def transcript_of(record: Record) -> Path | None:
    """Return the path of the conversation's transcript, or None if there is none on disk.

    This may search every project folder. A Remote Control server never has a transcript.
    """
    if record.is_server:
        return None
    return find_transcript(record.id, Path(record.home), record.cwd)


def can_resume(record: Record) -> bool:
    """Return True if the transcript has messages, without which Claude Code does not resume it.

    A Remote Control server needs no transcript, so it can always be resumed.
    """
    if record.is_server:
        return True
    path = transcript_of(record)
    return path is not None and summary.has_messages(path)


def had_messages(record: Record) -> bool:
    """Return True if the conversation is known to have had messages, even with no transcript left.

    The record, the transcript and Claude Code's prompt history can each show that. The result is
    always False for a Remote Control server and for a background session.
    """
    return had_messages_given(record, transcript_of(record))


def had_messages_given(record: Record, transcript_path: Path | None) -> bool:
    """Return the same as `had_messages`, given the result of `transcript_of` for this record."""
    if record.is_server or record.job or not record.id:
        return False
    if record.progress.has_messages:
        return True
    if transcript_path:
        return summary.has_messages(transcript_path)

    # No scan has seen a message, so ask the prompt history. Reading all of it is worth the time
    # only if the session is old enough for Claude Code to have cleaned up its transcript.
    home = Path(record.home)
    age = time.time() - record.run.started_at
    is_old = age > settings.cleanup_days(home) * _SECONDS_PER_DAY
    since = 0 if is_old else record.run.started_at
    return record.id in history.prompted_conversation_ids(home, record.id, since)


def final_transcript_state(record: Record) -> TranscriptState:
    """Return the state at the end of the conversation's transcript, or an empty state if none."""
    return read_transcript_state(record, transcript_of(record))


def read_transcript_state(record: Record, transcript_path: Path | None) -> TranscriptState:
    """Return the state at the end of the record's transcript, given its path from `transcript_of`.

    The state is empty if the path is None.
    """
    if transcript_path is None:
        return TranscriptState()
    return TranscriptStateReader(transcript_path).read(record.run.started_at)


def read_task(transcript_path: Path | None) -> str | None:
    """Return what the conversation is about, or None if the path is None or that is not known.

    The task is read when it is needed and never stored, since a prompt can hold a secret.
    """
    if transcript_path is None:
        return None
    return TaskReader(transcript_path).read()


def last_turn(record: Record) -> TurnState:
    """Return the recorded turn, but WORKING for a session at rest that had background work.

    At rest means that the turn was finished, idle or unknown.
    """
    recorded = TurnState.parse(record.progress.turn, record.progress.turn_since)
    is_at_rest = recorded.turn in (None, Turn.FINISHED, Turn.IDLE)
    if is_at_rest and record.progress.has_background_work:
        return recorded._replace(turn=Turn.WORKING)
    return recorded


def mark_lost_background_work(record: Record) -> Record:
    """Return an ended process's record, marked if its transcript suggests that work died with it.

    The mark is `has_background_work`, with `turn_since` moved to the time of the last exchange.
    """
    path = transcript_of(record)
    exchange = read_transcript_state(record, path).exchange
    if path is None or exchange is None:
        return record

    progress = record.progress
    started_at = record.run.started_at
    reader = WorkReader(path)
    unfinished = [
        work
        for work in reader.read(far_back_to=started_at)
        if not work.outlasts_its_process and work.since >= started_at
    ]
    # The transcript does not report every end of background work. If a later scan saw the session
    # without any, trust the scan.
    work_has_died = any(
        progress.has_background_work or work.since > progress.turn_since for work in unfinished
    )
    # At a shutdown the work may die before the session. The transcript then reports its end, and
    # the session never responds to that.
    end_is_unanswered = reader.last_work_ended_at > max(exchange.at, started_at)
    if work_has_died or end_is_unanswered:
        return record.with_progress(has_background_work=True, turn_since=exchange.at)
    return record
