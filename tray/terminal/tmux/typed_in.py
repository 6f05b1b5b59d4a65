"""This module looks for signs that anything was typed in a tmux pane.

The screen is no help, since a prompt can look like anything. Linux notes when a tty was last read,
but only once in 8 s, so typing in a pane's first 8 s may leave no trace. So tmux is asked too:
`CommandLog` finds out whether a script sent keys, and `input_signs` whether a person may have been
at the pane.
"""

import contextlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from tray.base import waiting
from tray.terminal.interface import NoAnswer, TerminalError
from tray.terminal.panes import InputSigns, Pane
from tray.terminal.tmux.client import TIMEOUT, Client, command, parse_rows, row_format, select_rows
from tray.terminal.ttys import ATIME_STEP_SECONDS

# A line of `show-messages` for a command that sent keys or pasted. The group is its target.
# `send-keys -R` only resets the screen, so it does not count.
_SEND_COMMAND = re.compile(
    r"(?:command|key \S+): (?:send-keys(?! -Rt | -R -t )|paste-buffer) (?:-\S+ |-b \S+ )*?-t (\S+)"
)
_LOG_FRESH_SECONDS = 2
_SCRIPTED_WINDOWS_SECONDS = 1  # nobody opens two windows this close together by hand


class _PaneRow(NamedTuple):
    """A pane in one tmux session. Each field is the tmux variable of that name, as printed."""

    pane_id: str
    pane_tty: str
    window_id: str
    session_last_attached: str  # empty if no client has ever attached
    session_activity: str
    pane_active: str
    pane_last: str
    window_active: str
    window_last_flag: str
    window_stack_index: str  # above 0 for a window that was the current one earlier


class _ClientTimes(NamedTuple):
    """When a tmux client attached, and when it was last used, as Unix times."""

    created_at: int
    active_at: int


_PANE_FIELDS = " ".join(_PaneRow._fields)
_CLIENT_FIELDS = "client_created client_activity"


class CommandLog:
    """A server's log of recent commands, which shows the panes that scripts have sent keys to.

    The log is cached for 2 s, so that one reading serves many panes. tmux may show it only with a
    client attached. With `may_attach=False` none is attached, and such a log counts as empty.
    """

    def __init__(self, client: Client, *, may_attach: bool = True) -> None:
        self._client = client
        self._may_attach = may_attach
        # The server's process key, when its log was read, and the pane ids in it. They are
        # replaced together, since threads may share this object.
        self._cache: tuple[str, float, set[str]] = "", 0, set()

    def has_sent_keys_to(self, pane: Pane) -> bool:
        """Read the log, attaching a temporary client if need be, and look for input to the pane.

        Returns True if a command sent keys or pasted there. False may also mean that the log could
        not be read, or no longer goes back that far.
        """
        server, read_at, pane_ids = self._cache
        if server != pane.server or time.monotonic() - read_at > _LOG_FRESH_SECONDS:
            pane_ids = self._targeted_panes(pane.socket)
            self._cache = pane.server, time.monotonic(), pane_ids
        return pane.id in pane_ids

    def _targeted_panes(self, socket: str) -> set[str]:
        """Read the log, and return the ids of the panes that were sent keys or a paste.

        With `may_attach`, this may attach a temporary client. Empty if the log cannot be read.
        """
        messages = self._show_messages(socket)
        if messages is None and self._may_attach:
            with self._temporary_client(socket):
                messages = waiting.poll(lambda: self._show_messages(socket), TIMEOUT, pause=0.02)

        targets = {target.strip("\"'") for target in _SEND_COMMAND.findall(messages or "")}
        pane_ids = {target for target in targets if re.fullmatch(r"%\d+", target)}
        # tmux has to resolve the other targets, such as "work:2.0".
        lookups = [
            command("display", "-p", "-t", target, "#{pane_id}") for target in targets - pane_ids
        ]
        if lookups:
            pane_ids.update(self._client.script(socket, *lookups, partly=True).split())
        return pane_ids

    def _show_messages(self, socket: str) -> str | None:
        """Return the server's log, or None if tmux refuses, as it does with no client attached."""
        try:
            return self._client.call(socket, "show-messages")
        except NoAnswer:
            raise
        except TerminalError:
            return None

    @contextlib.contextmanager
    def _temporary_client(self, socket: str) -> Iterator[None]:
        """Keep a hidden client attached, in a throw-away tmux session, so that the log is shown."""
        session = f"claude-tray-{os.urandom(3).hex()}"
        attach = ("new-session", "-E", "-s", session, "sleep", "10", ";", "set", "status", "off")
        master_fd, tty_fd = os.openpty()
        with open(master_fd, "rb"), open(tty_fd, "rb"):  # only to close both, whatever happens
            process = subprocess.Popen(
                self._client.argv(socket, *attach),
                stdin=tty_fd,
                stdout=tty_fd,
                stderr=tty_fd,
                env=self._client.environment() | {"TERM": "vt100"},
                start_new_session=True,
            )
            try:
                yield
            finally:
                # Kill the client first. When its session ends, tmux may move it to the user's.
                process.kill()
                process.wait()
                with contextlib.suppress(TerminalError):
                    self._client.call(socket, "kill-session", "-t", f"={session}")


