"""What runs on a shell's terminal besides the shell.

Telling a shell that waits at its prompt from one that runs a script.
"""

import contextlib
import os
import re
import stat
from collections.abc import Sequence

from tray.base import processes
from tray.base.processes import Process, procfs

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


def shell_in_front(leader: int) -> Process | None:
    """The interactive shell that owns this terminal, where no other program does."""
    root = processes.by_pid(leader)
    group = processes.foreground_group(root) if root else -1
    has_no_terminal = root and root.foreground is not None  # and not a `ps` that gave no answer
    front = processes.by_pid(group) if group > 0 else root if has_no_terminal else None
    return front if front and is_interactive_shell(processes.argv(front.pid)) else None


def innermost_leader(leader: int) -> int:
    """Return the leader of the terminal on which the user's shell runs.

    A start-up file can run the shell again inside a program such as `script`, which gives it a
    terminal of its own. Anywhere else this is `leader` itself.
    """
    if shell_in_front(leader):
        return leader
    under = filter(None, map(processes.by_pid, processes.descendants(leader)))
    inner = [one.pid for one in under if one.pid == one.leader and shell_in_front(one.pid)]
    return inner[0] if len(inner) == 1 else leader


def jobs_of(shell: Process) -> list[Process]:
    """All else on its terminal, but for the shells that led to it and for its own helpers.

    A helper, such as a prompt theme's, works through a pipe that the shell holds. Without /proc
    no pipe is seen, so a helper counts as a job, and its shell is left alone.
    """
    parents = {parent.pid for parent in processes.ancestors(shell)}
    pids = set(processes.session_members(shell.leader)) - parents - {shell.pid}
    members = [member for member in map(processes.by_pid, pids) if member]
    held = _pipes(shell.pid) if members else set()
    helpers = {member.pid for member in members if held & _pipes(member.pid)}

    def is_helping(member: Process) -> bool:
        return any(one.pid in helpers for one in (member, *processes.ancestors(member)))

    return [member for member in members if not is_helping(member)]


def reads_by(pid: int) -> int | None:
    """How often it has read anything, its children aside. None where the kernel does not count."""
    fields = procfs.read(pid, f"task/{pid}/io").split()
    return int(fields[fields.index(b"syscr:") + 1]) if b"syscr:" in fields else None


def _pipes(pid: int) -> set[tuple[int, int]]:
    found = set()
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
        for descriptor in descriptors:
            with contextlib.suppress(OSError):
                if stat.S_ISFIFO((status := descriptor.stat()).st_mode):
                    found.add((status.st_dev, status.st_ino))
    return found
