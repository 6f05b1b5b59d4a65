"""kitty, through the socket of its remote control."""

import base64
import contextlib
import glob
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from tray.base import desktop_session, paths, processes
from tray.base.errors import Failed
from tray.base.text import plain
from tray.base.waiting import poll
from tray.terminal import systemd
from tray.terminal.interface import NoAnswer, TerminalError
from tray.terminal.others import socket_terminal
from tray.terminal.others.socket_terminal import SocketTerminal, viewers_of
from tray.terminal.panes import KITTY, Ability, Capture, Emulator, NewWindow, Pane, PaneList
from tray.terminal.windows import focus

_SOCKET, _WINDOW = "KITTY_LISTEN_ON", "KITTY_WINDOW_ID"
_BEGIN, _END = b"\x1bP@kitty-cmd", b"\x1b\\"
_VERSION = (0, 14, 2)  # it refuses a client that is newer than itself
_CURSOR = re.compile(r"\x1b\[\?25[hl]\x1b\[(\d+);(\d+)H")
_ITS_PID = re.compile(r"\d+(?=[^\d/]*$)")  # which it puts in the name of its socket
_START_SECONDS = 30


class _Denied(TerminalError):
    pass


class Kitty(SocketTerminal):
    name = KITTY
    abilities = Ability.CAPTURE | Ability.KEY | Ability.OPEN | Ability.SHOW
    variables = (_SOCKET, _WINDOW)
    out_of_sight = MappingProxyType({_SOCKET: "unix:/dev/null", _WINDOW: "0"})

    def list_panes(self, socket: str, seconds: float | None = None) -> PaneList:
        with self._connected(socket, seconds) as link:
            try:
                tops = json.loads(_ask(link, "ls"))
            except _Denied:  # it wants a password, so it is a terminal like any other
                return PaneList(link.server, {}, {})
            tabs = [tab for top in tops for tab in top["tabs"]]
            server = link.server
            panes = [
                Pane(
                    *(socket, server, str(int(window["id"])), int(window["pid"])),
                    *(KITTY, tab_number, number, None),
                    terminal=KITTY,
                    abilities=self.abilities,
                )
                for tab_number, tab in enumerate(tabs, 1)
                for number, window in enumerate(tab["windows"])
                if window["pid"]
            ]
            in_focus = _in_focus(tops)
        return PaneList(server, {pane.id: pane for pane in panes}, {}, viewers_of(panes, in_focus))

    def capture(
        self, socket: str, panes: Collection[str], *, with_program: bool = False
    ) -> dict[str, Capture]:
        whole = dict.fromkeys(("ansi", "cursor", "wrap_markers"), True)
        found = {}
        with self._connected(socket) as link:
            for pane in panes:
                with contextlib.suppress(_Denied):
                    text = _ask(link, "get-text", match=f"id:{pane}", extent="screen", **whole)
                    found[pane] = _capture_of(text)
        return found

    def open(self, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
        with self._connected(window.socket) as link:
            return str(_ask(link, "launch", type="tab", cwd=folder, keep_focus=True, args=argv))

    def show(self, pane: Pane, emulator: Emulator, *, here: bool) -> str:
        with self._connected(pane.socket) as link:
            _ask(link, "focus-window", match=f"id:{pane.id}")

        def is_in_focus() -> bool:
            with self._connected(pane.socket) as link:
                return pane.id in _in_focus(json.loads(_ask(link, "ls")))

        if poll(is_in_focus, 0.5) or focus.raise_terminal_of(pane.pid, processes.tty(pane.pid)):
            return "shown in its tab"
        raise Failed("its tab is in front now, but this desktop does not let kitty be raised")

    def socket_for(self, recorded: str | None) -> str:
        """Its own kitty, else the newest, else a name that no kitty takes by itself."""
        own = super().socket_for(recorded)
        if self._listens(own):
            return own
        return next(filter(self._listens, _named_like(own)), _ITS_PID.sub("0", own))

    def awaited(self, socket: str, listing: PaneList | None) -> str | None:
        can_be_started = paths.which(KITTY) and focus.has_a_desktop()
        return None if listing or can_be_started else "kitty is not open"

    def server_running(self, socket: str) -> contextlib.AbstractContextManager[None]:
        if not self._listens(socket):
            if not socket.startswith("@"):
                Path(socket).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                if Path(socket).is_socket():
                    os.unlink(socket)
            options = ["-o", "allow_remote_control=socket-only", "--listen-on", f"unix:{socket}"]
            command = [*systemd.own_scope(), paths.which(KITTY) or KITTY, *options]
            desktop_session.start_program(command, desktop_session.environment_for_terminal())
            if not poll(lambda: self._listens(socket), _START_SECONDS, 0.1):
                raise TerminalError("kitty was started, but its socket did not come up")
        return contextlib.nullcontext()

    def _socket_and_pane(self, given: Mapping[str, str], owner: str) -> tuple[str, str] | None:
        kind, _, socket = given.get(_SOCKET, "").partition(":")
        return (socket, given.get(_WINDOW, "")) if kind == "unix" and socket else None

    def _write(self, pane: Pane, data: bytes) -> None:
        encoded, match = "base64:" + base64.b64encode(data).decode(), f"id:{pane.id}"
        with self._connected(pane.socket) as link:
            link.send(_request("send-text", {"match": match, "data": encoded}, no_response=True))
            _ask(link, "get-text", match=match)  # which is answered once that was taken

    def _listens(self, socket: str) -> bool:
        try:
            with self._connected(socket):
                return True
        except NoAnswer:
            return True
        except TerminalError:
            return False

    def _connected(
        self, socket: str, seconds: float | None = None
    ) -> contextlib.AbstractContextManager[socket_terminal.Connection]:
        return socket_terminal.connected(KITTY, socket, seconds or self.seconds)


def _request(command: str, payload: Mapping[str, object], *, no_response: bool = False) -> bytes:
    message = {"cmd": command, "version": _VERSION, "no_response": no_response, "payload": payload}
    return _BEGIN + json.dumps(message).encode() + _END


def _ask(link: socket_terminal.Connection, command: str, **payload: object) -> Any:
    link.send(_request(command, payload))
    answer = json.loads(link.read_until(_END).removeprefix(_BEGIN))
    if not answer["ok"]:
        raise _Denied(f"kitty says: {plain(answer['error'], 200)}")
    return answer.get("data")


def _in_focus(tops: Any) -> set[str]:
    """Releases differ in which level knows of the others."""
    tabs = (tab for top in tops if top["is_focused"] for tab in top["tabs"] if tab["is_focused"])
    return {str(window["id"]) for tab in tabs for window in tab["windows"] if window["is_focused"]}


def _capture_of(text: str) -> Capture:
    """Each row ends in a carriage return, and the cursor follows the last."""
    rows, y, x, _ = _CURSOR.split(text, maxsplit=1)
    capture = Capture.of_text(re.sub(r"\r\n?", "\n", rows))
    return capture._replace(cursor_x=int(x) - 1, cursor_y=int(y) - 1)


def _named_like(socket: str) -> Iterator[str]:
    """The sockets of other kitties with the same settings, the newest first."""
    start, *end = _ITS_PID.split(socket)
    if not end:
        return
    names = glob.glob(f"{glob.escape(start)}[0-9]*")
    if socket.startswith("@"):
        with contextlib.suppress(OSError), open("/proc/net/unix", errors="replace") as table:
            names = [line.split()[-1] for line in table]
    pattern = re.compile(rf"{re.escape(start)}(\d+){re.escape(end[0])}")
    numbered = {(int(found[1]), found[0]) for found in map(pattern.fullmatch, names) if found}
    yield from (name for _, name in sorted(numbered, reverse=True))
