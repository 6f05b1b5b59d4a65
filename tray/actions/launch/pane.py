"""Choosing the pane in which a session comes back.

Making the panes of one run, and rebuilding their windows.
"""

import contextlib
import os
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tray.actions.launch import idle_shell
from tray.actions.launch.idle_shell import (
    HOLDER,
    AtPrompt,
    Found,
    Use,
    at_its_prompt,
    once_vacated,
    use_of,
    use_since_the_death,
)
from tray.base import processes
from tray.base.errors import Failed, Refused
from tray.base.processes import shells
from tray.base.text import plain
from tray.base.waiting import poll
from tray.ledger.record import Record, SavedPane
from tray.terminal import Ability, ExpectedPane, NewWindow, Pane, TerminalError, Terminals, ttys
from tray.terminal.first_job.job import FirstJob

SESSION_FOR_OUTSIDERS = "claude"
_VACATING_SECONDS = 3


_Window = tuple[str, str, int]


class Replacing(NamedTuple):
    pane: Pane
    unchanged: ExpectedPane


class Displacing(NamedTuple):
    """The shell in that pane moves to a new window."""

    pane: Pane
    aside: NewWindow


class Rebuilding(NamedTuple):
    """Its window is split again as it was: a new one, or one that has a single untouched shell."""

    saved_pane: SavedPane
    start: NewWindow | Replacing


Place = AtPrompt | Replacing | Displacing | Rebuilding | NewWindow


def describe_place(place: Place) -> str:
    match place:
        case Replacing() | AtPrompt():
            return plain(place.pane.position)
        case Displacing():
            return f"{plain(place.pane.position)}, whose shell moves to a new window"
        case Rebuilding():
            return f"its window of {plain(place.saved_pane.session)}, rebuilt"
        case NewWindow():
            return f"a new {place.kind} of {plain(place.session)}"


def socket_for(terminals: Terminals, record: Record) -> str:
    saved_pane = record.place.saved_pane
    return terminals.named(record.place.terminal).socket_for(saved_pane and saved_pane.socket)


def place_for(
    terminals: Terminals, record: Record, waiting: Collection[Record], taken: Collection[int]
) -> Place:
    """The own places of the `waiting` are kept for them. `taken` are the pids of other panes."""
    socket, saved_pane = socket_for(terminals, record), record.place.saved_pane
    panes = list(terminals.panes_at(record.place.terminal, socket).values())
    if saved_pane and Ability.REPLACE not in terminals.named(record.place.terminal).abilities:
        free = [pane for pane in panes if pane.pid not in taken]
        return _its_own_prompt(terminals, record, free) or _new_tab(
            socket, saved_pane.session, record
        )
    with_saved_pane = (
        r for r in waiting if r.id != record.id and r.place.terminal == record.place.terminal
    )
    others = [
        r for r in with_saved_pane if r.place.saved_pane and socket_for(terminals, r) == socket
    ]
    beside = _new_window(socket, saved_pane, panes, others)
    if saved_pane is None:
        return beside
    window = _window_of(saved_pane, panes)
    free = [pane for pane in panes if pane.pid not in taken]
    died_in = [pane for pane in free if _died_in(record, pane)]
    if saved_pane.layout and not died_in and len(window) <= 1:
        lone = [pane for pane in window if pane in free and _is_in(pane, _folders_beside(record))]
        return Rebuilding(saved_pane, _first_untouched(terminals, lone) or beside)
    own = died_in or [pane for pane in window if pane.number == saved_pane.number and pane in free]
    for pane in own:
        found = _use_of_its_own(terminals, record, pane)
        if found.use is Use.UNTOUCHED:
            return Replacing(pane, found.unchanged)
        if found.use is Use.IN_DOUBT:
            return Displacing(pane, beside._replace(name=None))
    spare = (p for p in free if p.session == saved_pane.session and p not in own)
    fitting = (pane for pane in spare if _is_in(pane, _folders(record)))
    unclaimed = [p for p in fitting if not any(_is_kept_for(other, p, panes) for other in others)]
    return _first_untouched(terminals, unclaimed) or beside


