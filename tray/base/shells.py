"""Telling a shell that waits at its prompt from one that runs a script."""

import os
import re
from collections.abc import Sequence

_SHELL = re.compile(r"(ba|z|da|a|k|mk|c|tc|ya)?sh|fish|nu|elvish|xonsh")
_LAUNCHER = re.compile(
    r"node(js)?|np[mx]|pnpm|yarn|bunx?|deno|python[\d.]*|uvx?|env|time|nice|caffeinate|make|just|"
    r"direnv|mise|op|doppler|aws-vault|systemd-inhibit|unshare|timeout"
)
_SANDBOXES = ("bwrap", "firejail", "nsjail")
_TAKES_A_VALUE = ("--rcfile", "--init-file", "-C", "--init-command", "-o", "-O")


def name_of(argv: Sequence[str]) -> str:
    return os.path.basename(argv[0]).lstrip("-").partition(" ")[0] if argv else ""


def is_shell(argv: Sequence[str]) -> bool:
    return _SHELL.fullmatch(name_of(argv)) is not None


def is_interactive_shell(argv: Sequence[str]) -> bool:
    if not is_shell(argv):
        return False
    words = iter(argv[1:])
    for word in words:
        if word in _TAKES_A_VALUE:
            next(words, None)
        elif not word.startswith("-") or re.fullmatch(r"-[a-z]*c[a-z]*|--command.*", word):
            return False
    return True


def is_wrapper(argv: Sequence[str]) -> bool:
    """Whether this may be a script or a launcher with Claude Code running under it."""
    is_a_script = is_shell(argv) and not is_interactive_shell(argv)
    return is_a_script or is_a_sandbox(argv) or _LAUNCHER.fullmatch(name_of(argv)) is not None


def is_a_sandbox(argv: Sequence[str]) -> bool:
    return name_of(argv) in _SANDBOXES
