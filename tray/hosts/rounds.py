"""`next`: going round the sessions that need the user, on every host."""

from tray.actions.offers import offered
from tray.actions.show import Show
from tray.model import Session, Snapshot
from tray.model.standing import in_line
from tray.scanning.machine import Machine

NOBODY = "No session needs you."
_NOTE = "round"
_ROUND_SECONDS = 600  # after such a pause, it begins with the most urgent again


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
