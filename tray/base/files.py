"""Reading and writing small files safely."""

import codecs
import contextlib
import errno
import fcntl
import os
import stat
import time
from pathlib import Path
from typing import BinaryIO

from tray.base import waiting

Stamp = tuple[int, int, int, int]
_SAME_TICK_NS = 30_000_000
_SAVE_SECONDS = 0.5


def stamp(path: str | Path) -> Stamp | None:
    """A value that changes whenever the file does; None when there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    # A second write in the same clock tick leaves no trace, so a fresh stamp equals no other.
    now = time.time_ns()
    fresh = now if abs(now - status.st_ctime_ns) < _SAME_TICK_NS else 0
    return status.st_ino, status.st_size, status.st_ctime_ns, fresh


def await_save(path: Path, before: Stamp | None) -> None:
    """An editor empties or removes a file for a moment as it saves, and that is not its content."""
    if before and before[1]:
        waiting.poll(lambda: (now := stamp(path)) and now[1], _SAVE_SECONDS, 0.02)


def open_regular(path: str | Path) -> BinaryIO:
    """Open for reading, and refuse a pipe or a device, which would block or never end."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file")
    return open(descriptor, "rb")


def read_limited(path: str | Path, limit: int) -> bytes:
    with open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit:
            raise OSError(errno.EFBIG, f"larger than the limit of {limit // 1024} KB")
        return file.read(size + 4096)


def encoding_of(data: bytes) -> str:
    """The codec for a file as an editor saved it: UTF-8, or what its byte order mark says."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def read_text(path: str | Path, limit: int, errors: str = "strict") -> str:
    data = read_limited(path, limit)
    return data.decode(encoding_of(data), errors)


def private_dir(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def write_whole(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Leave the old content or the new, never a part. A symlink stays; so do permissions."""
    target = Path(os.path.realpath(path))
    private_dir(target.parent)
    with contextlib.suppress(FileNotFoundError):
        mode = stat.S_IMODE(target.stat().st_mode)
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            _onto_the_disk(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _onto_the_disk(descriptor: int) -> None:
    """On macOS, fsync leaves it in the drive's cache. Not every file system there can do better."""
    with contextlib.suppress(OSError):
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)
