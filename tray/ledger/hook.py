"""The SessionStart and SessionEnd hook. Claude Code waits for it, and reads what it prints."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Mapping

from tray.claude import hooks
from tray.claude.home import default_home
from tray.ledger import entry
from tray.ledger.record import Record, ledger_table
from tray.store.database import Store
from tray.terminal.tmux import client, panes

_GIVE_UP_SECONDS = 3
_MAX_INPUT = 2**20


def run() -> None:
    """Silent, whatever happens."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
    signal.alarm(_GIVE_UP_SECONDS)
    with contextlib.suppress(Exception):
        if call := hooks.call_in(sys.stdin.buffer.read(_MAX_INPUT)):
            _record(call)
    os._exit(0)  # without Python's slow farewell


def _record(call: hooks.Call) -> None:
    session_id, process, invocation, reason = call
    fresh = _in_its_pane(entry.first_record(session_id, process, invocation, default_home()))

    def changes(rows: Mapping[str, Record]) -> dict[str, Record]:
        same_process = [r for r in rows.values() if entry.is_run_by(r, process.key)]
        record = next((r for r in same_process if r.id == session_id), fresh)
        if fresh.seat:
            record = record._replace(seat=fresh.seat, host_process=fresh.host_process)
        left = [] if reason else [r for r in same_process if r.state == "running"]
        return {r.id: r._replace(state="closed", last_seen=time.time()) for r in left} | {
            session_id: record._replace(state="running", exit_reason=reason, last_seen=time.time())
        }

    ledger_table(Store(patience=1)).update(changes)


def _in_its_pane(record: Record) -> Record:
    socket = client.socket_named_by(os.environ.get("TMUX", ""))
    with contextlib.suppress(client.TmuxError, KeyError):
        if socket:
            listed = panes.list_panes(socket, timeout=0.5).panes
            return entry.seated(record, listed[os.environ["TMUX_PANE"]])
    return record
