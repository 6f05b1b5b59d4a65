"""Whether this machine has a network, and a process uses it. Only the kernel is asked.

The time, as a machine knows it.

Which machine this is, among those that may share a home folder.
"""

import contextlib
import functools
import os
import re
import socket
import time
import zlib
from pathlib import Path

from tray.base import macos, processes, subprocesses

# Addresses that are set aside for documentation, so only a default route leads to them.
_FAR_AWAY = ((socket.AF_INET, "192.0.2.1"), (socket.AF_INET6, "2001:db8::1"))
_NO_HARDWARE = "00:00:00:00:00:00"


class Clock:
    def now(self) -> float:
        """Unix seconds, to compare with Claude Code's files. It can be set, and then jumps."""
        return time.time()

    def uptime(self) -> float:
        """Seconds since the boot, the same in every process. It never jumps."""
        return processes.uptime()

    @functools.cached_property
    def boot(self) -> str:
        """Tells this boot from every other."""
        return processes.boot_id()


def machine_id() -> str:
    """A digest of its id, and its name. Empty where the system has no such id."""
    with contextlib.suppress(OSError):
        if machine_id := macos.hardware_id() or Path("/etc/machine-id").read_bytes().strip():
            return f"{zlib.crc32(machine_id):08x} {os.uname().nodename}"
    return ""


def is_same_machine(one: str, other: str) -> bool:
    """Either part is enough: a laptop gets renamed, and a container a new id at each start."""
    if one == other or not (one and other):
        return True
    return any(a == b for a, b in zip(one.split(" ", 1), other.split(" ", 1), strict=False))


def machine_name(machine: str) -> str:
    return machine.partition(" ")[2]


class Network:
    def __init__(self) -> None:
        self._had_a_route = False

    def is_down(self) -> bool:
        """A machine that never had an adapter, as in a sandbox, gets out in some other way."""
        if any(_has_a_route(*address) for address in _FAR_AWAY):
            self._had_a_route = True
            return False
        adapters = _adapters()
        has_a_proxy = any(map(os.environ.get, ("https_proxy", "HTTPS_PROXY")))
        if has_a_proxy and any(adapters.values()):
            return False
        return self._had_a_route or bool(adapters)


def _has_a_route(family: socket.AddressFamily, address: str) -> bool:
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            return probe.connect_ex((address, 9)) == 0
    except OSError:
        return False


def _adapters() -> dict[str, bool]:
    """Each that has a hardware address, and whether it is connected."""
    if len(socket.if_nameindex()) < 2:
        return {}
    import psutil  # noqa: PLC0415 - a machine with a route is spared it

    connected = {name for name, state in psutil.net_if_stats().items() if state.isup}
    return {
        name: name in connected
        for name, addresses in psutil.net_if_addrs().items()
        for one in addresses
        if one.family == psutil.AF_LINK and one.address != _NO_HARDWARE
    }


def has_received_within(pid: int, seconds: float) -> bool | None:
    """Return whether any TCP connection of the process has had data lately; None if not known."""
    listing = subprocesses.output_of(
        "ss", "--tcp", "--info", "--processes", "--numeric", "--oneline"
    )
    if listing is None:
        return None
    own = [line for line in listing.splitlines() if f"pid={pid}," in line]
    quiet_for = (re.search(r" lastrcv:(\d+)", line) for line in own)  # which is left out if 0
    return any(found is None or int(found[1]) < seconds * 1000 for found in quiet_for)
