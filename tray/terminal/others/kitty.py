"""This module implements `Terminal` for kitty, through its remote control socket.

kitty has OS windows, which hold tabs, which hold what kitty calls windows. Those are the panes.
"""

import base64
import contextlib
import glob
import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from tray.base import desktop_session, paths, processes
from tray.base.errors import Failed
from tray.base.text import one_line
from tray.base.waiting import poll
from tray.terminal import systemd
from tray.terminal.interface import NoAnswer, TerminalError
from tray.terminal.others import socket_terminal
from tray.terminal.others.socket_terminal import (
    MAX_ERROR_LENGTH,
    Connection,
    SocketTerminal,
    viewers_of,
)
from tray.terminal.panes import KITTY, Ability, Capture, Emulator, NewWindow, Pane, PaneList
from tray.terminal.windows import focus

_SOCKET_VARIABLE = "KITTY_LISTEN_ON"
_WINDOW_VARIABLE = "KITTY_WINDOW_ID"

_MESSAGE_START = b"\x1bP@kitty-cmd"
_MESSAGE_END = b"\x1b\\"
_CLIENT_VERSION = (0, 14, 2)  # old on purpose: kitty refuses a client that is newer than itself
# The cursor at the end of a screen's text. The groups are its row and column, counted from 1.
_CURSOR_POSITION = re.compile(r"\x1b\[\?25[hl]\x1b\[(\d+);(\d+)H")
# The last number in a socket's file name, where kitty puts its pid.
_PID_IN_SOCKET = re.compile(r"\d+(?=[^\d/]*$)")

_START_SECONDS = 30
_FOCUS_SECONDS = 0.5


class _RequestRefused(TerminalError):
    """kitty answered a request with an error."""


