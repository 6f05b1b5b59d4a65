"""Running tmux's client, against a server that may hang, or be of another version."""

import copy
import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from tray.base import login, paths, processes, sockets
from tray.base.errors import reason
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.terminal.interface import NoAnswer, NoServer, TerminalError
from tray.terminal.panes import Pane
from tray.terminal.tmux.formats import command

TIMEOUT = 2.0
SERVER_VARIABLE, PANE_VARIABLE = "TMUX", "TMUX_PANE"


def socket_dir() -> Path:
    base = os.path.realpath(os.environ.get("TMUX_TMPDIR") or "/tmp")
    return Path(base, f"tmux-{os.getuid()}")


def default_socket() -> str:
    return str(socket_dir() / "default")


class Client:
    def __init__(self) -> None:
        self._own_programs: dict[str, str] = {}  # socket -> the server whose program is used
        self._patience, self._cancel = 0.0, Cancel()
        self._place: dict[str, str] = {}

    def inside(self, pane: Pane) -> "Client":
        """One that the server takes to be run from this pane."""
        client = copy.copy(self)
        client._place = {PANE_VARIABLE: pane.id}
        return client

    def patient(self, seconds: float, cancel: Cancel) -> "Client":
        """One that waits this much longer for each answer, unless it is cancelled."""
        client = copy.copy(self)
        client._patience, client._cancel = seconds, cancel
        return client

    def argv(self, socket: str, *arguments: str) -> list[str]:
        server = processes.by_key(self._own_programs.get(socket, ""))
        program = processes.running_image(server.pid) if server else paths.which("tmux")
        if program is None:
            raise TerminalError("tmux is not installed, or not on PATH")
        return [program, "-u", "-S", socket, *arguments]

    def environment(self) -> dict[str, str]:
        """Return the client's environment. A new server hands it to its panes and plugins."""
        return login.environment_for_terminal() | paths.wider_path() | self._place

    def use_the_servers_program(self, socket: str) -> bool:
        """From now on, since the tmux on PATH cannot talk to it. False if that is not possible."""
        listener = sockets.listener_at(socket)
        server = processes.look(listener.pid) if listener and listener.pid else None
        if server is None or not (processes.is_ours(server.pid) and _is_tmux(server.pid)):
            return False
        self._own_programs[socket] = server.key
        return True

    def run(
        self, argv: Sequence[str], data: bytes = b"", seconds: float = TIMEOUT, partly: bool = False
    ) -> str:
        """Its output. With `partly`, single commands may fail."""
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(
                argv,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=self.environment(),
                cwd="/",
                start_new_session=True,  # Ctrl+C lets the step that is under way finish
            )
        except OSError as error:
            raise TerminalError(f"tmux could not be run: {reason(error)}") from error
        with process:
            output, complaint = self._answer(process, data, seconds)
        if process.returncode and not (partly and output):
            raise TerminalError(f"tmux: {plain(complaint.decode(errors='replace')) or 'failed'}")
        return output.decode(errors="surrogateescape")

    def _answer(
        self, process: subprocess.Popen[bytes], data: bytes | None, seconds: float
    ) -> tuple[bytes, bytes]:
        deadline = time.monotonic() + seconds + self._patience
        while True:
            try:
                return process.communicate(data, seconds)
            except subprocess.TimeoutExpired:
                data, seconds = None, TIMEOUT
                if self._cancel.is_requested or time.monotonic() >= deadline:
                    process.kill()
                    raise NoAnswer("tmux does not answer") from None

    def call(
        self,
        socket: str,
        *arguments: str,
        data: bytes = b"",
        seconds: float = TIMEOUT,
        partly: bool = False,
    ) -> str:
        try:
            return self.run(self.argv(socket, *arguments), data, seconds, partly)
        except NoAnswer:
            raise
        except TerminalError:
            # Its words prove nothing: an old client says of a live, newer server that it exited.
            if _may_have_a_server(socket):
                raise
            raise NoServer("its tmux server is gone") from None

    def script(
        self, socket: str, *commands: str, seconds: float = TIMEOUT, partly: bool = False
    ) -> str:
        """Run any number of commands in one process.

        The server reads them from the client, so one that thaws later runs nothing we gave up on.
        """
        data = "".join(f"{line}\n" for line in commands).encode(errors="surrogateescape")
        return self.call(socket, "source-file", "-", data=data, seconds=seconds, partly=partly)

    def expand(self, pane: Pane, template: str) -> str:
        return self.script(pane.socket, command("display-message", "-p", "-t", pane.id, template))


def _is_tmux(pid: int) -> bool:
    return os.path.basename(processes.executable(pid)).startswith("tmux")


def _may_have_a_server(socket: str) -> bool:
    listener = sockets.listener_at(socket)
    return listener is not None and (listener.pid is None or _is_tmux(listener.pid))
