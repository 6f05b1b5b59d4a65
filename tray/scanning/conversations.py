"""This module finds past conversations by their transcripts, across projects and Claude homes.

A conversation that the ledger never saw can still be resumed: `record_from_summary` makes a record
for it.
"""

import contextlib
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tray.base.errors import Refused
from tray.base.text import join_names, one_line
from tray.claude import settings
from tray.claude.home import SESSION_ID, WORKTREES, encode_slug, home_named_by
from tray.claude.transcripts import history
from tray.claude.transcripts.summary import (
    Summary,
    events_from_end,
    list_transcripts,
    summarize,
    was_written_by_a_teammate,
)
from tray.ledger import conversation
from tray.ledger.launch import Launch
from tray.ledger.record import Record
from tray.ledger.states import Event, advance
from tray.model import AnySession, Session, Snapshot, Verdict, targets
from tray.model.targets import NoMatch

_SHORT_ID_LENGTH = 8


def all_transcripts(homes: Iterable[Path]) -> list[Path]:
    """Return the transcripts of all these homes, newest first. A shared file is listed once."""
    by_time_and_inode: dict[tuple[float, int], Path] = {}
    for home in homes:
        for path in list_transcripts(home):
            with contextlib.suppress(OSError):
                status = path.stat()
                by_time_and_inode.setdefault((status.st_mtime, status.st_ino), path)
    return [path for _, path in sorted(by_time_and_inode.items(), reverse=True)]


def transcript_for(
    target: str, snapshot: Snapshot, homes: Sequence[Path], records: Mapping[str, Record]
) -> Path:
    """Return the transcript's path for a TARGET, or for the start of any conversation's id.

    A session in the snapshot that the target names in full comes before the transcripts in `homes`.
    `records` only help to say why a transcript is missing. Raises NoMatch if nothing matches, and
    Refused if the target is ambiguous or has no transcript.
    """
    if not targets.exact_matches(target, targets.all_sessions_in(snapshot)):
        try:
            return _transcript_by_id(target, homes)
        except NoMatch:
            pass  # it may still start the id of a session that has no transcript

    session: AnySession = targets.resolve(
        target, snapshot, snapshot.sessions, snapshot.lost, snapshot.parked, snapshot.closed
    )
    try:
        return _transcript_by_id(session.id or "", homes)
    except NoMatch:
        record = records.get(session.id or "")
        if record and conversation.had_messages(record):
            why_gone = settings.transcript_gone_message(Path(record.home))
            raise Refused(f"{session.label} is known, but {why_gone}") from None
        raise Refused(f"{session.label} has no messages yet") from None


def _transcript_by_id(prefix: str, homes: Sequence[Path]) -> Path:
    """Return the transcript whose id is `prefix`, or starts with it.

    Raises NoMatch if there is none, and Refused if there are several or it has been deleted.
    """
    by_id: dict[str, Path] = {}
    if prefix:
        for path in all_transcripts(homes):
            if path.stem == prefix or targets.id_starts_with(path.stem, prefix):
                by_id.setdefault(path.stem, path)

    if not by_id:
        _refuse_if_deleted(prefix, homes)
        raise NoMatch(f"no conversation's id begins with {one_line(prefix) or 'nothing'}")
    if prefix in by_id:
        return by_id[prefix]
    if len(by_id) > 1:
        raise Refused(
            f"{one_line(prefix)} is ambiguous. Use one of these ids: {join_names(list(by_id), 20)}"
        )
    (only_match,) = by_id.values()
    return only_match


def _refuse_if_deleted(prefix: str, homes: Sequence[Path]) -> None:
    """Raise Refused, saying that its transcript is gone, if the prompt history has such an id.

    Call this only once no transcript's id starts with `prefix`. The history outlasts the
    transcripts, so the `history` command can show ids whose transcript has been deleted.
    """
    if len(prefix) < targets.SHORTEST_PREFIX or not SESSION_ID.fullmatch(prefix):
        return
    for home in homes:
        session_id = next(history.prompted_conversation_ids(home, prefix.lower()), None)
        if session_id:
            short_id = one_line(session_id[:_SHORT_ID_LENGTH])
            raise Refused(f"{short_id} is known, but {settings.transcript_gone_message(home)}")


def states_by_id(snapshot: Snapshot) -> dict[str, str]:
    """Return "live", "crashed", "lost" or "parked" for each such conversation, by id."""
    state_by_id = {lost.id: "lost" for lost in snapshot.lost}
    state_by_id |= {parked.id: "parked" for parked in snapshot.parked}
    for session in snapshot.sessions:
        if session.id:
            has_crashed = session.verdict in (Verdict.NO_CLAUDE, Verdict.SERVER_MODE)
            state_by_id[session.id] = "crashed" if has_crashed else "live"
    return state_by_id


def summary_without_transcript(session: Session) -> Summary:
    """Return an empty summary for a session that has no transcript, so that it can be listed."""
    return Summary(
        id=session.id or "",
        path=Path(),
        title=session.title,
        first_message=None,
        turns=0,
        cwd=session.cwd,
        forked_from=None,
        started_at=session.since,
        updated_at=session.since,
        size=0,
    )


def record_from_id_prefix(prefix: str, homes: Sequence[Path]) -> Record:
    """Return an unsaved, closed record for the conversation whose id starts with `prefix`.

    It is made from the transcript alone. Raises NoMatch if there is none, and Refused if the prefix
    is ambiguous, or the conversation has been deleted or is a teammate's.
    """
    path = _transcript_by_id(prefix, homes)
    if was_written_by_a_teammate(path):
        raise Refused(
            f"{path.stem[:8]} is a teammate's conversation, which only its lead can resume"
        )
    return record_from_summary(summarize(path))


def record_from_summary(summary: Summary) -> Record:
    """Return an unsaved, closed record with what a transcript alone says: no flags and no pane.

    This reads the end of the transcript, to find the folder to resume in.
    """
    home = summary.path.parents[2]  # the path is HOME/projects/SLUG/ID.jsonl
    cwd = _folder_to_resume_in(summary)
    name = summary.title or os.path.basename(cwd) or summary.id[:_SHORT_ID_LENGTH]
    is_the_usual_home = home == home_named_by(None)
    record = Record(
        id=summary.id,
        name=one_line(name, 80),
        home=str(home),
        cwd=cwd,
        launch=Launch(config_dir=None if is_the_usual_home else str(home)),
        last_seen=min(summary.updated_at, time.time()),
    )
    return advance(record, Event.LEFT)


def _folder_to_resume_in(summary: Summary) -> str:
    """Read the end of the transcript, and return the folder to resume its conversation in.

    That is the root of the worktree that it ended in, or its last folder if the transcript is filed
    under that project. Otherwise it is its first folder, or "", since a `cd` can lead anywhere.
    """
    last_cwd = ""
    for event in events_from_end(summary.path):
        if event.cwd:
            last_cwd = event.cwd
            break

    if WORKTREES in last_cwd:  # cut off any subfolder below the worktree's root
        repository, _, inside = last_cwd.partition(WORKTREES)
        worktree_name, _, _ = inside.partition("/")
        return repository + WORKTREES + worktree_name
    is_the_project_folder = encode_slug(last_cwd) == summary.path.parent.name
    if is_the_project_folder:
        return last_cwd
    return summary.cwd or ""
