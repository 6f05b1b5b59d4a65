"""Facts about single processes: through psutil, and from /proc where psutil lacks them."""

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import psutil

HAS_PROC = os.path.exists("/proc/self/stat")
_NEARBY_PIDS = 4096
T = TypeVar("T")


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


def look(pid: int) -> Process | None:
    """The process as it is now; None if it has exited."""
    if not HAS_PROC:
        return _look_portably(pid)
    # psutil gives neither a start that ignores the clock nor the terminal's foreground group.
    stat = _read(pid, "stat")
    fields = stat.rpartition(b")")[2].split(None, 20)
    if len(fields) < 20 or fields[0] in b"ZX":
        return None
    parent, group, leader, _, foreground = map(int, fields[1:6])
    return Process(pid, fields[19].decode(), parent, group, leader, foreground, fields[0] == b"T")


def _look_portably(pid: int) -> Process | None:
    try:
        process = psutil.Process(pid)
        status, start = process.status(), f"{process.create_time():.3f}"
        if status == psutil.STATUS_ZOMBIE:
            return None
        stopped = status == psutil.STATUS_STOPPED
        return Process(pid, start, process.ppid(), os.getpgid(pid), os.getsid(pid), None, stopped)
    except (psutil.Error, OSError, OverflowError):
        return None


def by_key(key: str) -> Process | None:
    """The very process that `key` was taken from, if it still runs."""
    pid = key[1:].partition("-")[0]
    process = look(int(pid)) if pid.isdecimal() else None
    return process if process and process.key == key else None


def foreground_group(process: Process) -> int:
    if process.foreground is not None:
        return process.foreground
    with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
        command = ["/bin/ps", "-o", "tpgid=", "-p", str(process.pid)]
        return int(subprocess.check_output(command, timeout=2))
    return -1


def ancestors(process: Process) -> Iterator[Process]:
    for _ in range(32):
        parent = look(process.parent) if process.parent > 1 else None
        if parent is None:
            return
        process = parent
        yield parent


def started_under(process: Process) -> list[int]:
    """What a wrapper has started on its terminal.

    Not every kernel lists a process's children. They got their pids soon after their parent,
    so only those pids are tried, and the process table is left alone.
    """
    pids = range(process.pid + 1, process.pid + _NEARBY_PIDS)
    return _led_by((process.leader,), pids)


def session_members(*leaders: int) -> list[int]:
    """Every other process in these terminal sessions, for when a miss would cost someone a job."""
    return [pid for pid in _led_by(leaders, psutil.pids()) if pid not in leaders and look(pid)]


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
    if HAS_PROC:  # psutil would change the line ends in an argument, and split one at its spaces
        data = _read(pid, "cmdline")
        return os.fsdecode(data.removesuffix(b"\0")).split("\0") if data else []
    return _ask(pid, psutil.Process.cmdline) or []


def environ(pid: int, keys: Iterable[str]) -> dict[str, str]:
    """Only the named variables: the rest of an environment is full of secrets."""
    everything = _ask(pid, psutil.Process.environ) or {}
    return {key: everything[key] for key in keys if key in everything}


def cwd(pid: int) -> str | None:
    return _ask(pid, psutil.Process.cwd) or None


def executable(pid: int) -> str:
    return _ask(pid, psutil.Process.exe) or ""


def running_image(pid: int) -> str:
    """A path that runs this process's own program, even once an upgrade has replaced the file."""
    return f"/proc/{pid}/exe" if HAS_PROC else executable(pid)


def is_ours(pid: int) -> bool:
    owner = _ask(pid, psutil.Process.uids)
    return owner is not None and owner.real == os.getuid()


def _ask(pid: int, question: Callable[[psutil.Process], T]) -> T | None:
    try:
        return question(psutil.Process(pid))
    except (psutil.Error, OSError):
        return None


def age(process: Process) -> float:
    """Seconds since it started."""
    if HAS_PROC:
        return uptime() - int(process.start) / os.sysconf("SC_CLK_TCK")
    return time.time() - float(process.start)


def cpu_used(pid: int) -> int | None:
    """In nanoseconds; None where the kernel counts too coarsely to show a short run."""
    used = _read(pid, "schedstat").partition(b" ")[0]
    return int(used) if used.isdigit() and int(used) % 1000 else None


def cpu_once_asleep(pid: int) -> int | None:
    """Its CPU time once it has done what it was woken for; None if it keeps running."""
    for _ in range(6 if HAS_PROC else 0):
        used = cpu_used(pid)
        if _read(pid, "stat").rpartition(b")")[2][1:2] == b"S" and used == cpu_used(pid):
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
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return ""  # start times are then wall-clock times, which tell boots apart by themselves


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def version_of(program: str | None, flag: str) -> str | None:
    """What a program says when it is asked for its version."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if program:
            done = subprocess.run([program, flag], input=b"", capture_output=True, timeout=20)
            found = re.search(r"\d+\.\d[\w.]*", done.stdout.decode(errors="replace"))
            return found[0] if found else None
    return None
