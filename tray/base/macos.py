"""What only macOS's C library can tell. Each is empty, or None, on any other system."""

import os
import struct
import sys
from typing import Any

_IS_MACOS = sys.platform == "darwin"
_SECURITY = "/System/Library/Frameworks/Security.framework/Security"
_USER_TEMP_DIR = 65537  # for confstr; Python does not name it
# Of `struct proc_bsdinfo`, in <sys/proc_info.h>: its pid, and its terminal's foreground group.
_PROC_PIDTBSDINFO, _BSD_INFO = 3, struct.Struct("12xi96xi20x")


def boot_id() -> str:
    """Unlike the time of the boot, it stays when the clock is set."""
    if not _IS_MACOS:
        return ""
    ctypes, library = _library()
    value, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
    name, nothing = b"kern.bootsessionuuid", ctypes.c_size_t(0)
    failed = library.sysctlbyname(name, value, ctypes.pointer(size), None, nothing)
    return "" if failed else str(value.value.decode())


def hardware_id() -> bytes:
    """Unlike the host name, it is the same on every network."""
    if not _IS_MACOS:
        return b""
    ctypes, library = _library()
    value, one_second = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(1, 0)
    return b"" if library.gethostuuid(value, one_second) else bytes(value.raw)


def foreground_group(pid: int) -> int | None:
    """None for another user's process. psutil has none, and `ps` is too slow for every scan."""
    if not _IS_MACOS:
        return None
    ctypes, library = _library()
    info, nothing = ctypes.create_string_buffer(_BSD_INFO.size), ctypes.c_uint64(0)
    size = library.proc_pidinfo(pid, _PROC_PIDTBSDINFO, nothing, info, _BSD_INFO.size)
    its_pid, group = _BSD_INFO.unpack(info.raw)
    return (group or -1) if (size, its_pid) == (_BSD_INFO.size, pid) else None


def is_sandboxed(pid: int) -> bool | None:
    """As by `sandbox-exec`, which leaves no parent behind to show it."""
    check = getattr(_library()[1], "sandbox_check", None) if _IS_MACOS else None
    return {0: False, 1: True}.get(check(pid, None, 0)) if check else None


def temp_dir() -> str | None:
    """The user's own, whatever TMPDIR is: launchd, ssh and a shell need not agree on that."""
    try:
        return os.confstr(_USER_TEMP_DIR) if _IS_MACOS else None
    except (OSError, ValueError):
        return None


def forbid_keychain_prompts() -> None:
    """Make this process's calls to the Keychain fail where they would ask the user."""
    ctypes, _ = _library()
    ctypes.CDLL(_SECURITY).SecKeychainSetUserInteractionAllowed(False)


def _library() -> tuple[Any, Any]:
    import ctypes  # noqa: PLC0415 - Linux is spared it

    return ctypes, ctypes.CDLL("/usr/lib/libSystem.B.dylib")