def places_once_ended(terminals: Terminals, pane: Pane, record: Record) -> list[Place]:
    """For one that we have just ended: its pane, unless something else of the user's runs there."""
    if Ability.REPLACE in pane.abilities:
        vacated = poll(lambda: once_vacated(terminals, pane), _VACATING_SECONDS, 0.1)
        beside = NewWindow(pane.socket, pane.session, name=pane.window_name)
        return [Replacing(*vacated) if vacated else beside]
    ended_at, reads = time.time(), record.place.saved_pane and record.place.saved_pane.shell_reads
    poll(lambda: ttys.shell_at_its_prompt(pane.pid), _VACATING_SECONDS, 0.1)
    socket = terminals.of(pane).socket_for(pane.socket)
    with terminals.of(pane).server_running(socket):  # a kitty ends with its last program
        prompt = at_its_prompt(terminals, pane, ended_at, reads)
    return [*filter(None, [prompt]), _new_tab(socket, pane.session, record)]


def _new_tab(socket: str, session: str, record: Record) -> NewWindow:
    return NewWindow(socket, session, name=plain(record.name, 80), kind="tab")


def _its_own_prompt(terminals: Terminals, record: Record, panes: list[Pane]) -> AtPrompt | None:
    assert record.place.saved_pane is not None
    for pane in panes:
        if _died_in(record, pane):
            return at_its_prompt(
                terminals, pane, record.last_seen, record.place.saved_pane.shell_reads
            )
        if pane.identity and pane.identity == record.place.saved_pane.identity:
            return at_its_prompt(terminals, pane)
    return None


def _use_of_its_own(terminals: Terminals, record: Record, pane: Pane) -> Found:
    if _died_in(record, pane):
        return use_since_the_death(terminals, pane, record)
    return use_of(terminals, pane) if _is_in(pane, _folders(record)) else Found(Use.IN_USE)


def _first_untouched(terminals: Terminals, panes: list[Pane]) -> Replacing | None:
    found = ((pane, use_of(terminals, pane)) for pane in panes)
    return next((Replacing(p, one.unchanged) for p, one in found if one.use is Use.UNTOUCHED), None)


def _window_of(saved_pane: SavedPane, panes: list[Pane]) -> list[Pane]:
    """A restored layout can be older than the record, so a name outranks a number."""
    in_session = [pane for pane in panes if pane.session == saved_pane.session]
    named = {
        p.window
        for p in in_session
        if saved_pane.window_name and p.window_name == saved_pane.window_name
    }
    number = named.pop() if len(named) == 1 else saved_pane.window
    return [pane for pane in in_session if pane.window == number]


def _new_window(
    socket: str, saved_pane: SavedPane | None, panes: list[Pane], others: list[Record]
) -> NewWindow:
    session = saved_pane.session if saved_pane else SESSION_FOR_OUTSIDERS
    used = {pane.window for pane in panes if pane.session == session}
    kept = {
        r.place.saved_pane.window
        for r in others
        if r.place.saved_pane and r.place.saved_pane.session == session
    }
    number = saved_pane.window if saved_pane else None
    if number is None or number in used:
        number = max(used | kept) + 1 if used | kept else None
    return NewWindow(socket, session, number, saved_pane.window_name if saved_pane else None)


def _folders(record: Record) -> list[str]:
    saved_pane, launch = record.place.saved_pane, record.launch
    of_its_pane = dict(saved_pane.folders).get(saved_pane.number) if saved_pane else None
    of_its_launcher = launch.launcher and launch.launcher.folder
    folders = (record.cwd, launch.began_in, of_its_pane, launch.sandbox_folder, of_its_launcher)
    return [folder for folder in folders if folder]


def _folders_beside(record: Record) -> list[str]:
    beside = record.place.saved_pane.folders if record.place.saved_pane else ()
    return [*_folders(record), *(folder for _, folder in beside)]


def _is_in(pane: Pane, folders: list[str]) -> bool:
    return processes.cwd(pane.pid) in {os.path.realpath(folder) for folder in folders}


