"""The SessionStart and SessionEnd hook. Claude Code waits for it, and reads what it prints."""

import contextlib
import json
import os
import signal
import sys
import time
from collections.abc import Mapping

from tray.base import processes
from tray.base.processes import Process
from tray.claude import flags
from tray.claude.home import SESSION_ID, default_home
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
        _record(json.loads(sys.stdin.buffer.read(_MAX_INPUT)))
    os._exit(0)  # without Python's slow farewell


def _record(event: Mapping[str, str]) -> None:
    session_id, process = event["session_id"], _caller()
    is_interactive = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "cli") == "cli"
    if not (process and is_interactive and SESSION_ID.fullmatch(session_id)):
        return
    invocation = flags.invocation_of(processes.argv(process.pid))
    if invocation.kind != "session":
        return
    fresh = _in_its_pane(entry.first_record(session_id, process, invocation, default_home()))
    reason = str(event["reason"])[:40] if "reason" in event else None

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


def _caller() -> Process | None:
    if (pid := os.environ.get("CLAUDE_PID", "")).isdecimal():
        return processes.look(int(pid))
    me = processes.look(os.getpid())
    parents = processes.ancestors(me) if me else ()
    return next((p for p in parents if flags.arguments_of(processes.argv(p.pid))), None)


def _in_its_pane(record: Record) -> Record:
    socket = client.socket_named_by(os.environ.get("TMUX", ""))
    with contextlib.suppress(client.TmuxError, KeyError):
        if socket:
            listed = panes.list_panes(socket, timeout=0.5).panes
            return entry.seated(record, listed[os.environ["TMUX_PANE"]])
    return record
