"""The umask, niceness and resource limits of a process."""

import contextlib
import os
import re
import resource
from typing import NamedTuple

from tray.base.processes import procfs

# By the titles of their rows in /proc/PID/limits.
_RESOURCES = {
    "cpu time": "RLIMIT_CPU",
    "file size": "RLIMIT_FSIZE",
    "data size": "RLIMIT_DATA",
    "stack size": "RLIMIT_STACK",
    "core file size": "RLIMIT_CORE",
    "resident set": "RLIMIT_RSS",
    "processes": "RLIMIT_NPROC",
    "open files": "RLIMIT_NOFILE",
    "locked memory": "RLIMIT_MEMLOCK",
    "address space": "RLIMIT_AS",
    "pending signals": "RLIMIT_SIGPENDING",
    "msgqueue size": "RLIMIT_MSGQUEUE",
    "nice priority": "RLIMIT_NICE",
    "realtime priority": "RLIMIT_RTPRIO",
    "realtime timeout": "RLIMIT_RTTIME",
}
_ROW = re.compile(r"^Max (.+?) +(\d+|unlimited) +(\d+|unlimited)\b", re.MULTILINE)


class Limits(NamedTuple):
    """What is None, or not listed, could not be read."""

    umask: int | None = None
    niceness: int | None = None
    resources: tuple[tuple[str, int | None, int | None], ...] = ()  # soft, hard; None is unlimited


def limits_of(pid: int) -> Limits:
    """Return what the system tells of another process. macOS tells only its niceness."""
    umask = re.search(rb"^Umask:\s*(\d+)", procfs.read(pid, "status"), re.MULTILINE)
    resources = tuple(
        (_RESOURCES[title], _number(soft), _number(hard))
        for title, soft, hard in _ROW.findall(procfs.read(pid, "limits").decode())
        if title in _RESOURCES
    )
    return Limits(int(umask[1], 8) if umask else None, _niceness_of(pid), resources)


def own_limits() -> Limits:
    """Return the umask and the limits of this process, which it has from its parent."""
    umask = os.umask(0o077)
    os.umask(umask)
    resources = []
    for name in _RESOURCES.values():
        if hasattr(resource, name):
            limits = resource.getrlimit(getattr(resource, name))
            soft, hard = (None if one == resource.RLIM_INFINITY else one for one in limits)
            resources.append((name, soft, hard))
    return Limits(umask, resources=tuple(resources))


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None


def _niceness_of(pid: int) -> int | None:
    with contextlib.suppress(OSError):
        return os.getpriority(os.PRIO_PROCESS, pid)
    return None
