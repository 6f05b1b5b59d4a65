"""This module asks macOS's C library for facts that neither Python nor psutil offers.

On any other system, each query returns None or an empty value.
"""

import os
import struct
import sys
from typing import Any

_IS_MACOS = sys.platform == "darwin"
_LIB_SYSTEM = "/usr/lib/libSystem.B.dylib"
_SECURITY_FRAMEWORK = "/System/Library/Frameworks/Security.framework/Security"
_CS_DARWIN_USER_TEMP_DIR = 65537  # for confstr; Python has no name for it
_PROC_PIDTBSDINFO = 3  # asks proc_pidinfo for a `struct proc_bsdinfo`; see <sys/proc_info.h>
# Two fields of that struct: the pid, and the foreground process group of the process's terminal.
_BSD_INFO = struct.Struct("12xi96xi20x")


def boot_id() -> str:
    """Return the UUID of this boot, or "" if it cannot be read or this is not a Mac.

    Unlike the boot time, the UUID is unaffected by setting the clock.
    """
    if not _IS_MACOS:
        return ""
    ctypes = _import_ctypes()
    value = ctypes.create_string_buffer(64)
    size = ctypes.c_size_t(len(value))
    failed = _lib_system().sysctlbyname(
        b"kern.bootsessionuuid", value, ctypes.pointer(size), None, ctypes.c_size_t(0)
    )
    return "" if failed else str(value.value.decode())


def hardware_id() -> bytes:
    """Return the 16 bytes of the hardware UUID, or b"" if they cannot be read or this is not a Mac.

    Unlike the host name, the UUID is the same on every network.
    """
    if not _IS_MACOS:
        return b""
    ctypes = _import_ctypes()
    value = ctypes.create_string_buffer(16)
    timespec = ctypes.c_long * 2  # the C type: seconds and nanoseconds
    timeout = timespec(1, 0)
    failed = _lib_system().gethostuuid(value, timeout)
    return b"" if failed else bytes(value.raw)


def foreground_group(pid: int) -> int | None:
    """Return the foreground process group of a process's terminal, or -1 if there is none.

    Returns None if this is not a Mac, or if the kernel does not answer, as for another user's
    process. psutil does not offer this, and `ps` is too slow to run in every scan.
    """
    if not _IS_MACOS:
        return None
    ctypes = _import_ctypes()
    info = ctypes.create_string_buffer(_BSD_INFO.size)
    bytes_written = _lib_system().proc_pidinfo(
        pid, _PROC_PIDTBSDINFO, ctypes.c_uint64(0), info, _BSD_INFO.size
    )
    reported_pid, group = _BSD_INFO.unpack(info.raw)
    if bytes_written != _BSD_INFO.size or reported_pid != pid:
        return None
    return group or -1


def is_sandboxed(pid: int) -> bool | None:
    """Return True if a process runs in a macOS sandbox, False if not, and None if unknown.

    The kernel has to be asked, since `sandbox-exec` leaves no parent process behind to show it.
    """
    if not _IS_MACOS:
        return None
    sandbox_check = getattr(_lib_system(), "sandbox_check", None)
    if sandbox_check is None:
        return None
    result = sandbox_check(pid, None, 0)
    if result not in (0, 1):
        return None
    return bool(result)


def temp_dir() -> str | None:
    """Return the user's temporary folder, or None if it is unknown or this is not a Mac.

    TMPDIR is ignored, since launchd, ssh and a shell need not agree on it.
    """
    if not _IS_MACOS:
        return None
    try:
        return os.confstr(_CS_DARWIN_USER_TEMP_DIR)
    except (OSError, ValueError):
        return None


def forbid_keychain_prompts() -> None:
    """Make this process's calls to the Keychain fail where they would ask the user.

    Raises OSError on any system but macOS.
    """
    security = _import_ctypes().CDLL(_SECURITY_FRAMEWORK)
    security.SecKeychainSetUserInteractionAllowed(False)


def _lib_system() -> Any:
    """Load macOS's C library through ctypes, and return it."""
    return _import_ctypes().CDLL(_LIB_SYSTEM)


def _import_ctypes() -> Any:
    import ctypes  # noqa: PLC0415 - imported here so that Linux never loads it

    return ctypes
