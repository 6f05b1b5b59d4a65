"""This module runs one claude-tray command on a host, and explains why that failed if it did.

A status is fetched with a plain `claude-tray status`. Every other command goes through the host's
hidden `remote` command (`cli/remote.py`), which unpacks the arguments and frames its output.
"""

import math
import re
import shlex
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tray.base import paths
from tray.base.errors import Cancelled, TrayError
from tray.base.text import one_line
from tray.base.waiting import Cancel
from tray.hosts import answers, ssh
from tray.hosts.registry import Remote
from tray.hosts.ssh import Connection, Unreachable
from tray.model import LOCAL, CostKind, Host, Outcome, RebootCost, Snapshot

# A host prints its output between these two lines. What its shell prints around them is dropped.
BEGIN = "<claude-tray>"
END = "</claude-tray>"

EXIT_BAD_USAGE = 2
_EXIT_NOT_FOUND = (126, 127)  # from a shell that cannot run the command, or cannot find it

_LIST_SECONDS = 20  # for a status that is one of many in a list
_ACTION_SECONDS = 1800
_POLL_SECONDS = 0.5

_MAX_PARALLEL_HOSTS = 64
_MAX_OUTPUT_BYTES = 64 * 2**20
_BYTES_CHARGED_PER_LINE = 64  # so that a flood of empty lines reaches the limit too

_USUAL_INSTALL_FOLDERS = ("~/.local/bin", "~/bin", "/usr/local/bin", "/opt/homebrew/bin")
_MAX_PATH_LENGTH = 300


class NotInstalled(Unreachable):
    """The host's shell could not find or run claude-tray."""


class LoginRefused(Unreachable):
    """ssh failed over the user's key or the host key.

    Trying again soon would not help, and could get this machine banned.
    """


class CutOff(Unreachable):
    """The command began on the host, and its end was not seen. It may have had its effect."""


def fetch_status(
    remote: Remote,
    seconds: float = ssh.LOGIN_SECONDS,
    *,
    connect_seconds: int = ssh.LOGIN_SECONDS,
    cancel: Cancel | None = None,
) -> Snapshot:
    """Run `status` on a host over ssh, wait up to `seconds`, and return the host's snapshot.

    Raises Unreachable on a timeout or any other failure, with the fix where one is known, and
    Cancelled once `cancel` is requested.
    """
    command = ssh.command_line(remote, "status", "--json", "--host", LOCAL)
    connection = Connection(remote, command, connect_seconds=connect_seconds)
    try:
        for line in _read_lines(connection, time_limit=lambda: seconds, cancel=cancel):
            if document := answers.parse_document(line, remote.name):
                return answers.parse_snapshot(document, remote.name, answers.clock_skew(document))
    except answers.UnusableAnswer as error:
        raise Unreachable(str(error)) from None
    finally:
        exit_status = connection.close()

    if exit_status == 0:
        raise Unreachable(str(answers.UnusableAnswer("it sent no status", outdated=remote.name)))
    raise connection_error(remote, connection, exit_status)


def fetch_statuses(remotes: Sequence[Remote], seconds: float = _LIST_SECONDS) -> Iterator[Snapshot]:
    """Start asking all the hosts at once, and return an iterator over their snapshots, in order.

    The caller can do other work before it iterates. A host that fails gets an empty snapshot that
    marks it as unreachable.
    """

    def status_or_unreachable(remote: Remote) -> Snapshot:
        try:
            return fetch_status(remote, seconds, connect_seconds=ssh.QUICK_CONNECT_SECONDS)
        except Unreachable as error:
            name = remote.name
            return Snapshot(
                hosts=(Host(name, "unreachable", str(error)),),
                reboot_costs=(RebootCost(CostKind.UNKNOWN, f"{name} does not answer", host=name),),
            )

    return ThreadPoolExecutor(_MAX_PARALLEL_HOSTS).map(status_or_unreachable, remotes)


def run(
    remote: Remote,
    arguments: Sequence[str],
    *,
    on_stdout: Callable[[bytes], None],
    on_stderr: Callable[[bytes], None],
    stdin: bytes = b"",
    seconds: float = math.inf,
    cancel: Cancel | None = None,
) -> int:
    """Run claude-tray on a host, pass on each line as it comes, and return the exit status.

    Raises Unreachable if the command does not start, CutOff if it loses its connection or takes
    longer than `seconds`, and Cancelled once `cancel` is requested.
    """
    stdout = _FramedOutput(on_stdout)
    stderr = _FramedOutput(on_stderr)
    command = ssh.command_line(remote, "remote", ssh.to_envelope(arguments))
    connection = Connection(remote, command, stdin=stdin, on_stderr=stderr.feed)

    def time_limit() -> float:
        return seconds if stdout.has_begun else ssh.LOGIN_SECONDS

    try:
        try:
            for line in _read_lines(connection, time_limit, cancel):
                stdout.feed(line)
        finally:
            exit_status = connection.close()
        if not stdout.has_begun:
            raise connection_error(remote, connection, exit_status)
        if not stdout.has_ended:
            raise Unreachable("the connection ended")
    except Unreachable as error:
        message = f"{remote.name}: {error}"
        if stdout.has_begun:
            raise CutOff(
                f"{message}. The command had begun, so check its effect before you repeat it"
            ) from None
        raise Unreachable(message) from None
    return exit_status


