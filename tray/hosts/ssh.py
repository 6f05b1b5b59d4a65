"""This module builds ssh command lines, and runs ssh without prompts and with limits on its output.

No option here touches host key checking, which stays as the user has configured it.
"""

import base64
import contextlib
import json
import os
import re
import selectors
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence

from tray.base import paths, subprocesses
from tray.base.errors import TrayError, describe_error
from tray.base.text import one_line
from tray.hosts.registry import Remote

EXIT_SSH_FAILED = 255  # ssh's own failure; any other exit status is that of the remote command
LOGIN_SECONDS = 45  # for a slow jump host, DNS lookup or start-up file
QUICK_CONNECT_SECONDS = 8  # for a host to accept the connection, while a user waits for a list

_MAX_LINE_BYTES = 8 * 2**20
_READ_BYTES = 2**18
_STDERR_TAIL_BYTES = 4096
_EXIT_WAIT_SECONDS = 2

_NO_AGENT_OR_X11_FORWARDING = ("-a", "-x")
_COMMON_OPTIONS = (
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ClearAllForwardings=yes",
    # A master started here would outlive claude-tray, and the user's next ssh would share it and
    # get no forwarding.
    "ControlMaster=no",
)
_UNATTENDED_OPTIONS = ("BatchMode=yes", "ServerAliveInterval=10")


class Unreachable(TrayError):
    """A host could not be reached, or did not answer in full."""


def command_line(remote: Remote, *words: str) -> str:
    """Return the shell command that runs claude-tray on a host with these words as arguments.

    The words are not quoted, so anything that a shell could misread must be in an envelope.
    """
    # A leading ~/ stays unquoted, for the host's shell to expand.
    home = "~/" if remote.command.startswith("~/") else ""
    # Backslashes are the only quoting that sh, fish and csh all read alike.
    quoted_path = re.sub(r"[^\w/.,+-]", r"\\\g<0>", remote.command.removeprefix(home))
    return " ".join([home + quoted_path, *words])


def to_envelope(arguments: Sequence[str]) -> str:
    """Encode arguments as an envelope: one word of base64, which every shell leaves unchanged."""
    as_json = json.dumps(list(arguments)).encode()
    return base64.urlsafe_b64encode(as_json).decode().rstrip("=")


def from_envelope(envelope: str) -> list[str]:
    """Decode the arguments in an envelope. Raises ValueError or TypeError if it is malformed."""
    as_json = base64.urlsafe_b64decode(envelope + "==")  # surplus padding is ignored
    return [str(argument) for argument in json.loads(as_json)]


def argv(
    remote: Remote,
    command: str,
    *,
    terminal: bool = False,
    bypass_master: bool = False,
    connect_seconds: int = LOGIN_SECONDS,
) -> list[str]:
    """Return the argv of an ssh that runs a shell command on a host.

    With `terminal`, the command gets a terminal and ssh may prompt. With `bypass_master`, ssh makes
    a new connection even if the user has a ControlMaster open.
    """
    options = list(_COMMON_OPTIONS)
    if not terminal:
        options += [*_UNATTENDED_OPTIONS, f"ConnectTimeout={connect_seconds}"]
    if bypass_master:
        options.append("ControlPath=none")

    flags = ["-t" if terminal else "-T", *_NO_AGENT_OR_X11_FORWARDING]
    for option in options:
        flags += ["-o", option]
    return [_ssh_program(), *flags, "--", remote.target, command]


def has_control_master(remote: Remote) -> bool:
    """Run `ssh -O check`, and return True if the user has a connection open that ssh can share.

    This does not contact the host. If the check takes over 2 s, the result is False.
    """
    answer = subprocesses.output_of(_ssh_program(), "-O", "check", "--", remote.target, seconds=2)
    return answer is not None


def _ssh_program() -> str:
    """Return the path of ssh, or just "ssh" if it is not found."""
    return paths.which("ssh") or "ssh"


