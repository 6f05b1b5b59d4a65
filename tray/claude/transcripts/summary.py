"""Whole transcripts: listing them, their records, and a summary of one."""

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

_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}
_LONGEST_TEXT = 2000
_MOST_SUMMARIES = 200


@dataclass(frozen=True)
class Summary:
    id: str
    path: Path
    title: str | None
    first_message: str | None
    turns: int  # the user's prompts
    cwd: str | None  # where it began
    forked_from: str | None
    started_at: float | None
    updated_at: float
    size: int
    interactive: bool = True  # False for `claude -p` and the SDK


def list_transcripts(home: Path | None = None, project: str | None = None) -> list[Path]:
    """The transcripts of one project, given by its slug, or of all. Newest first."""
    home, found = home or default_home(), []
    for slug in [project] if project else list_projects(home):
        for path in (home / "projects" / slug).glob("*.jsonl"):
            if SESSION_ID.fullmatch(path.stem) and not path.stem.startswith("agent-"):
                with contextlib.suppress(OSError):
                    found += [(path.stat().st_mtime, path)] if path.is_file() else []
    return [path for _, path in sorted(found, reverse=True)]


def iter_events(path: str | Path) -> Iterator[Event]:
    """Every readable record, oldest first, in bounded memory."""
    with files.open_regular(path) as file:
        for line in jsonl.forward(file, path):
            if record := jsonl.parse(line, path):
                yield Event(record)


def events_from_end(path: str | Path, most: int | None = None) -> Iterator[Event]:
    with files.open_regular(path) as file:
        for _, line in jsonl.backward(file, path, os.fstat(file.fileno()).st_size, most=most):
            if record := jsonl.parse(line, path):
                yield Event(record)


def has_messages(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return any(event.type in ("user", "assistant") for event in iter_events(path))
    return False


def is_a_teammates(path: Path) -> bool:
    last = _last_message(path)
    return bool(last.field("teamName") and last.field("agentName"))


def was_written_in_an_editor(path: Path) -> bool:
    return _last_message(path).field("entrypoint") in EDITOR_ENTRYPOINTS


def _last_message(path: Path) -> Event:
    return next((event for event in events_from_end(path, 2**20) if event.is_turn), Event({}))


def summarize(path: str | Path) -> Summary:
    """Reads the whole file once, and parses only the lines that can matter."""
    path, prompts = Path(path), events.PromptCount()
    titles: dict[str, str] = {}
    summaries: dict[str, str] = {}  # by the last message that each covers
    cwd = forked_from = started_at = entrypoint = None
    with files.open_regular(path) as file:
        status = os.fstat(file.fileno())
        for line in jsonl.forward(file, path):
            if cwd and started_at and not (prompts.unanswered or _may_matter(line)):
                continue
            event = Event(jsonl.parse(line, path) or {})
            cwd, started_at = cwd or event.cwd, started_at or event.at
            entrypoint = entrypoint or event.field("entrypoint")
            forked_from = forked_from or _origin(event)
            prompts.take(event)
            if event.type in _TITLES and (title := event.field(_TITLES[event.type])):
                leaf = event.field("leafUuid") if event.type == "summary" else None
                (summaries if leaf else titles)[leaf or event.type] = title[:_LONGEST_TEXT]
                if len(summaries) > _MOST_SUMMARIES:
                    del summaries[next(iter(summaries))]
        if own := _own_summary(file, path, summaries):
            titles["summary"] = own
    return Summary(
        path.stem,
        path,
        next((titles[kind] for kind in _TITLES if kind in titles), None),
        prompts.first and prompts.first[:_LONGEST_TEXT],
        prompts.total,
        cwd,
        forked_from,
        started_at,
        next((event.at for event in events_from_end(path) if event.at), status.st_mtime),
        status.st_size,
        interactive=not (entrypoint or "").startswith("sdk"),
    )


def _may_matter(line: bytes) -> bool:
    is_a_title = len(line) < 4 * _LONGEST_TEXT and (b'-title"' in line or b'"summary"' in line)
    return is_a_title or events.may_hold_a_prompt(line)


def _own_summary(file: BinaryIO, path: Path, summaries: dict[str, str]) -> str | None:
    """Older releases put the summaries of other conversations in the one that was open."""
    needles = tuple(leaf.encode(errors="replace") for leaf in summaries)
    for _, line in jsonl.backward(file, path, file.tell(), needles=needles) if needles else ():
        if own := summaries.get(Event(jsonl.parse(line, path) or {}).field("uuid") or ""):
            return own
    return None


def _origin(event: Event) -> str | None:
    origin = event.raw.get("forkedFrom")
    origin = origin.get("sessionId") if isinstance(origin, dict) else origin
    return origin if isinstance(origin, str) else None
