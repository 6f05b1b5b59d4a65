"""Who is behind a Unix socket, and whether a local port is in use."""

import errno
import os
import struct
import sys
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import socket

_SOL_LOCAL, _LOCAL_PEERPID = 0, 2  # macOS's, which Python does not name


class Listener(NamedTuple):
    pid: int | None  # None where the kernel does not say
    is_ours: bool = False


def listener_at(path: str) -> Listener | None:
    """None where nobody listens."""
    import socket  # noqa: PLC0415 - the hook in tmux is spared it

    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(path)
        except (BlockingIOError, PermissionError):
            return Listener(None)
        except OSError:
            return None
        return peer_of(probe, path)


def peer_of(connected: "socket.socket", path: str) -> Listener:
    import socket  # noqa: PLC0415 - as above

    try:
        if sys.platform == "darwin":
            pid, user = connected.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID), os.stat(path).st_uid
        else:
            credentials = connected.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            pid, user, _ = struct.unpack("3i", credentials)
    except OSError:
        return Listener(None)
    return Listener(pid or None, user == os.getuid())


def is_taken(port: int) -> bool:
    """Return True if something listens at this local port. Nothing is sent to it."""
    import socket  # noqa: PLC0415 - as above

    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            with socket.socket(family) as probe:
                if sys.platform == "linux":  # or a connection that has just closed would count
                    probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
        except OSError as error:
            if error.errno in (errno.EADDRINUSE, errno.EACCES):
                return True
    return False
