"""This module parses the command lines of sandbox programs, to tell which are safe to run again.

It also redacts the private values in the command line of a sandbox or any other launcher.
Throughout, `words` is a command line, with the program first.
"""

import itertools
import os
import re
from collections.abc import Sequence

from tray.base import secrets
from tray.base.secrets import PRIVATE

# Each of these programs takes options and then a command, and runs nothing but that command.
REPEATABLE_SANDBOXES = ("bwrap", "firejail", "nsjail", "unshare")

# bwrap's options, by the number of values that follow them.
_BWRAP_TWO_VALUES = re.compile(
    r"--((dev-|ro-)?bind(-try|-data|-fd)?|setenv|symlink|file|chmod)", re.ASCII
)
_BWRAP_ONE_VALUE = re.compile(
    r"--(args|argv0|userns2?|pidns|[ug]id|hostname|chdir|unsetenv|lock-file|[\w-]+-fd|remount-ro"
    r"|(exec|file)-label|proc|dev|tmpfs|mqueue|dir|seccomp|cap-(add|drop)|perms|size"
    r"|overlay-src|(tmp|ro)-overlay)"
)
# bwrap's options that take a file descriptor.
_BWRAP_DESCRIPTOR_OPTION = re.compile(
    r"--(args|(add-)?seccomp(-fd)?|file|(ro-)?bind-(data|fd)|\w+-fd)"
)
_OPTION = re.compile(r"--([a-z][a-z\d._-]*)?|-[A-Za-z]{1,4}")
# Options whose value is the name of a variable or a capability, and so no secret.
_OPTIONS_TAKING_A_NAME = ("--setenv", "--unsetenv", "--cap-add", "--cap-drop")


def program_name(words: Sequence[str]) -> str:
    """Return the name of a command line's program, without its folder."""
    return os.path.basename(words[0])


def runs_program_directly(words: Sequence[str]) -> bool:
    """Return True if `words` are one of REPEATABLE_SANDBOXES, its options, and one last word.

    That word is the program: `bwrap --tmpfs /tmp claude` counts, and `bwrap sh -c claude` does not.
    """
    sandbox = program_name(words)
    if sandbox not in REPEATABLE_SANDBOXES:
        return False
    last_index = len(words) - 1
    if sandbox == "nsjail":
        return "--" in words and list(words).index("--") == last_index - 1

    index = 1
    while index < len(words) and words[index].startswith("-"):
        option = words[index]
        index += 1
        if sandbox == "bwrap":
            index += _bwrap_value_count(option)
        if option == "--":
            break
    return index == last_index


def _bwrap_value_count(option: str) -> int:
    """Return how many of the words after a bwrap option are its values."""
    if option == "--overlay":
        return 3
    if _BWRAP_TWO_VALUES.fullmatch(option):
        return 2
    return 1 if _BWRAP_ONE_VALUE.fullmatch(option) else 0


def uses_file_descriptors(words: Sequence[str]) -> bool:
    """Return True for a bwrap command line with an option that takes a file descriptor.

    A new start would lack that descriptor. The options of other sandboxes are not checked.
    """
    if program_name(words) != "bwrap":
        return False
    return any(_BWRAP_DESCRIPTOR_OPTION.fullmatch(word) for word in words)


def redacted(words: Sequence[str]) -> tuple[str, ...]:
    """Return a launcher's command line, with PRIVATE for each argument that may hold a secret."""
    shown = list(words[:1])
    for previous, word in itertools.pairwise(words):
        shown.append(word if _is_harmless_word(previous, word) else PRIVATE)
    return tuple(shown)


def _is_harmless_word(previous: str, word: str) -> bool:
    """Return True if a word of a command line may be stored, given the word before it."""
    if _OPTION.fullmatch(word):
        return True
    if previous in _OPTIONS_TAKING_A_NAME and word.isidentifier():
        return True
    if assignment := re.fullmatch(r"([\w.-]{1,60})=(.*)", word, re.DOTALL):
        name, value = assignment.groups()
        is_option_or_variable = _OPTION.fullmatch(name) or re.fullmatch(r"[A-Z_]+", name)
        return bool(is_option_or_variable) and _is_harmless_word(name, value)

    # The word before a value names it, as in `--token VALUE` or `--setenv NAME VALUE`.
    name = previous if re.fullmatch(r"[\w-]+", previous) else ""
    return word == "claude" or secrets.is_harmless(name, word)


def without_private_variables(words: Sequence[str]) -> tuple[str, ...]:
    """Return a result of `redacted` without each `--setenv NAME PRIVATE`. Other PRIVATEs stay."""
    kept: list[str] = []
    for word in words:
        if word == PRIVATE and len(kept) >= 2 and kept[-2] == "--setenv":
            del kept[-2:]  # `--setenv` and NAME
        else:
            kept.append(word)
    return tuple(kept)
