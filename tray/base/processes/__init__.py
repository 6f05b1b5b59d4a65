"""This package reports facts about processes, on Linux and on macOS.

On Linux most facts come from `procfs`, which reads /proc directly: importing psutil takes about
25 ms, which the hook and `status` must not pay. `portable` gets the same facts from psutil where
there is no /proc, and a few that are rarely needed on every system. A query about a process that
has exited returns None or an empty value.

A "session" in this package is a POSIX session: the processes on one terminal, under their leader.
"""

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
_NEARBY_PIDS = 4096  # how many pids after a wrapper's are tried to find what it started
_MAX_ANCESTORS = 32
_ASLEEP_TRIES = 6
_ASLEEP_PAUSE_SECONDS = 0.0005


class _Backend(Protocol):
    """The functions that both `procfs` and `portable` provide."""

    def by_pid(self, pid: int) -> Process | None: ...
    def argv(self, pid: int) -> list[str]: ...
    def environ(self, pid: int, names: Iterable[str]) -> dict[str, str]: ...
    def whole_environ(self, pid: int) -> dict[str, str]: ...
    def cwd(self, pid: int) -> str | None: ...
    def executable(self, pid: int) -> str | None: ...
    def memory_used(self, pid: int) -> int | None: ...


class _PsutilBackend(_Backend, Protocol):
    """The functions that only `portable` provides."""

    def user_id(self, pid: int) -> int | None: ...
    def all_pids(self) -> list[int]: ...
    def cpu_used(self, pid: int) -> int | None: ...
    def tty(self, pid: int) -> str | None: ...
    def listening_ports(self, pid: int) -> set[int]: ...


def _backend() -> _Backend:
    """Return `procfs` where there is a /proc, and `portable` elsewhere."""
    return procfs if HAS_PROC else _psutil_backend()


def _psutil_backend() -> _PsutilBackend:
    """Import `portable`, and with it psutil, and return that module."""
    from tray.base.processes import portable  # noqa: PLC0415 - psutil would slow the hook

    return portable


# Finding processes


def by_pid(pid: int) -> Process | None:
    """Return the current state of a process, or None if it has exited."""
    return _backend().by_pid(pid)


def by_key(key: str) -> Process | None:
    """Return the process with this process key, or None if it has exited or its pid was reused."""
    pid = key[1:].partition("-")[0]  # a process key is "pPID-START"
    if not pid.isdecimal():
        return None
    process = by_pid(int(pid))
    return process if process and process.key == key else None


def all_processes() -> list[Process]:
    """Return all running processes. This reads the whole process table."""
    pids = _pids_in_proc() if HAS_PROC else _psutil_backend().all_pids()
    return [process for process in map(by_pid, pids) if process]


def sandboxed_processes() -> list[Process]:
    """Return the processes in another pid namespace than this one, as in a sandbox.

    Such a process knows itself by a different pid. This reads the whole process table.
    """
    if not HAS_PROC:
        return []
    own_namespace = confinement.pid_namespace(os.getpid())
    sandboxed = []
    for pid in _pids_in_proc():
        if confinement.pid_namespace(pid) in (None, own_namespace):
            continue
        if process := by_pid(pid):
            sandboxed.append(process)
    return sandboxed


def _pids_in_proc() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]


def ancestors(process: Process) -> Iterator[Process]:
    """Yield a process's parent, grandparent and so on, up to 32 of them, and never pid 1."""
    for _ in range(_MAX_ANCESTORS):
        parent = by_pid(process.parent) if process.parent > 1 else None
        if parent is None:
            return
        process = parent
        yield parent


def descendants(pid: int) -> list[int]:
    """Read the whole process table, and return the pids of all under a process, children first."""
    return descendants_of_each([pid])[pid]


def descendants_of_each(roots: Iterable[int]) -> dict[int, list[int]]:
    """Read the whole process table once, and return the `descendants` of each of these pids.

    psutil's `children()` is not used, since it leaves out a child that seems older than its parent,
    as happens after the clock was set back.
    """
    children_by_parent: dict[int, list[int]] = {}
    for process in all_processes():
        children_by_parent.setdefault(process.parent, []).append(process.pid)

    descendants_by_root = {}
    for root in roots:
        unvisited = dict(children_by_parent)
        pids = list(unvisited.pop(root, []))
        for descendant in pids:  # the list grows as the loop runs, which walks the tree by levels
            pids += unvisited.pop(descendant, [])
        descendants_by_root[root] = pids
    return descendants_by_root


def pids_started_under(process: Process) -> list[int]:
    """Guess the pids that a wrapper, such as a script, started: others in its POSIX session.

    They need not descend from it. On Linux only the next 4095 pids after the wrapper's are tried,
    which avoids reading the whole process table but can miss a child. (Not every kernel lists a
    process's children.) On macOS every pid is tried, and the session leader is left out.
    """
    if not HAS_PROC:
        return [pid for pid in session_members(process.leader) if pid != process.pid]
    nearby_pids = range(process.pid + 1, process.pid + _NEARBY_PIDS)
    return _pids_in_sessions((process.leader,), nearby_pids)


def session_members(*leaders: int) -> list[int]:
    """Return the pids of the running processes in these leaders' POSIX sessions, but no leader's.

    This reads the whole process table, so unlike `pids_started_under` it misses no background job.
    """
    members = _pids_in_sessions(leaders, _psutil_backend().all_pids())
    return [pid for pid in members if pid not in leaders and by_pid(pid)]


def _pids_in_sessions(leaders: tuple[int, ...], pids: Iterable[int]) -> list[int]:
    """Return those of `pids` whose session leader is one of `leaders`."""
    members = []
    for pid in pids:
        try:
            if os.getsid(pid) in leaders:
                members.append(pid)
        except OSError:
            continue
    return members


