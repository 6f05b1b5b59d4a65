"""This module runs tmux commands against a server that may hang, or be of another version.

`Client` runs the tmux program. The functions after it write tmux's command and format languages,
so that text is never taken for a command, and parse the answers. The last few find sockets and the
installed version, and end the demo's throw-away servers.
"""

import copy
import os
import re
import shlex
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from tray.base import desktop_session, paths, processes, sockets
from tray.base.errors import describe_error
from tray.base.text import one_line
from tray.base.waiting import Cancel
from tray.terminal.interface import NoAnswer, NoServer, TerminalError
from tray.terminal.panes import Pane

TIMEOUT = 2.0  # seconds
OLDEST_VERSION = "3.2"
SERVER_VARIABLE = "TMUX"  # holds "socket,server pid,session number"
PANE_VARIABLE = "TMUX_PANE"

# The characters that `command` writes as octal escapes.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x1f!\"$&-+;<>?\[-^`|~\x7f\udc80-\udcff]")
# An escape that tmux adds to a name when it stores it.
_STORED_ESCAPE = re.compile(r"\\([\\$tn]|[0-3][0-7]{2})")
# Names and screens can hold any character, so the separators in an answer are random.
_NONCE = os.urandom(5).hex()
_ROW_START = f"<{_NONCE}<"
_FIELD_END = f">{_NONCE}>"


class Client:
    """Runs the tmux program, as a new process for each call.

    A call raises `NoAnswer` on a timeout, and `TerminalError` if tmux fails.
    """

    def __init__(self) -> None:
        # By socket, the process key of a server whose executable is run instead of tmux on PATH.
        self._executable_sources: dict[str, str] = {}
        self._extra_seconds = 0.0
        self._cancel = Cancel()
        self._pane_variables: dict[str, str] = {}

    def inside(self, pane: Pane) -> "Client":
        """Return a client that the server treats as being run from inside the pane."""
        client = copy.copy(self)
        client._pane_variables = {PANE_VARIABLE: pane.id}
        return client

    def with_long_timeouts(self, seconds: float, cancel: Cancel) -> "Client":
        """Return a client that waits `seconds` longer for each answer, unless it is cancelled."""
        client = copy.copy(self)
        client._extra_seconds = seconds
        client._cancel = cancel
        return client

    def argv(self, socket: str, *arguments: str) -> list[str]:
        """Return the command line that passes the arguments to the server at the socket.

        Raises `TerminalError` if there is no tmux program to run.
        """
        server = processes.by_key(self._executable_sources.get(socket, ""))
        program = processes.running_executable(server.pid) if server else paths.which("tmux")
        if program is None:
            raise TerminalError("tmux is not installed, or not on PATH")
        # Without -u and a locale, tmux prints tabs and non-ASCII characters as underscores.
        return [program, "-u", "-S", socket, *arguments]

    def environment(self) -> dict[str, str]:
        """Return the client's environment. A new server hands it to its panes and plugins."""
        return (
            desktop_session.environment_for_terminal()
            | paths.extended_path_variable()
            | self._pane_variables
        )

    def switch_to_servers_executable(self, socket: str) -> bool:
        """Use the server's executable for later calls to this socket, instead of tmux on PATH.

        This helps when their versions differ. Returns False, with nothing changed, if the socket
        does not lead to a tmux process of this user.
        """
        listener = sockets.listener_at(socket)
        server = processes.by_pid(listener.pid) if listener and listener.pid else None
        if server is None or not (
            processes.belongs_to_current_user(server.pid) and _is_tmux(server.pid)
        ):
            return False
        self._executable_sources[socket] = server.key
        return True

    def expand(self, pane: Pane, tmux_format: str) -> str:
        """Ask the server what a tmux format expands to in the pane. A newline is appended."""
        display = command("display-message", "-p", "-t", pane.id, tmux_format)
        return self.script(pane.socket, display)

    def script(
        self, socket: str, *commands: str, seconds: float = TIMEOUT, partly: bool = False
    ) -> str:
        """Run lines of tmux script in one process, and return their output. See `call`.

        The lines go to the client's stdin, not on its command line. A timeout kills the client, so
        a frozen server that wakes up later finds nothing to read, and does not run them late.
        """
        data = "".join(f"{line}\n" for line in commands).encode(errors="surrogateescape")
        return self.call(socket, "source-file", "-", data=data, seconds=seconds, partly=partly)

    def call(
        self,
        socket: str,
        *arguments: str,
        data: bytes = b"",
        seconds: float = TIMEOUT,
        partly: bool = False,
    ) -> str:
        """Run tmux with these arguments against the socket, and return its output. See `run`.

        Raises `NoServer` if the call fails and no tmux server listens at the socket.
        """
        try:
            return self.run(
                self.argv(socket, *arguments), data=data, seconds=seconds, partly=partly
            )
        except NoAnswer:
            raise
        except TerminalError:
            # The error message proves nothing: an old client says that a live, newer server exited.
            if _may_have_a_server(socket):
                raise
            raise NoServer("its tmux server is gone") from None

    def run(
        self, argv: Sequence[str], data: bytes = b"", seconds: float = TIMEOUT, partly: bool = False
    ) -> str:
        """Run a whole tmux command line with `data` as its input, and return its output.

        Raises `NoAnswer` on a timeout of `seconds`, and `TerminalError` if tmux fails. With
        `partly`, a failure is ignored as long as there is any output.
        """
        try:
            process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self.environment(),
                cwd="/",
                start_new_session=True,  # so that Ctrl+C lets the current step finish
            )
        except OSError as error:
            raise TerminalError(f"tmux could not be run: {describe_error(error)}") from error
        with process:
            stdout, stderr = self._communicate(process, data, seconds)
        if process.returncode and not (partly and stdout):
            raise TerminalError(f"tmux: {one_line(stderr.decode(errors='replace')) or 'failed'}")
        return stdout.decode(errors="surrogateescape")

    def _communicate(
        self, process: subprocess.Popen[bytes], data: bytes | None, seconds: float
    ) -> tuple[bytes, bytes]:
        """Send the process its input, and return its stdout and stderr once it has exited.

        Waits for `seconds`, and then for the extra time from `with_long_timeouts`, which can be
        cancelled. Kills the process and raises `NoAnswer` on a timeout or a cancellation.
        """
        deadline = time.monotonic() + seconds + self._extra_seconds
        while True:
            try:
                return process.communicate(data, seconds)
            except subprocess.TimeoutExpired:
                data = None  # `communicate` accepts input only in its first call
                seconds = TIMEOUT
                if self._cancel.is_requested or time.monotonic() >= deadline:
                    process.kill()
                    raise NoAnswer("tmux does not answer") from None