def run_action(remote: Remote, arguments: Sequence[str], cancel: Cancel) -> list[Outcome]:
    """Run an action's command on a host, and return its outcomes. `arguments` must have --json.

    Raises TrayError if no outcomes come back, with the last line of the host's stderr as the cause.
    Raises the errors of `run` too, with a time limit of 30 minutes.
    """
    output: list[bytes] = []
    last_error: deque[bytes] = deque([b"it gave no answer"], maxlen=1)
    exit_status = run(
        remote,
        arguments,
        on_stdout=output.append,
        on_stderr=last_error.append,
        seconds=_ACTION_SECONDS,
        cancel=cancel,
    )
    for line in output:
        if document := answers.parse_document(line, remote.name):
            return answers.parse_outcomes(document, remote.name)

    why = one_line(last_error.pop().decode(errors="replace").removeprefix(f"{paths.APP}: "))
    if exit_status in (0, EXIT_BAD_USAGE):
        raise answers.UnusableAnswer(why.removesuffix("."), outdated=remote.name)
    raise TrayError(why)


def interactive_ssh_argv(remote: Remote, arguments: Sequence[str]) -> list[str]:
    """Return the argv of an ssh that runs claude-tray on a host, in the user's terminal."""
    command = ssh.command_line(remote, "remote", "--terminal", ssh.to_envelope(arguments))
    return ssh.argv(remote, command, terminal=True)


class _FramedOutput:
    """A filter for one output stream, which passes on only the lines between BEGIN and END."""

    def __init__(self, on_line: Callable[[bytes], None]) -> None:
        self.has_begun = False
        self.has_ended = False
        self._on_line = on_line

    def feed(self, line: bytes) -> None:
        """Pass the line to `on_line` if it is between BEGIN and END, and note those two marks."""
        if not self.has_begun:
            # Shell noise that lacks a final newline shares its line with BEGIN.
            self.has_begun = line.endswith(BEGIN.encode())
        elif line == END.encode():
            self.has_ended = True
        elif not self.has_ended:
            self._on_line(line)


def _read_lines(
    connection: Connection, time_limit: Callable[[], float], cancel: Cancel | None = None
) -> Iterator[bytes]:
    """Yield the lines of the connection's stdout until it ends.

    `time_limit` returns the seconds allowed in all, and is asked again after each read. Raises
    Unreachable if the host takes longer or sends too much, and Cancelled on a request to cancel.
    """
    started_at = time.monotonic()
    size = 0
    while (lines := connection.read_lines(_POLL_SECONDS)) is not None:
        size += sum(len(line) + _BYTES_CHARGED_PER_LINE for line in lines)
        if size > _MAX_OUTPUT_BYTES:
            raise Unreachable(f"it sent over {_MAX_OUTPUT_BYTES // 2**20} MB")
        yield from lines

        if cancel and cancel.is_requested:  # the host sees the connection end, and stops too
            raise Cancelled("it was cancelled. The host finishes what it had begun")
        if time.monotonic() - started_at > time_limit():
            raise Unreachable(f"it did not answer within {time_limit():.0f} s")


def connection_error(remote: Remote, connection: Connection, exit_status: int) -> Unreachable:
    """Return the error that explains why a connection ended, with the fix where one is known."""
    error_line = connection.last_error_line
    target = shlex.quote(remote.target)

    if exit_status in _EXIT_NOT_FOUND:
        return NotInstalled(f"{remote.command} was not found there")
    if exit_status == EXIT_BAD_USAGE:
        why = error_line.removesuffix(".") or "it does not know the command"
        return Unreachable(str(answers.UnusableAnswer(why, outdated=remote.name)))
    if exit_status == ssh.EXIT_SSH_FAILED and "Host key verification failed" in error_line:
        stderr = connection.stderr_tail
        has_changed = b"HAS CHANGED" in stderr or b"has changed" in stderr
        problem = "has changed" if has_changed else "is not known yet"
        return LoginRefused(f"its host key {problem}; run `ssh {target}` and read what it says")
    if exit_status == ssh.EXIT_SSH_FAILED and "Permission denied" in error_line:
        fix = f"load your key with ssh-add, or run `ssh-copy-id {target}`"
        return LoginRefused(f"ssh cannot log in without asking for a password; {fix}")
    return Unreachable(error_line or "the connection ended")


def advice_for_missing_command(remote: Remote) -> str:
    """Search a host on which ssh did not find claude-tray, and return what the user should run."""
    path = _find_installation(remote)
    if path and path.isprintable() and len(path) < _MAX_PATH_LENGTH:
        add_command = command_to_add(remote._replace(command=path))
        return f"It is installed, but not on ssh's PATH. Run: {add_command}"
    add_command = command_to_add(remote._replace(command=paths.APP))
    return f"Install claude-tray there (./install in a checkout), then run: {add_command}"


def command_to_add(remote: Remote) -> str:
    """Return the command line that checks this host and adds it, just as it is."""
    words = [paths.APP, "hosts", "add", remote.name, remote.target]
    if remote.command != paths.APP:
        words += ["--command", remote.command]
    return shlex.join(words)


def _find_installation(remote: Remote) -> str | None:
    """Search a host over ssh, and return the path of claude-tray there.

    ssh's PATH is short, so this runs the user's login shell and checks the usual folders. Returns
    None if nothing is found within 45 s, or the connection fails.
    """
    usual_paths = " ".join(f"{folder}/{paths.APP}" for folder in _USUAL_INSTALL_FOLDERS)
    search = f'"$SHELL" -lic "command -v {paths.APP}" </dev/null; ls {usual_paths}'
    connection = Connection(remote, f"sh -c '{search}'")
    try:
        for line in _read_lines(connection, time_limit=lambda: ssh.LOGIN_SECONDS):
            if match := re.search(rb"(?:^|\s)(?P<path>/.*/claude-tray)\s*$", line):
                return match["path"].decode(errors="replace")
    except Unreachable:
        pass
    finally:
        connection.close()
    return None
