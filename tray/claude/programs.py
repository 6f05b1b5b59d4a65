"""This module finds Claude Code's program, and tells it apart from a user's `claude` script.

The difference matters because such a script can add flags, and so give a resumed session more
power. A version manager's shim adds none, so it is safe to run.
"""

import os
import re
import shlex
import shutil
import string
import time
from enum import StrEnum, auto

from tray.base import files, processes
from tray.base.processes import Process
from tray.claude import commands, flags
from tray.claude.flags import Invocation

# bash and zsh put the path of each command that they run in this variable. A shim in sh or bash
# leaves its own path there.
COMMAND_VARIABLE = "_"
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


class Chosen(StrEnum):
    """How a session's program was chosen. That decides whether a restart keeps to that program."""

    BY_NAME = auto()  # it was started as `claude`, and found on PATH
    BY_PATH = auto()  # its command line has a path, which a shim or Claude Code may have put there
    BY_TYPED_PATH = auto()  # the user is known to have given that very path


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


def how_chosen(process: Process, invocation: Invocation) -> Chosen:
    """Return how the process's program was chosen, as far as that can still be shown."""
    program = invocation.program
    if os.sep not in program:
        return Chosen.BY_NAME
    variables = processes.environ(process.pid, [COMMAND_VARIABLE, "PATH"])
    path = variables.get("PATH", "")
    # An interpreter such as node gets the whole path of a script that the shell found by its name.
    if any(program == os.path.join(folder, commands.PROGRAM) for folder in path.split(os.pathsep)):
        return Chosen.BY_PATH

    on_path = shutil.which(commands.PROGRAM, path=path)
    script = _wrapper_script_text(on_path) if on_path else None
    # Whatever a zsh script runs looks typed, even after `exec`.
    is_a_zsh_script = script is not None and "zsh" in script.partition("\n")[0]
    if variables.get(COMMAND_VARIABLE) == program and not is_a_zsh_script:
        return Chosen.BY_TYPED_PATH
    if on_path and _has_bypassed_shim(process, program, on_path):
        return Chosen.BY_TYPED_PATH
    return Chosen.BY_PATH


def choose_program(recorded: str, path: str, chosen: str = Chosen.BY_NAME) -> str | None:
    """Return a program that starts Claude Code without adding flags, or None if there is none.

    `path` is a value of $PATH, `recorded` is the session's earlier program, and `chosen` is a value
    of `Chosen`. The `claude` on `path` follows updates, so it comes first, unless the user chose
    `recorded` over it. If the `claude` is a script, the order is the program that it is a shim for,
    then `recorded`, and last the script itself if it is a shim.
    """
    can_run_recorded = bool(recorded and shutil.which(recorded))
    on_path = shutil.which(commands.PROGRAM, path=path)
    script = _wrapper_script_text(on_path) if on_path else None
    if can_run_recorded and chosen == Chosen.BY_TYPED_PATH:
        return recorded
    if on_path and script is None:
        may_be_pinned = can_run_recorded and chosen == Chosen.BY_PATH
        return recorded if may_be_pinned and _was_chosen_over(on_path, recorded) else on_path

    target = _target_of_shim(script) if script else None
    if target and shutil.which(target):
        return target
    if can_run_recorded:
        return recorded
    return on_path if script and _is_a_shim(script) else None


def program_in_sandbox(last_word: str, path: str) -> str | None:
    """Return the path of the program with which a sandbox's command line ends, if it may be run.

    Returns None for a wrapper script that is no shim, and if `last_word` is "". A program that only
    the sandbox can see is returned as it was given.
    """
    location = shutil.which(last_word, path=path) if last_word else None
    script = _wrapper_script_text(location) if location else None
    if script is not None and not _is_a_shim(script):
        return None
    return location or last_word or None


def behind_shim(program: str) -> str:
    """Return the Claude Code that this program is a shim for, or else the program itself."""
    script = _wrapper_script_text(program)
    target = _target_of_shim(script) if script else None
    return target or program


def is_script(program: str) -> bool:
    """Return True if the program at this path is a script, other than Claude Code's npm script."""
    return _wrapper_script_text(program) is not None


def is_version_manager(program: str) -> bool:
    """Return True if this `claude` is a link to a program of another name, such as mise."""
    real_path = os.path.realpath(program)
    return not (flags.split_claude_argv([real_path]) or flags.NPM_ENTRY_POINT.search(real_path))


def _has_bypassed_shim(process: Process, program: str, on_path: str) -> bool:
    """Return True if `on_path` is a shim that did not lead to `program` when the process began."""
    target = behind_shim(on_path)
    if target in (on_path, program) or is_script(target) or not _was_chosen_over(target, program):
        return False
    try:
        changed_at = max(os.lstat(on_path).st_ctime, os.stat(on_path).st_ctime)
    except OSError:
        return False
    return time.time() - changed_at > processes.age(process)


def _was_chosen_over(on_path: str, named: str) -> bool:
    """Guess whether it was the user who put the path `named` on a session's command line.

    A version manager does that too, and so does Claude Code when it starts itself. In the native
    installer's layout, the path is then beside the one that `on_path` leads to.
    """
    installed_in = os.path.dirname(os.path.realpath(on_path))
    return not (is_version_manager(on_path) or os.path.dirname(named) == installed_in)


def _target_of_shim(script: str) -> str | None:
    """Return the path of the Claude Code that this script only `exec`s, or None if it names none.

    The script's own constants and $HOME are filled in. Nothing is run.
    """
    if not _is_a_shim(script):
        return None
    try:
        words = shlex.split(script, comments=True)
        start_of_command = words.index("exec") + 1
    except ValueError:  # a quotation mark is not closed
        return None

    constants = {"HOME": os.path.expanduser("~")}
    for word in words[:start_of_command]:
        name, is_an_assignment, value = word.partition("=")
        if is_an_assignment:
            constants[name] = string.Template(value).safe_substitute(constants)

    command = [
        os.path.expanduser(string.Template(word).safe_substitute(constants))
        for word in words[start_of_command:]
    ]
    claude = flags.split_claude_argv(command)
    if claude is None:
        return None
    program, arguments = claude
    return program if os.path.isabs(program) and arguments == ["$@"] else None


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
