"""The model, effort, name and folders that were last chosen inside a conversation."""

import contextlib
import math
import os
import re
from pathlib import Path
from typing import NamedTuple

from tray.base import files
from tray.claude import jsonl
from tray.claude.events import Event

_SEARCH_BYTES = 2**21
_NEEDLES = (b"<command-name>/model", b"<command-name>/effort", b"stdout>Set ", b'"custom-title"')
_SET = re.compile(r"<local-command-stdout>Set (model|effort)(?: level)? to (?:`|\x1b\[1m)?(\w+)")
_WORD = re.compile(r"\w[\w.:/@\[\]-]{0,200}")
_FOLDER_NEEDLES = (b"as a working directory for this session", b"Removed directory ")
_FOLDER_CHANGE = re.compile(
    r"<local-command-stdout>(Added|Removed directory) [`]?(.+?)[`]? "
    r"(as a working directory for this session|from workspace)"
)
_STYLE = re.compile(r"\x1b\[[\d;]*m")
_NO_ONE_MODEL = ("default", "opusplan", "best")


class Choices(NamedTuple):
    model: str | None = None
    effort: str | None = None
    title: str | None = None
    answered_by: str | None = None  # the model of its last reply


def choices_in(path: Path, since: float, until: float = math.inf) -> Choices:
    """A command from before `since` is outranked by the flags that it was then started with.

    A reply from after `until` says nothing of the model.
    """
    found: dict[str, str] = {}
    reply = None
    with contextlib.suppress(OSError), files.open_regular(path) as file:

        def newest_first(*needles: bytes) -> list[Event]:
            size = os.fstat(file.fileno()).st_size
            most = _SEARCH_BYTES if len(needles) > 1 else _SEARCH_BYTES // 8
            lines = jsonl.backward(file, path, size, needles=needles, most=most)
            return [Event(jsonl.parse(line, path) or {}) for _, line in lines]

        replies = (event for event in newest_first(b'"assistant"') if event.model)
        reply = next((event for event in replies if since <= (event.at or 0) < until), None)
        found = _chosen(newest_first(*_NEEDLES), since, reply)
    return Choices(
        found.get("model"), found.get("effort"), found.get("title"), reply.model if reply else None
    )


def _chosen(events: list[Event], since: float, reply: Event | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for event, before in zip(events, [*events[1:], Event({})], strict=False):
        if event.type == "custom-title" and (title := event.field("customTitle")):
            found.setdefault("title", title)
        said = _SET.match(event.text) if event.type in ("user", "system") else None
        if said and (at := event.at or 0) >= since:
            what, shown = said[1], said[2].lower()
            name, typed = before.command or ("", "")
            # The picker leaves only a name for people to read. A later reply has the exact one.
            exact = reply.model if what == "model" and reply and (reply.at or 0) > at else None
            is_typed = name == what == "model" and _WORD.fullmatch(typed)
            found.setdefault(what, typed if is_typed else exact or shown)
    return found


def folders_added_in(path: Path, since: float) -> list[str]:
    """Return the folders that `/add-dir` has added since that time, and that are still added."""

    def is_too_old(line: bytes) -> bool:
        return (Event(jsonl.parse(line, path) or {}).at or since) < since

    last_change: dict[str, str] = {}
    with contextlib.suppress(OSError), files.open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        lines = jsonl.backward(file, path, size, needles=_FOLDER_NEEDLES, stop_at=is_too_old)
        for _, line in lines:
            event = Event(jsonl.parse(line, path) or {})
            is_its_own = event.type in ("user", "system") and (event.at or 0) >= since
            if is_its_own and (said := _FOLDER_CHANGE.match(_STYLE.sub("", event.text))):
                last_change.setdefault(os.path.expanduser(said[2]), said[1])
    added = [folder for folder, change in last_change.items() if change == "Added"]
    return [folder for folder in reversed(added) if os.path.isabs(folder)]


def model_now(launched_with: str | None, chosen: Choices) -> str | None:
    """The model to name in place of the launch's, if that has been changed."""
    if chosen.model or not (launched_with and chosen.answered_by):
        return chosen.model
    asked_for = launched_with.lower().partition("[")[0]
    is_the_same = asked_for in _NO_ONE_MODEL or asked_for in chosen.answered_by.lower()
    is_comparable = re.fullmatch(r"[a-z]+|claude-[\w-]+", asked_for)
    return chosen.answered_by if is_comparable and not is_the_same else None
