"""Running ssh so that it never prompts, and reading what comes back within bounds."""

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
from tray.base.errors import TrayError, reason
from tray.base.text import plain
from tray.hosts.registry import Remote

MAX_LINE = 8 * 2**20
SSH_FAILED = 255
# Nothing here touches host key checking, which stays as the user has it.
_NO_AGENT_OR_X11 = ("-a", "-x")
_ALWAYS = (
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ClearAllForwardings=yes",
    "ControlMaster=no",  # ours would outlive us, and the user's next ssh would get no forwards
)
_UNATTENDED = ("BatchMode=yes", "ConnectTimeout=8", "ServerAliveInterval=10")
_PAST_ANY_MASTER = ("ControlPath=none",)


class Unreachable(TrayError):
    pass


def command_line(remote: Remote, *words: str) -> str:
    """Backslashes are the one kind of quoting that sh, fish and csh all read alike."""
    home, rest = ("~/", remote.command[2:]) if remote.command[:2] == "~/" else ("", remote.command)
    return " ".join([home + re.sub(r"[^\w/.,+-]", r"\\\g<0>", rest), *words])


def envelope(arguments: Sequence[str]) -> str:
    """Arguments as one word that no shell has any view on."""
    return base64.urlsafe_b64encode(json.dumps(list(arguments)).encode()).decode().rstrip("=")


def opened(word: str) -> list[str]:
    return [str(one) for one in json.loads(base64.urlsafe_b64decode(word + "=="))]


def argv(remote: Remote, line: str, *, terminal: bool = False, alone: bool = False) -> list[str]:
    """With a terminal, ssh may ask questions. `alone`, it shares no connection of the user's."""
    options = _ALWAYS + _UNATTENDED * (not terminal) + _PAST_ANY_MASTER * alone
    flags = [*_NO_AGENT_OR_X11, *(word for option in options for word in ("-o", option))]
    return [_program(), "-t" if terminal else "-T", *flags, "--", remote.target, line]


def has_a_master(remote: Remote) -> bool:
    """Whether the user has a connection open that others can share. The host is not asked."""
    answer = subprocesses.output_of(_program(), "-O", "check", "--", remote.target, seconds=2)
    return answer is not None


def _program() -> str:
    return paths.which("ssh") or "ssh"


class _Splitter:
    """Cuts what arrives into lines, and drops one that is too long."""

    def __init__(self) -> None:
        self.is_overlong, self._pending = False, bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        *ends, rest = data.split(b"\n")
        found = []
        for end in ends:
            found += [] if self.is_overlong else [bytes(self._pending) + end]
            self.is_overlong, self._pending = False, bytearray()
        self._pending += rest
        if len(self._pending) > MAX_LINE:
            self.is_overlong, self._pending = True, bytearray()
        return found

    def rest(self) -> list[bytes]:
        return self.feed(b"\n") if self._pending else []


class Connection:
    """One ssh process. It has no terminal, so not even a jump host can prompt."""

    def __init__(
        self,
        remote: Remote,
        line: str,
        given: bytes = b"",
        on_stderr: Callable[[bytes], None] = lambda _: None,
        *,
        alone: bool = False,
    ) -> None:
        self.complaints = b""  # the end of its stderr
        self._stdout, self._stderr, self._on_stderr = _Splitter(), _Splitter(), on_stderr
        try:
            with tempfile.TemporaryFile() if given else open(os.devnull, "r+b") as source:
                source.write(given)
                source.seek(0)
                self._process = subprocess.Popen(
                    argv(remote, line, alone=alone),
                    stdin=source,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
                    start_new_session=True,
                )
        except OSError as error:
            raise Unreachable(f"ssh could not be run: {reason(error)}") from error
        self._selector = selectors.DefaultSelector()
        for pipe in (self._process.stdout, self._process.stderr):
            assert pipe is not None
            self._selector.register(pipe, selectors.EVENT_READ)

    def lines(self, seconds: float) -> list[bytes] | None:
        """The whole lines that arrive within that time, or None once it has ended."""
        ready = self._selector.select(seconds) if self._selector.get_map() else []
        if not ready and (self._process.poll() is not None or not self._selector.get_map()):
            return self._stdout.rest() or None
        found: list[bytes] = []
        for key, _ in ready:
            data = os.read(key.fd, 2**18)
            if not data:
                self._selector.unregister(key.fileobj)
            elif key.fileobj is self._process.stderr:
                self.complaints = (self.complaints + data)[-4096:]
                for said in self._stderr.feed(data):
                    self._on_stderr(said)
            else:
                found += self._stdout.feed(data)
                if self._stdout.is_overlong:
                    self.complaints = b"it sent a line of over %d MB" % (MAX_LINE // 2**20)
        return found

    def kill(self) -> None:
        """With any jump host's ssh. Safe from another thread."""
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> int:
        """Its exit status."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if self._selector.get_map() else 2)
        self.kill()
        self._selector.close()
        with self._process:
            return self._process.wait()

    @property
    def last_complaint(self) -> str:
        lines = self.complaints.decode(errors="replace").strip().splitlines()
        return plain(lines[-1], 200) if lines else ""
