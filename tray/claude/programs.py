"""This module finds Claude Code's program, and tells it apart from a user's `claude` script.

The difference matters because such a script can add flags, and so give a resumed session more
power. A version manager's shim adds none, so it is safe to run.
"""

import os
import re
import shutil

from tray.base import files, processes
from tray.base.processes import Process
from tray.claude import commands, flags
from tray.claude.flags import Invocation

_SCRIPT_HEAD_BYTES = 2**12
# All that a version manager's shim does: comments, constants, and then one `exec`. For example:
#     #!/bin/sh
#     export TOOL_ROOT=/opt/tool
#     exec /opt/tool/bin/claude "$@"
_SHIM = re.compile(r"(\s*(#.*|set -\w+|(export )?\w+=[^\s`(;&|]*)\n)*\s*exec [^\n`(;&|]*\s*")
# A line of a script that may add a flag, outside a comment. Left uncompiled to keep the hook fast.
_LINE_WITH_FLAG = r"""(?mx) ^[^#\n]* (
    [\s"'=] --[a-z]              # a long flag, which may be in quotes or in a constant
  | [\s"'=] -[cdnprw]\b          # a short flag that Claude Code has
  | \s \$ \{? [A-Za-z_]\w* \}? (\s|$)  # an unquoted variable, which can hold any flags
)"""


def program_of(process: Process, invocation: Invocation) -> str:
    """Return the path by which this process's Claude Code can be started again; "" if unknown.

    This is the path on its command line, unless that is relative or names a wrapper script that the
    process is not itself interpreting. Otherwise it is the executable that the process runs.
    """
    program = invocation.program
    if not program:
        return ""
    is_run_by_interpreter = not flags.split_claude_argv(processes.argv(process.pid)[:1])
    if os.path.isabs(program) and (is_run_by_interpreter or _wrapper_script_text(program) is None):
        return program
    return processes.executable(process.pid)


def choose_program(recorded: str, path: str) -> str | None:
    """Return a program that starts Claude Code without adding flags, or None if there is none.

    `path` is a value of $PATH. The `claude` on it follows updates, so it comes first unless it is a
    script. Next comes `recorded`, the session's earlier program, which only has to be executable.
    Last comes a `claude` on `path` that is a version manager's shim.
    """
    on_path = shutil.which(commands.PROGRAM, path=path)
    script = _wrapper_script_text(on_path) if on_path else None
    if on_path and script is None:
        return on_path
    if recorded and shutil.which(recorded):
        return recorded
    return on_path if script and _is_a_shim(script) else None


def is_wrapper_script(program: str, path: str) -> bool:
    """Return True if the program, looked up on this $PATH, is a wrapper script and not a shim."""
    location = shutil.which(program, path=path)
    script = _wrapper_script_text(location) if location else None
    return script is not None and not _is_a_shim(script)


def _wrapper_script_text(program: str) -> str | None:
    """Return the first 4 KB of the script at this path.

    Return None for a binary, for a file that cannot be read, and for Claude Code's own npm script.
    """
    try:
        with files.open_regular(program) as file:
            text = os.fsdecode(file.read(_SCRIPT_HEAD_BYTES))
    except (OSError, ValueError):
        return None
    if not text.startswith("#!") or flags.NPM_ENTRY_POINT.search(os.path.realpath(program)):
        return None
    return text


def _is_a_shim(script: str) -> bool:
    """Return True if this text of a script only `exec`s another program, and adds no flag."""
    # An added flag could give a session back some power that it has given up.
    adds_flags = re.search(_LINE_WITH_FLAG, script)
    return _SHIM.fullmatch(script) is not None and not adds_flags
