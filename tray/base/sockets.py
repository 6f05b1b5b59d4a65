"""This module finds the process behind a Unix socket, and checks if a local port is in use."""

import errno
import os
import struct
import sys
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import socket

# macOS's socket level and option for the peer's pid. Python has no names for them.
_SOL_LOCAL = 0
_LOCAL_PEERPID = 2
_UCRED = struct.Struct("3i")  # Linux's `struct ucred`: pid, uid and gid
_CONNECT_SECONDS = 1


class Listener(NamedTuple):
    """The process that listens at a Unix socket."""

    pid: int | None  # None if the kernel does not report it
    belongs_to_current_user: bool = False  # True if it is known to belong to the current user


def listener_at(path: str) -> Listener | None:
    """Connect briefly to a Unix socket, and return the process that listens there, or None.

    If the listener is too busy to accept, or is closed to this user, the result has no pid.
    """
    import socket  # noqa: PLC0415 - slow to import, and in tmux the hook does not need it

    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(path)
        except (BlockingIOError, PermissionError):  # too busy to accept, or closed to this user
            return Listener(None)
        except OSError:
            return None
        return peer_of(probe, path)


def peer_of(connected: "socket.socket", path: str) -> Listener:
    """Return the process at the other end of a socket that is connected to `path`.

    The result has no pid if the kernel does not say. On macOS the owner of the file `path` is
    taken for the process's user.
    """
    import socket  # noqa: PLC0415 - as above

    try:
        if sys.platform == "darwin":
            pid = connected.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
            uid = os.stat(path).st_uid
        else:
            credentials = connected.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size)
            pid, uid, _gid = _UCRED.unpack(credentials)
    except OSError:
        return Listener(None)
    return Listener(pid or None, belongs_to_current_user=uid == os.getuid())


def is_port_in_use(port: int) -> bool:
    """Try to bind a TCP port on 127.0.0.1 and ::1, and return True if it is taken on either.

    A port that this user may not bind, such as 80 on Linux, is connected to instead. Nothing is
    sent to a listener. psutil's list of all connections would need root on macOS.
    """
    import socket  # noqa: PLC0415 - as above

    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            with socket.socket(family) as probe:
                if sys.platform == "linux":
                    # Without this, a connection that has just closed would count as a listener.
                    probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return True
            if error.errno == errno.EACCES and _accepts_a_connection(address, port):
                return True
    return False


def _accepts_a_connection(address: str, port: int) -> bool:
    """Connect briefly to a local TCP port, and return True if that worked within a second."""
    import socket  # noqa: PLC0415 - as above

    try:
        with socket.create_connection((address, port), timeout=_CONNECT_SECONDS):
            return True
    except OSError:
        return False
