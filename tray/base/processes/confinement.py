"""This module finds the restrictions that the kernel puts on a process, such as a sandbox's.

Each restriction is a phrase for the user, such as "its own network". On Linux they are read from
/proc, since psutil reports no namespaces, seccomp filters, capabilities or security labels. macOS
reports only whether a process is in a sandbox.
"""

import os
import re

from tray.base import macos
from tray.base.processes import procfs

NO_NEW_PRIVILEGES = "no new privileges"
SECURITY_PROFILE = "a security profile"
_OWN_PIDS = "its own process ids"
_OWN_USERS = "its own users"
# A link in /proc/PID -> the restriction that it shows if it differs between two processes
_RESTRICTION_BY_LINK = {
    "ns/mnt": "its own mounts",
    "ns/net": "its own network",
    "ns/pid": _OWN_PIDS,
    "ns/user": _OWN_USERS,
    "ns/ipc": "its own IPC",
    "root": "its own root",
}
_STATUS_FIELD = re.compile(r"^(Uid|NSpid|CapBnd|NoNewPrivs|Seccomp\w*):\s*(.*)", re.MULTILINE)


def restrictions_beyond(pid: int, other: int) -> set[str]:
    """Return a phrase for each restriction that process `pid` has and its ancestor `other` has not.

    These are the phrases of `restrictions_stricter_than`, such as "fewer capabilities", and those
    for a namespace, root folder, security profile or `systemd-run` scope in which the two differ.
    """
    restrictions = restrictions_stricter_than(pid, other)

    for link, restriction in _RESTRICTION_BY_LINK.items():
        target = procfs.link(pid, link)
        other_target = procfs.link(other, link)
        if target and other_target and target != other_target:
            restrictions.add(restriction)

    # The hook may itself run inside a user namespace, where the links of outside processes cannot
    # be read. So if `other` is this user's and its link is unreadable, `other` lies outside.
    if pid_namespace(pid) and not pid_namespace(other) and _owns_proc_files(other):
        restrictions.add(_OWN_USERS)

    label = _security_label(pid)
    if label != _security_label(other) and label and "unconfined" not in label:
        restrictions.add(SECURITY_PROFILE)

    group = control_group(pid)
    if group != control_group(other) and "/run-" in group:  # as `systemd-run` names its scopes
        restrictions.add("a systemd scope")
    return restrictions


def restrictions_stricter_than(pid: int, other: int) -> set[str]:
    """Return a phrase, such as "fewer capabilities", for each way `pid` is confined beyond `other`.

    Unlike `restrictions_beyond`, this counts no mere differences, so `other` need not be an
    ancestor. "another user" means that `pid` is not the current user's, whoever runs `other`.
    The set is empty if either process has exited.
    """
    status = _status_fields(pid)
    other_status = _status_fields(other)
    if not (status and other_status):  # there is no /proc, or a process has exited
        is_stricter = macos.is_sandboxed(pid) and macos.is_sandboxed(other) is False
        return {"a macOS sandbox"} if is_stricter else set()

    def is_higher(field: str) -> bool:
        return int(status.get(field, 0)) > int(other_status.get(field, 0))

    restrictions = set()
    if is_higher("NoNewPrivs"):
        restrictions.add(NO_NEW_PRIVILEGES)
    if is_higher("Seccomp") or is_higher("Seccomp_filters"):
        restrictions.add("a system call filter")
    if _capability_bits(other_status) & ~_capability_bits(status):
        restrictions.add("fewer capabilities")
    if _pid_namespace_depth(status) > _pid_namespace_depth(other_status):
        restrictions.add(_OWN_PIDS)
    real_uid = status["Uid"].split()[0]
    if real_uid != str(os.getuid()):
        restrictions.add("another user")
    return restrictions


def control_group(pid: int) -> str:
    """Return the path of a process's cgroup, or "" if it cannot be read."""
    return os.fsdecode(procfs.read(pid, "cgroup")).strip().rpartition(":")[2]


def inner_pid(pid: int) -> int:
    """Return the pid that a process has inside its pid namespace, or `pid` if that is unknown."""
    pids_from_outside_in = _status_fields(pid).get("NSpid", str(pid)).split()
    return int(pids_from_outside_in[-1])


def pid_namespace(pid: int) -> str | None:
    """Return the id of a process's pid namespace, or None if it cannot be read."""
    return procfs.link(pid, "ns/pid")


def _status_fields(pid: int) -> dict[str, str]:
    """Return the fields of /proc/PID/status that concern confinement, or {} if it is unreadable."""
    return dict(_STATUS_FIELD.findall(os.fsdecode(procfs.read(pid, "status"))))


def _capability_bits(status: dict[str, str]) -> int:
    """Return the bit mask of the capabilities that a process could ever gain."""
    return int(status.get("CapBnd", "0"), 16)


def _pid_namespace_depth(status: dict[str, str]) -> int:
    """Return the number of nested pid namespaces in which a process has a pid."""
    return len(status.get("NSpid", "").split())


def _owns_proc_files(pid: int) -> bool:
    """Return True if the current user owns a process's private files in /proc.

    Root owns them if the process has forbidden its user to inspect it.
    """
    try:
        return os.stat(f"/proc/{pid}/environ").st_uid == os.getuid()
    except OSError:
        return False


def _security_label(pid: int) -> str:
    """Return a process's AppArmor or SELinux label, or "" if it has none."""
    return os.fsdecode(procfs.read(pid, "attr/current")).strip("\0\n")
