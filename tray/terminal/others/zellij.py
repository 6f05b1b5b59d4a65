"""zellij. It is never typed at: a write goes to whichever pane has the focus."""

import contextlib
import glob
import os
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from tray.base import desktop_session, paths, processes, sockets
from tray.base.processes import Process
from tray.base.waiting import Cancel, poll
from tray.terminal import systemd
from tray.terminal.interface import NoServer, TerminalError
from tray.terminal.others import socket_terminal
from tray.terminal.others.socket_terminal import SocketTerminal, viewers_of
from tray.terminal.panes import ZELLIJ, Ability, Address, Emulator, NewWindow, Pane, PaneList
from tray.terminal.windows import opening
from tray.terminal.windows.opening import OF_OUR_OWN_PANE

_INSIDE, _SESSION, _PANE = "ZELLIJ", "ZELLIJ_SESSION_NAME", "ZELLIJ_PANE_ID"
_MARK = "CLAUDE_TRAY_PANE"  # it does not say which pane it has opened
_CALL_SECONDS, _TOGETHER_SECONDS = 15, 3
_TAB = """layout {{
    pane size=1 borderless=true {{ plugin location="zellij:tab-bar"; }}
    pane command="env" cwd={folder} name={name} close_on_exit=true focus=true {{ args {words}; }}
    pane size=1 borderless=true {{ plugin location="zellij:status-bar"; }}
}}
"""


