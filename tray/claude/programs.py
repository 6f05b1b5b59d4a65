"""Telling Claude Code's own program from a script of the user's that is called `claude` too."""

import os
import re
import shutil

from tray.base import files, processes
from tray.base.processes import Process
from tray.claude import commands, flags
from tray.claude.flags import Invocation

_MAX_SCRIPT = 2**12
_OF_ITS_NPM_PACKAGE = re.compile(r"#!.*\b(node|bun)\b")
# All that a version manager's shim does: comments, constants, and then one `exec`.
_SHIM = re.compile(r"(\s*(#.*|set -\w+|(export )?\w+=[^\s`(;&|]*)\n)*\s*exec [^\n`(;&|]*\s*")


def program_of(process: Process, invocation: Invocation) -> str:
    """Return the path by which this process's Claude Code can be started again."""
    named = invocation.program
    if not named:
        return ""
    is_interpreted = not flags.arguments_of(processes.argv(process.pid)[:1])
    if os.path.isabs(named) and (is_interpreted or script_in(named) is None):
        return named
    return processes.executable(process.pid)


def to_start(recorded: str, path: str) -> str | None:
    """Return the program that starts Claude Code and nothing else, or None if there is none.

    The `claude` on `path` follows updates, so it comes first, unless it is a script.
    """
    usual = shutil.which(commands.PROGRAM, path=path)
    script = script_in(usual) if usual else None
    if usual and script is None:
        return usual
    if recorded and shutil.which(recorded):
        return recorded
    return usual if script and _is_a_shim(script) else None


def is_a_users_script(program: str, path: str) -> bool:
    found = shutil.which(program, path=path)
    script = script_in(found) if found else None
    return script is not None and not _is_a_shim(script)


def script_in(program: str) -> str | None:
    """Return the start of the program's text if it is a script, and not Claude Code's own."""
    try:
        with files.open_regular(program) as file:
            text = os.fsdecode(file.read(_MAX_SCRIPT))
    except (OSError, ValueError):
        return None
    return text if text.startswith("#!") and not _OF_ITS_NPM_PACKAGE.match(text) else None


def _is_a_shim(script: str) -> bool:
    """A shim adds no flags, which could give a session what it has left behind."""
    adds_flags = re.search(r"^[^#\n]*\s--[a-z]", script, re.MULTILINE)
    return _SHIM.fullmatch(script) is not None and not adds_flags
