"""This module reads and writes small files safely, and detects when a file has changed."""

import codecs
import contextlib
import errno
import fcntl
import os
import stat
import time
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tray.base import waiting

_CLOCK_TICK_NS = 30_000_000  # two writes this close together can get the same ctime
_EDITOR_SAVE_SECONDS = 0.5
_GROWTH_ALLOWANCE = 4096  # bytes, for a file that grows while it is being read


class Stamp(NamedTuple):
    """A summary of a file's state. Two stamps are equal only if the file has not changed."""

    inode: int
    size: int
    changed_at_ns: int
    just_written_at_ns: int  # 0 unless the file had only just changed


def stamp(path: str | Path) -> Stamp | None:
    """Return a value that changes whenever the file does, or None if it is missing or unreachable.

    For 30 ms after a change every call returns a new value, even if the file stays as it is.
    """
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    # A second write in the same clock tick leaves the ctime unchanged. So the stamp of a file that
    # has just been written includes the current time, which makes it differ from every other stamp.
    now = time.time_ns()
    just_written_at = now if abs(now - status.st_ctime_ns) < _CLOCK_TICK_NS else 0
    # Positional arguments are faster than keywords, and every scan makes many stamps.
    return Stamp(status.st_ino, status.st_size, status.st_ctime_ns, just_written_at)


def inode_of(file_stamp: Stamp | None) -> int | None:
    """Return the inode in a stamp, or None if the file did not exist."""
    return file_stamp.inode if file_stamp else None


def wait_for_editor_save(path: Path, before: Stamp | None) -> None:
    """Wait up to 0.5 s for a file that is empty or missing to get content, and return either way.

    An editor empties or removes a file for a moment as it saves, and that state must not be read.
    `before` is the file's last known stamp. If the file had no content then, this does not wait.
    """
    if _has_content(before):
        waiting.poll(lambda: _has_content(stamp(path)), _EDITOR_SAVE_SECONDS, pause=0.02)


def _has_content(file_stamp: Stamp | None) -> bool:
    return file_stamp is not None and file_stamp.size > 0


def open_regular(path: str | Path) -> BinaryIO:
    """Open a regular file for reading, in binary mode. Raises OSError if it cannot be opened.

    A pipe, a device or a folder raises OSError too, since reading could block or never end.
    """
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file")
    return open(descriptor, "rb")


def read_limited(path: str | Path, limit: int) -> bytes:
    """Return the bytes of a regular file.

    Raises OSError if it is missing, unreadable, not a regular file, or larger than `limit` bytes.
    """
    with open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit:
            raise OSError(errno.EFBIG, f"larger than the limit of {limit // 1024} KB")
        return file.read(size + _GROWTH_ALLOWANCE)


def encoding_of(data: bytes) -> str:
    """Return "utf-16" or "utf-8-sig" if the data starts with that byte order mark, else "utf-8"."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def read_text(path: str | Path, limit: int, errors: str = "strict") -> str:
    """Return the text of a regular file, decoded as UTF-8 or as its byte order mark says.

    Raises OSError if it cannot be read or is larger than `limit` bytes. `errors` is as for
    `bytes.decode`, so by default invalid bytes raise UnicodeDecodeError.
    """
    data = read_limited(path, limit)
    return data.decode(encoding_of(data), errors)


def ensure_private_dir(folder: Path) -> Path:
    """Create a folder that only its owner can enter, and return its path. Raises OSError.

    An existing folder keeps its permissions, and missing parents get the default ones.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def write_atomically(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Replace a file's content atomically, so that a crash leaves the old content or the new.

    A missing file is created with `mode`, along with its folder; an existing one keeps its
    permissions. A symlink is followed, not replaced. Raises OSError if the write fails, or if the
    file is read-only.
    """
    target = Path(os.path.realpath(path))
    ensure_private_dir(target.parent)
    with contextlib.suppress(FileNotFoundError):
        mode = stat.S_IMODE(target.stat().st_mode)
        # Replacing a file only takes the right to write in its folder, so this is checked here.
        if not (mode & stat.S_IWUSR and os.access(target, os.W_OK)):
            raise PermissionError(errno.EACCES, "the file is read-only", str(path))

    temporary = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    try:
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(data)
            file.flush()
            _sync_to_disk(descriptor)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _sync_to_disk(descriptor: int) -> None:
    """Flush an open file to the disk, so that it survives a power cut."""
    # On macOS, fsync leaves the data in the drive's cache, and F_FULLFSYNC does not.
    full_sync = getattr(fcntl, "F_FULLFSYNC", None)
    if full_sync is None:
        os.fsync(descriptor)
        return
    try:
        fcntl.fcntl(descriptor, full_sync)
    except OSError:  # not every file system supports it
        os.fsync(descriptor)
