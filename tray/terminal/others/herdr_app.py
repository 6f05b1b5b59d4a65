"""This module implements `Terminal` for the Herdr app.

The app has two parts. Its core, `hc`, is the server: it holds the panes, which it calls terminals,
and speaks JSON-RPC at a socket. The desktop app shows them in tabs, and is driven by running
`herdr-app do`. The core can also be used without the app.
"""

import contextlib
import json
import os
import struct
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from tray.base import paths, processes, sockets
from tray.base.errors import Refused
from tray.base.processes import Process
from tray.base.text import one_line
from tray.base.waiting import Cancel, poll
from tray.terminal.interface import TerminalError
from tray.terminal.others import socket_terminal
from tray.terminal.others.socket_terminal import (
    MAX_ERROR_LENGTH,
    Connection,
    SocketTerminal,
    viewers_of,
)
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

_TERMINAL_VARIABLE = "HC_TERMINAL_ID"
_SESSION_VARIABLE = "HC_SESSION"
_SOCKET_VARIABLE = "HC_SOCKET"
_SOCKET_VARIABLES = ("HC_TERMINAL_SOCKET", _SOCKET_VARIABLE)  # in order of preference

_CORE_PROGRAM = "hc"
# What messages call the two parts.
_CORE_NAME = "Herdr's core"
_APP_NAME = "the Herdr app"

_FRAME_HEADER = struct.Struct("<IBI")  # channel, kind, length
_RPC_CHANNEL = 0
_DATA_FRAME = 0
_TERMINAL_GONE_ERRORS = ("not_found", "finished", "unavailable")
_ADDRESS_DIGITS = "0123456789bcdfghjkmnpqrstvwxyz"
_FIRST_DIGITS = 9  # the first digit of an address is one of 1 to 9

_APP_COMMAND_SECONDS = 10
_RECOVERY_SECONDS = 10


class _NoSuchTerminal(TerminalError):
    """The core reports that a terminal is missing, finished or unavailable."""


