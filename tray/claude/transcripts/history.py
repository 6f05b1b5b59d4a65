"""This module reads the prompts that were entered in any session of a Claude home.

The main source is `history.jsonl`, which has a line for each prompt or command that was typed at a
terminal. A search also reads the transcripts, for the prompts that the history lacks. The last
public functions answer narrower questions, such as whether a conversation ended with `/exit`.
"""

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

EXIT_COMMANDS = ("/exit", "/quit", "exit", "quit", ":q", ":q!", ":wq", ":wq!")
_EXIT_NEEDLES = (b"/exit", b"/quit", b'"exit', b'"quit', b'":q', b'":wq')
_OUT_OF_ORDER_SECONDS = 60  # sessions write the history side by side, so its times are not sorted
_SAME_PROMPT_SECONDS = 2  # how far the history's time of a prompt may be from its transcript's
_MAX_INLINE_PASTE = 1024  # a longer paste is kept in the paste cache, and not in the history
_MAX_PASTE_SIZE = 2**26
_EPOCH_MS_LIMIT = 3e13  # about the year 2920

# What stands for a paste: "[Pasted text #1 +3 lines]" or "[...Truncated text #2 +40 lines...]".
_PASTE_PLACEHOLDER = re.compile(r"\[(?:Pasted text|\.\.\.Truncated text) #\d+[^\[\]]*\]")
# The hash that names a file in the paste cache: "9f86d081884c7d65".
_PASTE_HASH = re.compile(r"[\w-]{1,128}", re.ASCII)


@dataclass(frozen=True)
class Prompt:
    """A prompt or a command that the user entered."""

    text: str  # the history has a placeholder here for each paste
    at: float  # Unix seconds; 0 if unknown
    project: str  # the session's folder
    session_id: str | None
    pasted: tuple[str, ...] = ()  # the text of each paste that can still be read


def prompt_history(home: Path | None = None, containing: str = "") -> Iterator[Prompt]:
    """Yield the home's prompts, newest first, or only those that contain some text.

    `containing` matches in any case and any spacing, and in pasted text too. A search also reads
    every transcript, for the prompts that the history lacks. Raises OSError if `history.jsonl`
    exists and cannot be read.
    """
    home = home or default_home()
    query = _normalize(containing)
    transcript_only = _matches_only_in_transcripts(home, query) if query else []
    yield from heapq.merge(
        _matches_in_history(home, query),
        sorted(transcript_only, key=_newest_first),
        key=_newest_first,
    )


def text_with_pastes(prompt: Prompt) -> str:
    """Return the prompt's text with each paste in place of its placeholder.

    A paste that has no placeholder is added at the end.
    """
    pastes = iter(prompt.pasted)
    text = _PASTE_PLACEHOLDER.sub(lambda placeholder: next(pastes, placeholder[0]), prompt.text)
    return "\n".join([text, *pastes])


def prompted_conversation_ids(home: Path, prefix: str, since: float = 0) -> Iterator[str]:
    """Yield the conversation id of each prompt in the history, if the id begins with `prefix`.

    The newest come first, ids repeat, and commands do not count. The search goes back to about the
    time `since`. An unreadable history yields nothing.
    """
    needles = (prefix.encode(errors="replace"),)
    with contextlib.suppress(OSError):
        for prompt in _read_history(home, needles, since):
            text = prompt.text.strip().lower()
            is_command = text.startswith(("/", "!")) or text in EXIT_COMMANDS
            session_id = prompt.session_id or ""
            if session_id.startswith(prefix) and not is_command:
                yield session_id


def side_question_at(home: Path, session_id: str, since: float) -> float:
    """Return when `/btw` was typed, if that is the last thing typed in the conversation; else 0.

    The search goes back to about the time `since`. An unreadable history gives 0.
    """
    try:
        for prompt in _read_history(home, (session_id.encode(),), since):
            if prompt.session_id == session_id:
                return prompt.at if prompt.text.split()[:1] == ["/btw"] else 0
    except OSError:
        pass
    return 0


def closed_by_exit(home: Path, since: Mapping[str, float]) -> set[str]:
    """Return the ids of the conversations in which the last thing typed was `/exit` or the like.

    `since` maps the id of each conversation to check to the earliest time at which an exit counts.
    An unreadable history gives an empty set.
    """
    exited_at: dict[str, float] = {}
    with contextlib.suppress(OSError):
        for prompt in _read_history(home, _EXIT_NEEDLES, min(since.values(), default=0)):
            session_id = prompt.session_id or ""
            is_recent = prompt.at >= since.get(session_id, math.inf)
            if is_recent and prompt.text.strip().lower() in EXIT_COMMANDS:
                exited_at.setdefault(session_id, prompt.at)

        # An exit does not count if anything was typed in the conversation after it.
        if exited_at:
            needles = tuple(session_id.encode() for session_id in exited_at)
            for prompt in _read_history(home, needles, min(exited_at.values())):
                session_id = prompt.session_id or ""
                if prompt.at > exited_at.get(session_id, math.inf):
                    del exited_at[session_id]
    return set(exited_at)


# Searching


def _newest_first(prompt: Prompt) -> float:
    """Return the sort key that puts the newest prompt first."""
    return -prompt.at


def _normalize(text: str) -> str:
    """Return the text with one case, one spacing and one Unicode form, for comparing.

    Claude Code turns tabs into spaces, and an accent can be typed in two ways.
    """
    return " ".join(unicodedata.normalize("NFKC", text.casefold()).split())


def _matches_in_history(home: Path, query: str) -> Iterator[Prompt]:
    """Yield the prompts in `history.jsonl` that contain the normalized query, newest first.

    An empty query matches all. Raises OSError if the file exists and cannot be read.
    """
    for prompt in _read_history(home, with_pastes=True):
        if not query or _contains(prompt, query):
            yield prompt


