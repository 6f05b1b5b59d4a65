"""Changing the flags with which a session is started again.

The model, effort, name and folders that were last chosen inside a conversation.
"""

import contextlib
import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tray.base import files
from tray.base.secrets import PRIVATE
from tray.base.text import plain
from tray.claude import saved_flags, settings
from tray.claude.flags import (
    NAMES_A_FILE,
    SELECTORS,
    Flag,
    flags_in,
    is_inline,
    lesser_mode,
    mode_asked_by,
    mode_asked_in,
    mode_chosen_by,
    parse,
    words_of,
)
from tray.claude.transcripts import jsonl
from tray.claude.transcripts.events import Event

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


_REMOTE = ("--remote-control", "--rc")
_NAME = ("--name", "-n")
_ADD_UP = ("--disallowedTools", "--disallowed-tools", "--add-dir")
_ALIASES = {
    "--rc": "--remote-control",
    "--allowed-tools": "--allowedTools",
    "--disallowed-tools": "--disallowedTools",
}
# A rule such as Edit(/src/**) is relative to its file, and would mean something else inline.
_TIED_TO_ITS_FILE = re.compile(r'\(/(?!/)|"sandbox"')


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


def asks_for_remote_control(words: Sequence[str]) -> bool:
    return any(flag.name in _REMOTE for flag in flags_in(words))


def as_last_chosen(
    words: Sequence[str], chosen: Choices, name: str, model_by_variable: str | None
) -> list[str]:
    """`name` is the one that it was last seen under."""
    flags = flags_in(words)
    given = {flag.name: flag.values[0] for flag in flags if flag.values}
    if "--fallback-model" in given:  # which may have written the last reply
        chosen = chosen._replace(answered_by=None)
    new = {"--model": model_now(given.get("--model", model_by_variable), chosen)}
    new["--effort"] = chosen.effort if "--effort" in given else None
    for flag in set(_NAME) & given.keys():
        last = chosen.title or name
        new[flag] = None if last == plain(given[flag], 80) else last
    changed = {flag: value for flag, value in new.items() if value and value != given.get(flag)}
    kept = words_of(flag for flag in flags if flag.name not in changed)
    return kept + words_of(Flag(flag, (value,)) for flag, value in changed.items())


def with_folders(words: Sequence[str], folders: Sequence[str]) -> list[str]:
    """Return the flags with `--add-dir` for each of these folders that they do not name yet."""
    given = {value for flag in flags_in(words) if flag.name == "--add-dir" for value in flag.values}
    new = [folder for folder in folders if folder not in given]
    return [*words, "--add-dir", *new] if new else list(words)


def overlaid(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """Return the old flags with the new ones laid over them. Denied tools and folders add up."""
    replaced = {flag.name for flag in flags_in(new) if flag.name not in _ADD_UP}
    has_a_new_mode = bool(mode_asked_in(new))
    kept = [
        flag
        for flag in flags_in(old)
        if flag.name not in replaced and not (has_a_new_mode and mode_asked_by(flag))
    ]
    # The new words go first, so that a prompt among them is not taken for an old flag's value.
    return [*new, *words_of(kept)] if "--" not in new else [*words_of(kept), *new]


def dropped(before: Sequence[str], now: Sequence[str]) -> list[Flag]:
    """A name is kept in the conversation, so it needs no flag."""
    kept = flags_in(now)
    return [flag for flag in flags_in(before) if flag not in kept and flag.name not in _NAME]


def not_in_force(asked: Sequence[str], running_with: Sequence[Flag], mode: str | None) -> list[str]:
    """Return the names of what was asked for, and what a running session does not have.

    `mode` is the session's present permission mode, if that is known.
    """
    given: dict[str, set[str]] = {}
    for flag in running_with:
        given.setdefault(_ALIASES.get(flag.name, flag.name), set()).update(flag.values)
    mode = mode or mode_chosen_by(words_of(running_with))

    def is_in_force(flag: Flag) -> bool:
        if asked_mode := mode_asked_by(flag):
            return asked_mode == mode
        values = given.get(_ALIASES.get(flag.name, flag.name))
        return values is not None and values >= set(flag.values)

    items = list(parse(asked))
    flags = [item for item in items if isinstance(item, Flag)]
    # A selector has done its work once the session runs.
    missing = [flag.name for flag in flags if flag.name not in SELECTORS and not is_in_force(flag)]
    has_a_prompt = len(flags) < len(items) or "--" in asked[:-1]
    return [*missing, "the prompt"] if has_a_prompt else missing


def without_remote_control(words: Sequence[str]) -> list[str]:
    return words_of(flag for flag in flags_in(words) if flag.name not in _REMOTE)


def not_connecting_at_startup(words: Sequence[str], folder: str) -> list[str] | None:
    """Only one `--settings` counts, so its own are merged. None where that cannot be done."""
    flags = flags_in(words)
    value = settings.given_in(words)
    own = settings.given(words, folder)
    if value and not is_inline(value):
        # A command line is no place for what the file kept private.
        is_private = saved_flags.redacted_json(own) != own
        if not own or is_private or _TIED_TO_ITS_FILE.search(saved_flags.as_json(own)):
            return None
    merged = saved_flags.as_json(own | {settings.REMOTE_CONTROL_AT_STARTUP: False})
    return [*words_of(flag for flag in flags if flag.name != "--settings"), "--settings", merged]


def with_more_power(imposed: Sequence[str], words: Sequence[str]) -> str | None:
    """Return the flag of a launcher's that gives more power than starting with `words` would."""
    wanted = mode_asked_in(words)
    for flag in flags_in(imposed):
        mode = mode_asked_by(flag)
        is_more = mode and any(lesser_mode(mode, one) != mode for one in wanted)
        if is_more or (flag.name in _REMOTE and not asks_for_remote_control(words)):
            return " ".join(flag.words)
    return None


def anchored(words: Sequence[str], folder: str) -> list[str]:
    """Relative paths made absolute, for a session that has left the folder it began in."""

    def anchor(flag: Flag) -> Flag:
        values = (
            value if value == PRIVATE or is_inline(value) else os.path.join(folder, value)
            for value in flag.values
        )
        return flag._replace(values=tuple(values)) if flag.name in NAMES_A_FILE else flag

    return words_of(map(anchor, flags_in(words)))


def missing_files(words: Sequence[str], folder: str) -> Iterator[tuple[str, str]]:
    """Each flag that names a file which is gone, with that file."""
    for flag in flags_in(words):
        for value in flag.values if flag.name in NAMES_A_FILE else ():
            path = os.path.join(folder, os.path.expanduser(value))
            if value != PRIVATE and not is_inline(value) and not os.path.exists(path):
                yield flag.name, value


def starts_without_the_file_of(flag: str) -> bool:
    return flag in ("--add-dir", "--plugin-dir")


def without_missing_files(words: Sequence[str], folder: str) -> list[str]:
    gone = {one for one in missing_files(words, folder) if not starts_without_the_file_of(one[0])}
    kept = []
    for flag in flags_in(words):
        values = tuple(value for value in flag.values if (flag.name, value) not in gone)
        kept += [flag._replace(values=values)] if values or not flag.values else []
    return words_of(kept)
