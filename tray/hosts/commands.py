"""One command on one host."""

import re
import shlex
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tray.base import paths
from tray.base.errors import Cancelled, TrayError
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.hosts import answers, ssh
from tray.hosts.registry import Remote
from tray.hosts.ssh import Connection, Unreachable
from tray.model import LOCAL, Host, Outcome, Snapshot

# A host's own output stands between these lines. What its shell prints around them is dropped.
BEGIN, END = "<claude-tray>", "</claude-tray>"
ANSWER_SECONDS = 10
_START_SECONDS = 20
_ACTION_SECONDS = 1800
_MAX_OUTPUT = 64 * 2**20
_NOT_FOUND = (126, 127)
BAD_USAGE = 2
_USUAL_PLACES = ("~/.local/bin", "~/bin", "/usr/local/bin", "/opt/homebrew/bin")


class NotInstalled(Unreachable):
    pass


class TurnedAway(Unreachable):
    """Trying again soon would not help, and could get this machine banned."""


def status(remote: Remote, seconds: float = ANSWER_SECONDS) -> Snapshot:
    """Raises Unreachable, with the fix where one is known."""
    connection = Connection(remote, ssh.command_line(remote, "status", "--json", "--host", LOCAL))
    try:
        for line in _lines(connection, lambda: seconds):
            if document := answers.document_in(line, remote.name):
                return answers.snapshot_of(document, remote.name, answers.skew_of(document))
    except answers.Unusable as error:
        raise Unreachable(str(error)) from None
    finally:
        exit_status = connection.close()
    if exit_status == 0:
        raise Unreachable(str(answers.Unusable("it sent no status", outdated=remote.name)))
    raise failure(remote, connection, exit_status)


def statuses(remotes: Sequence[Remote], seconds: float = ANSWER_SECONDS) -> Iterator[Snapshot]:
    """All are asked at once, as soon as this is called."""

    def ask(remote: Remote) -> Snapshot:
        try:
            return status(remote, seconds)
        except Unreachable as error:
            return Snapshot(hosts=(Host(remote.name, "unreachable", str(error)),))

    return ThreadPoolExecutor(64).map(ask, remotes)


class _Frame:
    """Passes on the lines between BEGIN and END."""

    def __init__(self, on_line: Callable[[bytes], None]) -> None:
        self.has_begun = self.has_ended = False
        self._on_line = on_line

    def take(self, line: bytes) -> None:
        self.has_ended = self.has_ended or (self.has_begun and line == END.encode())
        if self.has_begun and not self.has_ended:
            self._on_line(line)
        self.has_begun = self.has_begun or line.endswith(BEGIN.encode())


def run(
    remote: Remote,
    arguments: Sequence[str],
    on_stdout: Callable[[bytes], None],
    on_stderr: Callable[[bytes], None],
    given: bytes = b"",
    seconds: float = float("inf"),
    cancel: Cancel | None = None,
) -> int:
    """Run claude-tray there, passing on each line as it comes. Returns its exit status."""
    stdout, stderr = _Frame(on_stdout), _Frame(on_stderr)
    line = ssh.command_line(remote, "remote", ssh.envelope(arguments))
    connection = Connection(remote, line, given, stderr.take)

    def patience() -> float:
        return seconds if stdout.has_begun else _START_SECONDS

    try:
        try:
            for output in _lines(connection, patience, cancel):
                stdout.take(output)
        finally:
            exit_status = connection.close()
        if not stdout.has_ended:
            ended = Unreachable("the connection ended")
            raise ended if stdout.has_begun else failure(remote, connection, exit_status)
    except Unreachable as error:
        cut = "; the command had begun, so look before you repeat it" * stdout.has_begun
        raise Unreachable(f"{remote.name}: {error}{cut}") from None
    return exit_status


def act(remote: Remote, arguments: Sequence[str], cancel: Cancel) -> list[Outcome]:
    printed: list[bytes] = []
    said: deque[bytes] = deque([b"it gave no answer"], maxlen=1)
    exit_status = run(
        remote,
        arguments,
        on_stdout=printed.append,
        on_stderr=said.append,
        seconds=_ACTION_SECONDS,
        cancel=cancel,
    )
    for line in printed:
        if document := answers.document_in(line, remote.name):
            return answers.outcomes_of(document, remote.name)
    why = plain(said[0].decode(errors="replace").removeprefix(f"{paths.APP}: "))
    if exit_status in (0, BAD_USAGE):
        raise answers.Unusable(why.removesuffix("."), outdated=remote.name)
    raise TrayError(why)


def in_terminal(remote: Remote, arguments: Sequence[str]) -> list[str]:
    """The ssh command that runs claude-tray there with the user's terminal."""
    line = ssh.command_line(remote, "remote", "--terminal", ssh.envelope(arguments))
    return ssh.argv(remote, line, terminal=True)


def _lines(
    connection: Connection, patience: Callable[[], float], cancel: Cancel | None = None
) -> Iterator[bytes]:
    began, size = time.monotonic(), 0
    while (lines := connection.lines(0.5)) is not None:
        size += sum(len(line) + 64 for line in lines)
        if size > _MAX_OUTPUT:
            raise Unreachable(f"it sent over {_MAX_OUTPUT // 2**20} MB")
        yield from lines
        if cancel and cancel.is_requested:  # the far side sees the connection end, and stops too
            raise Cancelled("it was cancelled; what had begun on the host is finished there")
        if time.monotonic() - began > patience():
            raise Unreachable(f"it did not answer within {patience():.0f} s")


def failure(remote: Remote, connection: Connection, exit_status: int) -> Unreachable:
    said, target = connection.last_complaint, shlex.quote(remote.target)
    if exit_status in _NOT_FOUND:
        return NotInstalled(f"{remote.command} was not found there")
    if exit_status == BAD_USAGE:
        why = said.removesuffix(".") or "it does not know the command"
        return Unreachable(str(answers.Unusable(why, outdated=remote.name)))
    if exit_status == ssh.SSH_FAILED and "Host key verification failed" in said:
        is_changed = (
            b"HAS CHANGED" in connection.complaints or b"has changed" in connection.complaints
        )
        what = "has changed" if is_changed else "is not known yet"
        return TurnedAway(f"its host key {what}; run `ssh {target}` and read what it says")
    if exit_status == ssh.SSH_FAILED and "Permission denied" in said:
        fix = f"load your key with ssh-add, or run `ssh-copy-id {target}`"
        return TurnedAway(f"it lets nobody in without a prompt; {fix}")
    return Unreachable(said or "the connection ended")


def fix_for_missing(remote: Remote) -> str:
    """Look where ssh's short PATH does not, and say exactly what to run."""
    usual = " ".join(f"{folder}/{paths.APP}" for folder in _USUAL_PLACES)
    search = f'"$SHELL" -lic "command -v {paths.APP}" </dev/null; ls {usual}'
    connection, found = Connection(remote, f"sh -c '{search}'"), None
    try:
        paths_seen = (
            re.search(rb"(?:^|\s)(/.*/claude-tray)\s*$", line)
            for line in _lines(connection, lambda: ANSWER_SECONDS)
        )
        found = next((seen[1].decode(errors="replace") for seen in paths_seen if seen), None)
    except Unreachable:
        pass
    finally:
        connection.close()
    again = shlex.join(["claude-tray", "hosts", "add", remote.name, remote.target])
    if found and found.isprintable() and len(found) < 300:
        return (
            f"It is installed, but not on ssh's PATH. Run: {again} --command {shlex.quote(found)}"
        )
    return f"Install claude-tray there (./install in a checkout), then run: {again}"
