"""Past conversations, across projects and Claude homes."""

import contextlib
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tray.base.errors import Refused
from tray.base.text import listed, plain
from tray.claude import settings
from tray.claude.home import SESSION_ID, WORKTREES, encode_slug, home_named_by
from tray.claude.transcripts import history
from tray.claude.transcripts.summary import (
    Summary,
    events_from_end,
    is_a_teammates,
    list_transcripts,
    summarize,
)
from tray.ledger import conversation
from tray.ledger.launch import Launch
from tray.ledger.record import Record
from tray.ledger.states import Event, advance
from tray.model import AnySession, Session, Snapshot, Verdict, targets
from tray.model.targets import NoMatch


def all_transcripts(homes: Iterable[Path]) -> list[Path]:
    """Newest first."""
    found: dict[tuple[float, int], Path] = {}
    for home in homes:
        for path in list_transcripts(home):
            with contextlib.suppress(OSError):
                status = path.stat()
                found.setdefault((status.st_mtime, status.st_ino), path)  # homes can share files
    return [found[key] for key in sorted(found, reverse=True)]


def transcript_named(prefix: str, homes: Sequence[Path]) -> Path:
    by_id: dict[str, Path] = {}
    for path in all_transcripts(homes) if prefix else ():
        if path.stem == prefix or targets.begins(path.stem, prefix):
            by_id.setdefault(path.stem, path)
    if not by_id:
        _check_not_removed(prefix, homes)
        raise NoMatch(f"no conversation's id begins with {plain(prefix) or 'nothing'}")
    if len(by_id) > 1 and prefix not in by_id:
        raise Refused(f"{plain(prefix)} is ambiguous: {listed(list(by_id), 20)}")
    return by_id.get(prefix) or next(iter(by_id.values()))


def _check_not_removed(prefix: str, homes: Sequence[Path]) -> None:
    """The history outlasts the transcripts, so `history` shows ids that have none."""
    is_an_id = len(prefix) >= targets.SHORTEST_PREFIX and SESSION_ID.fullmatch(prefix)
    for home in homes if is_an_id else ():
        if whole := next(history.conversations_asked_in(home, prefix.lower()), None):
            raise Refused(f"{plain(whole[:8])} is known, but {settings.transcript_is_gone(home)}")


def transcript_for(
    target: str, now: Snapshot, homes: Sequence[Path], records: Mapping[str, Record]
) -> Path:
    """By any name of a session that is known, or else by the start of its id."""
    if not targets.meant_by(target, targets.all_sessions_in(now)):
        with contextlib.suppress(NoMatch):
            return transcript_named(target, homes)
    known: AnySession = targets.resolve(target, now, now.sessions, now.lost, now.closed)
    try:
        return transcript_named(known.id or "", homes)
    except NoMatch:
        if (record := records.get(known.id or "")) and conversation.had_messages(record):
            gone = settings.transcript_is_gone(Path(record.home))
            raise Refused(f"{known.label} is known, but {gone}") from None
        raise Refused(f"{known.label} has no messages yet") from None


def states(now: Snapshot) -> dict[str, str]:
    found = {lost.id: "lost" for lost in now.lost}
    crashed = (Verdict.NO_CLAUDE, Verdict.SERVER_MODE)
    return found | {
        s.id: "crashed" if s.verdict in crashed else "live" for s in now.sessions if s.id
    }


def summary_without_transcript(session: Session) -> Summary:
    since = session.since
    return Summary(
        session.id or "", Path(), session.title, None, 0, session.cwd, None, since, since, 0
    )


def record_of_transcript(prefix: str, homes: Sequence[Path]) -> Record:
    path = transcript_named(prefix, homes)
    if is_a_teammates(path):
        raise Refused("it is a teammate's conversation, which only its lead can take up again")
    return record_of(summarize(path))


def record_of(summary: Summary) -> Record:
    """What a transcript alone says: no flags and no pane."""
    home, cwd = summary.path.parents[2], _folder(summary)
    record = Record(
        summary.id,
        plain(summary.title or os.path.basename(cwd) or summary.id[:8], 80),
        str(home),
        cwd,
        launch=Launch(config_dir=None if home == home_named_by(None) else str(home)),
        last_seen=min(summary.updated_at, time.time()),
    )
    return advance(record, Event.LEFT)


def _folder(summary: Summary) -> str:
    """Records follow every `cd`, so the last folder counts only as the project or a worktree."""
    last = next((event.cwd for event in events_from_end(summary.path) if event.cwd), "")
    root, marker, inner = last.partition(WORKTREES)
    if marker:
        return root + marker + inner.partition("/")[0]
    return last if encode_slug(last) == summary.path.parent.name else summary.cwd or ""
