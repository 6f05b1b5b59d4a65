"""The command lines of the sandbox launchers that are safe to run again."""

import itertools
import os
import re
from collections.abc import Sequence

from tray.base import secrets
from tray.base.secrets import PRIVATE

# Each takes options and then a command, and runs nothing but that command.
KNOWN = ("bwrap", "firejail", "nsjail", "unshare")

_BWRAP_TWO_VALUES = re.compile(
    r"--((dev-|ro-)?bind(-try|-data|-fd)?|setenv|symlink|file|chmod)", re.ASCII
)
_BWRAP_ONE_VALUE = re.compile(
    r"--(args|argv0|userns2?|pidns|[ug]id|hostname|chdir|unsetenv|lock-file|[\w-]+-fd|remount-ro"
    r"|(exec|file)-label|proc|dev|tmpfs|mqueue|dir|seccomp|cap-(add|drop)|perms|size"
    r"|overlay-src|(tmp|ro)-overlay)"
)
_FROM_A_DESCRIPTOR = re.compile(r"--(args|(add-)?seccomp(-fd)?|file|(ro-)?bind-(data|fd)|\w+-fd)")
_OPTION = re.compile(r"--([a-z][a-z\d._-]*)?|-[A-Za-z]{1,4}")
_TAKES_A_NAME = ("--setenv", "--unsetenv", "--cap-add", "--cap-drop")


def name_of(words: Sequence[str]) -> str:
    return os.path.basename(words[0])


def runs_its_last_word(words: Sequence[str]) -> bool:
    """Return True if `words` are a known sandbox, its options, and then only a program."""
    if name_of(words) not in KNOWN:
        return False
    if name_of(words) == "nsjail":
        return "--" in words and list(words).index("--") == len(words) - 2
    index = 1
    while index < len(words) and words[index].startswith("-"):
        option = words[index]
        index += 1 + (_values_of_bwrap(option) if name_of(words) == "bwrap" else 0)
        if option == "--":
            break
    return index == len(words) - 1


def _values_of_bwrap(option: str) -> int:
    if option == "--overlay":
        return 3
    if _BWRAP_TWO_VALUES.fullmatch(option):
        return 2
    return 1 if _BWRAP_ONE_VALUE.fullmatch(option) else 0


def was_handed_open_files(words: Sequence[str]) -> bool:
    """Return True if its options name file descriptors, which a new start would not have."""
    return name_of(words) == "bwrap" and any(map(_FROM_A_DESCRIPTOR.fullmatch, words))


def redacted(words: Sequence[str]) -> tuple[str, ...]:
    """Return a launcher's command line, with PRIVATE in place of each private word."""
    shown = list(words[:1])
    for before, word in itertools.pairwise(words):
        shown.append(word if _is_harmless(before, word) else PRIVATE)
    return tuple(shown)


def _is_harmless(before: str, word: str) -> bool:
    if _OPTION.fullmatch(word) or (before in _TAKES_A_NAME and word.isidentifier()):
        return True
    if joined := re.fullmatch(r"([\w.-]{1,60})=(.*)", word, re.DOTALL):
        name, value = joined.groups()
        is_a_name = _OPTION.fullmatch(name) or re.fullmatch(r"[A-Z_]+", name)
        return bool(is_a_name) and _is_harmless(name, value)
    # The word before a value names it, as in `--token VALUE` or `--setenv NAME VALUE`.
    name = before if re.fullmatch(r"[\w-]+", before) else ""
    return word == "claude" or secrets.is_harmless(name, word)


def without_private_variables(words: Sequence[str]) -> tuple[str, ...]:
    """Return a redacted command line without each `--setenv NAME PRIVATE`."""
    kept: list[str] = []
    for word in words:
        if word == PRIVATE and kept[-2:-1] == ["--setenv"]:
            del kept[-2:]
        else:
            kept.append(word)
    return tuple(kept)
