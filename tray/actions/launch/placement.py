"""Choosing the pane in which a session comes back."""

from collections.abc import Collection

from tray.actions.launch.bare import Bare, as_bare
from tray.base.text import plain
from tray.ledger.record import Record
from tray.terminal import NewWindow, Pane, Terminals

SESSION_FOR_OUTSIDERS = "claude"


Place = Bare | NewWindow


def words_for(place: Place) -> str:
    if isinstance(place, Bare):
        return plain(place.pane.position)
    return f"a new window of {plain(place.session)}"


def socket_for(terminals: Terminals, record: Record) -> str:
    return terminals.named(record.terminal).socket_for(record.seat and record.seat.socket)


def place_for(
    terminals: Terminals, record: Record, waiting: Collection[Record], taken: Collection[Pane] = ()
) -> Place:
    """`waiting` are the sessions still to come back, whose own places are kept for them."""
    socket, seat = socket_for(terminals, record), record.seat
    panes = list(terminals.panes_at(record.terminal, socket).values())
    seated = (r for r in waiting if r.id != record.id and r.seat and r.terminal == record.terminal)
    others = [r for r in seated if socket_for(terminals, r) == socket]
    session = seat.session if seat else SESSION_FOR_OUTSIDERS
    if seat:
        free = [pane for pane in panes if pane not in taken]
        spare = [pane for pane in free if not any(_is_seat_of(r, pane) for r in others)]
        own = [pane for pane in free if _is_own(record, pane)]
        recorded = [pane for pane in free if pane.position == seat.position]
        for pane in dict.fromkeys(own + recorded + [p for p in spare if p.session == session]):
            if bare := as_bare(terminals, pane, _folders(record), its_own=pane in own):
                return bare
    used = {pane.window for pane in panes if pane.session == session}
    kept = {r.seat.window for r in others if r.seat and r.seat.session == session}
    index = seat.window if seat else None
    if index is None or index in used:
        index = max(used | kept) + 1 if used | kept else None
    return NewWindow(socket, session, index, seat.window_name if seat else None)


def _folders(record: Record) -> list[str]:
    return [folder for folder in (record.cwd, record.began_in) if folder]


def _is_own(record: Record, pane: Pane) -> bool:
    return bool(record.seat and (pane.server, pane.id) == (record.host_process, record.seat.pane))


def _is_seat_of(record: Record, pane: Pane) -> bool:
    return _is_own(record, pane) or bool(record.seat and record.seat.position == pane.position)
