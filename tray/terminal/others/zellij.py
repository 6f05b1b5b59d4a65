"""This module implements `Terminal` for zellij, where each zellij session is a server.

From zellij 0.44 a pane can be read, sent a key and selected. In earlier releases claude-tray never
types, because a write goes to whichever pane has the focus.
"""

import contextlib
import glob
import json
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from tray.base import desktop_session, paths, processes, sockets
from tray.base.processes import Process
from tray.base.text import version_key
from tray.base.waiting import Cancel, poll
from tray.terminal import systemd, ttys
from tray.terminal.interface import NoServer, TerminalError
from tray.terminal.others import socket_terminal, zellij_layouts
from tray.terminal.others.socket_terminal import SocketTerminal, viewers_of
from tray.terminal.panes import (
    ZELLIJ,
    Ability,
    Address,
    Capture,
    Emulator,
    NewWindow,
    Pane,
    PaneList,
)
from tray.terminal.windows import opening
from tray.terminal.windows.opening import TMUX_PANE_VARIABLES

_INSIDE_VARIABLE = "ZELLIJ"
_SESSION_VARIABLE = "ZELLIJ_SESSION_NAME"
_PANE_VARIABLE = "ZELLIJ_PANE_ID"
# Marks the process of a new pane, since zellij does not report which pane it has opened.
_MARK_VARIABLE = "CLAUDE_TRAY_PANE"

_CALL_SECONDS = 15
_START_SECONDS = 5
_SELECT_SECONDS = 2  # for a client that has just started to attach
_FIRST_TAB_SECONDS = 3  # how long a client takes to start its server, and a server its first tab
_PANE_COMMANDS_VERSION = (0, 44)  # the first release whose commands can name a pane


