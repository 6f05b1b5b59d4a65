"""This module scans this machine and every host once, and merges the snapshots."""

from collections.abc import Iterator, Sequence

from tray.base.errors import Refused
from tray.hosts import registry
from tray.model import LOCAL, Host, Snapshot
from tray.scanning.machine import Machine


def scan_all_hosts(
    machine: Machine, only: str | None = None, *, with_memory: bool = False
) -> Snapshot:
    """Scan this machine and every host, or `only` the one named, and return one snapshot.

    The scan of this machine is saved. A host that does not answer is marked as unreachable in the
    snapshot. Raises UsageError if `only` names no host. `with_memory` has this machine's sessions
    measured; a host always measures its own.
    """
    if only == LOCAL:
        return machine.take_snapshot(with_memory=with_memory)
    if only:
        return next(_start_asking([registry.find_remote(only)]))

    hosts = registry.load()
    # The hosts are asked first, so that they work while this machine scans.
    remote_snapshots = _start_asking(list(hosts.remotes.values())) if hosts.remotes else ()
    local_snapshot = machine.take_snapshot(with_memory=with_memory)
    return Snapshot.merged([local_snapshot, hosts.errors_as_snapshot(), *remote_snapshots])


def scan_or_refuse(machine: Machine, only: str | None) -> Snapshot:
    """Scan as `scan_all_hosts` does, but raise Refused if the host in `only` is unreachable.

    A command that acts on sessions must not take a silent host for a host without sessions.
    """
    snapshot = scan_all_hosts(machine, only)
    if only and (messages := unreachable_messages(snapshot)):
        raise Refused(messages[0])
    return snapshot


def unreachable_hosts(snapshot: Snapshot) -> list[Host]:
    return [host for host in snapshot.hosts if host.state == "unreachable"]


def unreachable_messages(snapshot: Snapshot) -> list[str]:
    """Return a line for each unreachable host, with the cause."""
    return [f"{host.name} is unreachable: {host.error}" for host in unreachable_hosts(snapshot)]


def _start_asking(remotes: Sequence[registry.Remote]) -> Iterator[Snapshot]:
    """Start asking the hosts in the background, and return an iterator over their snapshots."""
    from tray.hosts import commands  # noqa: PLC0415 - keeps `status` fast where there are no hosts

    return commands.fetch_statuses(remotes)
