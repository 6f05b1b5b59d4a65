"""Facts about a process from psutil: all of them where there is no /proc."""

import os
from collections.abc import Callable, Iterable
from typing import TypeVar

import psutil

from tray.base.processes.process import Process

T = TypeVar("T")


def look(pid: int) -> Process | None:
    try:
        process = psutil.Process(pid)
        status, start = process.status(), f"{process.create_time():.3f}"
        if status == psutil.STATUS_ZOMBIE:
            return None
        stopped = status == psutil.STATUS_STOPPED
        return Process(pid, start, process.ppid(), os.getpgid(pid), os.getsid(pid), None, stopped)
    except (psutil.Error, OSError, OverflowError):
        return None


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


def owner(pid: int) -> int | None:
    return _ask(pid, lambda process: process.uids().real)


def descendants(pid: int) -> list[int]:
    return [child.pid for child in _ask(pid, lambda process: process.children(True)) or []]


def all_pids() -> list[int]:
    return psutil.pids()


def _ask(pid: int, question: Callable[[psutil.Process], T]) -> T | None:
    try:
        return question(psutil.Process(pid))
    except (psutil.Error, OSError):
        return None
