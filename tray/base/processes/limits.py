"""This module reads the umask, niceness and resource limits of a process.

It reads /proc directly, since psutil reports no umask, and importing psutil would slow the hook.
"""

import os
import re
import resource
from typing import NamedTuple

from tray.base.processes import procfs

# The title of a row in /proc/PID/limits -> the name of its constant in the `resource` module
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
_LIMITS_ROW = re.compile(r"^Max (.+?) +(\d+|unlimited) +(\d+|unlimited)\b", re.MULTILINE)

# A resource's name such as "RLIMIT_NOFILE", its soft limit and its hard limit. None is unlimited.
ResourceLimit = tuple[str, int | None, int | None]


class Limits(NamedTuple):
    """A process's umask, niceness and resource limits. What was not read is None, or not listed."""

    umask: int | None = None
    niceness: int | None = None
    resources: tuple[ResourceLimit, ...] = ()


def limits_of(pid: int) -> Limits:
    """Return a process's umask, niceness and resource limits, leaving out what cannot be read.

    macOS reports only the niceness.
    """
    umask = _umask_of(pid)
    resources = []
    for title, soft, hard in _LIMITS_ROW.findall(procfs.read(pid, "limits").decode()):
        if title in _RESOURCES:
            resources.append((_RESOURCES[title], _parse_limit(soft), _parse_limit(hard)))
    return Limits(umask, _niceness_of(pid), tuple(resources))


def own_limits() -> Limits:
    """Return this process's umask and resource limits, but no niceness.

    Reading the umask sets it to 077 for an instant, which other threads can see.
    """
    # The umask can be read only by setting it, so it is put back at once.
    umask = os.umask(0o077)
    os.umask(umask)

    resources = []
    for name in _RESOURCES.values():
        if hasattr(resource, name):
            soft, hard = resource.getrlimit(getattr(resource, name))
            resources.append((name, _none_if_unlimited(soft), _none_if_unlimited(hard)))
    return Limits(umask, resources=tuple(resources))


def _parse_limit(text: str) -> int | None:
    """Return the number in a column of /proc/PID/limits, or None for "unlimited"."""
    return int(text) if text.isdecimal() else None


def _none_if_unlimited(limit: int) -> int | None:
    return None if limit == resource.RLIM_INFINITY else limit


def _umask_of(pid: int) -> int | None:
    """Return a process's umask, or None if /proc does not show it."""
    row = re.search(rb"^Umask:\s*(?P<octal>\d+)", procfs.read(pid, "status"), re.MULTILINE)
    return int(row["octal"], 8) if row else None


def _niceness_of(pid: int) -> int | None:
    """Return a process's niceness, or None if it cannot be read, as after an exit."""
    try:
        return os.getpriority(os.PRIO_PROCESS, pid)
    except OSError:
        return None
