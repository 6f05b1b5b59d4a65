"""`history.jsonl`: every prompt that was typed, in any session of a home."""

import contextlib
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tray.base import files
from tray.claude import jsonl
from tray.claude.home import default_home

EXITS = ("/exit", "/quit", "exit", "quit", ":q", ":q!", ":wq", ":wq!")
_EXIT_NEEDLES = (b"/exit", b"/quit", b'"exit', b'"quit', b'":q', b'":wq')
_DISORDER_SECONDS = 60  # sessions write it side by side


@dataclass(frozen=True)
class Prompt:
    text: str
    at: float
    project: str
    session_id: str | None
    pasted: tuple[str, ...] = ()


def prompt_history(home: Path | None = None, containing: str = "") -> Iterator[Prompt]:
    """Newest first. `containing` matches in any case, and in pasted text too."""
    wanted = containing.casefold()
    for prompt in _read(home or default_home()):
        if any(wanted in text.casefold() for text in (prompt.text, *prompt.pasted)):
            yield prompt


def closed_by_exit(home: Path, since: Mapping[str, float]) -> set[str]:
    """Those of these conversations in which the last thing typed, since its time, was `/exit`.

    The history is read once for all of them, and only as far back as the earliest of the times.
    """
    exits: dict[str, float] = {}
    with contextlib.suppress(OSError):
        for prompt in _read(home, _EXIT_NEEDLES, min(since.values(), default=0)):
            key = prompt.session_id or ""
            if prompt.at >= since.get(key, math.inf) and prompt.text.strip().lower() in EXITS:
                exits.setdefault(key, prompt.at)
        ids = tuple(key.encode() for key in exits)
        for prompt in _read(home, ids, min(exits.values())) if exits else ():
            if prompt.at > exits.get(prompt.session_id or "", math.inf):
                del exits[prompt.session_id or ""]
    return set(exits)


def _read(home: Path, needles: tuple[bytes, ...] = (), since: float = 0) -> Iterator[Prompt]:
    path = home / "history.jsonl"
    if not os.path.lexists(path):
        return

    def is_too_old(line: bytes) -> bool:
        prompt = _prompt(jsonl.parse(line, path) or {})
        return prompt is not None and 0 < prompt.at < since - _DISORDER_SECONDS

    with files.open_regular(path) as file:
        size, stop_at = os.fstat(file.fileno()).st_size, is_too_old if since else None
        for _, line in jsonl.backward(file, path, size, needles=needles, stop_at=stop_at):
            if prompt := _prompt(jsonl.parse(line, path) or {}):
                yield prompt


def _prompt(record: jsonl.Record) -> Prompt | None:
    text, at = record.get("display"), record.get("timestamp")
    project, session_id = record.get("project"), record.get("sessionId")
    if not isinstance(text, str):
        return None
    pastes = record.get("pastedContents")
    pastes = pastes.values() if isinstance(pastes, dict) else ()
    contents = (paste.get("content") for paste in pastes if isinstance(paste, dict))
    return Prompt(
        text,
        at / 1000 if isinstance(at, int | float) and 0 <= at < 3e13 else 0,
        project if isinstance(project, str) else "",
        session_id if isinstance(session_id, str) else None,
        tuple(content for content in contents if isinstance(content, str)),
    )
