"""The Herdr app. Its core, `hc`, has the terminals, and the app has their tabs."""

import contextlib
import itertools
import json
import os
import struct
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from tray.base import paths, processes, sockets
from tray.base.errors import Refused
from tray.base.processes import Process
from tray.base.text import plain
from tray.base.waiting import Cancel, poll
from tray.terminal.interface import TerminalError
from tray.terminal.others import socket_terminal
from tray.terminal.others.socket_terminal import SocketTerminal, viewers_of
from tray.terminal.panes import (
    HERDR_APP,
    Ability,
    Address,
    Capture,
    Emulator,
    NewWindow,
    Pane,
    PaneList,
)
from tray.terminal.windows import focus, opening

_TERMINAL, _SESSION = "HC_TERMINAL_ID", "HC_SESSION"
_SOCKETS = ("HC_TERMINAL_SOCKET", "HC_SOCKET")
_CLI, _GENERATION = "hc", 1
_WHO, _APP = "Herdr's core", "the Herdr app"
_FRAME = struct.Struct("<IBI")  # channel, kind, length
_CALLS, _DATA = 0, 0
_DIGITS = "0123456789bcdfghjkmnpqrstvwxyz"
_RECOVERY_SECONDS = 10


class _NoSuchTerminal(TerminalError):
    pass


