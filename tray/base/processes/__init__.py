"""Facts about single processes, on any system."""

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Iterable, Iterator
from typing import Protocol

from tray.base import macos, subprocesses
from tray.base.processes import confinement, procfs
from tray.base.processes.procfs import Process as Process

HAS_PROC = os.path.exists("/proc/self/stat")
_NEARBY_PIDS = 4096


class _Source(Protocol):
    def by_pid(self, pid: int) -> Process | None: ...
    def argv(self, pid: int) -> list[str]: ...
    def environ(self, pid: int, names: Iterable[str]) -> dict[str, str]: ...
    def whole_environ(self, pid: int) -> dict[str, str]: ...
    def cwd(self, pid: int) -> str | None: ...
    def executable(self, pid: int) -> str | None: ...


class _Psutil(_Source, Protocol):
    def user_id(self, pid: int) -> int | None: ...
    def all_pids(self) -> list[int]: ...
    def cpu_used(self, pid: int) -> int | None: ...
    def tty(self, pid: int) -> str | None: ...
    def listening_ports(self, pid: int) -> set[int]: ...


def _psutil() -> _Psutil:
    from tray.base.processes import portable  # noqa: PLC0415 - the hook is spared it

    return portable


def _source() -> _Source:
    return procfs if HAS_PROC else _psutil()


def by_pid(pid: int) -> Process | None:
    """The process as it is now; None if it has exited."""
    return _source().by_pid(pid)


def by_key(key: str) -> Process | None:
    """The very process that `key` was taken from, if it still runs."""
    pid = key[1:].partition("-")[0]
    process = by_pid(int(pid)) if pid.isdecimal() else None
    return process if process and process.key == key else None


def foreground_group(process: Process) -> int:
    if process.foreground is not None:
        return process.foreground
    if (group := macos.foreground_group(process.pid)) is not None:
        return group
    said = _ps(process.pid, "tpgid")
    return int(said) if said.isdecimal() else -1


def _ps(pid: int, column: str) -> str:
    printed = subprocesses.output_of("/bin/ps", "-o", f"{column}=", "-p", str(pid), seconds=2)
    return (printed or "").strip()


def ancestors(process: Process) -> Iterator[Process]:
    for _ in range(32):
        parent = by_pid(process.parent) if process.parent > 1 else None
        if parent is None:
            return
        process = parent
        yield parent


def started_under(process: Process) -> list[int]:
    """What a wrapper has started on its terminal.

    Not every kernel lists a process's children. They got their pids soon after their parent,
    so only those pids are tried, and the process table is left alone. macOS begins again at
    pid 99999, and lists them all in one call.
    """
    if not HAS_PROC:
        return [pid for pid in session_members(process.leader) if pid != process.pid]
    pids = range(process.pid + 1, process.pid + _NEARBY_PIDS)
    return _led_by((process.leader,), pids)


def session_members(*leaders: int) -> list[int]:
    """Every other process in these terminal sessions, for when a miss would cost someone a job."""
    members = _led_by(leaders, _psutil().all_pids())
    return [pid for pid in members if pid not in leaders and by_pid(pid)]


def descendants(pid: int) -> list[int]:
    """psutil leaves out a child that seems older than its parent, as after the clock went back."""
    children: dict[int, list[int]] = {}
    for process in everyone():
        children.setdefault(process.parent, []).append(process.pid)
    found = children.pop(pid, [])
    for child in found:
        found += children.pop(child, [])
    return found


def everyone() -> list[Process]:
    """It sweeps the process table."""
    pids = _pids_in_proc() if HAS_PROC else _psutil().all_pids()
    return [process for process in map(by_pid, pids) if process]


def _pids_in_proc() -> Iterable[int]:
    return map(int, filter(str.isdecimal, os.listdir("/proc")))


def in_sandboxes() -> list[Process]:
    """Those that know themselves by another pid. It sweeps the process table."""
    own = confinement.pid_namespace(os.getpid())
    pids = _pids_in_proc() if HAS_PROC else ()
    nested = (by_pid(pid) for pid in pids if confinement.pid_namespace(pid) not in (None, own))
    return [process for process in nested if process]


def _led_by(leaders: tuple[int, ...], pids: Iterable[int]) -> list[int]:
    found = []
    for pid in pids:
        try:
            if os.getsid(pid) in leaders:
                found.append(pid)
        except OSError:
            continue
    return found


def argv(pid: int) -> list[str]:
    return _source().argv(pid)


def environ(pid: int, names: Iterable[str]) -> dict[str, str]:
    """Only the named variables: the rest of an environment is full of secrets."""
    return _source().environ(pid, names)


def whole_environ(pid: int) -> dict[str, str]:
    """Return every variable that it was started with. macOS hides those of Apple's programs."""
    return _source().whole_environ(pid)


def listening_ports(pid: int) -> set[int]:
    return _psutil().listening_ports(pid)


def cwd(pid: int) -> str | None:
    return _source().cwd(pid)


def tty(pid: int) -> str | None:
    """The terminal that its output goes to."""
    if not HAS_PROC:
        if known := _psutil().tty(pid):
            return known
        name = _ps(pid, "tty")  # psutil knows only the terminals that there were at its first call
        return f"/dev/{name}" if name.strip("?") else None
    path = os.path.realpath(f"/proc/{pid}/fd/1")
    return path if path.startswith("/dev/pts/") else None


def executable(pid: int) -> str:
    return _source().executable(pid) or ""


def running_image(pid: int) -> str:
    """A path that runs this process's own program, even once an upgrade has replaced the file."""
    return f"/proc/{pid}/exe" if HAS_PROC else executable(pid)


def is_ours(pid: int) -> bool:
    return _psutil().user_id(pid) == os.getuid()


def age(process: Process) -> float:
    """Seconds since it started."""
    if HAS_PROC:
        return uptime() - int(process.start) / os.sysconf("SC_CLK_TCK")
    return abs(time.time() - float(process.start))  # it is not young because the clock went back


def cpu_used(pid: int) -> int | None:
    """In nanoseconds; None where the kernel counts too coarsely to show a short run."""
    if not HAS_PROC:
        return _psutil().cpu_used(pid)
    used = procfs.read(pid, "schedstat").partition(b" ")[0]
    return int(used) if used.isdigit() and int(used) % 1000 else None


def cpu_once_asleep(pid: int) -> int | None:
    """Its CPU time once it has done what it was woken for; None if it keeps running."""
    for _ in range(6 if HAS_PROC else 0):
        used = cpu_used(pid)
        if procfs.read(pid, "stat").rpartition(b")")[2][1:2] == b"S" and used == cpu_used(pid):
            return used
        time.sleep(0.0005)
    return None


def uptime() -> float:
    """Seconds on a clock that all processes share, that counts sleep and never jumps."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def boot_id() -> str:
    if HAS_PROC:
        with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    return macos.boot_id()  # without one, starts are wall-clock times, which tell boots apart


def version_of(program: str | None, flag: str) -> str | None:
    """What a program says when it is asked for its version."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if program:
            done = subprocesses.run([program, flag], seconds=20)
            found = re.search(r"\d+\.\d[\w.]*", done.stdout.decode(errors="replace"))
            return found[0] if found else None
    return None
