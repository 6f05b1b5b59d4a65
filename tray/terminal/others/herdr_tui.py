"""This module implements `Terminal` for the Herdr TUI, through its JSON socket.

The TUI is a different program from the Herdr app. It has workspaces, which hold tabs, which hold
panes. After a restart, it may resume a pane's conversation by itself.
"""

import contextlib
import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from tray.base import paths, processes
from tray.base.processes import Process
from tray.base.text import one_line
from tray.terminal import ttys
from tray.terminal.interface import TerminalError
from tray.terminal.others import socket_terminal
from tray.terminal.others.socket_terminal import (
    MAX_ERROR_LENGTH,
    Connection,
    SocketTerminal,
    viewers_of,
)
from tray.terminal.panes import (
    HERDR,
    Ability,
    Address,
    Capture,
    Emulator,
    NewWindow,
    Pane,
    PaneList,
)
from tray.terminal.windows import opening

_SOCKET_VARIABLE = "HERDR_SOCKET_PATH"
_PANE_VARIABLE = "HERDR_PANE_ID"
_INSIDE_VARIABLE = "HERDR_ENV"

_DISPLAY_NAME = "Herdr"
_SESSION_PREFIX = f"{HERDR}/"  # goes before a workspace's label in `Pane.session`
_RESUMING_SECONDS = 120  # for a shell to start, and run the command that Herdr has typed ahead


class _NoSuchPane(TerminalError):
    """Herdr reports that a pane does not exist."""


