"""Facts about a process from /proc.

psutil gives neither a start that ignores the clock, nor a terminal's foreground group, nor an
argument byte for byte. For the rest, its import would make the hook a fifth slower.

One process, as the kernel knows it.
"""

import contextlib
import os
from collections.abc import Iterable
from typing import NamedTuple

_BLOCK = 4096


class Process(NamedTuple):
    pid: int
    start: str  # tells this process from a later one with its pid, and ignores the clock
    parent: int
    group: int
    leader: int  # of its terminal session; for anything in a tmux pane, the pane's process
    foreground: int | None  # the group that owns its terminal; None where that costs a call
    stopped: bool
    defunct: bool = False  # known only from the file that it left

    @property
    def key(self) -> str:
        return f"p{self.pid}-{self.start}"


def by_pid(pid: int) -> Process | None:
    fields = read(pid, "stat").rpartition(b")")[2].split(None, 20)
    if len(fields) < 20 or fields[0] in b"ZX":
        return None
    parent, group, leader, _, foreground = map(int, fields[1:6])
    return Process(pid, fields[19].decode(), parent, group, leader, foreground, fields[0] == b"T")


def argv(pid: int) -> list[str]:
    data = read(pid, "cmdline")
    return os.fsdecode(data.removesuffix(b"\0")).split("\0") if data else []


def environ(pid: int, names: Iterable[str]) -> dict[str, str]:
    wanted = tuple(f"{name}=" for name in names)
    entries = os.fsdecode(read(pid, "environ")).split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry.startswith(wanted))


def whole_environ(pid: int) -> dict[str, str]:
    entries = os.fsdecode(read(pid, "environ")).split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def cwd(pid: int) -> str | None:
    return link(pid, "cwd")


def executable(pid: int) -> str | None:
    return link(pid, "exe")


def link(pid: int, name: str) -> str | None:
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/{name}").removesuffix(" (deleted)")
    return None


def read(pid: int, name: str) -> bytes:
    """Empty once it has gone. Not through `open`, which takes twice as long, in every scan."""
    try:
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    except OSError:
        return b""
    try:
        data = block = os.read(descriptor, _BLOCK)
        while len(block) == _BLOCK:
            data += (block := os.read(descriptor, _BLOCK))
        return data
    except OSError:
        return b""
    finally:
        os.close(descriptor)