# Facts about one process


def argv(pid: int) -> list[str]:
    """Return a process's command line, with the program first, or [] if it cannot be read."""
    return _backend().argv(pid)


def environ(pid: int, names: Iterable[str]) -> dict[str, str]:
    """Return those of the named variables that a process started with, or {} if unreadable.

    The other variables are left out, since they may hold secrets.
    """
    return _backend().environ(pid, names)


def whole_environ(pid: int) -> dict[str, str]:
    """Return all variables that a process started with, or {} if they cannot be read.

    macOS hides those of Apple's programs.
    """
    return _backend().whole_environ(pid)


def cwd(pid: int) -> str | None:
    """Return the path of a process's working folder, even a deleted one, or None if unreadable."""
    return _backend().cwd(pid)


def executable(pid: int) -> str:
    """Return the path of a process's program, or "" if it cannot be read."""
    return _backend().executable(pid) or ""


def running_executable(pid: int) -> str:
    """Return a path that runs a process's program, on Linux even after an upgrade replaced it.

    On Linux that is /proc/PID/exe, which works only while the process lives. Elsewhere it is the
    result of `executable`, which may be "".
    """
    return f"/proc/{pid}/exe" if HAS_PROC else executable(pid)


def memory_used(pid: int) -> int | None:
    """Return the bytes of memory that a process uses, or None if they cannot be read.

    On Linux that is its proportional share of each page. On macOS it is all that is resident.
    """
    return _backend().memory_used(pid)


def listening_ports(pid: int) -> set[int]:
    """Return the TCP ports at which a process listens, or an empty set if they cannot be read."""
    return _psutil_backend().listening_ports(pid)


def belongs_to_current_user(pid: int) -> bool:
    """Return True if a process's real uid is the current user's, and False if not or if unknown."""
    return _psutil_backend().user_id(pid) == os.getuid()


def tty(pid: int) -> str | None:
    """Return the path of a process's terminal device, or None if it has none.

    On Linux that is the pty of its standard output. On macOS it is its controlling terminal, and
    finding that may run `ps`.
    """
    if HAS_PROC:
        path = os.path.realpath(f"/proc/{pid}/fd/1")
        return path if path.startswith("/dev/pts/") else None
    if device := _psutil_backend().tty(pid):
        return device
    # psutil knows only the terminals that existed at its first call, so ask `ps` about newer ones.
    name = _ps(pid, "tty")
    return f"/dev/{name}" if name.strip("?") else None


def foreground_group(process: Process) -> int:
    """Return the foreground process group of a process's terminal, or -1 if none is known.

    On Linux this is the value from when `process` was read. On macOS the kernel is asked now, and
    `ps` is run if it does not answer.
    """
    if process.foreground is not None:
        return process.foreground
    if (group := macos.foreground_group(process.pid)) is not None:
        return group
    # psutil does not offer this, and `ps` answers even for another user's process.
    printed = _ps(process.pid, "tpgid")
    return int(printed) if printed.isdecimal() else -1


def _ps(pid: int, column: str) -> str:
    """Run `ps` for a process, and return the value in one column, or "" if `ps` fails."""
    printed = subprocesses.output_of("/bin/ps", "-o", f"{column}=", "-p", str(pid), seconds=2)
    return (printed or "").strip()


def age(process: Process) -> float:
    """Return the seconds since a process started."""
    if HAS_PROC:
        return uptime() - int(process.start) / os.sysconf("SC_CLK_TCK")
    # abs() keeps an old process from counting as young after the clock was set back.
    return abs(time.time() - float(process.start))


def cpu_used(pid: int) -> int | None:
    """Return the CPU time that a process has used, in nanoseconds, or None if it cannot be read.

    On Linux a whole number of microseconds gives None too. It is taken as a sign that the kernel
    counts too coarsely to show a short run.
    """
    if not HAS_PROC:
        return _psutil_backend().cpu_used(pid)
    # On Linux psutil counts in clock ticks, which are too coarse.
    nanoseconds = procfs.read(pid, "schedstat").partition(b" ")[0]
    if not nanoseconds.isdigit():
        return None
    is_rounded = int(nanoseconds) % 1000 == 0
    return None if is_rounded else int(nanoseconds)


def cpu_once_asleep(pid: int) -> int | None:
    """Wait up to about 3 ms for a process to go to sleep, and return its `cpu_used` then.

    Returns None if the process keeps running, if `cpu_used` does, and always without /proc.
    """
    if not HAS_PROC:
        return None
    for _ in range(_ASLEEP_TRIES):
        used = cpu_used(pid)
        if procfs.is_asleep(pid) and used == cpu_used(pid):
            return used
        time.sleep(_ASLEEP_PAUSE_SECONDS)
    return None


# Facts about the system


def uptime() -> float:
    """Return the seconds since boot, including any suspend. Setting the clock has no effect."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def boot_id() -> str:
    """Return the id of this boot, or "" if the system gives none.

    A Mac can do without: its process keys hold wall-clock times, which tell boots apart.
    """
    if HAS_PROC:
        try:
            with open("/proc/sys/kernel/random/boot_id") as file:
                return file.read().strip()
        except OSError:
            pass
    return macos.boot_id()


def program_version(program: str | None, flag: str) -> str | None:
    """Run `program flag`, and return the first version number that it prints, such as "3.3a".

    Returns None if `program` is None or "", cannot be run, takes over 20 s, or prints no version.
    """
    if not program:
        return None
    try:
        result = subprocesses.run([program, flag], seconds=20)
    except (OSError, subprocess.SubprocessError):
        return None
    version = re.search(r"\d+\.\d[\w.]*", result.stdout.decode(errors="replace"))
    return version.group() if version else None
