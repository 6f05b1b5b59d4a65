"""This module implements the `Terminal` interface for tmux."""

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
    InputSigns,
    Keystroke,
    NewWindow,
    Pane,
    PaneList,
    PaneStart,
    ServerList,
)
from tray.terminal.tmux import layout as tmux_layout
from tray.terminal.tmux import listing, show, typed_in
from tray.terminal.tmux.client import (
    PANE_VARIABLE,
    SERVER_VARIABLE,
    TIMEOUT,
    Client,
    command,
    escape_format,
)
from tray.terminal.tmux.guard import delay_keys_command, run_if_expected

_KEY_NAMES = {Keystroke.ENTER: "Enter", Keystroke.DOWN: "Down"}


class Tmux(Terminal):
    """tmux, the only terminal that can check a pane and act on it in one step."""

    name = TMUX
    abilities = Ability.ALL
    hidden_shell_variables = MappingProxyType({SERVER_VARIABLE: "/dev/null,0,0"})

    def __init__(self) -> None:
        self._client = Client()
        self._servers = listing.Servers(self.list_panes)
        self._command_log = typed_in.CommandLog(self._client)

    def locate(self, process: Process) -> Address | None:
        """Return the address in tmux's variables, or None if they are not set.

        The process's ancestors are tried too, since a wrapper may have emptied its environment.
        """
        for candidate in itertools.chain([process], processes.ancestors(process)):
            variables = processes.environ(candidate.pid, (SERVER_VARIABLE, PANE_VARIABLE))
            socket, server_pid = _socket_and_server_pid(variables.get(SERVER_VARIABLE, ""))
            if not socket:
                continue
            server = _ancestor_with_pid(candidate, server_pid)
            if server and not os.path.isabs(socket):
                socket = os.path.join(processes.cwd(server.pid) or "", socket)
            return Address(
                terminal=TMUX,
                socket=socket,
                server=server.key if server else "",
                pane=variables.get(PANE_VARIABLE, ""),
            )
        return None

    def list_servers(self, known: Collection[Address]) -> ServerList:
        """List the servers in tmux's socket folder, and those at the `known` addresses.

        An idle server's last listing is reused for up to 60 s.
        """
        return self._servers.list_servers(known)

    def list_panes(self, socket: str, seconds: float | None = None) -> PaneList:
        return listing.list_panes(self._client, socket, seconds or TIMEOUT)

    def capture(
        self, socket: str, panes: Collection[str], *, with_program: bool = False
    ) -> dict[str, Capture]:
        return listing.capture(self._client, socket, panes, with_program=with_program)

    def paste(self, pane: Pane, text: str, expected: ExpectedPane) -> bool:
        """Paste the text, bracketed and without Enter, if the pane is as expected. True if pasted.

        It goes through a temporary buffer, which a timeout may leave behind. `send-keys` would
        reach synchronized panes too, and would be swallowed by copy mode.
        """
        buffer = f"claude-tray-{os.urandom(6).hex()}"
        # -d deletes the buffer afterwards, -p brackets the paste, and -r keeps its newlines.
        paste = command("paste-buffer", "-dpr", "-b", buffer, "-t", pane.id)
        try:
            self._client.call(pane.socket, "load-buffer", "-b", buffer, "-", data=text.encode())
            if run_if_expected(self._client, pane, expected, action=paste):
                return True
        except TerminalError as error:
            if not isinstance(error, NoAnswer):
                self._delete_buffer(pane.socket, buffer)
            raise
        self._delete_buffer(pane.socket, buffer)
        return False

    def _delete_buffer(self, socket: str, buffer: str) -> None:
        """Delete a paste buffer by name, ignoring any failure."""
        with contextlib.suppress(TerminalError):
            self._client.script(socket, command("delete-buffer", "-b", buffer))

    def send_key(
        self, pane: Pane, key: Keystroke | bytes, expected: ExpectedPane, pause: float = 0
    ) -> bool:
        """Send the keystroke or the bytes, if the pane is as expected. Returns True if sent.

        The keystrokes of the pane's latest viewer are then held back for `pause` seconds.
        """
        if isinstance(key, Keystroke):
            send = command("send-keys", "-t", pane.id, _KEY_NAMES[key])
        else:
            hex_bytes = key.hex(" ").split()
            send = command("send-keys", "-t", pane.id, "-H", *hex_bytes)
        if pause:
            send = f"{send} ; {delay_keys_command(pane, pause)}"
        return run_if_expected(self._client.inside(pane), pane, expected, action=send)

    def replace(self, pane: Pane, folder: str, argv: Sequence[str], expected: ExpectedPane) -> bool:
        """Kill the pane's program and run `argv` there, if the pane is as expected. True if done.

        What was on the screen is kept in the scrollback.
        """
        respawn = command(
            "respawn-pane", "-k", "-t", pane.id, "-c", escape_format(folder), "--", *argv
        )
        # A reset moves what is on the screen into the scrollback. A respawn alone would wipe it.
        keep_the_screen = command("send-keys", "-R", "-t", pane.id)
        action = f"{keep_the_screen} ; {respawn}"
        return run_if_expected(self._client, pane, expected, action=action)

    def open(self, window: NewWindow, folder: str, argv: Sequence[str]) -> str:
        """Run `argv` in a new background window, and return the id of its pane, such as "%3".

        The server must be running. The window's tmux session is created if it does not exist, and
        `window.number` is used only if it is free.
        """
        return tmux_layout.open_window(self._client, window, folder=folder, argv=argv)

    def show(self, pane: Pane, emulator: Emulator, *, here: bool) -> str:
        """Switch or attach a client to the pane, and return a phrase that says how.

        This may raise or open a terminal window. With `here`, outside tmux, it blocks until the
        user detaches. Raises `Refused` or `Failed` if the pane cannot be shown.
        """
        return show.show(self._client, pane, emulator, here=here)

    def with_long_timeouts(self, seconds: float, cancel: Cancel) -> "Tmux":
        """Return a copy that waits `seconds` longer for each answer, unless it is cancelled."""
        tmux = copy.copy(self)
        tmux._client = self._client.with_long_timeouts(seconds, cancel)
        tmux._command_log = typed_in.CommandLog(tmux._client)
        return tmux

    def read_only(self) -> "Tmux":
        """Return a copy whose `input_signs` attaches no client. Methods that act still do so."""
        tmux = copy.copy(self)
        tmux._command_log = typed_in.CommandLog(self._client, may_attach=False)
        return tmux

    def current_socket(self, recorded: str | None) -> str:
        """Return the recorded socket, or its namesake in tmux's socket folder if that has moved.

        None gives the default socket.
        """
        return tmux_layout.current_socket(recorded)

    def server_running(self, socket: str) -> contextlib.AbstractContextManager[None]:
        """Return a context that, on entry, starts a server unless one with panes runs there.

        A new server has a placeholder session, which is killed on exit. So the server then ends,
        unless a window was opened in it.
        """
        return tmux_layout.server_running(self._client, socket)

    def wait_for_layout(self, socket: str, cancel: Cancel) -> None:
        """Wait until no plugin has seemed to restore the layout, and no pane is new, for 1.5 s.

        Raises `Refused` after 2 minutes, and `Cancelled` if `cancel` is requested.
        """
        tmux_layout.wait_for_layout(self._client, socket, cancel)

    def kept_open(self, pane: Pane) -> contextlib.AbstractContextManager[None]:
        """Return a context in which the pane's `remain-on-exit` option is turned on."""
        return tmux_layout.kept_open(self._client, pane)

    def pane_start(self, socket: str) -> PaneStart:
        """Ask the server what it starts in a new pane. With no server, assume tmux's defaults."""
        return tmux_layout.pane_start(self._client, socket)

    def input_signs(self, pane: Pane) -> InputSigns:
        """Gather the signs of typing in the pane, which may attach a temporary client."""
        return typed_in.input_signs(self._client, pane, self._command_log)

    def split(
        self, pane: Pane, layout: str, folders: Sequence[str], argv: Sequence[str]
    ) -> list[str]:
        """Add a pane that runs `argv` in each folder, apply the layout, and return the new ids.

        After a failure, it returns the ids of the panes made so far, without applying the layout.
        """
        return tmux_layout.split(self._client, pane, layout=layout, folders=folders, argv=argv)

    def swap(self, pane: Pane, other: Pane) -> None:
        tmux_layout.swap(self._client, pane, other)

    def titles(self, pane: Pane) -> list[str]:
        """Return the name of the pane's window, and then the pane's title."""
        return self._client.expand(pane, "#{window_name}\n#{pane_title}").splitlines()


def _socket_and_server_pid(tmux_variable: str) -> tuple[str, str]:
    """Return the socket and the server's pid from a value of $TMUX. A missing part is empty."""
    socket, *numbers = tmux_variable.rsplit(",", 2)  # the socket's path may hold commas
    return socket, numbers[0] if numbers else ""


def _ancestor_with_pid(process: Process, pid: str) -> Process | None:
    for ancestor in processes.ancestors(process):
        if str(ancestor.pid) == pid:
            return ancestor
    return None
