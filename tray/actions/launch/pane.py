"""This module makes the panes in which sessions come back, and starts the first job in each.

`places.py` chooses where. `PaneMaker` then types at a prompt, replaces a shell, or opens a window.
"""

import contextlib
import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tray.actions.launch import idle_shell
from tray.actions.launch.idle_shell import HOLDER, AtPrompt
from tray.actions.launch.places import (
    Destination,
    Displacing,
    Rebuilding,
    Replacing,
    best_place,
    socket_for,
    wait_until_vacated,
)
from tray.base import processes
from tray.base.errors import Failed, Refused
from tray.base.processes import shells
from tray.ledger.record import Record, SavedPane
from tray.terminal import Ability, ExpectedPane, NewWindow, Pane, TerminalError, Terminals
from tray.terminal.first_job.job import FirstJob


class PlaceTaken(Refused):
    """The chosen pane has just come into use."""


class _WindowId(NamedTuple):
    socket: str
    session: str
    window: int


class _ReservedPane(NamedTuple):
    """A pane of a rebuilt window. It runs `HOLDER` until it gets its session or a shell."""

    pane: Pane
    folder: str


class PaneMaker:
    """Chooses and makes the panes of one run, so that no two sessions get the same one."""

    def __init__(self, terminals: Terminals, waiting: Collection[Record] = ()) -> None:
        self.terminals = terminals
        self._waiting = waiting  # the lost sessions, whose own places are kept for them
        self._taken_pids: set[int] = set()
        self._reserved: dict[_WindowId, dict[int, _ReservedPane]] = {}  # by pane number

    def choose_place(self, record: Record) -> Destination:
        """Choose and return the best place for the session, and claim its pane for this run.

        No other session in the run then gets that pane. Nothing is opened yet, but proving a shell
        unused may wait for it, or start a hidden shell.
        """
        if saved := record.place.saved_pane:
            reserved = self._reserved.get(_window_id(saved), {}).get(saved.number)
            if reserved and _is_still_reserved(reserved.pane):
                return Replacing(reserved.pane, ExpectedPane(reserved.pane.pid))

        place = best_place(self.terminals, record, waiting=self._waiting, taken=self._taken_pids)
        if isinstance(place, Replacing | Displacing | AtPrompt):
            self._taken_pids.add(place.pane.pid)
        return place

    def start_job(self, record: Record, place: Destination, *, folder: str, job: FirstJob) -> Pane:
        """Start the first job in that place, and return its pane.

        This types at a prompt, replaces a shell, or opens or rebuilds a window. Raises PlaceTaken
        if the pane has just come into use, and Failed if it closes at once or Enter was not safe.
        """
        if isinstance(place, AtPrompt):
            if not idle_shell.type_launch_line(self.terminals, place, job.launch_line):
                raise PlaceTaken
            return place.pane
        if isinstance(place, Rebuilding):
            place = self._rebuild_window(record, place)

        pane = self._start_program(record, place, folder=folder, argv=job.argv)
        if saved := record.place.saved_pane:
            self._reserved.get(_window_id(saved), {}).pop(saved.number, None)
        self._taken_pids.add(pane.pid)
        return pane

    def start_shells_in_unused_panes(self) -> None:
        """Give a shell to each pane of a rebuilt window that has got no session.

        All reservations are then forgotten. An error of the terminal is ignored.
        """
        for window in self._reserved.values():
            for pane, folder in window.values():
                if not _is_still_reserved(pane):
                    continue
                _start_shell(self.terminals, Replacing(pane, ExpectedPane(pane.pid)), folder)
        self._reserved.clear()

    def _start_program(
        self,
        record: Record,
        place: Replacing | Displacing | NewWindow,
        *,
        folder: str,
        argv: Sequence[str],
    ) -> Pane:
        """Run `argv` in that place of the record's terminal, and return its pane.

        Raises PlaceTaken if a pane to be replaced has changed, and Failed if the new one has
        closed.
        """
        terminals = self.terminals
        terminal = terminals.named(record.place.terminal)
        if isinstance(place, Replacing):
            if not terminal.replace(place.pane, folder=folder, argv=argv, expected=place.expected):
                self._taken_pids.discard(place.pane.pid)
                raise PlaceTaken
            return _check_it_is_open(terminals.current_pane(place.pane))

        window = place.window_for_its_shell if isinstance(place, Displacing) else place
        pane_id = terminal.open(window, folder, argv)
        panes = terminals.panes_at(record.place.terminal, window.socket)
        new_pane = _check_it_is_open(panes.get(pane_id))
        if isinstance(place, NewWindow):
            return new_pane
        terminal.swap(place.pane, new_pane)
        return _check_it_is_open(terminals.current_pane(new_pane))

    def _rebuild_window(self, record: Record, place: Rebuilding) -> Replacing | NewWindow:
        """Split a window as the record's was, reserve its panes, and return the session's place.

        Each pane runs `HOLDER`. The place is a new window if the session's own pane was not made.
        """
        saved = place.saved_pane
        home = os.path.expanduser("~")
        numbers = [number for number, _ in saved.folders]
        folders = [folder if os.path.isdir(folder) else home for _, folder in saved.folders]

        first = self._start_program(record, place.first_pane, folder=folders[0], argv=HOLDER)
        other_ids = self.terminals.for_pane(first).split(
            first, layout=saved.layout, folders=folders[1:], argv=HOLDER
        )
        panes = self.terminals.panes_at(record.place.terminal, first.socket)

        reserved = {}
        for number, pane_id, folder in zip(numbers, [first.id, *other_ids], folders, strict=False):
            if pane_id in panes:
                reserved[number] = _ReservedPane(panes[pane_id], folder)
                self._taken_pids.add(panes[pane_id].pid)
        self._reserved[_window_id(saved)] = reserved

        if own := reserved.get(saved.number):
            return Replacing(own.pane, ExpectedPane(own.pane.pid))
        return NewWindow(socket_for(self.terminals, record), saved.session)


def start_shell_if_dead(terminals: Terminals, pane: Pane, *, folder: str) -> None:
    """Wait for the pane of a session that Park has just ended, and give it a shell if it has none.

    An error of the terminal is ignored.
    """
    if Ability.REPLACE not in pane.abilities:
        return
    with contextlib.suppress(TerminalError):
        vacated = wait_until_vacated(terminals, pane)
        if vacated and vacated.pane.dead:
            _start_shell(terminals, vacated, folder)


def _start_shell(terminals: Terminals, place: Replacing, folder: str) -> None:
    """Replace what a pane runs with the user's shell. An error of the terminal is ignored."""
    with contextlib.suppress(TerminalError):
        terminal = terminals.for_pane(place.pane)
        pane_start = terminal.pane_start(place.pane.socket)
        shell = pane_start.with_login_variables(pane_start.argv)
        terminal.replace(place.pane, folder=folder, argv=shell, expected=place.expected)


def _window_id(saved: SavedPane) -> _WindowId:
    return _WindowId(saved.socket, saved.session, saved.window)


def _is_still_reserved(pane: Pane) -> bool:
    """Return True if the pane's process lives, and has not turned from `HOLDER` into a shell."""
    argv = processes.argv(pane.pid)
    return processes.by_pid(pane.pid) is not None and not shells.is_interactive_shell(argv)


def _check_it_is_open(pane: Pane | None) -> Pane:
    """Return a pane that was just made. Raises Failed if it has already gone."""
    if pane is None:
        raise Failed("its pane closed at once")
    return pane