class Kitty(SocketTerminal):
    """kitty, with remote control turned on. Each kitty process is a server."""

    name = KITTY
    abilities = Ability.CAPTURE | Ability.KEY | Ability.OPEN | Ability.SHOW
    variables = (_SOCKET_VARIABLE, _WINDOW_VARIABLE)
    hidden_shell_variables = MappingProxyType(
        {_SOCKET_VARIABLE: "unix:/dev/null", _WINDOW_VARIABLE: "0"}
    )

    def list_panes(self, socket: str, seconds: float | None = None) -> PaneList:
        """List the panes with `ls`. Empty if kitty refuses, as when it wants a password."""
        with self._connect(socket, seconds) as connection:
            try:
                os_windows = json.loads(_request(connection, "ls"))
            except _RequestRefused:  # such a kitty is treated like an unsupported terminal
                return PaneList(connection.server, panes={}, printed_at={})
            server = connection.server
            panes = self._parse_panes(os_windows, socket, server)
            in_focus = _focused_pane_ids(os_windows)
        return PaneList(
            server=server,
            panes={pane.id: pane for pane in panes},
            printed_at={},
            viewers=viewers_of(panes, in_focus),
        )

    def _parse_panes(self, os_windows: Any, socket: str, server: str) -> list[Pane]:
        """Return the panes that have a process, from kitty's answer to `ls`.

        Tabs are numbered from 1, across all OS windows.
        """
        tabs = [tab for os_window in os_windows for tab in os_window["tabs"]]
        panes = []
        for tab_number, tab in enumerate(tabs, 1):
            for number, window in enumerate(tab["windows"]):
                if not window["pid"]:
                    continue
                pane = Pane(
                    socket=socket,
                    server=server,
                    id=str(int(window["id"])),
                    pid=int(window["pid"]),
                    session=KITTY,
                    window=tab_number,
                    number=number,
                    window_name=None,
                    terminal=KITTY,
                    abilities=self.abilities,
                )
                panes.append(pane)
        return panes

    def capture(
        self, socket: str, panes: Collection[str], *, with_program: bool = False
    ) -> dict[str, Capture]:
        """Return each pane's screen and cursor, by pane id. `with_program` is ignored.

        A pane that kitty refuses to read, such as one that has closed, is left out.
        """
        captures = {}
        with self._connect(socket) as connection:
            for pane_id in panes:
                with contextlib.suppress(_RequestRefused):
                    text = _request(
                        connection,
                        "get-text",
                        match=f"id:{pane_id}",
                        extent="screen",
                        ansi=True,
                        cursor=True,
                        wrap_markers=True,
                    )
                    captures[pane_id] = _parse_capture(text)
        return captures

    def open(self, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
        """Run `argv` in a new background tab, and return its pane's id, which is a kitty window id.

        Of `window`, only the socket is used.
        """
        with self._connect(window.socket) as connection:
            pane_id = _request(
                connection, "launch", type="tab", cwd=folder, keep_focus=True, args=argv
            )
            return str(pane_id)

    def show(self, pane: Pane, emulator: Emulator, *, here: bool) -> str:
        """Ask kitty to focus the pane, and then the window manager if that was not enough.

        Returns a phrase that says so, or raises `Failed`. `emulator` and `here` are ignored.
        """
        with self._connect(pane.socket) as connection:
            _request(connection, "focus-window", match=f"id:{pane.id}")

        def is_in_focus() -> bool:
            with self._connect(pane.socket) as connection:
                return pane.id in _focused_pane_ids(json.loads(_request(connection, "ls")))

        got_focus = poll(is_in_focus, _FOCUS_SECONDS)
        if got_focus or focus.raise_terminal_of(pane.pid, processes.tty(pane.pid)):
            return "shown in its tab"
        raise Failed(
            "its tab is in front now, but this desktop does not let claude-tray raise kitty"
        )

    def current_socket(self, recorded: str | None) -> str:
        """Return the recorded socket if a kitty listens there, or else another kitty's socket.

        That is the listening one whose name differs only in the pid, and has the highest. With no
        such kitty, return the name with a pid of 0, for a new one. Each is tried by connecting.
        """
        socket = super().current_socket(recorded)
        if self._is_listening(socket):
            return socket
        for sibling in _sibling_sockets(socket):
            if self._is_listening(sibling):
                return sibling
        return _PID_IN_SOCKET.sub("0", socket)

    def reason_to_wait(self, socket: str, listing: PaneList | None) -> str | None:
        """Return a reason only if no kitty runs and none can be started: no program or desktop."""
        can_be_started = paths.which(KITTY) and focus.has_a_desktop()
        return None if listing or can_be_started else "kitty is not open"

    def server_running(self, socket: str) -> contextlib.AbstractContextManager[None]:
        """Start a kitty at the socket unless one listens there, and return an empty context.

        The start happens on this call, not on entering the context. See `_start_server` for errors.
        """
        if not self._is_listening(socket):
            self._start_server(socket)
        return contextlib.nullcontext()

    def _start_server(self, socket: str) -> None:
        """Start a kitty at the socket, replacing a stale socket file, and wait until it listens.

        Raises `Refused` if kitty cannot be run, and `TerminalError` if it does not listen in 30 s.
        """
        if not socket.startswith("@"):  # an abstract socket has no file
            Path(socket).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if Path(socket).is_socket():
                os.unlink(socket)

        options = ["-o", "allow_remote_control=socket-only", "--listen-on", f"unix:{socket}"]
        command = [*systemd.scope_prefix(), paths.which(KITTY) or KITTY, *options]
        desktop_session.start_program(command, desktop_session.environment_for_terminal())
        if not poll(lambda: self._is_listening(socket), _START_SECONDS, pause=0.1):
            raise TerminalError("kitty was started, but its socket did not come up")

    def _socket_and_pane(self, variables: Mapping[str, str], server: str) -> tuple[str, str] | None:
        """Return the socket in $KITTY_LISTEN_ON and the pane's id. None without a Unix socket."""
        scheme, _, socket = variables.get(_SOCKET_VARIABLE, "").partition(":")
        if scheme != "unix" or not socket:
            return None
        return socket, variables.get(_WINDOW_VARIABLE, "")

    def _write(self, pane: Pane, data: bytes) -> None:
        """Send the bytes to the pane, and wait until kitty has handled them."""
        match = f"id:{pane.id}"
        payload = {"match": match, "data": "base64:" + base64.b64encode(data).decode()}
        with self._connect(pane.socket) as connection:
            connection.send(_encode_request("send-text", payload, no_response=True))
            # kitty answers this only once it has handled the request before it.
            _request(connection, "get-text", match=match)

    def _is_listening(self, socket: str) -> bool:
        """Connect, and return True if a process of this user listens there, even one that hangs."""
        try:
            with self._connect(socket):
                return True
        except NoAnswer:
            return True
        except TerminalError:
            return False

    def _connect(
        self, socket: str, seconds: float | None = None
    ) -> contextlib.AbstractContextManager[Connection]:
        return socket_terminal.connect(KITTY, socket, seconds or self.timeout_seconds)


def _request(connection: Connection, command: str, **payload: object) -> Any:
    """Send a command, and return the data in kitty's answer. Raises `_RequestRefused` on error."""
    connection.send(_encode_request(command, payload))
    answer = json.loads(connection.read_until(_MESSAGE_END).removeprefix(_MESSAGE_START))
    if not answer["ok"]:
        raise _RequestRefused(f"kitty says: {one_line(answer['error'], MAX_ERROR_LENGTH)}")
    return answer.get("data")


def _encode_request(
    command: str, payload: Mapping[str, object], *, no_response: bool = False
) -> bytes:
    message = {
        "cmd": command,
        "version": _CLIENT_VERSION,
        "no_response": no_response,
        "payload": payload,
    }
    return _MESSAGE_START + json.dumps(message).encode() + _MESSAGE_END


def _focused_pane_ids(os_windows: Any) -> set[str]:
    """Return the ids of the panes that have the focus, from kitty's answer to `ls`."""
    # The OS window, the tab and the pane are all checked. In some releases a pane's `is_focused`
    # says nothing about the tab and the OS window that hold it.
    pane_ids: set[str] = set()
    for os_window in os_windows:
        if not os_window["is_focused"]:
            continue
        for tab in os_window["tabs"]:
            if tab["is_focused"]:
                pane_ids.update(
                    str(window["id"]) for window in tab["windows"] if window["is_focused"]
                )
    return pane_ids


def _parse_capture(text: str) -> Capture:
    """Build a capture from kitty's answer to `get-text`. Raises ValueError if it has no cursor.

    Each row ends in a carriage return, and the cursor's position follows the last row.
    """
    screen, row, column, _ = _CURSOR_POSITION.split(text, maxsplit=1)
    capture = Capture.from_text(re.sub(r"\r\n?", "\n", screen))
    return capture._replace(cursor_x=int(column) - 1, cursor_y=int(row) - 1)


def _sibling_sockets(socket: str) -> list[str]:
    """Return the sockets whose names match this one apart from the pid, highest pid first.

    They may be stale, and may include this one. They are taken to belong to kitties with the same
    settings, and the highest pid to be the newest.
    """
    pid = _PID_IN_SOCKET.search(socket)
    if pid is None:
        return []
    prefix = socket[: pid.start()]
    suffix = socket[pid.end() :]

    candidates = glob.glob(f"{glob.escape(prefix)}[0-9]*")
    if socket.startswith("@"):  # abstract sockets are listed only by the kernel
        with contextlib.suppress(OSError), open("/proc/net/unix", errors="replace") as table:
            candidates = [line.split()[-1] for line in table]

    sibling_name = re.compile(rf"{re.escape(prefix)}(\d+){re.escape(suffix)}")
    pids_and_paths = set()
    for path in candidates:
        if match := sibling_name.fullmatch(path):
            pids_and_paths.add((int(match[1]), path))
    return [path for _, path in sorted(pids_and_paths, reverse=True)]