class HerdrApp(SocketTerminal):
    """The Herdr app, or its core alone. A pane's id is the core's address for it, such as "t7"."""

    name = HERDR_APP
    abilities = Ability.CAPTURE | Ability.KEY | Ability.OPEN | Ability.SHOW
    variables = (_TERMINAL_VARIABLE, _SESSION_VARIABLE, *_SOCKET_VARIABLES)
    hidden_shell_variables = MappingProxyType(
        {_TERMINAL_VARIABLE: "t0"} | dict.fromkeys(_SOCKET_VARIABLES, "/dev/null")
    )
    timeout_seconds = 4  # the core waits up to 3 s for other machines when it lists terminals

    def list_panes(self, socket: str, seconds: float | None = None) -> PaneList:
        """List as panes the core's live terminals on this machine that have a process."""
        with self._connect(socket, seconds) as connection:
            core_id = _hello(connection)["core"]["id"]
            server = connection.server
            panes = [
                Pane(
                    socket=socket,
                    server=server,
                    id=terminal["address"],
                    pid=int(terminal["pid"]),
                    session=HERDR_APP,
                    window=_address_number(terminal["address"]),
                    number=0,
                    window_name=None,
                    terminal=HERDR_APP,
                    abilities=self.abilities,
                    # Addresses start again after a reset, so the core's id is needed too.
                    identity=f"{core_id} {terminal['address']}",
                )
                for terminal in _local_terminals(connection)
                if terminal.get("pid")
            ]
        return PaneList(
            server=server,
            panes={pane.id: pane for pane in panes},
            printed_at={},
            viewers=viewers_of(panes),
        )

    def capture(
        self, socket: str, panes: Collection[str], *, with_program: bool = False
    ) -> dict[str, Capture]:
        """Return each pane's text, with no cursor, by pane id. `with_program` is ignored.

        A pane that has gone is left out.
        """
        captures = {}
        with self._connect(socket) as connection:
            for pane_id in panes:
                with contextlib.suppress(_NoSuchTerminal):
                    # Do not pass `lines`, which would scroll a full-screen program.
                    screen = _request(connection, "terminal.read", terminal=pane_id)
                    captures[pane_id] = Capture.from_text(screen["text"])
        return captures

    def open(self, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
        """Run `argv` in a new background tab of the app, and return its pane's id, such as "t7".

        If the app is not installed, use a new terminal of the core. Raises `Refused` if the app
        has a settings folder, but `herdr-app` is not on PATH.
        """
        with self._connect(window.socket) as connection:
            if not _is_app_installed():
                terminal = _request(connection, "terminal.run", argv=argv, cwd=folder, keep=True)
                return str(terminal["address"])
            # Choose the space for the tab, since the app's selected one may be on another machine.
            space = _local_space(connection, folder)

        name = window.name if window.name and _is_read_as_text(window.name) else None
        with socket_terminal.parsing_answer(_APP_NAME):
            tab = _run_app_command(
                "tab.new",
                argv=json.dumps(argv),
                folder=folder,
                focus="false",
                name=name,
                space=space,
            )
            return str(tab["terminal"])

    def show(self, pane: Pane, emulator: Emulator, *, here: bool) -> str:
        """Select the pane's tab, try to raise the app, and return a phrase that says what was done.

        If the app is not installed, show the pane with `hc attach` instead.
        """
        if not _is_app_installed():
            return _show_with_core_alone(pane, emulator, here=here)

        with socket_terminal.parsing_answer(_APP_NAME):
            _run_app_command("agent.focus", terminal=pane.id)
        app = _running_app()
        if app and app.pid and focus.raise_terminal_of(app.pid, tty=None):
            return "shown in the Herdr app"
        return "selected in the Herdr app"

    def reason_to_wait(self, socket: str, listing: PaneList | None) -> str | None:
        """Return a reason unless the core runs, and the app is open or has no settings folder."""
        # Nearly any `hc` command starts the core, so a running core does not prove an open app.
        if listing and (_running_app() or not _app_folders()):
            return None
        return "the Herdr app is not open"

    def wait_for_layout(self, socket: str, cancel: Cancel) -> None:
        """Wait until each of the core's live terminals here has a process, or until 10 s are up."""

        def has_recovered() -> bool:
            with self._connect(socket) as connection:
                return all(terminal.get("pid") for terminal in _local_terminals(connection))

        poll(has_recovered, _RECOVERY_SECONDS, pause=0.2, cancel=cancel)

    def _socket_and_pane(self, variables: Mapping[str, str], server: str) -> tuple[str, str] | None:
        """Return the core's socket and the pane's id, or None if the variables name no pane.

        If they name no socket, the usual one of their `hc` session is taken.
        """
        if _TERMINAL_VARIABLE not in variables:
            return None
        pane_id = variables[_TERMINAL_VARIABLE]
        for name in _SOCKET_VARIABLES:
            if socket := variables.get(name):
                return socket, pane_id
        return _default_socket(variables.get(_SESSION_VARIABLE)), pane_id

    def _sockets_to_list(self, known: Collection[Address]) -> Iterable[str]:
        """Return the known sockets, and the default one if it exists.

        Never try every socket in the core's folder. Some belong to processes that hold its
        terminals, and connecting to such a process takes those terminals over.
        """
        to_list = list(super()._sockets_to_list(known))
        default = _default_socket(session=None)
        if os.path.exists(default):
            to_list.append(default)
        return to_list

    def _write(self, pane: Pane, data: bytes) -> None:
        """Send the bytes on an attach stream. Raises `TerminalError` if the pane's pid has changed.

        The other ways are unsafe: `hc send` adds Enter, and `hc keys` can wait and type much later.
        """
        with self._connect(pane.socket) as connection:
            terminal = _request(connection, "terminal.get", terminal=pane.id)
            if terminal.get("pid") != pane.pid:
                raise TerminalError("another program runs in its terminal now")

            _hello(connection, framed=True)
            # Pass the current size, or attaching would resize the terminal.
            size = {"cols": terminal["cols"], "rows": terminal["rows"]}
            stream = _framed_request(connection, "terminal.attach", terminal=pane.id, **size)
            connection.send(_data_frame(stream["channel"], data))
            # The core answers this only once it has handled the frame before it.
            _framed_request(connection, "terminal.get", terminal=pane.id)

    def _connect(
        self, socket: str, seconds: float | None = None
    ) -> contextlib.AbstractContextManager[Connection]:
        return socket_terminal.connect(_CORE_NAME, socket, seconds or self.timeout_seconds)


def _show_with_core_alone(pane: Pane, emulator: Emulator, *, here: bool) -> str:
    """Show the pane in an `hc attach` client, and return a phrase that says how."""

    def is_attached(client: Process) -> bool:
        return processes.argv(client.pid)[1:] == ["attach", pane.id]

    program = paths.which(_CORE_PROGRAM) or _CORE_PROGRAM
    return opening.show_multiplexer(
        _CORE_PROGRAM,
        is_attached=is_attached,
        attach_argv=["env", f"{_SOCKET_VARIABLE}={pane.socket}", program, "attach", pane.id],
        emulator=emulator,
        here=here,
    )


def _hello(connection: Connection, *, framed: bool = False) -> Any:
    """Greet the core, and return its answer.

    With `framed`, the connection carries frames from then on, instead of lines.
    """
    return _request(connection, "hello", framed=framed)


def _local_terminals(connection: Connection) -> list[Any]:
    """Ask the core for its terminals, and return the live ones on this machine, as parsed JSON.

    Those of other machines have addresses such as box/t3, and pids that mean nothing here.
    """
    terminals = _request(connection, "terminal.list")["terminals"]
    return [
        terminal
        for terminal in terminals
        if terminal["state"] == "live" and "/" not in terminal["address"]
    ]


def _local_space(connection: Connection, folder: str) -> str | None:
    """Return the label of one of the app's spaces on this machine. None if no terminal has one.

    A space with a terminal in the folder is preferred, and then the one that is listed last.
    """
    best_last = sorted(_local_terminals(connection), key=lambda terminal: terminal["cwd"] == folder)
    space = None
    for terminal in best_last:
        if label := terminal["labels"].get("herdr.space"):
            space = label
    return space


def _request(connection: Connection, method: str, **params: object) -> Any:
    """Call a method of the core with one line of JSON, and return the result.

    Raises `TerminalError` if the core answers with an error.
    """
    connection.send(_encode_request(method, params) + b"\n")
    return _unwrap_result(json.loads(connection.read_until(b"\n")))


def _framed_request(connection: Connection, method: str, **params: object) -> Any:
    """Call a method of the core on a framed connection, and return the result.

    Any other frame that arrives first, such as a terminal's output, is skipped.
    """
    connection.send(_data_frame(_RPC_CHANNEL, _encode_request(method, params)))
    while True:
        channel, kind, length = _FRAME_HEADER.unpack(connection.read(_FRAME_HEADER.size))
        payload = connection.read(length)
        if channel == _RPC_CHANNEL and kind == _DATA_FRAME:
            message = json.loads(payload)
            if "id" in message:  # a message without an id is a notification, not the answer
                return _unwrap_result(message)


def _data_frame(channel: int, payload: bytes) -> bytes:
    """Return the bytes of one frame that carries the payload on the channel."""
    return _FRAME_HEADER.pack(channel, _DATA_FRAME, len(payload)) + payload


def _encode_request(method: str, params: Mapping[str, object]) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


def _unwrap_result(answer: Any) -> Any:
    """Return the result in a JSON-RPC answer, or raise its error as a `TerminalError`."""
    if error := answer.get("error"):
        details = error.get("data") or {}
        is_gone = details.get("kind") in _TERMINAL_GONE_ERRORS
        error_class = _NoSuchTerminal if is_gone else TerminalError
        raise error_class(f"{_CORE_NAME} says: {one_line(error['message'], MAX_ERROR_LENGTH)}")
    return answer["result"]


def _address_number(address: str) -> int:
    """Return the position of a terminal's address in the order t1 … t9, t10 … t19, t1b and so on.

    Positions count from 1, so they agree with the address up to t19.
    """
    base = len(_ADDRESS_DIGITS)
    first_digit, *other_digits = map(_ADDRESS_DIGITS.index, address[1:])

    index_among_same_length = first_digit - 1
    for digit in other_digits:
        index_among_same_length = index_among_same_length * base + digit
    shorter_addresses = sum(_FIRST_DIGITS * base**power for power in range(len(other_digits)))
    return shorter_addresses + index_among_same_length + 1


def _default_socket(session: str | None) -> str:
    """Return the usual socket of the core for this `hc` session. None is the default session."""
    name = (session or "").strip() or "default"
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        return os.path.join(runtime, "herdr-core", f"{name}.sock")
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "herdr-core", name, f"{name}.sock")


