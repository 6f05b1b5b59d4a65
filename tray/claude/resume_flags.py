"""This module adjusts the flags with which a session is started again.

The first part reads from a transcript what the user changed inside the conversation: the model,
the effort, the name and the added folders. The rest rewrites and compares lists of flags, to apply
those changes, to keep Remote Control off, and to cope with paths that have moved or gone.
"""

import contextlib
import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tray.base import files
from tray.base.secrets import PRIVATE
from tray.base.text import one_line
from tray.claude import saved_flags, settings
from tray.claude.flags import (
    PATH_FLAGS,
    SELECTOR_FLAGS,
    Flag,
    flags_in,
    is_inline_json,
    lesser_mode,
    mode_asked_by,
    mode_chosen_by,
    modes_asked_in,
    parse,
    words_of,
)
from tray.claude.transcripts import jsonl
from tray.claude.transcripts.events import Event

_CHOICE_SEARCH_BYTES = 2**21
_REPLY_SEARCH_BYTES = 2**18
_CHOICE_NEEDLES = (
    b"<command-name>/model",
    b"<command-name>/effort",
    b"stdout>Set ",
    b'"custom-title"',
)
_FOLDER_NEEDLES = (b"as a working directory for this session", b"Removed directory ")

# "<local-command-stdout>Set model to `Opus" or "<local-command-stdout>Set effort level to high"
_SETTING_CHANGED = re.compile(
    r"<local-command-stdout>Set (?P<setting>model|effort)(?: level)? to "
    r"(?:`|\x1b\[1m)?(?P<value>\w+)"
)
# A model as typed after /model: "opus[1m]" or "claude-opus-5".
_TYPED_MODEL = re.compile(r"\w[\w.:/@\[\]-]{0,200}")
# A model name that can be looked for in the model of a reply: "opus" or "claude-opus-5".
_COMPARABLE_MODEL = re.compile(r"[a-z]+|claude-[\w-]+")
# "<local-command-stdout>Added /srv/api as a working directory for this session", or
# "<local-command-stdout>Removed directory /srv/api from workspace"
_FOLDER_CHANGED = re.compile(
    r"<local-command-stdout>(?P<change>Added|Removed directory) [`]?(?P<folder>.+?)[`]? "
    r"(as a working directory for this session|from workspace)"
)
# An escape that sets a colour or a style: "\x1b[1m".
_STYLE_ESCAPE = re.compile(r"\x1b\[[\d;]*m")
# The "(/" of a rule such as "Edit(/src/**)", or a "sandbox" key. Such settings are relative to
# their file, and would mean something else inline.
_RELATIVE_TO_SETTINGS_FILE = re.compile(r'\(/(?!/)|"sandbox"')

_VARYING_MODEL_ALIASES = ("default", "opusplan", "best")  # these stand for no one fixed model
_MAX_SHOWN_NAME = 80  # a session is shown under a name that is cut to this length
_REMOTE_CONTROL_FLAGS = ("--remote-control", "--rc")
_NAME_FLAGS = ("--name", "-n")
_CUMULATIVE_FLAGS = ("--disallowedTools", "--disallowed-tools", "--add-dir")
_FLAG_ALIASES = {
    "--rc": "--remote-control",
    "--allowed-tools": "--allowedTools",
    "--disallowed-tools": "--disallowedTools",
}


# What was changed inside the conversation


class Choices(NamedTuple):
    """The settings that were last chosen inside a conversation. None means that none was found."""

    model: str | None = None  # set with /model
    effort: str | None = None  # set with /effort
    title: str | None = None  # the name that the user gave the conversation
    answered_by: str | None = None  # the model that wrote the last reply


def choices_in(path: Path, since: float, until: float = math.inf) -> Choices:
    """Return the model, effort and title that were last chosen, in about a transcript's last 2 MB.

    `since` is when the session started: its flags outrank an earlier `/model` or `/effort`. Only a
    reply between `since` and `until` is taken as a sign of the model. If the file cannot be read,
    nothing is found.
    """
    latest: dict[str, str] = {}
    reply = None
    with contextlib.suppress(OSError), files.open_regular(path) as file:
        for event in _newest_events(file, path, (b'"assistant"',), max_bytes=_REPLY_SEARCH_BYTES):
            if event.model and since <= (event.at or 0) < until:
                reply = event
                break
        events = _newest_events(file, path, _CHOICE_NEEDLES, max_bytes=_CHOICE_SEARCH_BYTES)
        latest = _latest_choices(events, since, reply)
    return Choices(
        model=latest.get("model"),
        effort=latest.get("effort"),
        title=latest.get("title"),
        answered_by=reply.model if reply else None,
    )


