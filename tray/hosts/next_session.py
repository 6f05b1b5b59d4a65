"""This module picks the session that `next` goes to, among those of all hosts.

`next` works in rounds. Each call goes to the most urgent session that the current round has not
visited yet. The round is kept in the store, so the command and the tray's middle click share it.
"""

from tray.actions.offers import offered
from tray.actions.show import Show
from tray.model import Session, Snapshot
from tray.model.groups import sessions_to_visit
from tray.scanning.machine import Machine

NOBODY_NEEDS_YOU = "No session needs you."
_ROUND_NOTE = "round"  # holds [the time of the last visit, the ids of the round's visits]
_ROUND_EXPIRY_SECONDS = 600  # after so long a pause, `next` starts again with the most urgent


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
