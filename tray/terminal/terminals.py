"""This module combines all the supported terminals, and routes each request to the right one."""

import os
from collections.abc import Collection
from typing import NamedTuple

from tray.base.errors import describe_error
from tray.base.processes import Process
from tray.base.waiting import Cancel, map_in_threads
from tray.terminal.interface import NoServer, Terminal, TerminalError
from tray.terminal.others.herdr_app import HerdrApp
from tray.terminal.others.herdr_tui import HerdrTui
from tray.terminal.others.kitty import Kitty
from tray.terminal.others.zellij import Zellij
from tray.terminal.panes import (
    Address,
    Capture,
    Pane,
    PaneList,
    ServerFault,
    ServerList,
    TerminalProgram,
)
from tray.terminal.tmux import Tmux
from tray.terminal.tmux.client import SERVER_VARIABLE
from tray.terminal.ttys import terminal_program_of

_LONG_TIMEOUT_SECONDS = 90


class TerminalWait(NamedTuple):
    """The reason why a session cannot be resumed in its terminal yet."""

    reason: str
    is_brief: bool = False  # True if the terminal is resuming that session by itself


class Terminals:
    """A set of terminals, looked up by name.

    The first is the `default`, where sessions that have no supported terminal are resumed.
    """

    def __init__(self, *terminals: Terminal, is_read_only: bool = False) -> None:
        self.is_read_only = is_read_only
        self.default = terminals[0]
        self._by_name = {terminal.name: terminal for terminal in terminals}

    def named(self, name: str) -> Terminal:
        """Return the terminal with this name. Raises `TerminalError` if there is none."""
        if name not in self._by_name:
            raise TerminalError(f"this claude-tray does not know the terminal {name}")
        return self._by_name[name]

    def for_pane(self, pane: Pane) -> Terminal:
        """Return the terminal that the pane belongs to. Raises `TerminalError` if it is unknown."""
        return self.named(pane.terminal)

    def with_long_timeouts(self, cancel: Cancel) -> "Terminals":
        """Return the same terminals with long timeouts, for starting sessions.

        A terminal can stall during a busy login, and no step of a start is safe to repeat.
        `cancel` ends a wait for tmux early. The new set's `is_read_only` is always False.
        """
        terminals = (
            terminal.with_long_timeouts(_LONG_TIMEOUT_SECONDS, cancel)
            for terminal in self._by_name.values()
        )
        return Terminals(*terminals)

    def read_only(self) -> "Terminals":
        """Return the same terminals for a dry run, with `is_read_only` set.

        Their checks attach no client, which would fire the user's tmux hooks. Callers read the
        flag to start no hidden shell. Methods that act, such as `paste`, still do so.
        """
        terminals = (terminal.read_only() for terminal in self._by_name.values())
        return Terminals(*terminals, is_read_only=True)

    def locate(self, process: Process) -> tuple[Address | None, TerminalProgram | None]:
        """Return the process's address and its terminal program. Each is None if unknown.

        Nested terminals each give an address. The one whose server is the terminal program wins,
        and the program is then named after that terminal. Otherwise the first address is used.
        """
        program = terminal_program_of(process)
        first_address = None
        for terminal in self._by_name.values():
            address = terminal.locate(process)
            if address and program and address.server == program.process_key:
                return address, program._replace(name=address.terminal)
            if first_address is None:
                first_address = address
        return first_address, program

    def list_servers(self, known: Collection[Address]) -> ServerList:
        """List the servers of all terminals side by side. An error is reported as a fault.

        The servers at the `known` addresses are listed, and any others that a terminal finds.
        """
        known_by_terminal = {
            name: [address for address in known if address.terminal == name]
            for name in self._by_name
        }
        running = [
            name
            for name in self._by_name
            if self.named(name).may_have_servers(known_by_terminal[name])
        ]

        def list_servers_of(name: str) -> ServerList:
            addresses = known_by_terminal[name]
            try:
                return self.named(name).list_servers(addresses)
            except Exception as error:  # a failure in one terminal must never hide the others
                cause = f"{name} could not be listed: {describe_error(error)}"
                sockets = sorted({address.socket for address in addresses}) or [name]
                return ServerList({}, tuple(ServerFault(socket, cause) for socket in sockets))

        listings: dict[str, PaneList] = {}
        faults: list[ServerFault] = []
        for server_list in map_in_threads(list_servers_of, running):
            listings.update(server_list.listings)
            faults.extend(server_list.faults)
        return ServerList(listings, tuple(faults))

    def reason_to_wait(
        self, name: str, recorded: str, conversation: str, server_list: ServerList
    ) -> TerminalWait | None:
        """Return why the conversation cannot be resumed in the named terminal yet, or None.

        `recorded` is the socket of its saved pane, and `conversation` is its id. The result is
        always None for the default terminal, and for an unknown one.
        """
        if name == self.default.name or name not in self._by_name:
            return None

        terminal = self.named(name)
        socket = terminal.current_socket(recorded)
        listing = server_list.listings.get(socket)
        if listing and conversation in listing.resuming:
            return TerminalWait("its terminal is resuming it by itself", is_brief=True)
        cause = server_list.fault_cause(socket, "") or terminal.reason_to_wait(socket, listing)
        return TerminalWait(cause) if cause else None

    def panes_at(self, name: str, socket: str) -> dict[str, Pane]:
        """List the named terminal's panes at the socket, by id. Empty if no server runs there.

        Raises `TerminalError` if the server cannot be asked.
        """
        try:
            return self.named(name).list_panes(socket).panes
        except NoServer:
            return {}

    def current_pane(self, pane: Pane) -> Pane | None:
        """List the pane again, and return its current state. None if it or its server has gone.

        Only the pane's id is matched, which a new server may have given to another pane. Raises
        `TerminalError` if the server cannot be asked.
        """
        return self.panes_at(pane.terminal, pane.socket).get(pane.id)

    def capture(self, pane: Pane) -> Capture | None:
        """Capture the pane with its foreground program, for an action to check.

        Returns None if the pane has gone, or if its terminal cannot give its screen. Raises
        `TerminalError` if the server has gone or cannot be asked.
        """
        captures = self.for_pane(pane).capture(pane.socket, [pane.id], with_program=True)
        return captures.get(pane.id)


def is_inside_tmux() -> bool:
    """Return True if claude-tray itself runs inside tmux, judging by $TMUX."""
    return bool(os.environ.get(SERVER_VARIABLE))


def supported_terminals() -> Terminals:
    """Return a new set of all the supported terminals, with tmux as the default."""
    return Terminals(Tmux(), Zellij(), HerdrTui(), HerdrApp(), Kitty())