def _newest_events(
    file: BinaryIO, path: Path, needles: tuple[bytes, ...], *, max_bytes: int
) -> list[Event]:
    """Return the events in about the last `max_bytes` that contain a needle, newest first."""
    size = os.fstat(file.fileno()).st_size
    lines = jsonl.backward(file, path, size, needles=needles, max_bytes=max_bytes)
    return [Event(jsonl.parse(line, path) or {}) for _, line in lines]


def _latest_choices(events: list[Event], since: float, reply: Event | None) -> dict[str, str]:
    """Return the latest "model", "effort" and "title" in these events, which are newest first.

    A key is absent if nothing was chosen. A model or effort from before `since` does not count.
    `reply` is the last reply, which may give the model's exact name.
    """
    latest: dict[str, str] = {}
    for event, preceding in itertools.pairwise([*events, Event({})]):
        if event.type == "custom-title" and (title := event.field("customTitle")):
            latest.setdefault("title", title)

        change = _SETTING_CHANGED.match(event.text) if event.type in ("user", "system") else None
        if change and (event.at or 0) >= since:
            value = change["value"].lower()
            if change["setting"] == "model":
                value = _exact_model(output=event, echo=preceding, reply=reply) or value
            latest.setdefault(change["setting"], value)
    return latest


def _exact_model(*, output: Event, echo: Event, reply: Event | None) -> str | None:
    """Return the exact name of the model that a `/model` command chose, or None if it is unknown.

    The command's `output` has only a name for people to read. If the user typed the exact name, it
    is in the command's `echo`. Otherwise the model of `reply` is used, if that came later.
    """
    command_name, argument = echo.command or ("", "")
    if command_name == "model" and _TYPED_MODEL.fullmatch(argument):
        return argument
    if reply and (reply.at or 0) > (output.at or 0):
        return reply.model
    return None


def folders_added_in(path: Path, since: float) -> list[str]:
    """Return the folders that `/add-dir` has added since that time, and that are still added.

    `path` is the transcript. The folders are absolute and oldest first; [] if it cannot be read.
    """

    def is_too_old(line: bytes) -> bool:
        return (Event(jsonl.parse(line, path) or {}).at or since) < since

    last_change: dict[str, str] = {}  # by folder, newest first
    with contextlib.suppress(OSError), files.open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        lines = jsonl.backward(file, path, size, needles=_FOLDER_NEEDLES, stop_at=is_too_old)
        for _, line in lines:
            event = Event(jsonl.parse(line, path) or {})
            if event.type not in ("user", "system") or (event.at or 0) < since:
                continue
            if output := _FOLDER_CHANGED.match(_STYLE_ESCAPE.sub("", event.text)):
                last_change.setdefault(os.path.expanduser(output["folder"]), output["change"])

    added = [folder for folder, change in last_change.items() if change == "Added"]
    return [folder for folder in reversed(added) if os.path.isabs(folder)]


def with_last_choices(
    words: Sequence[str], chosen: Choices, name: str, model_by_variable: str | None
) -> list[str]:
    """Return the flags, updated to the model, effort and name last chosen in the conversation.

    `name` is the name that the session was last seen under, and is used if `chosen` has no title.
    `model_by_variable` is the session's $ANTHROPIC_MODEL. The effort and the name are set only
    where a flag already gives them.
    """
    flags = flags_in(words)
    old_values = {flag.name: flag.values[0] for flag in flags if flag.values}
    if "--fallback-model" in old_values:  # the fallback may have written the last reply
        chosen = chosen._replace(answered_by=None)

    new_values = {"--model": _changed_model(old_values.get("--model", model_by_variable), chosen)}
    if "--effort" in old_values:
        new_values["--effort"] = chosen.effort
    last_name = chosen.title or name
    for name_flag in set(_NAME_FLAGS) & old_values.keys():
        if last_name != one_line(old_values[name_flag], _MAX_SHOWN_NAME):
            new_values[name_flag] = last_name

    changed = {
        flag_name: value
        for flag_name, value in new_values.items()
        if value and value != old_values.get(flag_name)
    }
    kept = words_of(flag for flag in flags if flag.name not in changed)
    return kept + words_of(Flag(flag_name, (value,)) for flag_name, value in changed.items())


