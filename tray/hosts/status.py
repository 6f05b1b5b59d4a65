"""This module scans this machine and every host once, and picks the session that `next` goes to.

`next` works in rounds. Each call goes to the most urgent session that the current round has not
visited yet. The round is kept in the store, so the command and the tray's middle click share it.
"""

from collections.abc import Iterator, Sequence

from tray.actions.offers import offered
from tray.actions.show import Show
from tray.base.errors import Refused
from tray.hosts import registry
from tray.model import LOCAL, Host, Session, Snapshot
from tray.model.groups import sessions_to_visit
from tray.scanning.machine import Machine

NOBODY_NEEDS_YOU = "No session needs you."
_ROUND_NOTE = "round"  # holds [the time of the last visit, the ids of the round's visits]
_ROUND_EXPIRY_SECONDS = 600  # after so long a pause, `next` starts again with the most urgent


def scan_all_hosts(machine: Machine, only: str | None = None) -> Snapshot:
    """Scan this machine and every host, or `only` the one named, and return one snapshot.

    The scan of this machine is saved. A host that does not answer is marked as unreachable in the
    snapshot. Raises UsageError if `only` names no host.
    """
    if only == LOCAL:
        return machine.take_snapshot()
    if only:
        return next(_start_asking([registry.find_remote(only)]))

    hosts = registry.load()
    # The hosts are asked first, so that they work while this machine scans.
    remote_snapshots = _start_asking(list(hosts.remotes.values())) if hosts.remotes else ()
    local_snapshot = machine.take_snapshot()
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


def take_next_session(machine: Machine, snapshot: Snapshot) -> Session | None:
    """Return the most urgent session that this round has not visited, and record the visit.

    Once all have been visited, a new round starts. None means that no session both needs the user
    and can be shown.
    """
    queue = [
        session for session in sessions_to_visit(snapshot.sessions) if Show in offered(session)
    ]
    now = machine.clock.now()
    if not queue:
        return None

    last_visit_at, visited = machine.notes.get(_ROUND_NOTE) or (0, [])
    if not 0 <= now - last_visit_at < _ROUND_EXPIRY_SECONDS:
        visited = []
    unvisited = [session for session in queue if _visit_id(session) not in visited]
    if not unvisited:
        unvisited = queue
        visited = []

    chosen = unvisited[0]
    machine.notes.put(_ROUND_NOTE, [now, [*visited, _visit_id(chosen)]])
    return chosen


def _visit_id(session: Session) -> str:
    """Return the text by which a round remembers its visit to a session.

    The text changes with the verdict and the turn, so a new question in the same session gets
    another visit.
    """
    return f"{session.host} {session.key} {session.verdict} {int(session.turn_since or 0)}"
