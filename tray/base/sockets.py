"""Who is behind a Unix socket."""

import socket
import struct
import sys
from typing import NamedTuple

_SOL_LOCAL, _LOCAL_PEERPID = 0, 2  # macOS's, which Python does not name


class Listener(NamedTuple):
    pid: int | None  # None where the kernel does not say


def listener_at(path: str) -> Listener | None:
    """None where nobody listens."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(path)
        except (BlockingIOError, PermissionError):
            return Listener(None)
        except OSError:
            return None
        try:
            return Listener(_peer_pid(probe) or None)
        except OSError:
            return Listener(None)


def _peer_pid(connection: socket.socket) -> int:
    if sys.platform == "darwin":
        return connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int(struct.unpack("3i", credentials)[0])
