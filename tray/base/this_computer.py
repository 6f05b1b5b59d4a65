"""This module reports on the local computer: its clock and its identity.

The identity tells apart machines that share a home folder.
"""

import functools
import os
import time
import zlib
from pathlib import Path

from tray.base import macos, processes


class Clock:
    """The wall clock, the uptime clock and the id of this boot."""

    def now(self) -> float:
        """Return the Unix time, to compare with Claude Code's files. Setting the clock moves it."""
        return time.time()

    def uptime(self) -> float:
        """Return the seconds since boot, which never jump and are the same in every process."""
        return processes.uptime()

    @functools.cached_property
    def boot(self) -> str:
        """The id that tells this boot from every other, or "" if the system gives none."""
        return processes.boot_id()


def machine_id() -> str:
    """Return "CHECKSUM HOSTNAME", where the checksum is that of the system's id for this machine.

    Returns "" if the system has no such id.
    """
    try:
        system_id = macos.hardware_id() or Path("/etc/machine-id").read_bytes().strip()
    except OSError:
        return ""
    if not system_id:
        return ""
    return f"{zlib.crc32(system_id):08x} {os.uname().nodename}"


def is_same_machine(machine: str, other_machine: str) -> bool:
    """Return True if two results of `machine_id` share their checksum or their host name.

    Either is enough, since a laptop gets renamed and a container gets a new id at each start.
    An empty id matches every machine.
    """
    if machine == other_machine or not machine or not other_machine:
        return True
    parts = zip(machine.split(" ", 1), other_machine.split(" ", 1), strict=False)
    return any(part == other_part for part, other_part in parts)


def machine_name(machine: str) -> str:
    """Return the host name in a result of `machine_id`, or "" if that result is empty."""
    _checksum, _, host_name = machine.partition(" ")
    return host_name
