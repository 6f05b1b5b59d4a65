"""What the transcript and the history say of a recorded conversation."""

import time
from pathlib import Path

from tray.claude import history, settings, transcripts
from tray.claude.digest import Digest, DigestReader
from tray.claude.home import find_transcript
from tray.ledger.record import Record
from tray.model import Turned


def transcript_of(record: Record) -> Path | None:
    if record.is_server:
        return None
    return find_transcript(record.id, Path(record.home), record.cwd)


def can_resume(record: Record) -> bool:
    """Claude Code resumes no conversation that has no messages. A server needs none."""
    path = transcript_of(record)
    return record.is_server or (path is not None and transcripts.has_messages(path))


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


def last_word(record: Record) -> Digest:
    path = transcript_of(record)
    return DigestReader(path).read(record.run.started_at) if path else Digest()


def last_turn(record: Record) -> Turned:
    return Turned.of(record.progress.turn, record.progress.turn_since)
