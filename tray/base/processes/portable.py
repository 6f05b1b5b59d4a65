"""This module reads facts about a process through psutil.

Where there is no /proc, as on macOS, it stands in for `procfs`. Each function returns None or an
empty value if psutil cannot answer.
"""

import os
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

import psutil

from tray.base.processes.procfs import Process

T = TypeVar("T")
_TRIES = 3
_RETRY_PAUSE_SECONDS = 0.002


def by_pid(pid: int) -> Process | None:
    """Return the current state of a process, or None if it is gone, a zombie or unreadable.

    The result's `foreground` is always None, since psutil does not report it.
    """
    try:
        process = psutil.Process(pid)
        status = process.status()
        start = f"{_start_time(process):.3f}"
        if status == psutil.STATUS_ZOMBIE:
            return None
        return Process(
            pid=pid,
            start=start,
            parent=process.ppid(),
            group=os.getpgid(pid),
            leader=os.getsid(pid),
            foreground=None,
            stopped=status == psutil.STATUS_STOPPED,
        )
    except (psutil.Error, OSError, OverflowError):
        return None


def _start_time(process: psutil.Process) -> float:
    """Return the Unix time at which a process started, as the kernel noted it.

    On macOS, psutil 7.1 and later shift `create_time()` by every change of the clock since psutil
    was imported. A private method gives the unshifted time, which is the same for every caller.
    """
    if psutil.MACOS:
        try:
            return float(vars(process)["_proc"].create_time(monotonic=True))
        except (AttributeError, TypeError):  # this release of psutil has no such method or option
            pass
    return process.create_time()


def argv(pid: int) -> list[str]:
    """Return a process's command line, with the program first, or [] if it cannot be read."""
    return _query(pid, psutil.Process.cmdline) or []


def environ(pid: int, names: Iterable[str]) -> dict[str, str]:
    """Return those of the named variables that a process started with, or {} if unreadable."""
    variables = whole_environ(pid)
    return {name: variables[name] for name in names if name in variables}


def whole_environ(pid: int) -> dict[str, str]:
    """Return all variables that a process started with, or {} if they cannot be read."""
    return _query(pid, psutil.Process.environ) or {}


def cwd(pid: int) -> str | None:
    """Return the path of a process's working folder, or None if it cannot be read."""
    return _query(pid, psutil.Process.cwd) or None


def executable(pid: int) -> str | None:
    """Return the path of a process's program, or None or "" if it cannot be read."""
    return _query(pid, psutil.Process.exe)


def tty(pid: int) -> str | None:
    """Return the path of a process's controlling terminal, or None if psutil knows of none."""
    return _query(pid, psutil.Process.terminal)


def cpu_used(pid: int) -> int | None:
    """Return a process's user and system CPU time in nanoseconds, or None if it cannot be read."""
    times = _query(pid, psutil.Process.cpu_times)
    return round((times.user + times.system) * 1e9) if times else None


def memory_used(pid: int) -> int | None:
    """Return the bytes that a process has resident in memory, or None if they cannot be read."""
    return _query(pid, lambda process: process.memory_info().rss)


def listening_ports(pid: int) -> set[int]:
    """Return the TCP ports at which a process listens, or an empty set if they cannot be read."""
    connections = _query(pid, lambda process: process.net_connections("tcp")) or []
    return {
        connection.laddr.port
        for connection in connections
        if connection.laddr and connection.status == psutil.CONN_LISTEN
    }


def user_id(pid: int) -> int | None:
    """Return the real uid of a process, or None if it cannot be read."""
    return _query(pid, lambda process: process.uids().real)


def all_pids() -> list[int]:
    return psutil.pids()


def _query(pid: int, getter: Callable[[psutil.Process], T]) -> T | None:
    """Return `getter` applied to a process, or None if the process is gone or cannot be read.

    After one of psutil's passing errors on macOS this waits 2 ms and tries again, 3 times in all.
    """
    for _ in range(_TRIES):
        try:
            return getter(psutil.Process(pid))
        except (psutil.Error, OSError):
            return None
        except (SystemError, RuntimeError):
            # On macOS psutil raises these briefly, while a process is in exec or is exiting.
            time.sleep(_RETRY_PAUSE_SECONDS)
    return None
