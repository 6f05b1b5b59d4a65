"""Permission modes, and the flags that ask for one."""

import re
from collections.abc import Sequence

from tray.claude.flags import Flag, flags_in, words_of

BYPASS, MANUAL = "bypassPermissions", "default"
_SKIP = "--dangerously-skip-permissions"
_MAY_SKIP = "--allow-dangerously-skip-permissions"
_MODE = "--permission-mode"
_BY_POWER = ("plan", "dontAsk", MANUAL, "acceptEdits", "auto", BYPASS)


def asked_by(flag: Flag) -> str | None:
    if flag.name == _MODE and flag.values:
        return MANUAL if flag.values[0] == "manual" else flag.values[0]
    return BYPASS if flag.name == _SKIP else None


def asked_in(words: Sequence[str]) -> set[str]:
    return {mode for mode in map(asked_by, flags_in(words)) if mode}


def chosen_by(words: Sequence[str]) -> str | None:
    """Return the mode in which these flags start a session, if they name one."""
    asked = [mode for mode in map(asked_by, flags_in(words)) if mode]
    return BYPASS if BYPASS in asked else next(reversed(asked), None)


def bypasses(words: Sequence[str]) -> bool:
    return BYPASS in asked_in(words)


def lesser(one: str, other: str) -> str:
    """A mode that is not known may allow anything."""
    return min(one, other, key=lambda mode: (*_BY_POWER, mode).index(mode))


def in_mode(words: Sequence[str], mode: str | None, *, bypass_is_default: bool) -> list[str]:
    """The mode is always named, since Claude Code's own memory of it lags.

    Bypass is named only for a session whose launch allowed it.
    """
    flags = flags_in(words)
    if mode is None or asked_in(words) == {mode} or not re.fullmatch(r"\w+", mode):
        return list(words)
    if mode == BYPASS and bypasses(words):
        return list(words)
    if mode == BYPASS and not (bypass_is_default or any(f.name == _MAY_SKIP for f in flags)):
        mode = MANUAL
    return [*words_of(flag for flag in flags if not asked_by(flag)), _MODE, mode]


def still_able_to_bypass(words: Sequence[str]) -> list[str]:
    """Return the flags with the one that lets Shift+Tab reach bypass mode."""
    return list(words) if _MAY_SKIP in words else [*words, _MAY_SKIP]


def in_words(mode: str) -> str:
    return "manual" if mode == MANUAL else mode
