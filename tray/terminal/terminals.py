"""All the terminals that are watched, as one."""

import os
from collections.abc import Collection
from typing import NamedTuple

from tray.base.errors import reason
from tray.base.processes import Process
from tray.base.waiting import Cancel, map_in_threads
from tray.terminal.interface import NoServer, Terminal, TerminalError
from tray.terminal.others.herdr_app import HerdrApp
from tray.terminal.others.herdr_tui import HerdrTui
from tray.terminal.others.kitty import Kitty
from tray.terminal.others.zellij import Zellij
from tray.terminal.panes import Address, Capture, Pane, ServerFault, ServerList, TerminalProgram
from tray.terminal.tmux import Tmux
from tray.terminal.tmux.client import SERVER_VARIABLE
from tray.terminal.ttys import terminal_program_of

_STALL_SECONDS = 90


class TerminalWait(NamedTuple):
    """Why a terminal cannot take a session back just now."""

    reason: str
    is_brief: bool = False  # the terminal is resuming that session by itself


class Terminals:
    """The first takes the sessions that have no terminal of their own."""

    def __init__(self, *terminals: Terminal, is_read_only: bool = False) -> None:
        self.is_read_only = is_read_only
        self.default = terminals[0]
        self._by_name = {terminal.name: terminal for terminal in terminals}

    def named(self, name: str) -> Terminal:
        if name not in self._by_name:
            raise TerminalError(f"this release does not know the terminal {name}")
        return self._by_name[name]

    def of(self, pane: Pane) -> Terminal:
        return self.named(pane.terminal)

    def with_long_timeouts(self, cancel: Cancel) -> "Terminals":
        """For starting sessions: one can stall in a busy login, and no step is safe to repeat."""
        return Terminals(
            *(one.with_long_timeouts(_STALL_SECONDS, cancel) for one in self._by_name.values())
        )

    def read_only(self) -> "Terminals":
        """For a dry run: these start no shell, and attach no client that would fire a hook."""
        terminals = (one.read_only() for one in self._by_name.values())
        return Terminals(*terminals, is_read_only=True)

    def locate(self, process: Process) -> tuple[Address | None, TerminalProgram | None]:
        """Of nested terminals, the one that owns it. That owner then goes by our name for it."""
        owner, first = terminal_program_of(process), None
        for terminal in self._by_name.values():
            if (address := terminal.locate(process)) and owner and address.server == owner.key:
                return address, owner._replace(name=address.terminal)
            first = first or address
        return first, owner

    def list_servers(self, known: Collection[Address]) -> ServerList:
        own = {name: [one for one in known if one.terminal == name] for name in self._by_name}
        running = [name for name in own if self.named(name).may_run(own[name])]

        def list_servers_of(name: str) -> ServerList:
            try:
                return self.named(name).list_servers(own[name])
            except Exception as error:  # one terminal must never hide the others
                cause = f"{name} could not be listed: {reason(error)}"
                sockets = sorted({one.socket for one in own[name]}) or [name]
                return ServerList({}, tuple(ServerFault(socket, cause) for socket in sockets))

        parts = map_in_threads(list_servers_of, running)
        return ServerList(
            {socket: one for part in parts for socket, one in part.listings.items()},
            tuple(trouble for part in parts for trouble in part.troubles),
        )

    def awaited(
        self, name: str, recorded: str, conversation: str, server_list: ServerList
    ) -> TerminalWait | None:
        """What has to pass before this conversation is brought back in that terminal."""
        if name == self.default.name or name not in self._by_name:
            return None
        socket = self.named(name).socket_for(recorded)
        listing = server_list.listings.get(socket)
        if listing and conversation in listing.resuming:
            return TerminalWait("its terminal is resuming it by itself", is_brief=True)
        why = server_list.trouble_with(socket, "") or self.named(name).awaited(socket, listing)
        return TerminalWait(why) if why else None

    def panes_at(self, name: str, socket: str) -> dict[str, Pane]:
        """None, where no server runs."""
        try:
            return self.named(name).list_panes(socket).panes
        except NoServer:
            return {}

    def current_pane(self, pane: Pane) -> Pane | None:
        """The pane as it is now."""
        return self.panes_at(pane.terminal, pane.socket).get(pane.id)

    def capture(self, pane: Pane) -> Capture | None:
        """With all that an action checks."""
        return self.of(pane).capture(pane.socket, [pane.id], with_program=True).get(pane.id)


def is_inside_a_pane() -> bool:
    """Whether this very program runs in one."""
    return bool(os.environ.get(SERVER_VARIABLE))


def supported() -> Terminals:
    return Terminals(Tmux(), Zellij(), HerdrTui(), HerdrApp(), Kitty())
