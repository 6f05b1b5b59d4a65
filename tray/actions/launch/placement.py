"""Choosing the pane in which a session comes back."""

from collections.abc import Collection
from typing import NamedTuple

from tray.actions.launch.bare import Bare, as_bare
from tray.base.text import plain
from tray.ledger.record import Record
from tray.terminal.tmux import building
from tray.terminal.tmux.panes import Pane

SESSION_FOR_OUTSIDERS = "claude"


class Place(NamedTuple):
    socket: str
    session: str
    bare: Bare | None = None  # or else a new window
    window: int | None = None
    window_name: str | None = None

    def __str__(self) -> str:
        if self.bare:
            return plain(self.bare.pane.position)
        return f"a new window of {plain(self.session)}"


def socket_for(record: Record) -> str:
    return building.present_socket(record.seat and record.seat.socket)


def place_for(record: Record, waiting: Collection[Record], taken: Collection[Pane] = ()) -> Place:
    """`waiting` are the sessions still to come back, whose own places are kept for them."""
    socket, seat = socket_for(record), record.seat
    panes = list(building.listed(socket).values())
    others = [r for r in waiting if r.id != record.id and r.seat and socket_for(r) == socket]
    session = seat.session if seat else SESSION_FOR_OUTSIDERS
    if seat:
        free = [pane for pane in panes if pane not in taken]
        spare = [pane for pane in free if not any(_is_seat_of(r, pane) for r in others)]
        own = [pane for pane in free if _is_own(record, pane)]
        recorded = [pane for pane in free if pane.position == seat.position]
        for pane in dict.fromkeys(own + recorded + [p for p in spare if p.session == session]):
            if bare := as_bare(pane, _folders(record), its_own=pane in own):
                return Place(socket, session, bare)
    used = {pane.window for pane in panes if pane.session == session}
    kept = {r.seat.window for r in others if r.seat and r.seat.session == session}
    index = seat.window if seat else None
    if index is None or index in used:
        index = max(used | kept) + 1 if used | kept else None
    return Place(socket, session, None, index, seat.window_name if seat else None)


def _folders(record: Record) -> list[str]:
    return [folder for folder in (record.cwd, record.began_in) if folder]


def _is_own(record: Record, pane: Pane) -> bool:
    return bool(record.seat and (pane.server, pane.id) == (record.host_process, record.seat.pane))


def _is_seat_of(record: Record, pane: Pane) -> bool:
    return _is_own(record, pane) or bool(record.seat and record.seat.position == pane.position)
