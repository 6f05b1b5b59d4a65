"""The SessionStart and SessionEnd hook. Claude Code waits for it, and reads what it prints."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterable, Mapping

from tray import terminal
from tray.base.clock import Clock
from tray.base.processes import Process
from tray.claude import hooks
from tray.claude.home import default_home
from tray.ledger import entry
from tray.ledger.record import Record, ledger_table
from tray.ledger.states import Event, State, advance
from tray.store.database import Store
from tray.terminal import Address, Pane, TerminalError, Terminals

_GIVE_UP_SECONDS = 3
_LIST_SECONDS = 0.5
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
    session_id, process, invocation, exit_reason = call
    clock, terminals = Clock(), terminal.supported()
    address, owner = terminals.locate(process)
    pane, panes = _pane_at(address, process, terminals)
    folders = entry.folders_beside(pane, panes) if pane else ()
    server = pane.server if pane else ""
    job = hooks.job_of_caller(process)
    fresh = entry.first_record(
        session_id, process, invocation, default_home(), server, clock, job, owner
    )

    def changes(rows: Mapping[str, Record]) -> dict[str, Record]:
        same_process = [r for r in rows.values() if entry.is_run_by(r, process.key, clock)]
        last = rows.get(session_id)
        is_known = last is not None and entry.is_known_inside_as(last, process, clock)
        record = last if last and is_known else entry.following(fresh, last)
        record = record._replace(hooked=record.hooked or not exit_reason)
        record = entry.seated(record, pane, folders) if pane else record
        left = [] if exit_reason else [r for r in same_process if r.state is State.RUNNING]
        changed = [advance(one, Event.LEFT) for one in left]
        changed.append(advance(record, Event.SEEN_RUNNING)._replace(exit_reason=exit_reason))
        return {one.id: one._replace(last_seen=clock.now()) for one in changed}

    ledger_table(Store(patience=1)).update(changes)


def _pane_at(
    address: Address | None, process: Process, terminals: Terminals
) -> tuple[Pane | None, Iterable[Pane]]:
    """With all the panes of its server. The name that it was given may have gone stale."""
    with contextlib.suppress(TerminalError):
        if address:
            panes = (
                terminals.named(address.terminal).list_panes(address.socket, _LIST_SECONDS).panes
            )
            own = (pane for pane in panes.values() if pane.pid == process.leader)
            return next(own, None) or panes.get(address.pane), panes.values()
    return None, ()
