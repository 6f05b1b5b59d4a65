"""Running tmux commands, with text that stays text and a server that may hang."""

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from tray.base import paths
from tray.base.errors import TrayError, reason
from tray.base.text import plain

TIMEOUT = 2.0
_NEEDS_ESCAPE = re.compile(r"[\x00-\x1f!\"$&-+;<>?\[-^`|~\x7f\udc80-\udcff]")
_DEAD = ("no server running", "(No such file", "(Connection refused", "non-socket", "server exited")


class TmuxError(TrayError):
    pass


class NoServer(TmuxError):
    pass


class NoAnswer(TmuxError):
    pass


def socket_dir() -> Path:
    base = os.path.realpath(os.environ.get("TMUX_TMPDIR") or "/tmp")
    return Path(base, f"tmux-{os.getuid()}")


def default_socket() -> str:
    return str(socket_dir() / "default")


def socket_named_by(variable: str) -> str:
    """The socket in a value of $TMUX, which is `socket,pid,session`."""
    return variable.rsplit(",", 2)[0]


def argv(socket: str, *arguments: str) -> list[str]:
    program = paths.which("tmux")
    if program is None:
        raise NoServer("tmux is not installed")
    return [program, "-u", "-S", socket, *arguments]


def command(*words: str) -> str:
    """One line of tmux script in which every word arrives exactly as given."""

    def escape(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in match[0].encode(errors="surrogateescape"))

    return " ".join(f'"{_NEEDS_ESCAPE.sub(escape, word)}"' for word in words)


def literal(text: str) -> str:
    """Text for an argument that tmux expands as a format, where `#(...)` would run."""
    # tmux leaves a run of hashes before `[` as it is, taking it for a style.
    return re.sub(r"#+(?![#\[])", lambda hashes: hashes[0] * 2, text)


def all_of(conditions: Iterable[str]) -> str:
    """A format that is true when each of these is."""
    combined = "1"
    for condition in conditions:
        combined = f"#{{&&:{condition},{combined}}}"
    return combined


def equals(**variables: int | str) -> list[str]:
    """Conditions on tmux's variables, for values that are numbers or ids."""
    return [f"#{{==:#{{{name}}},{value}}}" for name, value in variables.items()]


def pattern(text: str) -> str:
    """A regular expression for the text that is safe in a format: punctuation matches anything."""
    return re.sub(r"[\x00-\x1f!-/:-@\[-`{-\x7f]", ".", text)


def runs(program: str) -> str:
    """A condition on the name of the pane's foreground program."""
    return f"#{{m/r:^{pattern(program)}$,#{{pane_current_command}}}}"


def run(
    command_line: Sequence[str],
    data: bytes = b"",
    *,
    timeout: float = TIMEOUT,
    partly: bool = False,
) -> str:
    """Run a tmux client and return its output. With `partly`, single commands may fail."""
    environment = {
        key: value
        for key, value in os.environ.items()
        if key not in ("TMUX", "TMUX_PANE", "CLAUDECODE", "CLAUDE_PID", "CLAUDE_CODE_ENTRYPOINT")
    }
    try:
        done = subprocess.run(
            command_line, input=data, capture_output=True, timeout=timeout, env=environment, cwd="/"
        )
    except subprocess.TimeoutExpired:
        raise NoAnswer("tmux does not answer") from None
    except OSError as error:
        raise TmuxError(f"tmux could not be run: {reason(error)}") from error
    if done.returncode and not (partly and done.stdout):
        complaint = plain(done.stderr.decode(errors="replace"))
        if any(phrase in complaint for phrase in _DEAD):
            raise NoServer("its tmux server is gone")
        raise TmuxError(f"tmux: {complaint or 'failed'}")
    return done.stdout.decode(errors="surrogateescape")


def script(socket: str, *commands: str, timeout: float = TIMEOUT, partly: bool = False) -> str:
    """Run any number of commands in one process.

    The server reads them from the client, so one that thaws later runs nothing we gave up on.
    """
    data = "".join(f"{line}\n" for line in commands).encode(errors="surrogateescape")
    return run(argv(socket, "source-file", "-"), data, timeout=timeout, partly=partly)


def only_if(socket: str, pane: str, conditions: Iterable[str], action: str) -> bool:
    """Check the pane and act on it in one step of the server. True if it acted."""
    test = all_of([*equals(pane_id=pane), *conditions])
    acted = f"{action} ; {command('display-message', '-p', 'acted')}"
    return "acted" in script(socket, command("if-shell", "-F", "-t", pane, test, acted))
