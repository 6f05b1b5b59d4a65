"""The panes that a script has sent keys to, by the commands that a server still remembers."""

import contextlib
import os
import re
import subprocess
import time
from collections.abc import Iterator

from tray.base import waiting
from tray.terminal.interface import NoAnswer, TerminalError
from tray.terminal.panes import Pane
from tray.terminal.tmux.client import TIMEOUT, Client
from tray.terminal.tmux.formats import command

_SENDING = re.compile(
    r"(?:command|key \S+): (?:send-keys(?! -Rt | -R -t )|paste-buffer) (?:-\S+ |-b \S+ )*?-t (\S+)"
)
_FRESH_SECONDS = 2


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
