"""All the terminals that are watched, as one."""

import os
from collections.abc import Collection, Iterable

from tray.base.processes import Process
from tray.base.waiting import Cancel
from tray.terminal.interface import NoServer, Terminal, TerminalError
from tray.terminal.panes import Address, Capture, Pane, Survey
from tray.terminal.tmux import Tmux
from tray.terminal.tmux.client import SERVER_VARIABLE

_STALL_SECONDS = 90


class Terminals:
    """The first takes the sessions that have no terminal of their own."""

    def __init__(self, *terminals: Terminal) -> None:
        self.default = terminals[0]
        self._by_name = {terminal.name: terminal for terminal in terminals}

    def named(self, name: str) -> Terminal:
        if name not in self._by_name:
            raise TerminalError(f"this release does not know the terminal {name}")
        return self._by_name[name]

    def of(self, pane: Pane) -> Terminal:
        return self.named(pane.terminal)

    def patient(self, cancel: Cancel) -> "Terminals":
        """For starting sessions: one can stall in a busy login, and no step is safe to repeat."""
        return Terminals(*(one.patient(_STALL_SECONDS, cancel) for one in self._by_name.values()))

    def locate(self, process: Process) -> Address | None:
        addresses = (terminal.locate(process) for terminal in self._by_name.values())
        return next(filter(None, addresses), None)

    def survey(self, known: Collection[Address]) -> Survey:
        parts = [
            terminal.survey([address for address in known if address.terminal == name])
            for name, terminal in self._by_name.items()
        ]
        return Survey(
            {socket: listing for part in parts for socket, listing in part.listings.items()},
            tuple(trouble for part in parts for trouble in part.troubles),
        )

    def panes_at(self, name: str, socket: str) -> dict[str, Pane]:
        """None, where no server runs."""
        try:
            return self.named(name).list_panes(socket).panes
        except NoServer:
            return {}

    def again(self, pane: Pane) -> Pane | None:
        """The pane as it is now."""
        return self.panes_at(pane.terminal, pane.socket).get(pane.id)

    def capture(self, pane: Pane) -> Capture | None:
        """With all that an action checks."""
        return self.of(pane).capture(pane.socket, [pane.id], with_program=True).get(pane.id)


def is_inside_a_pane() -> bool:
    """Whether this very program runs in one."""
    return bool(os.environ.get(SERVER_VARIABLE))


def supported(unset: Iterable[str] = ()) -> Terminals:
    """`unset` are variables that a server which is started from here must not inherit."""
    return Terminals(Tmux(unset))
