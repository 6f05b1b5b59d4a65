"""The flags with which a session is started again."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from tray.claude.flags import KEPT, SELECTORS, Flag, parse

BYPASS, MANUAL = "bypassPermissions", "default"
SKIP_PERMISSIONS = "--dangerously-skip-permissions"
# Only whether these were set is recorded, never their values.
VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_MODEL",
    "AWS_PROFILE",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
)
_MAY_BE_JSON = ("--settings", "--mcp-config", "--agents")
_NAMES_A_FILE = (
    *_MAY_BE_JSON,
    "--add-dir",
    "--append-system-prompt-file",
    "--plugin-dir",
    "--system-prompt-file",
)
_REMOTE = ("--remote-control", "--rc")


def carried(given: Iterable[Flag], *, storing: bool = True) -> tuple[list[str], list[str]]:
    """The words to start it with again, and a note on each flag that is left out."""
    words, notes = [], []
    for flag in given:
        if flag.name not in KEPT:
            notes += [] if flag.name in SELECTORS else [f"{flag.name} (unknown flag)"]
            continue
        values = tuple(v for v in flag.values if not (storing and _may_be_secret(flag, v)))
        if values != flag.values:
            what = "credentials in a URL" if flag.name == "--plugin-url" else "inline JSON"
            notes.append(f"{flag.name} ({what}, never stored)")
        if values or (not flag.values and KEPT[flag.name] in ("none", "optional")):
            words += flag._replace(values=values).words
    return words, notes


def _may_be_secret(flag: Flag, value: str) -> bool:
    if flag.name == "--plugin-url":
        return re.search(r"[@?]", value) is not None
    return flag.name in _MAY_BE_JSON and _is_inline(value)


def _is_inline(value: str) -> bool:
    return value.lstrip().startswith(("{", "["))


def _flags(words: Sequence[str]) -> list[Flag]:
    return [item for item in parse(words) if isinstance(item, Flag)]


def _words(flags: Iterable[Flag]) -> list[str]:
    return [word for flag in flags for word in flag.words]


def _asked_mode(flag: Flag) -> str | None:
    if flag.name == "--permission-mode" and flag.values:
        return MANUAL if flag.values[0] == "manual" else flag.values[0]
    return BYPASS if flag.name == SKIP_PERMISSIONS else None


def bypasses(words: Sequence[str]) -> bool:
    return BYPASS in map(_asked_mode, _flags(words))


def asks_for_remote_control(words: Sequence[str]) -> bool:
    return any(flag.name in _REMOTE for flag in _flags(words))


def in_mode(words: Sequence[str], mode: str | None, *, bypass_is_default: bool) -> list[str]:
    """The mode that the session was last in outranks the flags. Bypass is never added."""
    flags = _flags(words)
    asked = {_asked_mode(flag) for flag in flags} - {None}
    asked = asked or ({BYPASS} if bypass_is_default else set())
    if mode in (None, BYPASS) or asked <= {mode} or not re.fullmatch(r"\w+", mode or ""):
        return list(words)
    return [*_words(f for f in flags if not _asked_mode(f)), "--permission-mode", str(mode)]


def without_remote_control(words: Sequence[str], *, on_at_startup: bool) -> list[str]:
    flags = [flag for flag in _flags(words) if flag.name not in _REMOTE]
    if on_at_startup and not any(flag.name == "--settings" for flag in flags):
        flags.append(Flag("--settings", ('{"remoteControlAtStartup":false}',)))
    return _words(flags)


def anchored(words: Sequence[str], folder: str) -> list[str]:
    """Relative paths made absolute, for a session that has left the folder it began in."""

    def anchor(flag: Flag) -> Flag:
        values = (v if _is_inline(v) else os.path.join(folder, v) for v in flag.values)
        return flag._replace(values=tuple(values)) if flag.name in _NAMES_A_FILE else flag

    return _words(map(anchor, _flags(words)))


def missing_files(words: Sequence[str], folder: str) -> Iterator[tuple[str, str]]:
    """Each flag that names a file which is gone, with that file."""
    for flag in _flags(words):
        for value in flag.values if flag.name in _NAMES_A_FILE else ():
            path = os.path.join(folder, os.path.expanduser(value))
            if not _is_inline(value) and not os.path.exists(path):
                yield flag.name, value


def starts_without_the_file_of(flag: str) -> bool:
    return flag in ("--add-dir", "--plugin-dir")