class HerdrTui(SocketTerminal):
    """The Herdr TUI, a multiplexer that runs inside another terminal."""

    name = HERDR
    abilities = Ability.CAPTURE | Ability.KEY | Ability.OPEN | Ability.SHOW
    variables = (_SOCKET_VARIABLE, _PANE_VARIABLE)
    hidden_shell_variables = MappingProxyType(
        {_SOCKET_VARIABLE: "/dev/null", _INSIDE_VARIABLE: "1"}
    )

    def __init__(self) -> None:
        super().__init__()
        # Both are by socket, and hold what the last listing found.
        self._shell_pids: dict[str, dict[str, int]] = {}  # then by Herdr's `terminal_id` of a pty
        self._scrolled_pane_ids: dict[str, set[str]] = {}

    def list_panes(self, socket: str, seconds: float | None = None) -> PaneList:
        """List the panes that have a process, and remember their pids and which are scrolled back.

        This takes several requests, and `seconds` is the timeout of the first one only.
        """
        with self._connect(socket, seconds) as connection:
            server = connection.server
            entries = _request(connection, "pane.list")["panes"]
            workspaces = self._call(socket, "workspace.list")["workspaces"]
            labels = {space["workspace_id"]: str(space["label"]) for space in workspaces}
            pids = self._find_shell_pids(socket, entries)
            self._shell_pids[socket] = pids

            panes = []
            for entry in entries:
                if entry["terminal_id"] not in pids:
                    continue
                tab_number, pane_number = _tab_and_pane_number(entry, entries)
                scroll = entry.get("scroll") or {}
                pane = Pane(
                    socket=socket,
                    server=server,
                    id=str(entry["pane_id"]),
                    pid=pids[entry["terminal_id"]],
                    session=_SESSION_PREFIX + labels.get(entry["workspace_id"], ""),
                    window=tab_number,
                    number=pane_number,
                    window_name=None,
                    in_mode=bool(scroll.get("offset_from_bottom")),
                    terminal=HERDR,
                    abilities=self.abilities,
                    # A pane's id is built from its workspace's id, which can be reused after a
                    # restart. So the folder is added to tell such panes apart.
                    identity=f"{entry['pane_id']} {entry.get('cwd')}",
                )
                panes.append(pane)
            resuming = _conversations_being_resumed(entries, pids)

        self._scrolled_pane_ids[socket] = {pane.id for pane in panes if pane.in_mode}
        return PaneList(
            server=server,
            panes={pane.id: pane for pane in panes},
            printed_at={},
            viewers=viewers_of(panes),
            resuming=resuming,
        )

    def capture(
        self, socket: str, panes: Collection[str], *, with_program: bool = False
    ) -> dict[str, Capture]:
        """Return each pane's screen, with no cursor, by pane id. `with_program` is ignored.

        A pane is left out if it has gone, or if it was scrolled back at the last listing, since
        Herdr would then give its history.
        """
        captures = {}
        for pane_id in set(panes) - self._scrolled_pane_ids.get(socket, set()):
            with contextlib.suppress(_NoSuchPane), self._connect(socket) as connection:
                result = _request(
                    connection, "pane.read", pane_id=pane_id, source="visible", format="ansi"
                )
                captures[pane_id] = Capture.from_text(result["read"]["text"])
        return captures

    def open(self, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
        """Run `argv` in a new background tab, and return the id of its pane.

        The tab is in the workspace that `window.session` names, which is created if need be.
        """
        label = window.session.removeprefix(_SESSION_PREFIX)
        with socket_terminal.parsing_answer(_DISPLAY_NAME):
            result = self._call(
                window.socket,
                "layout.apply",
                root={"type": "pane", "cwd": folder, "command": argv},
                tab_label=window.name,
                focus=False,
                **self._place_for_a_tab(window.socket, label, folder),
            )
            return str(result["layout"]["root"]["pane_id"])

    def _place_for_a_tab(self, socket: str, label: str, folder: str) -> dict[str, str]:
        """Return the parameter that puts a tab in the first workspace with this label.

        If there is none, one is created in the folder, and the tab replaces the one it begins with.
        """
        for workspace in self._call(socket, "workspace.list")["workspaces"]:
            if workspace["label"] == label:
                return {"workspace_id": workspace["workspace_id"]}
        created = self._call(socket, "workspace.create", cwd=folder, label=label, focus=False)
        return {"tab_id": created["tab"]["tab_id"]}

    def show(self, pane: Pane, emulator: Emulator, *, here: bool) -> str:
        """Select the pane, bring a Herdr client to the front, and return a phrase that says how.

        With `here`, a caller inside that Herdr needs only the first step. For the second, see
        `opening.show_multiplexer`.
        """
        self._call(pane.socket, "pane.focus", pane_id=pane.id)
        if here and os.environ.get(_SOCKET_VARIABLE) == pane.socket:
            return "shown"

        def is_attached(client: Process) -> bool:
            return _socket_of_client(client) == pane.socket

        program = paths.which(HERDR) or HERDR
        attach_argv = ["env", "-u", _INSIDE_VARIABLE, f"{_SOCKET_VARIABLE}={pane.socket}", program]
        attach_here = here and _INSIDE_VARIABLE not in os.environ
        result = opening.show_multiplexer(
            HERDR,
            is_attached=is_attached,
            attach_argv=attach_argv,
            emulator=emulator,
            here=attach_here,
        )
        return result if attach_here else f"selected in Herdr; {result}"

    def reason_to_wait(self, socket: str, listing: PaneList | None) -> str | None:
        """Return a reason whenever no server runs, since claude-tray never starts Herdr."""
        return None if listing else "Herdr is not open"

    def _socket_and_pane(self, variables: Mapping[str, str], server: str) -> tuple[str, str] | None:
        """Return the socket and the pane's id in Herdr's variables. None if they name no socket."""
        socket = variables.get(_SOCKET_VARIABLE)
        if not socket:
            return None
        return socket, variables.get(_PANE_VARIABLE, "")

    def _sockets_to_list(self, known: Collection[Address]) -> Iterable[str]:
        """Return the known sockets, and the default one if it exists."""
        to_list = list(super()._sockets_to_list(known))
        default = _session_socket("default", os.environ)
        if os.path.exists(default):
            to_list.append(default)
        return to_list

    def _write(self, pane: Pane, data: bytes) -> None:
        """Send the bytes to the pane as text. They must be valid UTF-8."""
        self._call(pane.socket, "pane.send_text", pane_id=pane.id, text=data.decode())

    def _find_shell_pids(self, socket: str, entries: Any) -> dict[str, int]:
        """Ask for the shell's pid for each entry of `pane.list`, and return them by `terminal_id`.

        A pid from the last listing is reused while its process runs. A pane with no process is
        left out, such as one whose agent Herdr is about to resume.
        """
        previous_pids = self._shell_pids.get(socket, {})
        pids = {}
        for entry in entries:
            pid = previous_pids.get(entry["terminal_id"])
            if not (pid and processes.by_pid(pid)):
                try:
                    result = self._call(socket, "pane.process_info", pane_id=entry["pane_id"])
                except _NoSuchPane:
                    continue
                pid = result["process_info"].get("shell_pid")
            if pid:
                pids[entry["terminal_id"]] = int(pid)
        return pids

    def _call(self, socket: str, method: str, **params: object) -> Any:
        """Send one request on a new connection, and return its result."""
        with self._connect(socket) as connection:
            return _request(connection, method, **params)

    def _connect(
        self, socket: str, seconds: float | None = None
    ) -> contextlib.AbstractContextManager[Connection]:
        return socket_terminal.connect(_DISPLAY_NAME, socket, seconds or self.timeout_seconds)


def _request(connection: Connection, method: str, **params: object) -> Any:
    """Send a request, and return its result or raise its error as a `TerminalError`.

    Herdr takes only one request on each connection.
    """
    request = {"id": paths.APP, "method": method, "params": params}
    connection.send(json.dumps(request).encode() + b"\n")
    answer = json.loads(connection.read_until(b"\n"))
    if error := answer.get("error"):
        error_class = _NoSuchPane if error["code"] == "pane_not_found" else TerminalError
        raise error_class(f"Herdr says: {one_line(error['message'], MAX_ERROR_LENGTH)}")
    return answer["result"]


def _tab_and_pane_number(entry: Any, entries: Any) -> tuple[int, int]:
    """Return the tab's number in its workspace, from 1, and the pane's in that tab, from 0.

    `entries` is Herdr's answer to `pane.list`, and `entry` is the pane's item in it.
    """
    in_workspace = [other for other in entries if other["workspace_id"] == entry["workspace_id"]]
    tab_ids = list(dict.fromkeys(other["tab_id"] for other in in_workspace))
    in_tab = [other for other in in_workspace if other["tab_id"] == entry["tab_id"]]
    return tab_ids.index(entry["tab_id"]) + 1, in_tab.index(entry)


def _conversations_being_resumed(entries: Any, shell_pids: Mapping[str, int]) -> frozenset[str]:
    """Return the ids of the conversations that Herdr may still be resuming in these panes."""
    return frozenset(
        str(entry["agent_session"]["value"])
        for entry in entries
        if entry.get("agent_session")
        and not entry.get("restore_error")  # such a pane stays without a process
        and _may_yet_resume(shell_pids.get(entry["terminal_id"]))
    )


def _may_yet_resume(shell_pid: int | None) -> bool:
    """Return True if the pane has no shell, or one under 2 minutes old that is not at its prompt.

    Herdr names a pane's conversation even if it has failed to resume it, or is set not to try.
    So whether a resume may still come is guessed from the shell.
    """
    shell = processes.by_pid(shell_pid) if shell_pid else None
    if shell is None:
        return True
    return processes.age(shell) < _RESUMING_SECONDS and not ttys.shell_at_its_prompt(shell.pid)


def _socket_of_client(client: Process) -> str | None:
    """Work out a `herdr` client's socket from its arguments and its environment.

    Returns None unless it has no arguments, `--session NAME` or `session attach NAME`.
    """
    variables = processes.environ(
        client.pid, (_SOCKET_VARIABLE, "HERDR_SESSION", "XDG_CONFIG_HOME")
    )
    # Split `--session=name` into two words, like `--session name`.
    arguments = " ".join(processes.argv(client.pid)[1:]).replace("=", " ").split()
    match arguments:
        case [] if _SOCKET_VARIABLE in variables:
            return variables[_SOCKET_VARIABLE]
        case []:
            return _session_socket(variables.get("HERDR_SESSION", "default"), variables)
        case ["--session", session] | ["session", "attach", session]:
            return _session_socket(session, variables)
        case _:
            return None


def _session_socket(session: str, environment: Mapping[str, str]) -> str:
    """Return the socket of the named Herdr session, for a process with this environment."""
    config = environment.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    if session == "default":
        return os.path.join(config, HERDR, "herdr.sock")
    return os.path.join(config, HERDR, "sessions", session, "herdr.sock")