def _changed_model(launched_with: str | None, chosen: Choices) -> str | None:
    """Return the model that the conversation has switched to, or None if no switch is known.

    A switch shows as a `/model` command, or as a last reply from a model other than
    `launched_with`. Replies are not compared with a name such as "opusplan" that stands for no one
    model.
    """
    if chosen.model or not (launched_with and chosen.answered_by):
        return chosen.model
    requested, _, _ = launched_with.lower().partition("[")  # without a suffix such as "[1m]"
    if requested in _VARYING_MODEL_ALIASES or requested in chosen.answered_by.lower():
        return None
    return chosen.answered_by if _COMPARABLE_MODEL.fullmatch(requested) else None


def with_folders(words: Sequence[str], folders: Sequence[str]) -> list[str]:
    """Return the flags with `--add-dir` for each of these folders that they do not name yet."""
    named = {value for flag in flags_in(words) if flag.name == "--add-dir" for value in flag.values}
    new_folders = [folder for folder in folders if folder not in named]
    return [*words, "--add-dir", *new_folders] if new_folders else list(words)


# Merging and comparing flags


def merge_flags(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """Return the old flags, overridden by the new ones. Denied tools and folders add up instead."""
    replaced = {flag.name for flag in flags_in(new) if flag.name not in _CUMULATIVE_FLAGS}
    has_new_mode = bool(modes_asked_in(new))
    kept = words_of(
        flag
        for flag in flags_in(old)
        if flag.name not in replaced and not (has_new_mode and mode_asked_by(flag))
    )
    if "--" in new:  # nothing after it would be read as a flag
        return [*kept, *new]
    # The new words go first, so that a prompt among them is not taken for an old flag's value.
    return [*new, *kept]


def dropped_flags(before: Sequence[str], now: Sequence[str]) -> list[Flag]:
    """Return the flags in `before` that `now` lacks, or has with other values or another spelling.

    `--name` does not count, since the conversation keeps its name without the flag.
    """
    kept = flags_in(now)
    return [flag for flag in flags_in(before) if flag not in kept and flag.name not in _NAME_FLAGS]


def flags_not_in_force(
    asked: Sequence[str], running_with: Sequence[Flag], mode: str | None
) -> list[str]:
    """Return the names of the `asked` flags that a running session lacks, or lacks a value of.

    Selectors such as `--resume` do not count. The list ends in "the prompt" if `asked` has a
    prompt. `mode` is the session's present permission mode, if that is known.
    """
    running_values: dict[str, set[str]] = {}
    for flag in running_with:
        running_values.setdefault(_canonical_name(flag), set()).update(flag.values)
    mode = mode or mode_chosen_by(words_of(running_with))

    def is_in_force(flag: Flag) -> bool:
        if asked_mode := mode_asked_by(flag):
            return asked_mode == mode
        values = running_values.get(_canonical_name(flag))
        return values is not None and values.issuperset(flag.values)

    items = list(parse(asked))
    flags = [item for item in items if isinstance(item, Flag)]
    # A selector such as `--resume` matters only as the session starts, so it is never missing.
    missing = [
        flag.name for flag in flags if flag.name not in SELECTOR_FLAGS and not is_in_force(flag)
    ]
    has_prompt = len(flags) < len(items) or "--" in asked[:-1]
    return [*missing, "the prompt"] if has_prompt else missing


def _canonical_name(flag: Flag) -> str:
    """Return the same name for every spelling of a flag, such as `--remote-control` for `--rc`."""
    return _FLAG_ALIASES.get(flag.name, flag.name)


def flag_granting_more_power(imposed: Sequence[str], words: Sequence[str]) -> str | None:
    """Return the first of a launcher's `imposed` flags that gives more power than `words` do.

    Such a flag turns Remote Control on, or asks for a stronger mode than one that `words` name. If
    they name no mode, any mode passes. The result is text such as "--permission-mode auto", or
    None.
    """
    wanted_modes = modes_asked_in(words)
    for flag in flags_in(imposed):
        mode = mode_asked_by(flag)
        raises_mode = mode and any(lesser_mode(mode, wanted) != mode for wanted in wanted_modes)
        adds_link = flag.name in _REMOTE_CONTROL_FLAGS and not asks_for_remote_control(words)
        if raises_mode or adds_link:
            return " ".join(flag.words)
    return None


# Remote Control


def asks_for_remote_control(words: Sequence[str]) -> bool:
    return any(flag.name in _REMOTE_CONTROL_FLAGS for flag in flags_in(words))


def without_remote_control(words: Sequence[str]) -> list[str]:
    return words_of(flag for flag in flags_in(words) if flag.name not in _REMOTE_CONTROL_FLAGS)


def with_startup_connection_off(words: Sequence[str], folder: str) -> list[str] | None:
    """Return the flags with an inline `--settings` that turns `remoteControlAtStartup` off.

    Claude Code uses only one `--settings`, so the session's own are merged in; a file of them is
    read relative to `folder`. Return None if that file's content cannot be put on the command line,
    or if managed settings would outrank the flag.
    """
    if settings.is_startup_connection_enforced():
        return None

    old_value = settings.settings_flag_value(words)
    own_settings = settings.load_from_flag(words, folder)
    is_in_a_file = old_value and not is_inline_json(old_value)
    if is_in_a_file and not _can_be_inlined(own_settings):
        return None

    merged = saved_flags.compact_json(own_settings | {settings.REMOTE_CONTROL_AT_STARTUP: False})
    other_words = words_of(flag for flag in flags_in(words) if flag.name != "--settings")
    return [*other_words, "--settings", merged]


def _can_be_inlined(file_settings: object) -> bool:
    """Return True if settings from a file can be given as inline JSON instead.

    They must not be empty, hold a private value, or have anything that is relative to their file.
    """
    if not file_settings:  # the file may be missing or damaged
        return False
    if saved_flags.redacted_json(file_settings) != file_settings:  # they hold private values
        return False
    return not _RELATIVE_TO_SETTINGS_FILE.search(saved_flags.compact_json(file_settings))


# Flags that name files


def with_absolute_paths(words: Sequence[str], folder: str) -> list[str]:
    """Return the flags with their relative paths made absolute, starting from `folder`.

    A session needs this when it is resumed in another folder than the one where it began.
    """
    anchored_flags = []
    for flag in flags_in(words):
        if flag.name in PATH_FLAGS:
            values = tuple(
                os.path.join(folder, value) if _is_a_path(value) else value for value in flag.values
            )
            flag = flag._replace(values=values)
        anchored_flags.append(flag)
    return words_of(anchored_flags)


def _is_a_path(value: str) -> bool:
    """Return True if the value of one of `PATH_FLAGS` is neither redacted nor inline JSON."""
    return value != PRIVATE and not is_inline_json(value)


def paths_in(words: Sequence[str]) -> list[str]:
    """Return the values of the flags that can name a file or a folder."""
    return [value for flag in flags_in(words) if flag.name in PATH_FLAGS for value in flag.values]


def missing_files(words: Sequence[str], folder: str) -> Iterator[tuple[str, str]]:
    """Yield (flag name, path as given) for each path in the flags that does not exist.

    A relative path starts from `folder`. Redacted values are not checked.
    """
    for flag in flags_in(words):
        if flag.name not in PATH_FLAGS:
            continue
        for value in flag.values:
            path = os.path.join(folder, os.path.expanduser(value))
            if _is_a_path(value) and not os.path.exists(path):
                yield flag.name, value


def tolerates_missing_path(flag: str) -> bool:
    """Return True if Claude Code still starts when the path given to this flag does not exist."""
    return flag in ("--add-dir", "--plugin-dir")


def without_missing_files(words: Sequence[str], folder: str) -> list[str]:
    """Return the flags without the missing files that would stop Claude Code from starting."""
    gone = {
        (flag_name, path)
        for flag_name, path in missing_files(words, folder)
        if not tolerates_missing_path(flag_name)
    }
    kept = []
    for flag in flags_in(words):
        values = tuple(value for value in flag.values if (flag.name, value) not in gone)
        if values or not flag.values:
            kept.append(flag._replace(values=values))
    return words_of(kept)
