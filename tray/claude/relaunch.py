"""Changing the flags with which a session is started again."""

import os
import re
from collections.abc import Iterator, Sequence

from tray.base.secrets import PRIVATE
from tray.base.text import plain
from tray.claude import modes, saved_flags, settings
from tray.claude.choices import Choices, model_now
from tray.claude.flags import NAMES_A_FILE, SELECTORS, Flag, flags_in, is_inline, parse, words_of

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
    has_a_new_mode = bool(modes.asked_in(new))
    kept = [
        flag
        for flag in flags_in(old)
        if flag.name not in replaced and not (has_a_new_mode and modes.asked_by(flag))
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
    mode = mode or modes.chosen_by(words_of(running_with))

    def is_in_force(flag: Flag) -> bool:
        if asked_mode := modes.asked_by(flag):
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
    wanted = modes.asked_in(words)
    for flag in flags_in(imposed):
        mode = modes.asked_by(flag)
        is_more = mode and any(modes.lesser(mode, one) != mode for one in wanted)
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
