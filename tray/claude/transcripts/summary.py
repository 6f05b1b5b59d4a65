"""This module lists whole transcripts, iterates over their events, and summarizes them."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tray.base import files
from tray.claude.home import SESSION_ID, default_home, list_projects
from tray.claude.session_files import EDITOR_ENTRYPOINTS
from tray.claude.transcripts import events, jsonl
from tray.claude.transcripts.events import Event

# The field that holds the title in each type of event that has one. The best kind comes first.
_TITLE_FIELDS = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}
_MAX_TEXT_LENGTH = 2000  # a title or a first message is cut to this
_MAX_TITLE_LINE = 4 * _MAX_TEXT_LENGTH  # in bytes; a longer line is not checked for a title
_MAX_SUMMARIES = 200
_LAST_MESSAGE_SEARCH_BYTES = 2**20


@dataclass(frozen=True)
class Summary:
    """An overview of a conversation, read from its transcript. Times are Unix seconds."""

    id: str
    path: Path
    title: str | None  # the name that the user or Claude Code gave the conversation
    first_message: str | None  # the user's first prompt
    turns: int  # the number of the user's prompts
    cwd: str | None  # the folder where the conversation began
    forked_from: str | None  # the id of the conversation that this is a fork of
    started_at: float | None
    updated_at: float
    size: int  # of the transcript, in bytes
    interactive: bool = True  # False for `claude -p` and the SDK


def list_transcripts(home: Path | None = None, project: str | None = None) -> list[Path]:
    """Return the transcripts of one project, given by its slug, or of all. Newest first."""
    home = home or default_home()
    slugs = [project] if project else list_projects(home)
    dated_paths = []
    for slug in slugs:
        for path in (home / "projects" / slug).glob("*.jsonl"):
            if not SESSION_ID.fullmatch(path.stem) or path.stem.startswith("agent-"):
                continue
            with contextlib.suppress(OSError):
                if path.is_file():
                    dated_paths.append((path.stat().st_mtime, path))
    return [path for _, path in sorted(dated_paths, reverse=True)]


def iter_events(path: str | Path) -> Iterator[Event]:
    """Yield every readable event, oldest first, in bounded memory. Raises OSError."""
    with files.open_regular(path) as file:
        for line in jsonl.forward(file, path):
            if record := jsonl.parse(line, path):
                yield Event(record)


def events_from_end(path: str | Path, max_bytes: int | None = None) -> Iterator[Event]:
    """Yield the readable events, newest first, from about the last `max_bytes` bytes or from all.

    Raises OSError if the file cannot be read.
    """
    with files.open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        for _, line in jsonl.backward(file, path, size, max_bytes=max_bytes):
            if record := jsonl.parse(line, path):
                yield Event(record)


def has_messages(path: Path) -> bool:
    """Return True if the transcript can be read and has a message, which `--resume` needs."""
    try:
        return any(event.type in ("user", "assistant") for event in iter_events(path))
    except OSError:
        return False


def was_written_by_a_teammate(path: Path) -> bool:
    """Return True if a teammate in an agent team wrote the last message. Raises OSError."""
    last = _last_message(path)
    return bool(last.field("teamName") and last.field("agentName"))


def was_written_in_an_editor(path: Path) -> bool:
    """Return True if the last message came from an editor or the desktop app. Raises OSError."""
    return _last_message(path).field("entrypoint") in EDITOR_ENTRYPOINTS


def _last_message(path: Path) -> Event:
    """Return the last message of the main exchange, or an empty event if none is near the end.

    Raises OSError if the file cannot be read.
    """
    for event in events_from_end(path, _LAST_MESSAGE_SEARCH_BYTES):
        if event.is_turn:
            return event
    return Event({})


def summarize(path: str | Path) -> Summary:
    """Return a summary of a transcript. Raises OSError if the file cannot be read.

    This reads the whole file once, but parses only the lines that can matter.
    """
    path = Path(path)
    prompts = events.PromptCounter()
    titles = _Titles()
    cwd = forked_from = started_at = entrypoint = None

    with files.open_regular(path) as file:
        status = os.fstat(file.fileno())
        for line in jsonl.forward(file, path):
            # Every line is parsed until the folder and the start are known, and again while a
            # command waits for a reply that would make it a prompt.
            if cwd and started_at and not (prompts.unanswered_command or _may_matter(line)):
                continue
            event = Event(jsonl.parse(line, path) or {})
            cwd = cwd or event.cwd
            started_at = started_at or event.at
            entrypoint = entrypoint or event.field("entrypoint")
            forked_from = forked_from or _fork_origin(event)
            prompts.feed(event)
            if event.type in _TITLE_FIELDS:
                titles.add(event, event.type)
        title = titles.best(file, path)

    first_prompt = prompts.first_prompt
    return Summary(
        id=path.stem,
        path=path,
        title=title,
        first_message=first_prompt[:_MAX_TEXT_LENGTH] if first_prompt else None,
        turns=prompts.total,
        cwd=cwd,
        forked_from=forked_from,
        started_at=started_at,
        updated_at=_last_event_time(path) or status.st_mtime,
        size=status.st_size,
        interactive=not (entrypoint or "").startswith("sdk"),
    )


def _may_matter(line: bytes) -> bool:
    """Return True if an unparsed line may hold a title or a prompt."""
    may_be_title = len(line) < _MAX_TITLE_LINE and (b'-title"' in line or b'"summary"' in line)
    return may_be_title or events.may_hold_a_prompt(line)


def _fork_origin(event: Event) -> str | None:
    """Return the id of the conversation that this event says it was forked from, or None."""
    origin = event.raw.get("forkedFrom")
    if isinstance(origin, dict):
        origin = origin.get("sessionId")
    return origin if isinstance(origin, str) else None


def _last_event_time(path: Path) -> float | None:
    """Return the Unix time of the last event that has one, or None.

    Raises OSError if the file cannot be read.
    """
    for event in events_from_end(path):
        if event.at:
            return event.at
    return None


class _Titles:
    """The candidates for a conversation's title, collected while its transcript is read."""

    def __init__(self) -> None:
        self._by_type: dict[str, str] = {}  # the latest title in each type of event
        self._summaries: dict[str, str] = {}  # by the uuid of the last message that each covers

    def add(self, event: Event, record_type: str) -> None:
        """Keep the title of the event as a candidate. `record_type` is a key of `_TITLE_FIELDS`."""
        title = event.field(_TITLE_FIELDS[record_type])
        if not title:
            return
        last_message_id = event.field("leafUuid") if record_type == "summary" else None
        if last_message_id:
            self._summaries[last_message_id] = title[:_MAX_TEXT_LENGTH]
            if len(self._summaries) > _MAX_SUMMARIES:
                oldest = next(iter(self._summaries))
                del self._summaries[oldest]
        else:
            self._by_type[record_type] = title[:_MAX_TEXT_LENGTH]

    def best(self, file: BinaryIO, path: Path) -> str | None:
        """Return the user's title, or else Claude Code's, or else a summary; None if there is none.

        This may search `file`, which must have been read to its end, and keeps the summary it
        finds.
        """
        if summary := self._own_summary(file, path):
            self._by_type["summary"] = summary
        for record_type in _TITLE_FIELDS:
            if record_type in self._by_type:
                return self._by_type[record_type]
        return None

    def _own_summary(self, file: BinaryIO, path: Path) -> str | None:
        """Search the file backward, and return the summary of the latest message that has one.

        Return None if no summary is of a message in this file. That happens because older releases
        wrote the summaries of other conversations into whichever transcript was open.
        """
        if not self._summaries:
            return None
        needles = tuple(message_id.encode(errors="replace") for message_id in self._summaries)
        for _, line in jsonl.backward(file, path, file.tell(), needles=needles):
            message_id = Event(jsonl.parse(line, path) or {}).field("uuid") or ""
            if summary := self._summaries.get(message_id):
                return summary
        return None
