"""This module reports on the local computer: its clock, its identity and its network.

The identity tells apart machines that share a home folder. The network checks only ask the kernel,
and send nothing.
"""

import functools
import os
import re
import socket
import time
import zlib
from pathlib import Path

from tray.base import macos, processes, subprocesses

# These addresses are reserved for documentation, so only a default route leads to them.
_UNASSIGNED_ADDRESSES = ((socket.AF_INET, "192.0.2.1"), (socket.AF_INET6, "2001:db8::1"))
_DISCARD_PORT = 9
_NO_HARDWARE_ADDRESS = "00:00:00:00:00:00"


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


def is_same_machine(one: str, other: str) -> bool:
    """Return True if two results of `machine_id` share their checksum or their host name.

    Either is enough, since a laptop gets renamed and a container gets a new id at each start.
    An empty id matches every machine.
    """
    if one == other or not one or not other:
        return True
    parts = zip(one.split(" ", 1), other.split(" ", 1), strict=False)
    return any(part == other_part for part, other_part in parts)


def machine_name(machine: str) -> str:
    """Return the host name in a result of `machine_id`, or "" if that result is empty."""
    _checksum, _, host_name = machine.partition(" ")
    return host_name


class Network:
    """A check for whether this machine is offline, which remembers if it ever had a route."""

    def __init__(self) -> None:
        self._had_a_route = False

    def is_down(self) -> bool:
        """Return True if this machine seems offline, and remember if it has a default route now.

        It is online if it has that route, or if an HTTPS proxy is set and an adapter is connected.
        A machine with no adapter, on which no call has seen a route, also counts as online: it may
        be a sandbox that reaches the internet in some other way.
        """
        if any(_has_route_to(family, address) for family, address in _UNASSIGNED_ADDRESSES):
            self._had_a_route = True
            return False

        adapters = _adapter_states()
        has_proxy = any(os.environ.get(name) for name in ("https_proxy", "HTTPS_PROXY"))
        if has_proxy and any(adapters.values()):
            return False
        return self._had_a_route or bool(adapters)


def _has_route_to(family: socket.AddressFamily, address: str) -> bool:
    """Return True if the kernel has a route to an address. Connecting by UDP sends no packet."""
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            return probe.connect_ex((address, _DISCARD_PORT)) == 0
    except OSError:
        return False


def _adapter_states() -> dict[str, bool]:
    """Map each network adapter that has a hardware address to whether it is connected."""
    if len(socket.if_nameindex()) < 2:  # there is only the loopback interface
        return {}
    import psutil  # noqa: PLC0415 - slow to import, and needed only when there is no route

    connected = {name for name, state in psutil.net_if_stats().items() if state.isup}
    states = {}
    for name, addresses in psutil.net_if_addrs().items():
        for address in addresses:
            if address.family == psutil.AF_LINK and address.address != _NO_HARDWARE_ADDRESS:
                states[name] = name in connected
    return states


def has_received_data_within(pid: int, seconds: float) -> bool | None:
    """Run `ss`, and return True if a TCP connection of a process got data in the last `seconds`.

    Returns None if `ss` is missing or fails. psutil does not report when data last arrived.
    """
    listing = subprocesses.output_of(
        "ss", "--tcp", "--info", "--processes", "--numeric", "--oneline"
    )
    if listing is None:
        return None
    for line in listing.splitlines():
        if f"pid={pid}," not in line:
            continue
        # `ss` leaves this field out when it is 0.
        last_received = re.search(r" lastrcv:(?P<ms_ago>\d+)", line)
        if last_received is None or int(last_received["ms_ago"]) < seconds * 1000:
            return True
    return False
