"""What the kernel keeps a process from doing. macOS tells only whether it is in a sandbox."""

import os
import re

from tray.base import macos
from tray.base.processes import procfs

NO_NEW_PRIVILEGES, PROFILE = "no new privileges", "a security profile"
_NAMESPACES = {
    "mnt": "its own mounts",
    "net": "its own network",
    "pid": "its own process ids",
    "user": "its own users",
    "ipc": "its own IPC",
}


def beyond(pid: int, other: int) -> set[str]:
    """In words, each way in which this process is confined and the other is not."""
    found = stricter_than(pid, other)
    links = {f"ns/{name}": words for name, words in _NAMESPACES.items()} | {"root": "its own root"}
    for name, words in links.items():
        own, others = procfs.link(pid, name), procfs.link(other, name)
        if own and others and own != others:
            found.add(words)
    # From inside a user namespace, as the hook may be, the links of those outside cannot be read.
    if pid_namespace(pid) and not pid_namespace(other) and _is_open_to_its_owner(other):
        found.add(_NAMESPACES["user"])
    if (label := _label(pid)) != _label(other) and label and "unconfined" not in label:
        found.add(PROFILE)
    if (group := control_group(pid)) != control_group(other) and "/run-" in group:
        found.add("a systemd scope")
    return found


def stricter_than(pid: int, other: int) -> set[str]:
    """The part of that which has a direction, so that the other need not be its ancestor."""
    own, others = _status(pid), _status(other)
    if not (own and others):
        is_stricter = macos.is_sandboxed(pid) and macos.is_sandboxed(other) is False
        return {"a macOS sandbox"} if is_stricter else set()

    def has_more(field: str) -> bool:
        return int(own.get(field, 0)) > int(others.get(field, 0))

    lacking = int(others.get("CapBnd", "0"), 16) & ~int(own.get("CapBnd", "0"), 16)
    traits = {
        NO_NEW_PRIVILEGES: has_more("NoNewPrivs"),
        "a system call filter": has_more("Seccomp") or has_more("Seccomp_filters"),
        "fewer capabilities": lacking,
        _NAMESPACES["pid"]: len(own.get("NSpid", "").split())
        > len(others.get("NSpid", "").split()),
        "another user": own["Uid"].split()[0] != str(os.getuid()),
    }
    return {words for words, holds in traits.items() if holds}


def control_group(pid: int) -> str:
    return os.fsdecode(procfs.read(pid, "cgroup")).strip().rpartition(":")[2]


def inner_pid(pid: int) -> int:
    """The pid that it knows itself by, which in a sandbox is another."""
    return int(_status(pid).get("NSpid", str(pid)).split()[-1])


def pid_namespace(pid: int) -> str | None:
    return procfs.link(pid, "ns/pid")


def _is_open_to_its_owner(pid: int) -> bool:
    try:
        return os.stat(f"/proc/{pid}/environ").st_uid == os.getuid()
    except OSError:
        return False


def _status(pid: int) -> dict[str, str]:
    text = os.fsdecode(procfs.read(pid, "status"))
    return dict(re.findall(r"^(Uid|NSpid|CapBnd|NoNewPrivs|Seccomp\w*):\s*(.*)", text, re.M))


def _label(pid: int) -> str:
    return os.fsdecode(procfs.read(pid, "attr/current")).strip("\0\n")
