"""`next`: going round the sessions that need the user, on every host.

One look at this machine and at every host.
"""

from collections.abc import Iterator, Sequence

from tray.actions.offers import offered
from tray.actions.show import Show
from tray.base.errors import Refused
from tray.hosts import registry
from tray.model import LOCAL, Session, Snapshot
from tray.model.groups import in_line
from tray.scanning.machine import Machine

NOBODY_NEEDS_YOU = "No session needs you."
_NOTE = "round"
_ROUND_SECONDS = 600  # after such a pause, it begins with the most urgent again


def scan_all_hosts(machine: Machine, only: str | None = None) -> Snapshot:
    if only == LOCAL:
        return machine.take_snapshot()
    if only:
        return next(_ask([registry.named(only)]))
    listed = registry.load()
    answers = _ask(list(listed.remotes.values())) if listed.remotes else ()
    return Snapshot.merged([machine.take_snapshot(), listed.as_snapshot(), *answers])


def scan_all_hosts_to_act(machine: Machine, only: str | None) -> Snapshot:
    """Raises Refused if the one host is silent, which must not pass for having no sessions."""
    now = scan_all_hosts(machine, only)
    if only and (said := silences(now)):
        raise Refused(said[0])
    return now


def silences(now: Snapshot) -> list[str]:
    return [f"{h.name} is unreachable: {h.error}" for h in now.hosts if h.state == "unreachable"]


def _ask(remotes: Sequence[registry.Remote]) -> Iterator[Snapshot]:
    from tray.hosts import commands  # noqa: PLC0415 - most people have no host, and are spared ssh's

    return commands.statuses(remotes)


def take_next(machine: Machine, now: Snapshot) -> Session | None:
    """The first in line that this round has not been to, which from now on it has."""
    line = [session for session in in_line(now.sessions) if Show in offered(session)]
    moment = machine.clock.now()
    if not line:
        return None
    last_at, visited = machine.notes.get(_NOTE) or (0, [])
    if not 0 <= moment - last_at < _ROUND_SECONDS:
        visited = []
    chosen = next((session for session in line if _visit(session) not in visited), None)
    if chosen is None:
        chosen, visited = line[0], []
    machine.notes.put(_NOTE, [moment, [*visited, _visit(chosen)]])
    return chosen


def _visit(session: Session) -> str:
    """A new question in the same session is worth another."""
    return f"{session.host} {session.key} {session.verdict} {int(session.turn_since or 0)}"
