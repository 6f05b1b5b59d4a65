"""This module recognises shells, and finds what else runs on a shell's terminal.

A command line shows whether a shell is interactive or runs a script. The process table shows which
shell is in the foreground of a terminal, and which jobs it has.
"""

import contextlib
import os
import re
import stat
from collections.abc import Sequence

from tray.base import processes
from tray.base.processes import Process, procfs

_SHELL = re.compile(r"(ba|z|da|a|k|mk|c|tc|ya)?sh|fish|nu|elvish|xonsh")
# Programs that are commonly used to start another program.
_LAUNCHER = re.compile(
    r"node(js)?|np[mx]|pnpm|yarn|bunx?|deno|python[\d.]*|uvx?|env|time|nice|caffeinate|make|just|"
    r"direnv|mise|op|doppler|aws-vault|systemd-inhibit|unshare|timeout"
)
_SANDBOXES = ("bwrap", "firejail", "nsjail")
_SHELL_OPTIONS_WITH_A_VALUE = ("--rcfile", "--init-file", "-C", "--init-command", "-o", "-O")
_SHELL_COMMAND_OPTION = re.compile(r"-[a-z]*c[a-z]*|--command.*")  # -c, -lc and the like


def program_name(argv: Sequence[str]) -> str:
    """Return the bare name of a command line's program, or "" if the command line is empty.

    This drops the folder, the `-` of a login shell, and anything after a space.
    """
    if not argv:
        return ""
    return os.path.basename(argv[0]).lstrip("-").partition(" ")[0]


def is_shell(argv: Sequence[str]) -> bool:
    """Return True if a command line's program is named like a known shell, interactive or not."""
    return _SHELL.fullmatch(program_name(argv)) is not None


def is_interactive_shell(argv: Sequence[str]) -> bool:
    """Return True if the command line is a shell that was given neither a script nor a command."""
    if not is_shell(argv):
        return False
    words = iter(argv[1:])
    for word in words:
        if word in _SHELL_OPTIONS_WITH_A_VALUE:
            next(words, None)  # skip the value
        elif not word.startswith("-") or _SHELL_COMMAND_OPTION.fullmatch(word):
            return False
    return True


def is_wrapper(argv: Sequence[str]) -> bool:
    """Return True for a command line that may have Claude Code under it.

    That is a shell with a script or a command, a sandbox, or a program such as `npx` or `env`.
    """
    is_a_script = is_shell(argv) and not is_interactive_shell(argv)
    return is_a_script or is_a_sandbox(argv) or _LAUNCHER.fullmatch(program_name(argv)) is not None


def is_a_sandbox(argv: Sequence[str]) -> bool:
    """Return True if a command line's program is bwrap, firejail or nsjail. unshare is left out."""
    return program_name(argv) in _SANDBOXES


def foreground_shell(leader: int) -> Process | None:
    """Return the interactive shell in the foreground of the terminal of session leader `leader`.

    Returns None if another program is in the foreground, or if that cannot be found out. On Linux,
    a leader that has no terminal counts as being in the foreground itself.
    """
    foreground = _foreground_process(leader)
    if foreground and is_interactive_shell(processes.argv(foreground.pid)):
        return foreground
    return None


def _foreground_process(leader: int) -> Process | None:
    """Return the process that leads the foreground group of `leader`'s terminal, or None.

    None means that it is unknown. If /proc shows no terminal, the session leader is returned.
    """
    leader_process = processes.by_pid(leader)
    if leader_process is None:
        return None
    group = processes.foreground_group(leader_process)
    if group > 0:
        return processes.by_pid(group)
    if leader_process.foreground is None:
        return None  # without /proc, a missing group may only mean that `ps` gave no answer
    return leader_process


def innermost_leader(leader: int) -> int:
    """Return the pid of the session leader of the terminal on which the user's shell runs.

    A start-up file can run the shell again inside a program such as `script`, on a new terminal.
    If `leader` has no shell in the foreground, and exactly one session leader under it has, that
    one is returned. In every other case the result is `leader` itself.
    """
    if foreground_shell(leader):
        return leader
    inner_leaders = []
    for pid in processes.descendants(leader):
        process = processes.by_pid(pid)
        if process and process.leader == pid and foreground_shell(pid):
            inner_leaders.append(pid)
    return inner_leaders[0] if len(inner_leaders) == 1 else leader


def jobs_of(shell: Process) -> list[Process]:
    """Return the processes on a shell's terminal, except the shell, its ancestors and its helpers.

    A helper, such as a prompt theme's, is any that shares a pipe with the shell, or descends from
    one that does. Without /proc no pipe is seen, so helpers are returned too. This reads the whole
    process table.
    """
    ancestor_pids = {ancestor.pid for ancestor in processes.ancestors(shell)}
    pids = set(processes.session_members(shell.leader)) - ancestor_pids - {shell.pid}
    members = [member for member in map(processes.by_pid, pids) if member]
    if not members:
        return []

    shell_pipes = _open_pipes(shell.pid)
    helper_pids = {member.pid for member in members if shell_pipes & _open_pipes(member.pid)}

    def is_helper(member: Process) -> bool:
        """Return True if the process or one of its ancestors is in `helper_pids`."""
        lineage = (member, *processes.ancestors(member))
        return any(process.pid in helper_pids for process in lineage)

    return [member for member in members if not is_helper(member)]


def _open_pipes(pid: int) -> set[tuple[int, int]]:
    """Return the device and inode of each pipe that a process has open, or none without /proc.

    psutil lists no pipes.
    """
    pipes = set()
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
        for descriptor in descriptors:
            try:
                status = descriptor.stat()
            except OSError:
                continue
            if stat.S_ISFIFO(status.st_mode):
                pipes.add((status.st_dev, status.st_ino))
    return pipes


def read_call_count(pid: int) -> int | None:
    """Return how many read calls a process's main thread has made, or None if unknown."""
    # /proc/PID/io, which psutil reads, would add the read calls of children that have exited.
    fields = procfs.read(pid, f"task/{pid}/io").split()
    if b"syscr:" not in fields:
        return None
    return int(fields[fields.index(b"syscr:") + 1])
