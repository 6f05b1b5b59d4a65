"""Making the panes of one run, and rebuilding their windows."""

import contextlib
import os
from collections.abc import Collection, Sequence

from tray.actions.launch import line, placement
from tray.actions.launch.line import AtPrompt
from tray.actions.launch.placement import Displacing, Place, Rebuilding, Replacing
from tray.actions.launch.shell_use import HOLDER
from tray.base import processes, shells
from tray.base.errors import Failed, Refused
from tray.ledger.record import Record
from tray.terminal import Expected, NewWindow, Pane, TerminalError, Terminals
from tray.terminal.first_job.job import FirstJob

_Window = tuple[str, str, int]


class PlaceTaken(Refused):
    pass


class Seating:
    def __init__(self, terminals: Terminals, waiting: Collection[Record] = ()) -> None:
        self.terminals, self._waiting = terminals, waiting
        self._taken: set[int] = set()
        self._held: dict[_Window, dict[int, tuple[Pane, str]]] = {}  # by number, with its folder

    def place_for(self, record: Record) -> Place:
        """It is not given to another in this run."""
        seat = record.place.seat
        held = self._held.get(seat[:3], {}).get(seat.number) if seat else None
        if held and _is_still_held(held[0]):
            return Replacing(held[0], Expected(held[0].pid))
        place = placement.place_for(self.terminals, record, self._waiting, self._taken)
        if isinstance(place, Replacing | Displacing | AtPrompt):
            self._taken.add(place.pane.pid)
        return place

    def occupy(self, record: Record, place: Place, folder: str, job: FirstJob) -> Pane:
        """Raises PlaceTaken if the pane has just come into use."""
        if isinstance(place, AtPrompt):
            if not line.run(self.terminals, place, job.line):
                raise PlaceTaken
            return place.pane
        if isinstance(place, Rebuilding):
            self._rebuild(record, place)
            held = self._held[place.seat[:3]].get(place.seat.number)
            beside = NewWindow(placement.socket_for(self.terminals, record), place.seat.session)
            place = Replacing(held[0], Expected(held[0].pid)) if held else beside
        pane = self._start(record, place, folder, job.argv)
        if record.place.seat:
            self._held.get(record.place.seat[:3], {}).pop(record.place.seat.number, None)
        self._taken.add(pane.pid)
        return pane

    def fill_the_rest(self) -> None:
        """The other panes of the rebuilt windows get shells."""
        rest = (held for window in self._held.values() for held in window.values())
        for pane, folder in (held for held in rest if _is_still_held(held[0])):
            with contextlib.suppress(TerminalError):
                terminal = self.terminals.of(pane)
                start = terminal.pane_start(pane.socket)
                terminal.replace(
                    pane, folder, start.on_this_desktop(start.argv), Expected(pane.pid)
                )
        self._held.clear()

    def _start(
        self,
        record: Record,
        place: Replacing | Displacing | NewWindow,
        folder: str,
        argv: Sequence[str],
    ) -> Pane:
        terminals, terminal = self.terminals, self.terminals.named(record.place.terminal)
        if isinstance(place, Replacing):
            if not terminal.replace(place.pane, folder, argv, place.unchanged):
                self._taken.discard(place.pane.pid)
                raise PlaceTaken
            return _found(terminals.again(place.pane))
        window = place.aside if isinstance(place, Displacing) else place
        pane_id = terminal.open(window, folder, argv)
        pane = _found(terminals.panes_at(record.place.terminal, window.socket).get(pane_id))
        if isinstance(place, NewWindow):
            return pane
        terminal.swap(place.pane, pane)
        return _found(terminals.again(pane))

    def _rebuild(self, record: Record, place: Rebuilding) -> None:
        seat, home = place.seat, os.path.expanduser("~")
        folders = [folder if os.path.isdir(folder) else home for _, folder in seat.folders]
        first = self._start(record, place.start, folders[0], HOLDER)
        ids = self.terminals.of(first).split(first, seat.layout, folders[1:], HOLDER)
        listed = self.terminals.panes_at(record.place.terminal, first.socket)
        made = zip(seat.folders, [first.id, *ids], folders, strict=False)
        self._held[seat[:3]] = {
            number: (listed[one], folder) for (number, _), one, folder in made if one in listed
        }
        self._taken |= {pane.pid for pane, _ in self._held[seat[:3]].values()}


def _is_still_held(pane: Pane) -> bool:
    argv = processes.argv(pane.pid)
    return processes.look(pane.pid) is not None and not shells.is_interactive_shell(argv)


def _found(pane: Pane | None) -> Pane:
    if pane is None:
        raise Failed("its pane closed at once")
    return pane
