"""tmux as a Terminal."""

import contextlib
import copy
import itertools
import os
from collections.abc import Collection, Sequence
from types import MappingProxyType

from tray.base import processes
from tray.base.processes import Process
from tray.base.waiting import Cancel
from tray.terminal.interface import NoAnswer, Terminal, TerminalError
from tray.terminal.panes import (
    TMUX,
    Ability,
    Address,
    Capture,
    Emulator,
    ExpectedPane,
    Input,
    Keystroke,
    NewWindow,
    Pane,
    PaneList,
    PaneStart,
    ServerList,
)
from tray.terminal.tmux import layout, listing, show, typed_in
from tray.terminal.tmux.client import (
    PANE_VARIABLE,
    SERVER_VARIABLE,
    TIMEOUT,
    Client,
    command,
    literal,
)
from tray.terminal.tmux.guard import delaying_keys, only_if
from tray.terminal.tmux.layout import kept_open, open_window, split, swap
from tray.terminal.tmux.listing import Servers
from tray.terminal.tmux.typed_in import CommandLog

_KEYS = {Keystroke.ENTER: "Enter", Keystroke.DOWN: "Down"}


class Tmux(Terminal):
    name = TMUX
    abilities = Ability.ALL
    out_of_sight = MappingProxyType({SERVER_VARIABLE: "/dev/null,0,0"})

    def __init__(self) -> None:
        self._client = Client()
        self._servers = Servers(self.list_panes)
        self._commands = CommandLog(self._client)

    def locate(self, process: Process) -> Address | None:
        for one in itertools.chain([process], processes.ancestors(process)):
            given = processes.environ(one.pid, (SERVER_VARIABLE, PANE_VARIABLE))
            socket, server_pid, *_ = *given.get(SERVER_VARIABLE, "").rsplit(",", 2), ""
            if not socket:  # a wrapper may have emptied its environment
                continue
            server = next((p for p in processes.ancestors(one) if str(p.pid) == server_pid), None)
            if server and not os.path.isabs(socket):
                socket = os.path.join(processes.cwd(server.pid) or "", socket)
            return Address(TMUX, socket, server.key if server else "", given.get(PANE_VARIABLE, ""))
        return None

    def list_servers(self, known: Collection[Address]) -> ServerList:
        return self._servers.list_servers(known)

    def list_panes(self, socket: str, seconds: float | None = None) -> PaneList:
        return listing.list_panes(self._client, socket, seconds or TIMEOUT)

    def capture(
        self, socket: str, panes: Collection[str], *, with_program: bool = False
    ) -> dict[str, Capture]:
        return listing.capture(self._client, socket, panes, with_program)

    def paste(self, pane: Pane, text: str, expected: ExpectedPane) -> bool:
        # Not `send-keys`, which goes to synchronized panes too, and is swallowed by copy mode.
        name = f"claude-tray-{os.urandom(6).hex()}"
        pasting = command("paste-buffer", "-dpr", "-b", name, "-t", pane.id)
        try:
            self._client.call(pane.socket, "load-buffer", "-b", name, "-", data=text.encode())
            if only_if(self._client, pane, expected, pasting):
                return True
        except TerminalError as error:
            if not isinstance(error, NoAnswer):
                self._delete_buffer(pane.socket, name)
            raise
        self._delete_buffer(pane.socket, name)
        return False

    def _delete_buffer(self, socket: str, name: str) -> None:
        with contextlib.suppress(TerminalError):
            self._client.script(socket, command("delete-buffer", "-b", name))

    def press(
        self, pane: Pane, key: Keystroke | bytes, expected: ExpectedPane, pause: float = 0
    ) -> bool:
        words = [_KEYS[key]] if isinstance(key, Keystroke) else ["-H", *key.hex(" ").split()]
        send = command("send-keys", "-t", pane.id, *words)
        if pause:
            send = f"{send} ; {delaying_keys(pane, pause)}"
        return only_if(self._client.inside(pane), pane, expected, send)

    def replace(self, pane: Pane, folder: str, argv: Sequence[str], expected: ExpectedPane) -> bool:
        respawn = command("respawn-pane", "-k", "-t", pane.id, "-c", literal(folder), "--", *argv)
        # A reset moves what is on the screen into the scrollback, where a respawn would wipe it.
        keep_the_screen = command("send-keys", "-R", "-t", pane.id)
        return only_if(self._client, pane, expected, f"{keep_the_screen} ; {respawn}")

    def open(self, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
        return open_window(self._client, window, folder, argv)

    def show(self, pane: Pane, emulator: Emulator, *, here: bool) -> str:
        return show.show(self._client, pane, emulator, here=here)

    def with_long_timeouts(self, seconds: float, cancel: Cancel) -> "Tmux":
        tmux = copy.copy(self)
        tmux._client = self._client.with_long_timeouts(seconds, cancel)
        tmux._commands = CommandLog(tmux._client)
        return tmux

    def read_only(self) -> "Tmux":
        tmux = copy.copy(self)
        tmux._commands = CommandLog(self._client, may_attach=False)
        return tmux

    def socket_for(self, recorded: str | None) -> str:
        return layout.present_socket(recorded)

    def server_running(self, socket: str) -> contextlib.AbstractContextManager[None]:
        return layout.server_running(self._client, socket)

    def await_layout(self, socket: str, cancel: Cancel) -> None:
        layout.await_layout(self._client, socket, cancel)

    def kept_open(self, pane: Pane) -> contextlib.AbstractContextManager[None]:
        return kept_open(self._client, pane)

    def pane_start(self, socket: str) -> PaneStart:
        return layout.pane_start(self._client, socket)

    def input_at(self, pane: Pane) -> Input:
        return typed_in.input_at(self._client, pane, self._commands)

    def split(
        self, pane: Pane, layout: str, folders: Sequence[str], argv: Sequence[str]
    ) -> list[str]:
        return split(self._client, pane, layout, folders, argv)

    def swap(self, pane: Pane, other: Pane) -> None:
        swap(self._client, pane, other)

    def titles(self, pane: Pane) -> list[str]:
        return self._client.expand(pane, "#{window_name}\n#{pane_title}").splitlines()