def _contains(prompt: Prompt, query: str) -> bool:
    """Return True if the normalized query is in the prompt, with or without its pastes."""
    if query in _normalize(prompt.text):
        return True
    return bool(prompt.pasted) and query in _normalize(text_with_pastes(prompt))


def _matches_only_in_transcripts(home: Path, query: str) -> list[Prompt]:
    """Return the prompts that contain the normalized query and that `history.jsonl` lacks.

    Of prompts with the same text, only one is kept. Raises OSError if the history is unreadable.
    """
    by_text = dict(_matches_in_transcripts(home, query))
    if not by_text:
        return []
    for listed in _matches_in_history(home, query):
        by_text.pop(_normalize(text_with_pastes(listed)), None)
        # A shell command is queued without its "!".
        by_text.pop(_normalize(listed.text.removeprefix("!")), None)
        # If the history has lost the paste, only the time shows that two prompts are the same.
        if _PASTE_PLACEHOLDER.search(listed.text):
            by_text = {
                text: prompt
                for text, prompt in by_text.items()
                if not _entered_together(prompt, listed)
            }
    return list(by_text.values())


def _entered_together(first: Prompt, second: Prompt) -> bool:
    """Return True if two prompts were entered in the same conversation at about the same time."""
    is_same_conversation = first.session_id == second.session_id
    return is_same_conversation and abs(first.at - second.at) < _SAME_PROMPT_SECONDS


def _matches_in_transcripts(home: Path, query: str) -> Iterator[tuple[str, Prompt]]:
    """Yield (normalized text, prompt) for each match that the history may lack.

    This reads every transcript of the home, oldest first, and skips those that are unreadable.
    """
    for path in reversed(list_transcripts(home)):
        with contextlib.suppress(OSError), files.open_regular(path) as file:
            folder = ""
            for line in filter(events.may_hold_a_prompt, jsonl.forward(file, path)):
                event = Event(jsonl.parse(line, path) or {})
                folder = folder or event.cwd or ""
                text = _prompt_that_history_may_lack(event)
                if not text:
                    continue
                normalized = _normalize(text)
                if query in normalized:
                    at = event.at or 0
                    yield normalized, Prompt(text=text, at=at, project=folder, session_id=path.stem)


def _prompt_that_history_may_lack(event: Event) -> str | None:
    """Return the event's prompt; None if it has none, or `history.jsonl` should have all of it.

    The history has only what was typed at a terminal, and gets a queued prompt only when that
    leaves the queue. It keeps long pastes in a cache, which can be emptied before the transcript
    goes.
    """
    text = events.queued_prompt_in(event) or event.prompt
    is_typed = event.type == "user" and event.field("promptSource") in (None, "typed")
    is_typed_at_terminal = is_typed and event.field("entrypoint") in (None, "cli")
    if text and is_typed_at_terminal and len(text) <= _MAX_INLINE_PASTE:
        return None
    return text


# Reading history.jsonl


def _read_history(
    home: Path, needles: tuple[bytes, ...] = (), since: float = 0, *, with_pastes: bool = False
) -> Iterator[Prompt]:
    """Yield the prompts in `history.jsonl`, newest first, back to somewhat before `since`.

    With `needles`, only lines that contain one are read. Raises OSError if the file exists and
    cannot be read.
    """
    path = home / "history.jsonl"
    if not os.path.lexists(path):
        return

    def is_too_old(line: bytes) -> bool:
        prompt = _parse_prompt(jsonl.parse(line, path) or {})
        return prompt is not None and 0 < prompt.at < since - _OUT_OF_ORDER_SECONDS

    stop_at = is_too_old if since else None
    with files.open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        for _, line in jsonl.backward(file, path, size, needles=needles, stop_at=stop_at):
            record = jsonl.parse(line, path) or {}
            pasted = tuple(_pasted_texts(record, home)) if with_pastes else ()
            if prompt := _parse_prompt(record, pasted):
                yield prompt


def _parse_prompt(record: jsonl.JsonObject, pasted: tuple[str, ...] = ()) -> Prompt | None:
    """Return the prompt in a parsed line of `history.jsonl`, or None if the line has no text."""
    text = record.get("display")
    if not isinstance(text, str):
        return None
    timestamp = record.get("timestamp")
    project = record.get("project")
    session_id = record.get("sessionId")

    at: float = 0
    if isinstance(timestamp, int | float) and 0 <= timestamp < _EPOCH_MS_LIMIT:
        at = timestamp / 1000
    return Prompt(
        text=text,
        at=at,
        project=project if isinstance(project, str) else "",
        session_id=session_id if isinstance(session_id, str) else None,
        pasted=pasted,
    )


def _pasted_texts(record: jsonl.JsonObject, home: Path) -> Iterator[str]:
    """Yield the text of each paste in a parsed line of `history.jsonl`.

    A long paste is read from the paste cache. Images, and pastes that are gone, are skipped.
    """
    pastes = record.get("pastedContents")
    if not isinstance(pastes, dict):
        return
    for paste in pastes.values():
        if not isinstance(paste, dict) or paste.get("type") == "image":
            continue
        content = paste.get("content")
        content_hash = paste.get("contentHash")
        if isinstance(content, str):
            yield content
        elif isinstance(content_hash, str) and _PASTE_HASH.fullmatch(content_hash):
            cached = home / f"paste-cache/{content_hash}.txt"
            with contextlib.suppress(OSError):
                yield files.read_text(cached, _MAX_PASTE_SIZE, "replace")
