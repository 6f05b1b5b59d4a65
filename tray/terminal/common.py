"""What the terminals beyond tmux share. None of them can check a pane and act in one step."""

import contextlib
import copy
import os
import sys
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import ClassVar, Self

from tray.base import login, processes, shells
from tray.base.processes import Process
from tray.base.waiting import Cancel
from tray.terminal import ownership, ttys
from tray.terminal.interface import Terminal, TerminalError
from tray.terminal.panes import (
    Address,
    Capture,
    Expected,
    Key,
    Pane,
    PaneStart,
    Survey,
    Trouble,
    Viewer,
)
from tray.terminal.watched import Watched, survey_of

_MOST_PATIENCE_SECONDS = 15  # a call cannot be cancelled


class Common(Terminal):
    variables: ClassVar[tuple[str, ...]]  # that say where a process runs
    seconds: float = 2

    def __init__(self) -> None:
        self._watched: dict[str, Watched] = {}

    @abstractmethod
    def _socket_and_pane(self, given: Mapping[str, str], owner: str) -> tuple[str, str] | None:
        """From its `variables`, and the key of the process that set them."""

    def _sockets(self, known: Collection[Address]) -> Iterable[str]:
        return (
            one.socket if processes.by_key(one.server) else self.socket_for(one.socket)
            for one in known
        )

    def _write(self, pane: Pane, data: bytes) -> None:
        raise self._unable("be typed at")

    def locate(self, process: Process) -> Address | None:
        if not (given := ownership.own_variables(process, self.variables)):
            return None
        owner = ownership.owner_of(process)
        server = owner.key if owner else ""
        found = self._socket_and_pane(given, server)
        return found and Address(self.name, found[0], server, found[1])

    def may_run(self, known: Collection[Address]) -> bool:
        return any(self._sockets(known))

    def survey(self, known: Collection[Address]) -> Survey:
        self._watched = {
            socket: self._watched.get(socket) or Watched(socket, self.list_panes)
            for socket in sorted(set(self._sockets(known)))
        }
        found = survey_of(self._watched.values())
        return found._replace(troubles=(*found.troubles, *self._cut_off(known, found)))

    def press(self, pane: Pane, key: Key | bytes, expected: Expected, pause: float = 0) -> bool:
        if isinstance(key, Key):  # which can answer a dialog, or submit a prompt
            raise self._unable("check a pane and type at it in one step")
        capture = self.capture(pane.socket, [pane.id]).get(pane.id)
        if capture is None or not _fits(capture, expected):
            return False
        if expected.no_key_since and ttys.last_read(pane.pid) > expected.no_key_since:
            return False
        self._write(pane, key)
        return True

    def patient(self, seconds: float, cancel: Cancel) -> Self:
        terminal = copy.copy(self)
        terminal.seconds = min(seconds, _MOST_PATIENCE_SECONDS)
        return terminal

    def pane_start(self, socket: str) -> PaneStart:
        """Each has a setting of its own for the shell, and its other panes show which that is."""
        shell = os.environ.get("SHELL") or "/bin/sh"
        with contextlib.suppress(TerminalError):
            pids = (pane.pid for pane in self.list_panes(socket).panes.values())
            running = (pid for pid in pids if shells.is_interactive_shell(processes.argv(pid)))
            shell = next(filter(None, map(processes.executable, running)), shell)
        environment = login.environment_for_terminal()
        environment |= {"TERM": "xterm-256color", **self.out_of_sight}
        return PaneStart(shell, environment=environment, is_login=sys.platform == "darwin")

    def _cut_off(self, known: Collection[Address], found: Survey) -> Iterator[Trouble]:
        """The servers that are known to live, and whose socket leads nowhere."""
        told = {*found.listings, *(trouble.socket for trouble in found.troubles)}
        reached = {listing.server for listing in found.listings.values()}
        lost = (one for one in known if one.socket not in told and one.server not in reached)
        for socket in sorted({one.socket for one in lost if processes.by_key(one.server)}):
            yield Trouble(socket, f"{self.name}'s socket is gone")


def viewers_of(panes: Iterable[Pane], in_focus: Collection[str] = ()) -> tuple[Viewer, ...]:
    """None lists who is looking, so the kernel's date of a pane's last input stands in."""
    dated = ((pane, int(ttys.last_read(pane.pid))) for pane in panes)
    return tuple(Viewer("", p.pid, at, p.id, p.id in in_focus) for p, at in dated if at)


def _fits(capture: Capture, expected: Expected) -> bool:
    lines, row = capture.lines, expected.row
    if row:
        line = lines[row.number] if row.number < len(lines) else ""
        if not (line == row.text if row.is_whole else line.startswith(row.text)):
            return False
    wanted = expected.cursor_x, expected.cursor_y
    return wanted in ((None, None), (capture.cursor_x, capture.cursor_y))
