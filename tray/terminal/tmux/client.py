"""Running tmux's client, against a server that may hang, or be of another version.

tmux's command and format languages, with text that stays text.

The tmux that is installed: its version, and servers that are thrown away.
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
from tray.base.errors import reason
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.terminal.interface import NoAnswer, NoServer, TerminalError
from tray.terminal.panes import ExpectedPane, Pane

_NEEDS_ESCAPE = re.compile(r"[\x00-\x1f!\"$&-+;<>?\[-^`|~\x7f\udc80-\udcff]")
_STORED_ESCAPE = re.compile(r"\\([\\$tn]|[0-3][0-7]{2})")
# Names and screens can hold any character, so fields are parted by words they cannot guess.
_NONCE = os.urandom(5).hex()
_ROW, _FIELD = f"<{_NONCE}<", f">{_NONCE}>"


TIMEOUT = 2.0
SERVER_VARIABLE, PANE_VARIABLE = "TMUX", "TMUX_PANE"


OLDEST_VERSION = "3.2"


def command(*words: str) -> str:
    """One line of tmux script in which every word arrives exactly as given."""

    def escape(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in match[0].encode(errors="surrogateescape"))

    return " ".join(f'"{_NEEDS_ESCAPE.sub(escape, word)}"' for word in words)


def literal(text: str) -> str:
    """Text for an argument that tmux expands as a format, where `#(...)` would run."""
    # tmux leaves a run of hashes before `[` as it is, taking it for a style.
    return re.sub(r"#+(?![#\[])", lambda hashes: hashes[0] * 2, text)


def template(variables: str) -> str:
    return _ROW + "".join(f"#{{{name}}}{_FIELD}" for name in variables.split())


def rows(output: str) -> list[list[str]]:
    """The fields of each `template`, and last whatever followed it."""
    return [row.split(_FIELD) for row in output.split(_ROW)[1:]]


def rows_of(variables: str, answer: list[list[str]]) -> list[list[str]]:
    """The fields of one `template` among several, which differ in their number of variables."""
    return [row[:-1] for row in answer if len(row) == len(variables.split()) + 1]


def as_stored(name: str, version: str) -> str:
    """3.4 is the one release that escapes `$` in what it prints."""
    return name.replace("\\$", "$") if version.startswith("3.4") else name


def as_typed(name: str) -> str:
    """tmux stores a name with escapes, and would escape those again."""

    def undo(found: re.Match[str]) -> str:
        code = found[1]
        return chr(int(code, 8)) if code.isdecimal() else {"t": "\t", "n": "\n"}.get(code, code)

    return literal(_STORED_ESCAPE.sub(undo, name))


def condition(pane: Pane, expected: ExpectedPane) -> str:
    """A format that is true while the pane is as expected, but for its row."""
    numbers = {
        "pane_pid": expected.pid,
        "pane_dead": expected.dead,
        "pane_in_mode": expected.in_mode,
        "pane_synchronized": expected.synchronized,
        "pane_input_off": expected.input_off,
        "pane_width": expected.width,
        "cursor_x": expected.cursor_x,
        "cursor_y": expected.cursor_y,
    }
    tests = [_equals(name, int(value)) for name, value in numbers.items() if value is not None]
    if expected.program is not None:
        tests.append(f"#{{m/r:^{pattern(expected.program)}$,#{{pane_current_command}}}}")
    if expected.no_key_since is not None:
        is_unseen = f"#{{||:{_equals('window_active_clients', 0)},{_equals('pane_active', 0)}}}"
        tests.append(f"#{{||:{is_unseen},#{{e|<:#{{session_activity}},{expected.no_key_since}}}}}")
    if expected.text is not None:
        tests.append(f"#{{C/r:{pattern(expected.text)}}}")
    combined = _equals("pane_id", pane.id)
    for test in tests:
        combined = f"#{{&&:{test},{combined}}}"
    return combined


def _equals(variable: str, number_or_id: int | str) -> str:
    return f"#{{==:#{{{variable}}},{number_or_id}}}"


def pattern(text: str) -> str:
    """A regular expression for the text that is safe in a format: punctuation matches anything."""
    return re.sub(r"[\x00-\x1f!-/:-@\[-`{-\x7f]", ".", text)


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

    def with_long_timeouts(self, seconds: float, cancel: Cancel) -> "Client":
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
        return desktop_session.environment_for_terminal() | paths.wider_path() | self._place

    def use_the_servers_program(self, socket: str) -> bool:
        """From now on, since the tmux on PATH cannot talk to it. False if that is not possible."""
        listener = sockets.listener_at(socket)
        server = processes.by_pid(listener.pid) if listener and listener.pid else None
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


def installed_version() -> str | None:
    return processes.version_of(paths.which("tmux"), "-V")


def environment_for_sockets_in(folder: Path) -> dict[str, str]:
    return {"TMUX_TMPDIR": str(folder)}


def socket_called(name: str) -> str:
    return str(socket_dir() / name)


def end_server(socket: str) -> None:
    Client().call(socket, "kill-server")


def script_to_end_servers_in(folder: Path) -> str:
    """A line of sh, for when no Python is left to do it."""
    program, sockets = shlex.quote(paths.which("tmux") or "tmux"), shlex.quote(str(folder))
    return f'for socket in {sockets}/tmux-*/*; do {program} -S "$socket" kill-server; done'