def input_signs(client: Client, pane: Pane, command_log: CommandLog) -> InputSigns:
    """Gather the signs that a person or a script has typed in the pane.

    Reading `command_log` may attach a temporary client. On Linux, a pane or tty that has gone
    counts as doubtful. Elsewhere, any pane whose tmux session has ever had a client does.
    """
    all_rows, clients = _list_panes_and_clients(client, pane.socket)
    # The pane has one row for each tmux session that shows it.
    pane_rows = [row for row in all_rows if row.pane_id == pane.id]

    if sys.platform != "linux":  # elsewhere, a tty's timestamps mean something else
        was_attached = any(row.session_last_attached for row in pane_rows)
        return InputSigns(
            was_sent_keys=command_log.has_sent_keys_to(pane), is_doubtful=was_attached
        )

    if not pane_rows:
        return InputSigns(is_doubtful=True)
    try:
        tty_status = os.stat(pane_rows[0].pane_tty)
    except OSError:
        return InputSigns(is_doubtful=True)

    made_at = tty_status.st_ctime
    is_scripted = _was_opened_by_a_script(pane_rows[0].window_id, made_at, all_rows)
    visited_rows = [row for row in pane_rows if _session_was_used_since(row, made_at)]
    if _nobody_pressed_a_key(clients, since=made_at):
        visited_rows = []
    return InputSigns(
        read_at=tty_status.st_atime if tty_status.st_atime > made_at else None,
        was_sent_keys=command_log.has_sent_keys_to(pane),
        may_have_had_a_viewer=bool(visited_rows),
        is_doubtful=any(_was_in_view(row, is_scripted) for row in visited_rows),
        created_at=made_at,
        resolution_seconds=ATIME_STEP_SECONDS,
    )


def _list_panes_and_clients(
    client: Client, socket: str
) -> tuple[list[_PaneRow], list[_ClientTimes]]:
    """Ask the server for a row for each pane in each tmux session, and for its clients' times."""
    output = client.script(
        socket,
        command("list-panes", "-aF", row_format(_PANE_FIELDS)),
        command("list-clients", "-F", row_format(_CLIENT_FIELDS)),
    )
    rows = parse_rows(output)
    panes = [_PaneRow._make(row) for row in select_rows(_PANE_FIELDS, rows)]
    clients = [
        _ClientTimes(int(created_at), int(active_at))
        for created_at, active_at in select_rows(_CLIENT_FIELDS, rows)
    ]
    return panes, clients


def _was_opened_by_a_script(window_id: str, made_at: float, all_rows: list[_PaneRow]) -> bool:
    """Guess that a script opened a pane, if another window got one within 1 s of `made_at`.

    `window_id` is the pane's own window, and `made_at` is when its tty was created.
    """
    return any(
        abs(_tty_created_at(row.pane_tty) - made_at) < _SCRIPTED_WINDOWS_SECONDS
        for row in all_rows
        if row.window_id != window_id
    )


def _tty_created_at(tty: str) -> float:
    """Return the Unix time at which a tty was created, or 0 if it has gone."""
    try:
        return os.stat(tty).st_ctime
    except OSError:
        return 0


def _session_was_used_since(row: _PaneRow, moment: float) -> bool:
    """Return True if the row's tmux session has had a client, and was active since `moment`."""
    return bool(row.session_last_attached) and int(row.session_activity) >= int(moment)


def _was_in_view(row: _PaneRow, is_scripted: bool) -> bool:
    """Guess whether a person may have had the pane in view: its window is or was the current one.

    `is_scripted` means that a script opened the pane. Such a script passes through every window,
    so then both the window and the pane must be the current or the previous one.
    """
    window_is_recent = _is_set(row.window_active) or _is_set(row.window_last_flag)
    if is_scripted:
        pane_is_recent = _is_set(row.pane_active) or _is_set(row.pane_last)
        return pane_is_recent and window_is_recent
    return window_is_recent or _is_set(row.window_stack_index)


def _is_set(number: str) -> bool:
    """Return True if a number that tmux printed is neither empty nor zero."""
    return int(number or 0) != 0


def _nobody_pressed_a_key(clients: list[_ClientTimes], since: float) -> bool:
    """Return True if a client was already attached at `since`, and none has been used from then on.

    `since` is a Unix time. Only the clients that are still attached are known. A client's activity
    time starts as its creation time, which does not count as use.
    """
    was_attached = any(client.created_at <= since for client in clients)
    second_before = int(since) - 1
    return was_attached and all(
        client.active_at <= max(client.created_at, second_before) for client in clients
    )
