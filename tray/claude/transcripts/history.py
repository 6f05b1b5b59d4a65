"""Every prompt that was entered in any session of a home, from `history.jsonl` above all."""

import contextlib
import heapq
import math
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from tray.base import files
from tray.claude.home import default_home
from tray.claude.transcripts import events, jsonl
from tray.claude.transcripts.events import Event
from tray.claude.transcripts.summary import list_transcripts

EXITS = ("/exit", "/quit", "exit", "quit", ":q", ":q!", ":wq", ":wq!")
_EXIT_NEEDLES = (b"/exit", b"/quit", b'"exit', b'"quit', b'":q', b'":wq')
_DISORDER_SECONDS = 60  # sessions write it side by side
_SAME_PROMPT_SECONDS = 2
_LONGEST_INLINE_PASTE, _LONGEST_PASTE = 1024, 2**26
_PLACEHOLDER = re.compile(r"\[(?:Pasted text|\.\.\.Truncated text) #\d+[^\[\]]*\]")
_HASH = re.compile(r"[\w-]{1,128}", re.ASCII)


@dataclass(frozen=True)
class Prompt:
    text: str
    at: float
    project: str
    session_id: str | None
    pasted: tuple[str, ...] = ()


def prompt_history(home: Path | None = None, containing: str = "") -> Iterator[Prompt]:
    """Newest first. `containing` matches in any case and any spacing, and in pasted text too.

    A search also finds the prompts that only a transcript has.
    """
    home, wanted = home or default_home(), _folded(containing)

    def listed() -> Iterator[Prompt]:
        return (one for one in _read(home, with_pastes=True) if _holds(one, wanted))

    unlisted = dict(_in_transcripts(home, wanted)) if wanted else {}
    for prompt in listed() if unlisted else ():
        unlisted.pop(_folded(in_full(prompt)), None)
        unlisted.pop(_folded(prompt.text.removeprefix("!")), None)  # it is queued without
        if _PLACEHOLDER.search(prompt.text):  # its paste may be gone, so that the texts differ
            unlisted = {key: one for key, one in unlisted.items() if not _is_same(one, prompt)}
    others = sorted(unlisted.values(), key=lambda one: -one.at)
    yield from heapq.merge(listed(), others, key=lambda one: -one.at)


def in_full(prompt: Prompt) -> str:
    """With each paste in its place."""
    pastes = iter(prompt.pasted)
    text = _PLACEHOLDER.sub(lambda placeholder: next(pastes, placeholder[0]), prompt.text)
    return "\n".join([text, *pastes])


def conversations_asked_in(home: Path, prefix: str, since: float = 0) -> Iterator[str]:
    """For each prompt, the id of its conversation if it begins so. Commands are left out."""
    with contextlib.suppress(OSError):
        for prompt in _read(home, (prefix.encode(errors="replace"),), since):
            text, its_id = prompt.text.strip().lower(), prompt.session_id or ""
            if its_id.startswith(prefix) and not text.startswith(("/", "!")) and text not in EXITS:
                yield its_id


def side_question_at(home: Path, session_id: str, since: float) -> float:
    """Return when `/btw` was typed, if that is the last thing typed in the conversation; else 0."""
    with contextlib.suppress(OSError):
        for prompt in _read(home, (session_id.encode(),), since):
            if prompt.session_id == session_id:
                return prompt.at if prompt.text.split()[:1] == ["/btw"] else 0
    return 0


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


def _folded(text: str) -> str:
    """Claude Code turns tabs into spaces, and an accent can be typed in two ways."""
    return " ".join(unicodedata.normalize("NFKC", text.casefold()).split())


def _holds(prompt: Prompt, wanted: str) -> bool:
    texts = (prompt.text, in_full(prompt)) if prompt.pasted else (prompt.text,)
    return not wanted or any(wanted in _folded(text) for text in texts)


def _is_same(one: Prompt, other: Prompt) -> bool:
    return one.session_id == other.session_id and abs(one.at - other.at) < _SAME_PROMPT_SECONDS


def _in_transcripts(home: Path, wanted: str) -> Iterator[tuple[str, Prompt]]:
    """The matches that the history may lack, each with its folded text. The newest come last."""
    for path in reversed(list_transcripts(home)):
        with contextlib.suppress(OSError), files.open_regular(path) as file:
            folder = ""
            for line in filter(events.may_hold_a_prompt, jsonl.forward(file, path)):
                event = Event(jsonl.parse(line, path) or {})
                folder, text = folder or event.cwd or "", _maybe_unlisted(event)
                if text and wanted in (folded := _folded(text)):
                    yield folded, Prompt(text, event.at or 0, folder, path.stem)


def _maybe_unlisted(event: Event) -> str | None:
    """The history has what was typed at a terminal, once it has left the queue.

    Its long pastes are in a cache, which is cleaned while their conversation lives on.
    """
    text = events.queued_prompt_in(event) or event.prompt
    is_typed = event.type == "user" and event.field("promptSource") in (None, "typed")
    at_a_terminal = is_typed and event.field("entrypoint") in (None, "cli")
    return None if text and at_a_terminal and len(text) <= _LONGEST_INLINE_PASTE else text


def _read(
    home: Path, needles: tuple[bytes, ...] = (), since: float = 0, *, with_pastes: bool = False
) -> Iterator[Prompt]:
    path = home / "history.jsonl"
    if not os.path.lexists(path):
        return

    def is_too_old(line: bytes) -> bool:
        prompt = _prompt(jsonl.parse(line, path) or {})
        return prompt is not None and 0 < prompt.at < since - _DISORDER_SECONDS

    with files.open_regular(path) as file:
        size, stop_at = os.fstat(file.fileno()).st_size, is_too_old if since else None
        for _, line in jsonl.backward(file, path, size, needles=needles, stop_at=stop_at):
            record = jsonl.parse(line, path) or {}
            if prompt := _prompt(record, tuple(_pastes(record, home)) if with_pastes else ()):
                yield prompt


def _prompt(record: jsonl.Record, pasted: tuple[str, ...] = ()) -> Prompt | None:
    text, at = record.get("display"), record.get("timestamp")
    project, session_id = record.get("project"), record.get("sessionId")
    if not isinstance(text, str):
        return None
    return Prompt(
        text,
        at / 1000 if isinstance(at, int | float) and 0 <= at < 3e13 else 0,
        project if isinstance(project, str) else "",
        session_id if isinstance(session_id, str) else None,
        pasted,
    )


def _pastes(record: jsonl.Record, home: Path) -> Iterator[str]:
    """A short one is in the record, and a long one in the cache."""
    pastes = record.get("pastedContents")
    for paste in pastes.values() if isinstance(pastes, dict) else ():
        if not isinstance(paste, dict) or paste.get("type") == "image":
            continue
        content, name = paste.get("content"), paste.get("contentHash")
        if isinstance(content, str):
            yield content
        elif isinstance(name, str) and _HASH.fullmatch(name):
            with contextlib.suppress(OSError):
                yield files.read_text(home / f"paste-cache/{name}.txt", _LONGEST_PASTE, "replace")
