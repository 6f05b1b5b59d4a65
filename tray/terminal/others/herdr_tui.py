"""The Herdr TUI, through its JSON socket."""

import contextlib
import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from tray.base import paths, processes
from tray.base.processes import Process
from tray.base.text import plain
from tray.terminal import ttys
from tray.terminal.interface import TerminalError
from tray.terminal.others import socket_terminal
from tray.terminal.others.socket_terminal import SocketTerminal, viewers_of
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

_SOCKET, _PANE, _INSIDE = "HERDR_SOCKET_PATH", "HERDR_PANE_ID", "HERDR_ENV"
_NEWEST_PROTOCOL = 20
_RESUMING_SECONDS = 120  # for a shell to start, and run the command that Herdr has typed ahead
_PREFIX = f"{HERDR}/"


class _NoSuchPane(TerminalError):
    pass


class HerdrTui(SocketTerminal):
    name = HERDR
    abilities = Ability.CAPTURE | Ability.KEY | Ability.OPEN | Ability.SHOW
    variables = (_SOCKET, _PANE)
    out_of_sight = MappingProxyType({_SOCKET: "/dev/null", _INSIDE: "1"})

    def __init__(self) -> None:
        super().__init__()
        self._pids: dict[str, dict[str, int]] = {}  # by socket, and by Herdr's id of a pty
        self._scrolled: dict[str, set[str]] = {}

    def list_panes(self, socket: str, seconds: float | None = None) -> PaneList:
        with socket_terminal.connected("Herdr", socket, seconds or self.seconds) as link:
            server, protocol = link.server, _ask(link, "ping")["protocol"]
            if protocol > _NEWEST_PROTOCOL:
                raise TerminalError(
                    f"Herdr speaks protocol {protocol}, which is newer than claude-tray knows"
                )
            listed = self._call(socket, "pane.list")["panes"]
            spaces = self._call(socket, "workspace.list")["workspaces"]
            labels = {space["workspace_id"]: str(space["label"]) for space in spaces}
            pids = self._pids[socket] = self._pids_of(socket, listed)
            panes = [
                Pane(
                    *(socket, server, str(one["pane_id"]), pids[one["terminal_id"]]),
                    *(_PREFIX + labels.get(one["workspace_id"], ""), *_seat(one, listed), None),
                    in_mode=bool((one.get("scroll") or {}).get("offset_from_bottom")),
                    terminal=HERDR,
                    abilities=self.abilities,
                    # A workspace's id can be given again after a restart.
                    identity=f"{one['pane_id']} {one.get('cwd')}",
                )
                for one in listed
                if one["terminal_id"] in pids
            ]
            resuming = frozenset(
                str(one["agent_session"]["value"])
                for one in listed
                if one.get("agent_session") and _may_yet_resume(pids.get(one["terminal_id"]))
            )
        self._scrolled[socket] = {pane.id for pane in panes if pane.in_mode}
        return PaneList(server, {pane.id: pane for pane in panes}, {}, viewers_of(panes), resuming)

    def capture(
        self, socket: str, panes: Collection[str], *, with_program: bool = False
    ) -> dict[str, Capture]:
        """A pane that is scrolled back is left out, since it would give its history."""
        found = {}
        for pane in set(panes) - self._scrolled.get(socket, set()):
            with contextlib.suppress(_NoSuchPane), self._connected(socket) as link:
                read = _ask(link, "pane.read", pane_id=pane, source="visible", format="ansi")
                found[pane] = Capture.of_text(read["read"]["text"])
        return found

    def open(self, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
        label, socket = window.session.removeprefix(_PREFIX), window.socket
        with socket_terminal.reading("Herdr"):
            spaces = self._call(socket, "workspace.list")["workspaces"]
            space = next((space for space in spaces if space["label"] == label), None)
            if space is None:
                made = self._call(socket, "workspace.create", cwd=folder, label=label, focus=False)
                space = made["workspace"]
            tab = {"workspace_id": space["workspace_id"], "tab_label": window.name, "focus": False}
            root = {"type": "pane", "cwd": folder, "command": argv}
            layout = self._call(socket, "layout.apply", root=root, **tab)["layout"]
            return str(layout["root"]["pane_id"])

    def show(self, pane: Pane, emulator: Emulator, *, here: bool) -> str:
        self._call(pane.socket, "pane.focus", pane_id=pane.id)
        if here and os.environ.get(_SOCKET) == pane.socket:
            return "shown"

        def is_on_it(client: Process) -> bool:
            return _socket_of(client) == pane.socket

        joining = ["env", "-u", _INSIDE, f"{_SOCKET}={pane.socket}", paths.which(HERDR) or HERDR]
        is_free = here and _INSIDE not in os.environ
        how = opening.bring_forward(HERDR, is_on_it, joining, emulator, here=is_free)
        return how if is_free else f"selected in Herdr; {how}"

    def awaited(self, socket: str, listing: PaneList | None) -> str | None:
        return None if listing else "Herdr is not open"

    def _socket_and_pane(self, given: Mapping[str, str], owner: str) -> tuple[str, str] | None:
        return (given[_SOCKET], given.get(_PANE, "")) if given.get(_SOCKET) else None

    def _sockets(self, known: Collection[Address]) -> Iterable[str]:
        usual = os.path.join(_folder(os.environ), "herdr.sock")
        return [*super()._sockets(known), *filter(os.path.exists, [usual])]

    def _write(self, pane: Pane, data: bytes) -> None:
        self._call(pane.socket, "pane.send_text", pane_id=pane.id, text=data.decode())

    def _pids_of(self, socket: str, listed: Any) -> dict[str, int]:
        """A pane whose agent Herdr is about to resume has no process yet."""
        known, pids = self._pids.get(socket, {}), {}
        for pane in listed:
            pid = known.get(pane["terminal_id"])
            if not (pid and processes.by_pid(pid)):
                pid = None
                with contextlib.suppress(_NoSuchPane):
                    answer = self._call(socket, "pane.process_info", pane_id=pane["pane_id"])
                    pid = answer["process_info"].get("shell_pid")
            if pid:
                pids[pane["terminal_id"]] = int(pid)
        return pids

    def _call(self, socket: str, method: str, **params: object) -> Any:
        with self._connected(socket) as link:
            return _ask(link, method, **params)

    def _connected(
        self, socket: str
    ) -> contextlib.AbstractContextManager[socket_terminal.Connection]:
        return socket_terminal.connected("Herdr", socket, self.seconds)


def _ask(link: socket_terminal.Connection, method: str, **params: object) -> Any:
    """It takes one request for each connection."""
    link.send(json.dumps({"id": paths.APP, "method": method, "params": params}).encode() + b"\n")
    answer = json.loads(link.read_until(b"\n"))
    if error := answer.get("error"):
        kind = _NoSuchPane if error["code"] == "pane_not_found" else TerminalError
        raise kind(f"Herdr says: {plain(error['message'], 200)}")
    return answer["result"]


def _seat(pane: Any, listed: Any) -> tuple[int, int]:
    """Its tab's place in its workspace, and its own in that tab."""
    beside = [one for one in listed if one["workspace_id"] == pane["workspace_id"]]
    tabs = list(dict.fromkeys(one["tab_id"] for one in beside))
    in_tab = [one for one in beside if one["tab_id"] == pane["tab_id"]]
    return tabs.index(pane["tab_id"]) + 1, in_tab.index(pane)


def _may_yet_resume(pid: int | None) -> bool:
    """It names the conversation also where it has tried and failed, or is set not to try."""
    shell = processes.by_pid(pid) if pid else None
    if shell is None:
        return True
    return processes.age(shell) < _RESUMING_SECONDS and not ttys.shell_at_its_prompt(shell.pid)


def _folder(environment: Mapping[str, str]) -> str:
    return os.path.join(
        environment.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), HERDR
    )


def _socket_of(client: Process) -> str | None:
    """None for any other command of Herdr's."""
    given = processes.environ(client.pid, (_SOCKET, "HERDR_SESSION", "XDG_CONFIG_HOME"))
    match " ".join(processes.argv(client.pid)[1:]).replace("=", " ").split():
        case [] if _SOCKET in given:
            return given[_SOCKET]
        case []:
            session = given.get("HERDR_SESSION", "default")
        case ["--session", session] | ["session", "attach", session]:
            pass
        case _:
            return None
    within = () if session == "default" else ("sessions", session)
    return os.path.join(_folder(given), *within, "herdr.sock")