class Zellij(SocketTerminal):
    """It cannot list its panes, so they are found as the children of its server."""

    name = ZELLIJ
    abilities = Ability.OPEN | Ability.SHOW
    variables = (_SESSION, _PANE)
    out_of_sight = MappingProxyType({_INSIDE: "0"})

    def __init__(self) -> None:
        super().__init__()
        self._servers: dict[str, str] = {}  # by socket, the key of its process

    def list_panes(self, socket: str, seconds: float | None = None) -> PaneList:
        if (server := self._server_at(socket)) is None:
            raise NoServer("that zellij session is not running")
        session, panes = f"{ZELLIJ}/{os.path.basename(socket)}", {}
        for child in (one for one in processes.everyone() if one.parent == server.pid):
            number = processes.environ(child.pid, [_PANE]).get(_PANE, "")
            if number.isdecimal() and child.leader == child.pid:
                where = socket, server.key, number, child.pid, session, int(number), 0, None
                panes[number] = Pane(*where, terminal=ZELLIJ, abilities=self.abilities)
        return PaneList(server.key, panes, {}, viewers_of(panes.values()))

    def open(self, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
        """A tab, since with no client `run` can start its command and give it no pane."""
        mark, name = os.urandom(6).hex(), window.name or paths.APP
        words = " ".join(map(_quoted, [f"{_MARK}={mark}", *argv]))
        with tempfile.NamedTemporaryFile("w", suffix=".kdl", errors="replace") as layout:
            layout.write(_TAB.format(folder=_quoted(folder), name=_quoted(name), words=words))
            layout.flush()
            session = f"--session={os.path.basename(window.socket)}"
            options = "--layout", layout.name, f"--name={name}"
            self._run(window.socket, session, "action", "new-tab", *options)

        def marked() -> str | None:
            panes = self.list_panes(window.socket).panes.values()
            ours = (p.id for p in panes if processes.environ(p.pid, [_MARK]).get(_MARK) == mark)
            return next(ours, None)

        if (pane := poll(marked, _CALL_SECONDS)) is None:
            raise TerminalError("zellij opened no pane")
        return pane

    def show(self, pane: Pane, emulator: Emulator, *, here: bool) -> str:
        session, server = os.path.basename(pane.socket), processes.by_key(pane.server)

        def is_on_it(client: Process) -> bool:
            """By its name, or as the client that started it."""
            gap = processes.age(client) - processes.age(server) if server else -1
            return session in processes.argv(client.pid)[1:] or 0 <= gap < _TOGETHER_SECONDS

        joining = [*self._command(pane.socket), "attach", "--", session]
        is_free = here and _INSIDE not in os.environ
        how = opening.bring_forward(ZELLIJ, is_on_it, joining, emulator, here=is_free)
        return how if is_free else f"{how}; zellij lets no pane be selected from outside"

    def socket_for(self, recorded: str | None) -> str:
        """Its folder is named for its version, which may have changed."""
        own = Path(super().socket_for(recorded))
        others = own.parent.parent.glob(f"*/{glob.escape(own.name)}")
        return next(filter(self._server_at, map(str, [own, *others])), str(own))

    def awaited(self, socket: str, listing: PaneList | None) -> str | None:
        return None if listing or paths.which(ZELLIJ) else "its zellij session is not open"

    def server_running(self, socket: str) -> contextlib.AbstractContextManager[None]:
        if not self._server_at(socket):
            self._run(socket, "attach", "--create-background", "--", os.path.basename(socket))
            if not poll(lambda: self._server_at(self.socket_for(socket)), 5):
                raise TerminalError("zellij exits as soon as it has started")
        return contextlib.nullcontext()

    def await_layout(self, socket: str, cancel: Cancel) -> None:
        """A new server loses a tab that is asked for before it has made its own."""

        def has_settled() -> bool:
            server = self._server_at(self.socket_for(socket))
            return server is None or processes.age(server) > _TOGETHER_SECONDS

        poll(has_settled, 2 * _TOGETHER_SECONDS, 0.1, cancel)

    def _socket_and_pane(self, given: Mapping[str, str], owner: str) -> tuple[str, str] | None:
        server = processes.by_key(owner)
        socket = _first_socket_of(server) if server else None
        return (self._renamed(socket, owner), given.get(_PANE, "")) if socket else None

    def _sockets(self, known: Collection[Address]) -> Iterable[str]:
        return super()._sockets(
            [a._replace(socket=self._renamed(a.socket, a.server)) for a in known]
        )

    def _renamed(self, socket: str, server: str) -> str:
        """Its socket has the session's name, and follows it."""
        beside = [] if os.path.exists(socket) else map(str, Path(socket).parent.glob("*"))
        return next(
            (one for one in beside if (at := self._server_at(one)) and at.key == server), socket
        )

    def _server_at(self, socket: str) -> Process | None:
        """Only a renamed one is connected to: a new one does not survive that."""
        if not os.path.exists(socket):
            return None
        if server := processes.by_key(self._servers.get(socket, "")):
            return server
        named = (one for one in processes.everyone() if _first_socket_of(one) == socket)
        server = max(named, key=processes.age, default=None)  # a pane begins as a copy of it
        if server is None and (listener := sockets.listener_at(socket)) and listener.pid:
            server = processes.by_pid(listener.pid)
        self._servers[socket] = server.key if server else ""
        return server

    def _command(self, socket: str) -> list[str]:
        """A client reaches only the sessions of its own version."""
        server = self._server_at(socket)
        own = processes.executable(server.pid) if server else ""
        unset = (_INSIDE, _SESSION, _PANE, *OF_OUR_OWN_PANE)
        return [
            *("env", *(word for name in unset for word in ("-u", name))),
            f"ZELLIJ_SOCKET_DIR={Path(socket).parent.parent}",
            own if os.path.exists(own) else paths.which(ZELLIJ) or ZELLIJ,
        ]

    def _run(self, socket: str, *arguments: str) -> None:
        scope = [] if self._server_at(socket) else systemd.own_scope()
        argv = [*scope, *self._command(socket), *arguments]
        socket_terminal.output_of(
            ZELLIJ, argv, _CALL_SECONDS, environment=desktop_session.environment_for_terminal()
        )


def _first_socket_of(process: Process) -> str | None:
    match processes.argv(process.pid):
        case [_, "--server", socket, *_]:
            return socket
    return None


def _quoted(text: str) -> str:
    """As a string of KDL."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