def _is_tmux(pid: int) -> bool:
    """Return True if the name of the process's executable begins with "tmux"."""
    return os.path.basename(processes.executable(pid)).startswith("tmux")


def _may_have_a_server(socket: str) -> bool:
    """Connect to the socket, and return True if tmux or an unidentified process listens there."""
    listener = sockets.listener_at(socket)
    return listener is not None and (listener.pid is None or _is_tmux(listener.pid))


def command(*words: str) -> str:
    """Return a line of tmux script, quoted so that every word arrives exactly as given."""

    def escape(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in match[0].encode(errors="surrogateescape"))

    return " ".join(f'"{_NEEDS_ESCAPE.sub(escape, word)}"' for word in words)


def escape_format(text: str) -> str:
    """Escape text for an argument that tmux expands as a format, where `#(...)` would run."""
    # Hashes are doubled, except before `[`: tmux takes those for a style, and leaves them alone.
    return re.sub(r"#+(?![#\[])", r"\g<0>\g<0>", text)


def stored_name(printed: str, version: str) -> str:
    """Return a session or window name as tmux stores it, given how this version printed it."""
    # 3.4 is the only release that escapes `$` in what it prints.
    return printed.replace("\\$", "$") if version.startswith("3.4") else printed


def name_argument(stored: str) -> str:
    """Return the argument that gives a new session or window exactly this stored name.

    tmux stores a name with escapes, and would escape those again, so they are undone here.
    """

    def unescape(match: re.Match[str]) -> str:
        code = match[1]
        if code.isdecimal():
            return chr(int(code, 8))
        return {"t": "\t", "n": "\n"}.get(code, code)

    return escape_format(_STORED_ESCAPE.sub(unescape, stored))


def row_format(variables: str) -> str:
    """Return a tmux format that prints these space-separated variables as a row of fields."""
    return _ROW_START + "".join(f"#{{{name}}}{_FIELD_END}" for name in variables.split())


def parse_rows(output: str) -> list[list[str]]:
    """Split output that was printed with `row_format` into rows of fields.

    Each row has one extra item at its end: whatever was printed between it and the next row.
    """
    return [row.split(_FIELD_END) for row in output.split(_ROW_START)[1:]]


def select_rows(variables: str, rows: list[list[str]]) -> list[list[str]]:
    """Return the parsed rows that were printed for these variables, without their extra item.

    Rows are recognised by length, so the formats in one call must differ in their number of fields.
    """
    length = len(variables.split()) + 1
    return [row[:-1] for row in rows if len(row) == length]


def socket_dir() -> Path:
    """Return the folder in which tmux puts this user's sockets."""
    base = os.path.realpath(os.environ.get("TMUX_TMPDIR") or "/tmp")
    return Path(base, f"tmux-{os.getuid()}")


def named_socket(name: str) -> str:
    """Return the path of the socket that `tmux -L name` uses."""
    return str(socket_dir() / name)


def default_socket() -> str:
    return named_socket("default")


def installed_version() -> str | None:
    """Run the tmux on PATH, and return its version, such as "3.3a". None if that fails."""
    return processes.program_version(paths.which("tmux"), "-V")


def environment_for_sockets_in(folder: Path) -> dict[str, str]:
    """Return the variables that make tmux keep its sockets under the folder."""
    return {"TMUX_TMPDIR": str(folder)}


def end_server(socket: str) -> None:
    """Kill the server at the socket, with all of its panes. Raises `NoServer` if there is none."""
    Client().call(socket, "kill-server")


def script_to_end_servers_in(folder: Path) -> str:
    """Return a line of sh that kills every server whose socket is under the folder.

    The line is for cleaning up after Python has exited.
    """
    program = shlex.quote(paths.which("tmux") or "tmux")
    quoted_folder = shlex.quote(str(folder))
    return f'for socket in {quoted_folder}/tmux-*/*; do {program} -S "$socket" kill-server; done'
