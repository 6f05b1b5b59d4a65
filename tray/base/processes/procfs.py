"""This module defines `Process`, and reads facts about a process directly from Linux's /proc.

psutil offers no start time that is unaffected by setting the clock, no foreground process group,
and no byte-exact arguments. For the other facts, importing it would make the hook a fifth slower.
"""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

_BLOCK_SIZE = 4096
# Positions among the fields of /proc/PID/stat that follow the program's name. See proc(5).
_STATE = 0
_PARENT = 1
_GROUP = 2
_SESSION = 3
_FOREGROUND_GROUP = 5
_START_TICKS = 19
_SHARE_OF_MEMORY = rb"(?m)^(?:Swap)?Pss: +(\d+) kB"  # left uncompiled to keep the hook fast


class Process(NamedTuple):
    """A process, as the kernel described it at one moment."""

    pid: int
    # When it started: clock ticks since boot on Linux, Unix seconds on macOS. This tells it from a
    # later process with the same pid, and does not change when the clock is set.
    start: str
    parent: int  # the parent's pid
    group: int  # the id of its process group
    leader: int  # the pid of its session leader; in a tmux pane, that is the pane's process
    # The foreground process group of its terminal, or -1 without a terminal. None on macOS, where
    # reading it takes an extra call: use `processes.foreground_group`.
    foreground: int | None
    stopped: bool  # suspended, as by Ctrl+Z
    defunct: bool = False  # the process is gone, and known only from the session file that it left

    @property
    def key(self) -> str:
        """The process key, "pPID-START", which still identifies it when pids are reused."""
        return f"p{self.pid}-{self.start}"


def by_pid(pid: int) -> Process | None:
    """Return the current state of a process, or None if it has exited, even if it is a zombie."""
    # The program's name comes first, in parentheses, and may itself hold spaces and parentheses.
    fields = read(pid, "stat").rpartition(b")")[2].split(None, _START_TICKS + 1)
    if len(fields) <= _START_TICKS or fields[_STATE] in b"ZX":  # gone, a zombie, or dead
        return None
    return Process(
        pid=pid,
        start=fields[_START_TICKS].decode(),
        parent=int(fields[_PARENT]),
        group=int(fields[_GROUP]),
        leader=int(fields[_SESSION]),
        foreground=int(fields[_FOREGROUND_GROUP]),
        stopped=fields[_STATE] == b"T",
    )


def is_asleep(pid: int) -> bool:
    """Return True if a process is waiting for something, such as input (state S in /proc).

    One that is running, stopped, waiting for the disk or gone gives False.
    """
    after_name = read(pid, "stat").rpartition(b")")[2]
    return after_name.startswith(b" S")


def argv(pid: int) -> list[str]:
    """Return a process's command line, with the program first, or [] if it cannot be read."""
    data = read(pid, "cmdline")
    return os.fsdecode(data.removesuffix(b"\0")).split("\0") if data else []


def environ(pid: int, names: Iterable[str]) -> dict[str, str]:
    """Return those of the named variables that a process started with, or {} if unreadable."""
    prefixes = tuple(f"{name}=" for name in names)
    entries = os.fsdecode(read(pid, "environ")).split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry.startswith(prefixes))


def whole_environ(pid: int) -> dict[str, str]:
    """Return all variables that a process started with, or {} if they cannot be read."""
    entries = os.fsdecode(read(pid, "environ")).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def cwd(pid: int) -> str | None:
    """Return the path of a process's working folder, even a deleted one, or None if unreadable."""
    return link(pid, "cwd")


def executable(pid: int) -> str | None:
    """Return the path of a process's program, even a deleted one, or None if it cannot be read."""
    return link(pid, "exe")


def memory_used(pid: int) -> int | None:
    """Return the bytes that a process uses, in memory or in swap, or None if they cannot be read.

    A page that several processes share is divided among them. Otherwise each session would count
    all of Claude Code's program, and parking would seem to free much more than it does.
    """
    kilobytes = re.findall(_SHARE_OF_MEMORY, read(pid, "smaps_rollup"))
    return sum(map(int, kilobytes)) * 1024 if kilobytes else None


def link(pid: int, name: str) -> str | None:
    """Return the target of the symlink /proc/PID/NAME, or None if it cannot be read.

    The " (deleted)" that Linux appends to a target that is gone is dropped.
    """
    try:
        return os.readlink(f"/proc/{pid}/{name}").removesuffix(" (deleted)")
    except OSError:
        return None


def read(pid: int, name: str) -> bytes:
    """Return the content of /proc/PID/NAME, or b"" if it cannot be read, as after an exit."""
    # Every scan calls this many times, and the built-in `open` would take twice as long.
    try:
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    except OSError:
        return b""
    try:
        data = b""
        while True:
            block = os.read(descriptor, _BLOCK_SIZE)
            data += block
            if len(block) < _BLOCK_SIZE:
                return data
    except OSError:
        return b""
    finally:
        os.close(descriptor)
