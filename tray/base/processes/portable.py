"""Facts about a process from psutil: all of them where there is no /proc."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

import psutil

from tray.base.processes.procfs import Process

T = TypeVar("T")
_TRIES = 3


def by_pid(pid: int) -> Process | None:
    try:
        process = psutil.Process(pid)
        status, start = process.status(), f"{_start_of(process):.3f}"
        if status == psutil.STATUS_ZOMBIE:
            return None
        stopped = status == psutil.STATUS_STOPPED
        return Process(pid, start, process.ppid(), os.getpgid(pid), os.getsid(pid), None, stopped)
    except (psutil.Error, OSError, OverflowError):
        return None


def _start_of(process: psutil.Process) -> float:
    """As the kernel noted it, once. That is the same in every process that asks.

    On macOS, psutil 7.1 and later add every step of the clock since they were imported, and have
    no public way to leave that out.
    """
    with contextlib.suppress(AttributeError, TypeError):
        if psutil.MACOS:
            return float(vars(process)["_proc"].create_time(monotonic=True))
    return process.create_time()


def argv(pid: int) -> list[str]:
    return _ask(pid, psutil.Process.cmdline) or []


def environ(pid: int, names: Iterable[str]) -> dict[str, str]:
    everything = whole_environ(pid)
    return {name: everything[name] for name in names if name in everything}


def whole_environ(pid: int) -> dict[str, str]:
    return _ask(pid, psutil.Process.environ) or {}


def cwd(pid: int) -> str | None:
    return _ask(pid, psutil.Process.cwd) or None


def executable(pid: int) -> str | None:
    return _ask(pid, psutil.Process.exe)


def tty(pid: int) -> str | None:
    return _ask(pid, psutil.Process.terminal)


def cpu_used(pid: int) -> int | None:
    times = _ask(pid, psutil.Process.cpu_times)
    return round((times.user + times.system) * 1e9) if times else None


def listening_ports(pid: int) -> set[int]:
    connections = _ask(pid, lambda process: process.net_connections("tcp")) or []
    return {one.laddr[1] for one in connections if one.laddr and one.status == psutil.CONN_LISTEN}


def user_id(pid: int) -> int | None:
    return _ask(pid, lambda process: process.uids().real)


def all_pids() -> list[int]:
    return psutil.pids()


def _ask(pid: int, question: Callable[[psutil.Process], T]) -> T | None:
    for _ in range(_TRIES):
        try:
            return question(psutil.Process(pid))
        except (psutil.Error, OSError):
            break
        except (SystemError, RuntimeError):  # on macOS, as of a process that is in exec or exit
            time.sleep(0.002)
    return None
