"""Whether anything was typed in a pane. The screen is not asked: a prompt can look like anything.

The kernel dates the last read of a terminal, but only in steps of 8 s. For the first of those
steps tmux has to tell: whether a script sent keys, and whether someone may have been there.

The panes that a script has sent keys to, by the commands that a server still remembers.
"""

import contextlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator

from tray.base import waiting
from tray.terminal.interface import NoAnswer, TerminalError
from tray.terminal.panes import Input, Pane
from tray.terminal.tmux.client import TIMEOUT, Client, command, rows, rows_of, template

_SENDING = re.compile(
    r"(?:command|key \S+): (?:send-keys(?! -Rt | -R -t )|paste-buffer) (?:-\S+ |-b \S+ )*?-t (\S+)"
)
_FRESH_SECONDS = 2


_PANE = (
    "pane_id pane_tty window_id session_last_attached session_activity "
    "pane_active pane_last window_active window_last_flag window_stack_index"
)
_CLIENT = "client_created client_activity"
_STEP_SECONDS = 8
_TOGETHER_SECONDS = 1  # nobody opens windows that fast by hand


class CommandLog:
    """One reading serves all the panes of a run."""

    def __init__(self, client: Client, *, may_attach: bool = True) -> None:
        self._client, self._may_attach = client, may_attach
        self._last: tuple[str, float, set[str]] = "", 0, set()

    def has_sent_keys_to(self, pane: Pane) -> bool:
        server, read_at, panes = self._last
        if server != pane.server or time.monotonic() - read_at > _FRESH_SECONDS:
            panes = self._panes_in(pane.socket)
            self._last = pane.server, time.monotonic(), panes
        return pane.id in panes

    def _panes_in(self, socket: str) -> set[str]:
        messages = self._messages(socket)
        if messages is None and self._may_attach:
            with self._a_client(socket):
                messages = waiting.poll(lambda: self._messages(socket), TIMEOUT, 0.02)
        targets = {target.strip("\"'") for target in _SENDING.findall(messages or "")}
        ids = {target for target in targets if re.fullmatch(r"%\d+", target)}
        asking = [command("display", "-p", "-t", target, "#{pane_id}") for target in targets - ids]
        return ids | set(
            self._client.script(socket, *asking, partly=True).split() if asking else ()
        )

    def _messages(self, socket: str) -> str | None:
        try:
            return self._client.call(socket, "show-messages")
        except NoAnswer:
            raise
        except TerminalError:
            return None

    @contextlib.contextmanager
    def _a_client(self, socket: str) -> Iterator[None]:
        """tmux shows its messages only while one is attached. This one has its own session."""
        name = f"claude-tray-{os.urandom(3).hex()}"
        attaching = ("new-session", "-E", "-s", name, "sleep", "10", ";", "set", "status", "off")
        outer, inner = os.openpty()
        client = subprocess.Popen(
            self._client.argv(socket, *attaching),
            stdin=inner,
            stdout=inner,
            stderr=inner,
            env=self._client.environment() | {"TERM": "vt100"},
            start_new_session=True,
        )
        try:
            yield
        finally:
            # The client first: when its session ends, tmux may move it to one of the user's.
            client.kill()
            client.wait()
            with contextlib.suppress(TerminalError):
                self._client.call(socket, "kill-session", "-t", f"={name}")
            os.close(outer)
            os.close(inner)


def input_at(client: Client, pane: Pane, commands: CommandLog) -> Input:
    answer = rows(
        client.script(
            pane.socket,
            command("list-panes", "-aF", template(_PANE)),
            command("list-clients", "-F", template(_CLIENT)),
        )
    )
    panes = rows_of(_PANE, answer)
    clients = [(int(created), int(used)) for created, used in rows_of(_CLIENT, answer)]
    own = [row for row in panes if row[0] == pane.id]  # once for each session that shows it
    if sys.platform != "linux":  # whose dates on a terminal mean something else
        is_doubtful = any(row[3] for row in own)
        return Input(was_sent_keys=commands.has_sent_keys_to(pane), is_doubtful=is_doubtful)
    try:
        terminal = os.stat(own[0][1])
    except (IndexError, OSError):
        return Input(is_doubtful=True)
    made_at = terminal.st_ctime
    others = (_made_at(row[1]) for row in panes if row[2] != own[0][2])
    by_a_script = any(abs(at - made_at) < _TOGETHER_SECONDS for at in others)
    used = [row for row in own if row[3] and int(row[4]) >= int(made_at)]
    used = [] if _nobody_pressed_a_key(clients, made_at) else used
    return Input(
        read_at=terminal.st_atime if terminal.st_atime > made_at else None,
        was_sent_keys=commands.has_sent_keys_to(pane),
        had_a_visitor=bool(used),
        is_doubtful=any(_was_in_view(row, by_a_script) for row in used),
        made_at=made_at,
        vague_seconds=_STEP_SECONDS,
    )


def _made_at(tty: str) -> float:
    with contextlib.suppress(OSError):
        return os.stat(tty).st_ctime
    return 0


def _was_in_view(row: list[str], by_a_script: bool) -> bool:
    """A script that restores a layout passes through every window, so there that proves little."""
    is_active, was_active, is_current, was_current, was_shown = (int(f or 0) for f in row[5:])
    if by_a_script:
        return bool((is_active or was_active) and (is_current or was_current))
    return bool(is_current or was_current or was_shown)


def _nobody_pressed_a_key(clients: list[tuple[int, int]], since: float) -> bool:
    was_there = any(created <= since for created, _ in clients)
    return was_there and all(used <= max(created, int(since) - 1) for created, used in clients)