def _died_in(record: Record, pane: Pane) -> bool:
    saved_pane, is_its_server = record.place.saved_pane, pane.server == record.place.server
    return bool(
        saved_pane
        and is_its_server
        and (pane.id, pane.pid) == (saved_pane.pane, saved_pane.pane_pid)
    )


def _is_kept_for(record: Record, pane: Pane, panes: list[Pane]) -> bool:
    saved_pane = record.place.saved_pane
    assert saved_pane is not None
    is_its_number = pane.number == saved_pane.number or bool(saved_pane.layout)
    return _died_in(record, pane) or (is_its_number and pane in _window_of(saved_pane, panes))


class PlaceTaken(Refused):
    pass


class PaneMaker:
    def __init__(self, terminals: Terminals, waiting: Collection[Record] = ()) -> None:
        self.terminals, self._waiting = terminals, waiting
        self._taken: set[int] = set()
        self._held: dict[_Window, dict[int, tuple[Pane, str]]] = {}  # by number, with its folder

    def place_for(self, record: Record) -> Place:
        """It is not given to another in this run."""
        saved_pane = record.place.saved_pane
        held = self._held.get(saved_pane[:3], {}).get(saved_pane.number) if saved_pane else None
        if held and _is_still_held(held[0]):
            return Replacing(held[0], ExpectedPane(held[0].pid))
        place = place_for(self.terminals, record, self._waiting, self._taken)
        if isinstance(place, Replacing | Displacing | AtPrompt):
            self._taken.add(place.pane.pid)
        return place

    def occupy(self, record: Record, place: Place, folder: str, job: FirstJob) -> Pane:
        """Raises PlaceTaken if the pane has just come into use."""
        if isinstance(place, AtPrompt):
            if not idle_shell.type_launch_line(self.terminals, place, job.line):
                raise PlaceTaken
            return place.pane
        if isinstance(place, Rebuilding):
            self._rebuild(record, place)
            held = self._held[place.saved_pane[:3]].get(place.saved_pane.number)
            beside = NewWindow(socket_for(self.terminals, record), place.saved_pane.session)
            place = Replacing(held[0], ExpectedPane(held[0].pid)) if held else beside
        pane = self._start(record, place, folder, job.argv)
        if record.place.saved_pane:
            self._held.get(record.place.saved_pane[:3], {}).pop(
                record.place.saved_pane.number, None
            )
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
                    pane, folder, start.on_this_desktop(start.argv), ExpectedPane(pane.pid)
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
            return _found(terminals.current_pane(place.pane))
        window = place.aside if isinstance(place, Displacing) else place
        pane_id = terminal.open(window, folder, argv)
        pane = _found(terminals.panes_at(record.place.terminal, window.socket).get(pane_id))
        if isinstance(place, NewWindow):
            return pane
        terminal.swap(place.pane, pane)
        return _found(terminals.current_pane(pane))

    def _rebuild(self, record: Record, place: Rebuilding) -> None:
        saved_pane, home = place.saved_pane, os.path.expanduser("~")
        folders = [folder if os.path.isdir(folder) else home for _, folder in saved_pane.folders]
        first = self._start(record, place.start, folders[0], HOLDER)
        ids = self.terminals.of(first).split(first, saved_pane.layout, folders[1:], HOLDER)
        listed = self.terminals.panes_at(record.place.terminal, first.socket)
        made = zip(saved_pane.folders, [first.id, *ids], folders, strict=False)
        self._held[saved_pane[:3]] = {
            number: (listed[one], folder) for (number, _), one, folder in made if one in listed
        }
        self._taken |= {pane.pid for pane, _ in self._held[saved_pane[:3]].values()}


def _is_still_held(pane: Pane) -> bool:
    argv = processes.argv(pane.pid)
    return processes.by_pid(pane.pid) is not None and not shells.is_interactive_shell(argv)


def _found(pane: Pane | None) -> Pane:
    if pane is None:
        raise Failed("its pane closed at once")
    return pane
