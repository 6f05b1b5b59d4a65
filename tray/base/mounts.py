"""This module finds out whether a path lies on a mount that hangs, such as a dead NFS or sshfs.

Any call on such a path blocks, perhaps for ever and beyond any signal. So ask `hangs` before
touching a folder of the user's. Local disks are taken to answer, and cost no check.
"""

import atexit
import math
import os
import re
import subprocess
import threading
import time

from tray.base import paths
from tray.base.text import one_line

_ANSWER_SECONDS = 2
_TRUST_SECONDS = 5  # for so long, an answer and the list of mounts are reused
_MOUNT_TABLE = "/proc/self/mounts"
# The file systems on a local disk or in memory.
_LOCAL_KIND = re.compile(
    "apfs|bcachefs|btrfs|cgroup2?|devfs|devpts|devtmpfs|ecryptfs|erofs|exfat|ext[234]|f2fs|hfs|"
    "mqueue|ntfs3|overlay|proc|ramfs|squashfs|sysfs|tmpfs|vfat|xfs|zfs"
)


class _Mounts:
    """This machine's mounts, with the latest check of each that could hang."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._may_hang: dict[str, bool] = {}  # by mount point, with a slash at its end
        self._listed_at = -math.inf
        self._answered_at: dict[str, float] = {}  # by mount point
        self._stuck_checks: dict[str, subprocess.Popen[bytes]] = {}  # by mount point

    def hangs(self, path: str) -> bool:
        """Return True if this absolute path's mount does not answer within 2 s."""
        with self._lock:
            mount_point = self._risky_mount_of(path)
            if mount_point is None:
                return False
            if stuck_check := self._stuck_checks.get(mount_point):
                if stuck_check.poll() is None:
                    return True
                atexit.unregister(stuck_check.kill)
                del self._stuck_checks[mount_point]
            if time.monotonic() - self._answered_at.get(mount_point, -math.inf) < _TRUST_SECONDS:
                return False
            return not self._check(mount_point, path)

    def _risky_mount_of(self, path: str) -> str | None:
        """Return the mount point that holds the path, or None if that is a local disk."""
        if time.monotonic() - self._listed_at > _TRUST_SECONDS:
            self._listed_at = time.monotonic()
            self._may_hang = {
                f"{point.rstrip('/')}/": not _LOCAL_KIND.fullmatch(kind) and point != "/"
                for point, kind in _list_mounts()
            }
        above = [point for point in self._may_hang if f"{path}/".startswith(point)]
        nearest = max(above, key=len, default=None)
        return nearest if nearest and self._may_hang[nearest] else None

    def _check(self, mount_point: str, path: str) -> bool:
        """Have another process look into the folder, and return True if it finishes in time.

        A thread would not do, since one that is stuck can keep this process from exiting.
        """
        uncached_name = f"{path}/.claude-tray-{os.urandom(4).hex()}"  # so the server is asked
        check = subprocess.Popen(
            ["/bin/sh", "-c", 'test -e "$0"', uncached_name],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
        )
        try:
            check.wait(_ANSWER_SECONDS)
        except subprocess.TimeoutExpired:
            self._stuck_checks[mount_point] = check  # its end shows that the mount is back
            atexit.register(check.kill)
            return False
        self._answered_at[mount_point] = time.monotonic()
        return True


def _list_mounts() -> list[tuple[str, str]]:
    """Return each mount point with its kind of file system, without touching any of them."""
    if not os.path.exists(_MOUNT_TABLE):
        import psutil  # noqa: PLC0415 - slow to import, and needed only without /proc

        return [(part.mountpoint, part.fstype) for part in psutil.disk_partitions(all=True)]

    mounts = []
    with open(_MOUNT_TABLE, "rb") as table:
        for line in table:
            _device, point, kind, *_ = os.fsdecode(line).split(" ")
            # A space in a name is written as \040.
            mounts.append((re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), point), kind))
    return mounts


# A mount hangs for the whole process, and each check of it costs 2 s. So they all share one.
_MOUNTS = _Mounts()


def hangs(path: str | os.PathLike[str]) -> bool:
    """Return True if the path lies on a mount that does not answer. The first call may take 2 s.

    Links in the path are not followed, and a relative path gives False.
    """
    text = os.path.expanduser(path)
    return text.startswith("/") and "\0" not in text and _MOUNTS.hangs(text)


def describe_hang(path: str | os.PathLike[str]) -> str:
    """Return the words that tell the user of a path for which `hangs` is True."""
    return f"{one_line(paths.with_tilde(os.fspath(path)))} is on a mount that does not answer"