def _run_app_command(command: str, **options: str | None) -> Any:
    """Run `herdr-app do` with the options that have a value, and return its parsed output.

    Raises `Refused` if the program is not on PATH, `TerminalError` if it fails or takes over 10 s,
    and ValueError if its output is not JSON.
    """
    program = paths.which(HERDR_APP)
    if program is None:
        raise Refused(f"`{HERDR_APP}` is not on PATH")
    argv = [program, "do", command]  # without `do`, the program would start the app
    for name, value in options.items():
        if value:
            argv += [f"--{name}", value]
    output = socket_terminal.run_program(_APP_NAME, argv, seconds=_APP_COMMAND_SECONDS)
    return json.loads(output or "{}")


def _is_read_as_text(value: str) -> bool:
    """Return True if the app would take this option value for a string.

    The app reads a value as JSON if it can, and has no way to quote a name such as 123.
    """
    try:
        return isinstance(json.loads(value), str)
    except ValueError:
        return True


def _is_app_installed() -> bool:
    """Return True if the app has a settings folder, or `herdr-app` is on PATH."""
    return bool(_app_folders() or paths.which(HERDR_APP))


def _app_folders() -> list[str]:
    """Return the app's settings folders that exist. Someone who uses the core alone has none."""
    candidates = [os.environ.get("HERDR_APP_HOME", "")]
    for config in (os.environ.get("XDG_CONFIG_HOME"), os.path.expanduser("~/.config")):
        if config:
            candidates.append(os.path.join(config, HERDR_APP))
    return [folder for folder in candidates if os.path.isdir(folder)]


def _running_app() -> sockets.Listener | None:
    """Connect to the app's socket, and return who listens there. None if the app is not open."""
    for folder in _app_folders():
        if listener := sockets.listener_at(f"{folder}/{HERDR_APP}.sock"):
            return listener
    return None