class HerdrApp(SocketTerminal):
    name = HERDR_APP
    abilities = Ability.CAPTURE | Ability.KEY | Ability.OPEN | Ability.SHOW
    variables = (_TERMINAL, _SESSION, *_SOCKETS)
    out_of_sight = MappingProxyType({_TERMINAL: "t0"} | dict.fromkeys(_SOCKETS, "/dev/null"))
    seconds = 4  # its list waits up to 3 s for other machines

    def list_panes(self, socket: str, seconds: float | None = None) -> PaneList:
        with socket_terminal.connected(_WHO, socket, seconds or self.seconds) as link:
            core, server = _hello(link)["core"]["id"], link.server
            panes = [
                Pane(
                    *(socket, server, one["address"], int(one["pid"])),
                    *(HERDR_APP, _number(one["address"]), 0, None),
                    terminal=HERDR_APP,
                    abilities=self.abilities,
                    identity=f"{core} {one['address']}",  # addresses begin again after a reset
                )
                for one in _terminals(link)
                if one.get("pid")
            ]
        return PaneList(server, {pane.id: pane for pane in panes}, {}, viewers_of(panes))

    def capture(
        self, socket: str, panes: Collection[str], *, with_program: bool = False
    ) -> dict[str, Capture]:
        """With no `lines`, which would scroll a full-screen program."""
        found = {}
        with socket_terminal.connected(_WHO, socket, self.seconds) as link:
            for pane in panes:
                with contextlib.suppress(_NoSuchTerminal):
                    read = _ask(link, "terminal.read", terminal=pane)
                    found[pane] = Capture.of_text(read["text"])
        return found

    def open(self, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
        """In a space of this machine's: the one that is selected may be on another."""
        with socket_terminal.connected(_WHO, window.socket, self.seconds) as link:
            if not _has_the_app():
                return str(_ask(link, "terminal.run", argv=argv, cwd=folder, keep=True)["address"])
            nearest_last = sorted(_terminals(link), key=lambda one: one["cwd"] == folder)
            spaces = [space for one in nearest_last if (space := one["labels"].get("herdr.space"))]
        space = spaces[-1] if spaces else None
        name = window.name if window.name and _stays_text(window.name) else None
        tab = {"folder": folder, "focus": "false", "name": name, "space": space}
        with socket_terminal.reading(_APP):
            return str(self._do("tab.new", argv=json.dumps(argv), **tab)["terminal"])

    def show(self, pane: Pane, emulator: Emulator, *, here: bool) -> str:
        if not _has_the_app():
            joining = ["env", f"{_SOCKETS[1]}={pane.socket}", paths.which(_CLI) or _CLI, "attach"]

            def is_on_it(client: Process) -> bool:
                return processes.argv(client.pid)[1:] == ["attach", pane.id]

            return opening.bring_forward(_CLI, is_on_it, [*joining, pane.id], emulator, here=here)
        with socket_terminal.reading(_APP):
            self._do("agent.focus", terminal=pane.id)
        app = _running_app()
        is_raised = app and app.pid and focus.raise_terminal_of(app.pid, None)
        return "shown in the Herdr app" if is_raised else "selected in the Herdr app"

    def awaited(self, socket: str, listing: PaneList | None) -> str | None:
        """Nearly any `hc` command starts the core, so that alone does not show the app."""
        is_open = listing and (_running_app() or not _app_folders())
        return None if is_open else "the Herdr app is not open"

    def await_layout(self, socket: str, cancel: Cancel) -> None:
        """One that never gets its shell is passed over."""

        def has_recovered() -> bool:
            with socket_terminal.connected(_WHO, socket, self.seconds) as link:
                return all(one.get("pid") for one in _terminals(link))

        poll(has_recovered, _RECOVERY_SECONDS, 0.2, cancel)

    def _socket_and_pane(self, given: Mapping[str, str], owner: str) -> tuple[str, str] | None:
        socket = next(filter(None, map(given.get, _SOCKETS)), None)
        if _TERMINAL not in given:
            return None
        return socket or _usual_socket(given.get(_SESSION)), given[_TERMINAL]

    def _sockets(self, known: Collection[Address]) -> Iterable[str]:
        """Not every socket in its folder: connecting to a holder's takes its terminals over."""
        return [*super()._sockets(known), *filter(os.path.exists, [_usual_socket(None)])]

    def _write(self, pane: Pane, data: bytes) -> None:
        """On a stream: its `send` adds Enter, and its `keys` can wait, and type much later."""
        with socket_terminal.connected(_WHO, pane.socket, self.seconds) as link:
            listed = _ask(link, "terminal.get", terminal=pane.id)
            if listed.get("pid") != pane.pid:
                raise TerminalError("another program runs in its terminal now")
            _hello(link, framed=True)
            size = {"cols": listed["cols"], "rows": listed["rows"]}  # or it would be resized
            stream = _ask_in_frames(link, "terminal.attach", terminal=pane.id, **size)["channel"]
            link.send(_FRAME.pack(stream, _DATA, len(data)) + data)
            _ask_in_frames(link, "terminal.get", terminal=pane.id)  # answered once that was taken

    def _do(self, command: str, **arguments: str | None) -> Any:
        """Never without `do`, which would start the app."""
        if (program := paths.which(HERDR_APP)) is None:
            raise Refused(f"`{HERDR_APP}` is not on PATH")
        given = ((f"--{key}", value) for key, value in arguments.items() if value)
        argv = [program, "do", command, *itertools.chain(*given)]
        return json.loads(socket_terminal.output_of(_APP, argv, 10) or "{}")


def _hello(link: socket_terminal.Connection, *, framed: bool = False) -> Any:
    answer = _ask(link, "hello", framed=framed)
    if answer["generation"] != _GENERATION:
        spoken = f"protocol {int(answer['generation'])}"
        raise TerminalError(f"{_WHO} speaks {spoken}, which is newer than claude-tray knows")
    return answer


def _terminals(link: socket_terminal.Connection) -> list[Any]:
    """Those of other machines, such as box/t3, have pids that mean nothing here."""
    listed = _ask(link, "terminal.list")["terminals"]
    return [one for one in listed if one["state"] == "live" and "/" not in one["address"]]


def _ask(link: socket_terminal.Connection, method: str, **params: object) -> Any:
    link.send(_request(method, params) + b"\n")
    return _result(json.loads(link.read_until(b"\n")))


def _ask_in_frames(link: socket_terminal.Connection, method: str, **params: object) -> Any:
    request = _request(method, params)
    link.send(_FRAME.pack(_CALLS, _DATA, len(request)) + request)
    while True:
        channel, kind, length = _FRAME.unpack(link.read(_FRAME.size))
        payload = link.read(length)
        if (channel, kind) == (_CALLS, _DATA) and "id" in (answer := json.loads(payload)):
            return _result(answer)


def _request(method: str, params: Mapping[str, object]) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


def _result(answer: Any) -> Any:
    if error := answer.get("error"):
        is_gone = (error.get("data") or {}).get("kind") in ("not_found", "finished", "unavailable")
        kind = _NoSuchTerminal if is_gone else TerminalError
        raise kind(f"{_WHO} says: {plain(error['message'], 200)}")
    return answer["result"]


def _number(address: str) -> int:
    """Its place in the order t1 … t9, t10 … t19, t1b …, which agrees with the name up to t19."""
    first, *rest = map(_DIGITS.index, address[1:])
    number = first - 1
    for digit in rest:
        number = number * len(_DIGITS) + digit
    return number + sum(9 * len(_DIGITS) ** shorter for shorter in range(len(rest))) + 1


def _usual_socket(session: str | None) -> str:
    name = (session or "").strip() or "default"
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        return os.path.join(runtime, "herdr-core", f"{name}.sock")
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "herdr-core", name, f"{name}.sock")


def _stays_text(value: str) -> bool:
    """The app reads a value as JSON if it can, and has no way to quote a name such as 123."""
    with contextlib.suppress(ValueError):
        return isinstance(json.loads(value), str)
    return True


def _has_the_app() -> bool:
    return bool(_app_folders() or paths.which(HERDR_APP))


def _app_folders() -> list[str]:
    """None for someone who uses the core alone."""
    configs = os.environ.get("XDG_CONFIG_HOME"), os.path.expanduser("~/.config")
    usual = (os.path.join(config, HERDR_APP) for config in configs if config)
    return [one for one in (os.environ.get("HERDR_APP_HOME", ""), *usual) if os.path.isdir(one)]


def _running_app() -> sockets.Listener | None:
    listeners = (sockets.listener_at(f"{folder}/{HERDR_APP}.sock") for folder in _app_folders())
    return next(filter(None, listeners), None)