class Connection:
    """A running ssh process, whose output is read line by line.

    The process has no controlling terminal, so not even the ssh for a jump host can prompt.
    """

    def __init__(
        self,
        remote: Remote,
        command: str,
        *,
        stdin: bytes = b"",
        on_stderr: Callable[[bytes], None] = lambda _: None,
        bypass_master: bool = False,
        connect_seconds: int = LOGIN_SECONDS,
    ) -> None:
        """Start a shell command on a host. Raises Unreachable if ssh cannot be run.

        `on_stderr` is called with each line of stderr, from within `read_lines`.
        """
        self.stderr_tail = b""  # the end of stderr, or a message about an overlong line on stdout
        self._stdout = _LineSplitter()
        self._stderr = _LineSplitter()
        self._on_stderr = on_stderr
        try:
            with tempfile.TemporaryFile() if stdin else open(os.devnull, "r+b") as stdin_file:
                stdin_file.write(stdin)
                stdin_file.seek(0)
                self._process = subprocess.Popen(
                    argv(
                        remote,
                        command,
                        bypass_master=bypass_master,
                        connect_seconds=connect_seconds,
                    ),
                    stdin=stdin_file,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
                    start_new_session=True,
                )
        except OSError as error:
            raise Unreachable(f"ssh could not be run: {describe_error(error)}") from error

        self._selector = selectors.DefaultSelector()
        for pipe in (self._process.stdout, self._process.stderr):
            assert pipe is not None
            self._selector.register(pipe, selectors.EVENT_READ)

    def read_lines(self, seconds: float) -> list[bytes] | None:
        """Wait up to `seconds` for output, and return the lines of stdout that it completes.

        The list may be empty. None means that ssh has ended and everything has been read.
        """
        # Asked first, since ssh may write its last lines and exit just after the wait has ended.
        had_exited = self._process.poll() is not None
        ready = self._selector.select(seconds) if self._has_open_pipes() else []
        if not ready and (had_exited or not self._has_open_pipes()):
            return self._stdout.flush() or None

        lines: list[bytes] = []
        for pipe, _events in ready:
            data = os.read(pipe.fd, _READ_BYTES)
            if not data:
                self._selector.unregister(pipe.fileobj)
            elif pipe.fileobj is self._process.stderr:
                self.stderr_tail = (self.stderr_tail + data)[-_STDERR_TAIL_BYTES:]
                for line in self._stderr.feed(data):
                    self._on_stderr(line)
            else:
                lines += self._stdout.feed(data)
                if self._stdout.is_overlong:
                    self.stderr_tail = b"it sent a line of over %d MB" % (_MAX_LINE_BYTES // 2**20)
        return lines

    def kill(self) -> None:
        """Kill ssh, together with the ssh for any jump host. Another thread may call this."""
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> int:
        """End ssh, close its pipes, and return its exit status, which is negative if it was killed.

        An ssh that has closed its output gets up to 2 s to exit by itself.
        """
        # An ssh that has closed its output is about to exit, and its own exit status is wanted.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if self._has_open_pipes() else _EXIT_WAIT_SECONDS)
        self.kill()
        self._selector.close()
        with self._process:
            return self._process.wait()

    @property
    def last_error_line(self) -> str:
        """The last line of stderr as printable text, or "" if there is none."""
        lines = self.stderr_tail.decode(errors="replace").strip().splitlines()
        return one_line(lines[-1], 200) if lines else ""

    def _has_open_pipes(self) -> bool:
        return bool(self._selector.get_map())


class _LineSplitter:
    """A buffer that splits a stream of bytes into lines, and drops any line that is too long."""

    def __init__(self) -> None:
        self.is_overlong = False  # the current line is being dropped
        self._partial_line = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """Add data, and return the lines that it completes, without their newlines."""
        *line_ends, remainder = data.split(b"\n")
        lines = []
        for line_end in line_ends:
            if not self.is_overlong:
                lines.append(bytes(self._partial_line) + line_end)
            self.is_overlong = False
            self._partial_line = bytearray()

        self._partial_line += remainder
        if len(self._partial_line) > _MAX_LINE_BYTES:
            self.is_overlong = True
            self._partial_line = bytearray()
        return lines

    def flush(self) -> list[bytes]:
        """Empty the buffer, and return its unfinished last line in a list; [] if there is none."""
        return self.feed(b"\n") if self._partial_line else []
