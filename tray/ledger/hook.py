"""The SessionStart and SessionEnd hook. Claude Code waits for it, and reads what it prints."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterable, Mapping

from tray import terminal
from tray.base import processes
from tray.base.processes import Process
from tray.base.processes.limits import own_limits
from tray.base.this_computer import Clock
from tray.claude import flags, hooks
from tray.claude.home import default_home
from tray.ledger import new_record
from tray.ledger.new_record import Running
from tray.ledger.record import Record, ledger_table
from tray.ledger.states import Event, State, advance
from tray.store.database import Store
from tray.terminal import Address, Pane, TerminalError, Terminals

_GIVE_UP_SECONDS = 3
_LIST_SECONDS = 0.5
_MAX_INPUT = 2**20


def run() -> None:
    """Record the calling session. It is silent, whatever happens."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
    signal.alarm(_GIVE_UP_SECONDS)
    with contextlib.suppress(Exception):
        if call := hooks.call_in(sys.stdin.buffer.read(_MAX_INPUT)):
            _record(call)
    os._exit(0)  # without Python's slow farewell


def _record(call: hooks.Call) -> None:
    clock = Clock()
    # If the caller leaves a conversation that is open twice, the record goes to the other copy.
    other_copy = hooks.other_copy_of(call) if call.exit_reason else None
    process = other_copy or call.process
    fresh = _first_record(call.session_id, process, clock)

    def changes(rows: Mapping[str, Record]) -> dict[str, Record]:
        last = rows.get(call.session_id)
        if last and new_record.is_known_inside_as(last, process, clock):
            record = last
        elif last and last.state is State.RUNNING and _runs_on_elsewhere(last, call, clock):
            return {last.id: last.with_run(open_twice=True)}
        else:
            record = new_record.following(fresh, last)
        if fresh.place.saved_pane:
            record = _in_the_seat_of(fresh, record)
        record = advance(record, Event.SEEN_RUNNING)
        changed = {}
        if other_copy:
            # The history now ends in an `/exit` that this process has outlived.
            record = record.with_run(open_twice=False, active_at=clock.now() + 1)
        elif call.exit_reason:
            record = record.with_ending(exit_reason=call.exit_reason)
        else:
            record = _as_it_starts(record)
            changed = {one.id: advance(one, Event.LEFT) for one in _left_by(process, rows, clock)}
        changed[record.id] = record
        return {key: one._replace(last_seen=clock.now()) for key, one in changed.items()}

    ledger_table(Store(patience=1)).update(changes)


def _as_it_starts(record: Record) -> Record:
    if record.launch.limits.umask is None and not record.job:
        # macOS tells nobody another process's umask or limits, but the hook has inherited them.
        limits = own_limits()._replace(niceness=record.launch.limits.niceness)
        record = record.with_launch(limits=limits)
    return record.with_run(hooked=True).with_ending(exit_reason=None)


def _runs_on_elsewhere(last: Record, call: hooks.Call, clock: Clock) -> bool:
    """Return True if the caller is a second copy of a conversation whose first still runs."""
    return last.run.process != call.process.key and new_record.is_alive(last, clock)


def _left_by(process: Process, rows: Mapping[str, Record], clock: Clock) -> list[Record]:
    """Return the conversations that this process ran until it switched by /clear or /resume."""
    running = (record for record in rows.values() if record.state is State.RUNNING)
    return [record for record in running if new_record.is_run_by(record, process.key, clock)]


def _in_the_seat_of(fresh: Record, record: Record) -> Record:
    saved_pane, before = fresh.place.saved_pane, record.place.saved_pane
    if saved_pane and before and before.pane_pid == saved_pane.pane_pid:
        saved_pane = saved_pane._replace(shell_reads=before.shell_reads)
    return record.with_place(
        terminal=fresh.place.terminal, saved_pane=saved_pane, server=fresh.place.server
    )


def _first_record(session_id: str, process: Process, clock: Clock) -> Record:
    terminals = terminal.supported()
    address, owner = terminals.locate(process)
    pane, panes = _pane_at(address, process, terminals)
    running = Running(
        process=process,
        invocation=flags.invocation_of(processes.argv(process.pid)),
        home=default_home(),
        server=pane.server if pane else "",
        terminal_program=owner,
        job=hooks.job_of_caller(process),
    )
    record = new_record.first_record(session_id, running, clock)
    if pane:
        return new_record.with_saved_pane(record, pane, new_record.folders_beside(pane, panes))
    return record


def _pane_at(
    address: Address | None, process: Process, terminals: Terminals
) -> tuple[Pane | None, Iterable[Pane]]:
    """Return its pane, and all the panes of that server. The id that it was given may be stale."""
    with contextlib.suppress(TerminalError):
        if address:
            listing = terminals.named(address.terminal).list_panes(address.socket, _LIST_SECONDS)
            own = (pane for pane in listing.panes.values() if pane.pid == process.leader)
            return next(own, None) or listing.panes.get(address.pane), listing.panes.values()
    return None, ()
