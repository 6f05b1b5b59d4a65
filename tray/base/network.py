"""This module finds out whether this machine has a network, and whether a process uses it.

It only asks the kernel, and sends nothing.
"""

import os
import re
import socket

from tray.base import subprocesses

# These addresses are reserved for documentation, so only a default route leads to them.
_UNASSIGNED_ADDRESSES = ((socket.AF_INET, "192.0.2.1"), (socket.AF_INET6, "2001:db8::1"))
_DISCARD_PORT = 9
_NO_HARDWARE_ADDRESS = "00:00:00:00:00:00"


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