class Zellij(SocketTerminal):
    """zellij, whose servers and panes are found in the process table, since it lists no pids."""

    name = ZELLIJ
    abilities = Ability.OPEN | Ability.SHOW
    variables = (_SESSION_VARIABLE, _PANE_VARIABLE)
    hidden_shell_variables = MappingProxyType({_INSIDE_VARIABLE: "0"})

    def __init__(self) -> None:
        super().__init__()
        self._server_keys: dict[str, str] = {}  # by socket, the server's process key
        self._pane_ids: dict[str, dict[str, str]] = {}  # by socket, and then by process key

    def list_panes(self, socket: str, seconds: float | None = None) -> PaneList:
        """List as panes the server's children that have a pane id and are session leaders.

        zellij itself is not asked, so `seconds` is ignored. Raises `NoServer` if none runs there.
        """
        server = self._server_at(socket)
        if server is None:
            raise NoServer("that zellij session is not running")

        session = f"{ZELLIJ}/{os.path.basename(socket)}"
        abilities = self.abilities
        if _can_name_panes(socket):
            abilities |= Ability.CAPTURE | Ability.KEY
        panes = {}
        for pane_id, process in self._processes_by_pane(socket, server).items():
            panes[pane_id] = Pane(
                socket=socket,
                server=server.key,
                id=pane_id,
                pid=process.pid,
                session=session,
                window=int(pane_id),
                number=0,
                window_name=None,
                terminal=ZELLIJ,
                abilities=abilities,
            )
        viewers = viewers_of(panes.values())
        # Each capture costs a process, so a scan must be able to tell which panes have printed.
        output_times = {pane.id: ttys.end_of_last_output(pane.pid) for pane in panes.values()}
        printed_at = {pane_id: at for pane_id, at in output_times.items() if at is not None}
        return PaneList(server=server.key, panes=panes, printed_at=printed_at, viewers=viewers)

    def _processes_by_pane(self, socket: str, server: Process) -> dict[str, Process]:
        """Return the first process of each of the server's panes, by pane id, and remember them.

        A process has no variables for a moment during an exec. It then keeps the id that it had.
        """
        known_ids = self._pane_ids.get(socket, {})
        by_pane = {}
        for process in processes.all_processes():
            if process.parent != server.pid or process.leader != process.pid:
                continue
            variables = processes.environ(process.pid, [_PANE_VARIABLE])
            pane_id = variables.get(_PANE_VARIABLE) or known_ids.get(process.key, "")
            if pane_id.isdecimal():
                by_pane[pane_id] = process
        self._pane_ids[socket] = {process.key: pane_id for pane_id, process in by_pane.items()}
        return by_pane

    def capture(
        self, socket: str, panes: Collection[str], *, with_program: bool = False
    ) -> dict[str, Capture]:
        """Return each pane's screen, with no cursor, by pane id; none before zellij 0.44.

        A pane that has gone gives no text, and is left out. `with_program` is ignored.
        """
        if not _can_name_panes(socket):
            return {}
        captures = {}
        for pane_id in panes:
            options = "--pane-id", pane_id, "--ansi"
            screen = self._act(socket, "dump-screen", *options, seconds=self.timeout_seconds)
            if screen:
                captures[pane_id] = Capture.from_text(screen.decode(errors="replace"))
        return captures

    def _write(self, pane: Pane, data: bytes) -> None:
        """Send the bytes to the pane. Raises `Refused` before zellij 0.44."""
        if not _can_name_panes(pane.socket):
            raise self._unable("be typed at")
        options = "--pane-id", pane.id, *map(str, data)
        self._act(pane.socket, "write", *options, seconds=self.timeout_seconds)

    def open(self, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
        """Run `argv` in a new tab, wait up to 15 s for its pane, and return that pane's id.

        Raises `TerminalError` if no pane appears. `zellij run` is not used: with no client
        attached, it can start a command without a pane.
        """
        mark = os.urandom(6).hex()
        name = window.name or paths.APP
        marked_argv = [f"{_MARK_VARIABLE}={mark}", *argv]
        layout = zellij_layouts.tab_layout(marked_argv, folder=folder, name=name)
        with tempfile.NamedTemporaryFile("w", suffix=".kdl", errors="replace") as layout_file:
            layout_file.write(layout)
            layout_file.flush()
            self._act(window.socket, "new-tab", "--layout", layout_file.name, f"--name={name}")

        pane_id = poll(lambda: self._pane_with_mark(window.socket, mark), _CALL_SECONDS)
        if pane_id is None:
            raise TerminalError("zellij opened no pane")
        return pane_id

    def _pane_with_mark(self, socket: str, mark: str) -> str | None:
        """Return the id of the pane whose process has this mark in its environment, or None."""
        for pane in self.list_panes(socket).panes.values():
            if processes.environ(pane.pid, [_MARK_VARIABLE]).get(_MARK_VARIABLE) == mark:
                return pane.id
        return None

    def show(self, pane: Pane, emulator: Emulator, *, here: bool) -> str:
        """Show the pane's zellij session, select the pane, and return a phrase that says how.

        zellij selects a pane only for a client that is attached. See `opening.show_multiplexer`.
        """
        session = os.path.basename(pane.socket)
        server = processes.by_key(pane.server)

        def is_attached(client: Process) -> bool:
            """Guess that a client is attached if it names the session, or started the server.

            A client that is less than 3 s older than the server is taken to have started it.
            zellij does not say which processes its clients are, only whether it has any.
            """
            started_the_server = False
            if server:
                head_start = processes.age(client) - processes.age(server)
                started_the_server = 0 <= head_start < _FIRST_TAB_SECONDS
            seems_attached = session in processes.argv(client.pid)[1:] or started_the_server
            return seems_attached and self._may_have_clients(pane.socket)

        attach_here = here and _INSIDE_VARIABLE not in os.environ
        result = opening.show_multiplexer(
            ZELLIJ,
            is_attached=is_attached,
            attach_argv=[*self._client_argv(pane.socket), "attach", "--", session],
            emulator=emulator,
            here=attach_here,
        )
        if attach_here:
            return result
        if poll(lambda: self._select(pane), _SELECT_SECONDS if _can_name_panes(pane.socket) else 0):
            return f"selected in zellij; {result}"
        return f"{result}; choose the pane yourself, since this zellij is too old to select it"

    def _may_have_clients(self, socket: str) -> bool:
        """Return False if the server says that no client is attached."""
        try:
            lines = self._act(socket, "list-clients").strip().splitlines()
        except TerminalError:  # a release before 0.40.1 has no such action
            return True
        return len(lines) > 1  # the first is the heading

    def _select(self, pane: Pane) -> bool:
        """Give the pane the focus, and return True if a client then has it there. Needs 0.44.1."""
        if not _can_name_panes(pane.socket):
            return False
        with contextlib.suppress(TerminalError):  # also if the pane has the focus already
            self._act(pane.socket, "focus-pane-id", pane.id)
        return f"terminal_{pane.id}".encode() in self._act(pane.socket, "list-clients").split()

    def current_socket(self, recorded: str | None) -> str:
        """Return the socket of a running zellij session with that name, or else the recorded one.

        The socket's folder is named after zellij's version, which may have changed.
        """
        # A socket's path is <ZELLIJ_SOCKET_DIR>/<version>/<session name>.
        path = Path(super().current_socket(recorded))
        of_any_version = path.parent.parent.glob(f"*/{glob.escape(path.name)}")
        for candidate in [path, *of_any_version]:
            if self._server_at(str(candidate)):
                return str(candidate)
        return str(path)

    def reason_to_wait(self, socket: str, listing: PaneList | None) -> str | None:
        """Return a reason only if no server runs, and zellij is not on PATH to start one."""
        return None if listing or paths.which(ZELLIJ) else "its zellij session is not open"

    def server_running(self, socket: str) -> contextlib.AbstractContextManager[None]:
        """Start the zellij session in the background unless it runs, and return an empty context.

        The start happens on this call, not on entering the context. Raises `TerminalError` if it
        fails, or if no server appears within 5 s.
        """
        if not self._server_at(socket):
            self._run(socket, "attach", "--create-background", "--", os.path.basename(socket))
            if not poll(lambda: self._server_at(self.current_socket(socket)), _START_SECONDS):
                raise TerminalError("zellij exits as soon as it has started")
        return contextlib.nullcontext()

    @contextlib.contextmanager
    def without_restored_panes(
        self, socket: str, is_outdated: Callable[[Sequence[str]], bool]
    ) -> Iterator[None]:
        """Have the outdated panes restored as shells, or close them on exit if it is too late.

        Closing them takes zellij 0.44. It comes last, since a session ends with its last pane.
        """
        if not self._server_at(socket):
            zellij_layouts.restore_as_shells(os.path.basename(socket), is_outdated)
        try:
            yield
        finally:
            with contextlib.suppress(TerminalError), socket_terminal.parsing_answer(ZELLIJ):
                self._close_waiting_panes(self.current_socket(socket), is_outdated)

    def _close_waiting_panes(
        self, socket: str, is_outdated: Callable[[Sequence[str]], bool]
    ) -> None:
        """Close each pane that waits to run an outdated command, unless no pane runs anything."""
        if not (_can_name_panes(socket) and self.list_panes(socket).panes):
            return
        for entry in json.loads(self._act(socket, "list-panes", "--all", "--json")):
            is_waiting = entry["is_held"] and not entry["is_plugin"]
            if not (is_waiting and is_outdated((entry["terminal_command"] or "").split())):
                continue
            pane_id = str(entry["id"])
            if pane_id not in self.list_panes(socket).panes:  # nobody has pressed Enter meanwhile
                self._act(socket, "close-pane", "--pane-id", pane_id)

    def commands_left_waiting(self, socket: str) -> list[list[str]]:
        """Return the commands that wait for Enter in a running zellij that is older than 0.44.

        Such a zellij lists the commands of all its panes alike, so those that run are taken out.
        """
        server = self._server_at(socket)
        if server is None or _can_name_panes(socket):
            return []
        self.wait_for_layout(socket, Cancel())
        layout = self._act(socket, "dump-layout").decode(errors="replace")
        running = [" ".join(processes.argv(pid)) for pid in processes.descendants(server.pid)]

        waiting = []
        with socket_terminal.parsing_answer(ZELLIJ):
            for command in zellij_layouts.commands_in(layout):
                # The start may differ, as when the program is a script.
                command_line = " ".join([os.path.basename(command[0]), *command[1:]])
                if not any(line.endswith(command_line) for line in running):
                    waiting.append(command)
        return waiting

    def wait_for_layout(self, socket: str, cancel: Cancel) -> None:
        """Wait until the server is 3 s old, by when it is assumed to have made its first tab.

        zellij loses a tab that is opened before that one. Returns at once if no server runs.
        """

        def has_settled() -> bool:
            server = self._server_at(self.current_socket(socket))
            return server is None or processes.age(server) > _FIRST_TAB_SECONDS

        poll(has_settled, 2 * _FIRST_TAB_SECONDS, pause=0.1, cancel=cancel)

    def _socket_and_pane(self, variables: Mapping[str, str], server: str) -> tuple[str, str] | None:
        """Return the server's current socket and the pane's id. None if `server` is not zellij's.

        The socket comes from the server's command line, since no variable holds it.
        """
        process = processes.by_key(server)
        socket = _original_socket(process) if process else None
        if not socket:
            return None
        return self._follow_rename(socket, server), variables.get(_PANE_VARIABLE, "")

    def _sockets_to_list(self, known: Collection[Address]) -> Iterable[str]:
        """Return the known sockets, with the new path for each zellij session that was renamed."""
        current = [
            address._replace(socket=self._follow_rename(address.socket, address.server))
            for address in known
        ]
        return super()._sockets_to_list(current)

    def _follow_rename(self, socket: str, server: str) -> str:
        """Return the server's current socket, which is renamed along with its zellij session.

        `server` is its process key. Returns `socket` if that exists, or if no other is found.
        """
        if os.path.exists(socket):
            return socket
        for path in Path(socket).parent.glob("*"):
            process = self._server_at(str(path))
            if process and process.key == server:
                return str(path)
        return socket

    def _server_at(self, socket: str) -> Process | None:
        """Find the process of the server at the socket, and cache it. None if there is none.

        This may sweep the process table, and as a last resort connects to the socket.
        """
        if not os.path.exists(socket):
            return None
        if server := processes.by_key(self._server_keys.get(socket, "")):
            return server

        # Take the oldest, since a new pane begins as a fork of the server, with its command line.
        candidates = (
            process for process in processes.all_processes() if _original_socket(process) == socket
        )
        server = max(candidates, key=processes.age, default=None)
        if server is None:
            # A renamed server's command line still holds its old socket, so ask who listens here.
            # This comes last, since a connection kills a server that has only just started.
            listener = sockets.listener_at(socket)
            if listener and listener.pid:
                server = processes.by_pid(listener.pid)
        self._server_keys[socket] = server.key if server else ""
        return server

    def _client_argv(self, socket: str) -> list[str]:
        """Return the start of a command line that runs zellij for this socket, outside any pane.

        It prefers the server's executable, since a client reaches only servers of its version.
        """
        argv = ["env"]
        for name in (_INSIDE_VARIABLE, _SESSION_VARIABLE, _PANE_VARIABLE, *TMUX_PANE_VARIABLES):
            argv += ["-u", name]

        server = self._server_at(socket)
        executable = processes.executable(server.pid) if server else ""
        if not os.path.exists(executable):
            executable = paths.which(ZELLIJ) or ZELLIJ
        return [*argv, f"ZELLIJ_SOCKET_DIR={Path(socket).parent.parent}", executable]

    def _act(self, socket: str, *arguments: str, seconds: float = _CALL_SECONDS) -> bytes:
        """Run `zellij action` on the session at this socket, and return its output. See `_run`."""
        session = f"--session={os.path.basename(socket)}"
        return self._run(socket, session, "action", *arguments, seconds=seconds)

    def _run(self, socket: str, *arguments: str, seconds: float = _CALL_SECONDS) -> bytes:
        """Run zellij, in a separate systemd scope if it may start a server, and return its output.

        Raises `NoAnswer` after `seconds`, and `TerminalError` if zellij fails.
        """
        scope = [] if self._server_at(socket) else systemd.scope_prefix()
        argv = [*scope, *self._client_argv(socket), *arguments]
        environment = desktop_session.environment_for_terminal()
        return socket_terminal.run_program(ZELLIJ, argv, seconds=seconds, environment=environment)


def _original_socket(process: Process) -> str | None:
    """Return the socket on a zellij server's command line, or None for any other process."""
    match processes.argv(process.pid):
        case [_, "--server", socket, *_]:
            return socket
    return None


def _can_name_panes(socket: str) -> bool:
    """Return True if the server at this socket is of zellij 0.44 or later.

    Earlier releases name the socket's folder for their version, and later ones for their protocol.
    """
    folder = Path(socket).parent.name
    return folder.startswith("contract_version") or version_key(folder) >= _PANE_COMMANDS_VERSION
