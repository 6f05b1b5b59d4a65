"""`history.jsonl`: every prompt that was typed, in any session of a home."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tray.base import files
from tray.claude import jsonl
from tray.claude.home import default_home

EXITS = ("/exit", "/quit", "exit", "quit", ":q", ":q!", ":wq", ":wq!")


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


def exited(session_id: str, home: Path, since: float = 0) -> bool:
    """Whether the last thing typed in this conversation since then was `/exit`."""
    try:
        last = next(_read(home, (session_id.encode(),), session_id), None)
    except OSError:
        return False
    return last is not None and last.at >= since and last.text.strip().lower() in EXITS


def _read(home: Path, needles: tuple[bytes, ...] = (), only: str = "") -> Iterator[Prompt]:
    path = home / "history.jsonl"
    if not os.path.lexists(path):
        return
    with files.open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        for _, line in jsonl.backward(file, path, size, needles=needles):
            prompt = _prompt(jsonl.parse(line, path) or {})
            if prompt and only in ("", prompt.session_id):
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
