"""Who is behind a Unix socket."""

import struct
import sys
from typing import NamedTuple

_SOL_LOCAL, _LOCAL_PEERPID = 0, 2  # macOS's, which Python does not name


class Listener(NamedTuple):
    pid: int | None  # None where the kernel does not say


def listener_at(path: str) -> Listener | None:
    """None where nobody listens."""
    import socket  # noqa: PLC0415 - it is asked only after a failure, so the hook is spared it

    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(path)
        except (BlockingIOError, PermissionError):
            return Listener(None)
        except OSError:
            return None
        try:
            if sys.platform == "darwin":
                pid = probe.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
            else:
                credentials = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                pid = struct.unpack("3i", credentials)[0]
        except OSError:
            return Listener(None)
        return Listener(pid or None)
