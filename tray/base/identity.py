"""Which machine this is, among those that may share a home folder."""

import contextlib
import os
import zlib
from pathlib import Path

from tray.base import darwin


def this_machine() -> str:
    """A digest of its id, and its name. Empty where the system has no such id."""
    with contextlib.suppress(OSError):
        if machine_id := darwin.hardware_id() or Path("/etc/machine-id").read_bytes().strip():
            return f"{zlib.crc32(machine_id):08x} {os.uname().nodename}"
    return ""


def are_the_same(one: str, other: str) -> bool:
    """Either part is enough: a laptop gets renamed, and a container a new id at each start."""
    if one == other or not (one and other):
        return True
    return any(a == b for a, b in zip(one.split(" ", 1), other.split(" ", 1), strict=False))


def name_of(machine: str) -> str:
    return machine.partition(" ")[2]
