"""The hook records a session when Claude Code reports its SessionStart or SessionEnd.

Claude Code waits for the hook and reads what it prints, so the hook must be fast and silent.
"""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NoReturn

from tray import terminal
from tray.base import files, paths, processes
from tray.base.errors import TrayError
from tray.base.processes import Process
from tray.base.processes.limits import own_limits
from tray.base.this_computer import Clock
from tray.claude import flags, hooks
from tray.claude.home import default_home
from tray.ledger import new_record
from tray.ledger.new_record import RunningProcess
from tray.ledger.record import Record, ledger_table
from tray.ledger.states import Event, State, advance
from tray.store.database import Store
from tray.terminal import Address, Pane, TerminalError, Terminals

_GIVE_UP_SECONDS = 3
_LIST_PANES_SECONDS = 0.5
_STORE_LOCK_SECONDS = 1
_MAX_INPUT_BYTES = 2**20
_STDERR_DESCRIPTOR = 2


def run() -> None:
    """Record the session whose hook call is on stdin, and exit the process. This never returns.

    The exit status is 0 and nothing is printed, whatever happens. After 3 s it gives up. A failure
    is written to `error_log_path`, and a success deletes that file.
    """
    os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR_DESCRIPTOR)
    signal.signal(signal.SIGALRM, lambda *_: _fail(f"It gave up after {_GIVE_UP_SECONDS} s."))
    signal.alarm(_GIVE_UP_SECONDS)
    try:
        if call := hooks.parse_hook_call(sys.stdin.buffer.read(_MAX_INPUT_BYTES)):
            _record_call(call)
            error_log_path().unlink(missing_ok=True)
    except TrayError as error:
        _fail(str(error))
    except Exception as error:
        # Only its kind is logged, since its text could quote a variable of the session.
        _fail(f"It ended with {type(error).__name__}.")
    os._exit(0)  # skips Python's slow shutdown


def error_log_path() -> Path:
    """Return the file whose one line says when and why the hook last failed."""
    return paths.state_dir() / "hook.log"


def _fail(why: str) -> NoReturn:
    """Write the time and the cause to the hook's log, if that can be done at once, and exit."""
    signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
    signal.alarm(1)
    with contextlib.suppress(Exception):
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} The hook failed. {why}\n"
        files.write_atomically(error_log_path(), line.encode(errors="replace"))
    os._exit(0)


def _record_call(call: hooks.HookCall) -> None:
    """Write the start or the end of the calling session to the ledger.

    A start also closes the conversations that the same process ran before. An end only stores the
    exit reason: a later scan decides the record's state. If the conversation is open in two
    processes, the record stays with the first, or passes to the one that is left.
    """
    clock = Clock()
    # If the caller leaves a conversation that is open twice, the record goes to the duplicate.
    duplicate = hooks.find_duplicate_process(call) if call.exit_reason else None
    process = duplicate or call.process
    fresh = _read_fresh_record(call.session_id, process, clock)

    def changes(rows: Mapping[str, Record]) -> dict[str, Record]:
        stored = rows.get(call.session_id)
        if stored and new_record.has_same_start_time(stored, process, clock):
            record = stored
        elif stored and _runs_in_another_process(stored, call, clock):
            # The caller is a duplicate, and the record stays with the first process.
            return {stored.id: stored.with_run(open_twice=True)}
        else:
            record = new_record.carry_over(fresh, stored)

        place = fresh.place
        if place.saved_pane:
            record = new_record.move_to_pane(
                record, place.saved_pane, terminal=place.terminal, server=place.server
            )
        record = advance(record, Event.SEEN_RUNNING)

        changed: dict[str, Record] = {}
        if duplicate:
            # The history ends in the caller's `/exit`. Mark the duplicate as active after that, so
            # that the `/exit` is never taken for the end of the duplicate.
            record = record.with_run(open_twice=False, active_at=clock.now() + 1)
        elif call.exit_reason:
            record = record.with_ending(exit_reason=call.exit_reason)
        else:
            record = _mark_started(record)
            changed = _close_conversations_of(process, rows, clock)
        changed[record.id] = record
        return {
            session_id: row._replace(last_seen=clock.now()) for session_id, row in changed.items()
        }

    ledger_table(Store(lock_timeout=_STORE_LOCK_SECONDS)).update(changes, strict=True)


def _runs_in_another_process(stored: Record, call: hooks.HookCall, clock: Clock) -> bool:
    """Return True if the record's process is still running, and is not the caller."""
    return (
        stored.state is State.RUNNING
        and stored.run.process != call.process.key
        and new_record.is_alive(stored, clock)
    )


def _mark_started(record: Record) -> Record:
    """Return the record marked as seen starting by the hook, and with no exit reason.

    If its umask and limits are unknown, they are taken from this process, except for a background
    session.
    """
    if record.launch.limits.umask is None and not record.job:
        # macOS does not reveal another process's umask or limits, but the hook has inherited them.
        limits = own_limits()._replace(niceness=record.launch.limits.niceness)
        record = record.with_launch(limits=limits)
    return record.with_run(hooked=True).with_ending(exit_reason=None)


def _close_conversations_of(
    process: Process, rows: Mapping[str, Record], clock: Clock
) -> dict[str, Record]:
    """Return a closed copy, by conversation id, of each RUNNING record of this process.

    The process has just begun a conversation, so it has left those by /clear or /resume.
    """
    return {
        record.id: advance(record, Event.LEFT)
        for record in rows.values()
        if record.state is State.RUNNING and new_record.is_run_by(record, process.key, clock)
    }


def _read_fresh_record(session_id: str, process: Process, clock: Clock) -> Record:
    """Return a new record that is read from the process and its terminal, without the ledger.

    The record has no saved pane if the terminal does not list the pane within half a second.
    """
    terminals = terminal.supported_terminals()
    address, terminal_program = terminals.locate(process)
    pane, all_panes = _find_pane(address, process, terminals)
    running = RunningProcess(
        process=process,
        invocation=flags.invocation_of(processes.argv(process.pid)),
        home=default_home(),
        server=pane.server if pane else "",
        terminal_program=terminal_program,
        job=hooks.job_of_caller(process),
    )
    record = new_record.record_from_process(session_id, running, clock)
    if pane:
        return new_record.with_saved_pane(record, pane, new_record.window_folders(pane, all_panes))
    return record


def _find_pane(
    address: Address | None, process: Process, terminals: Terminals
) -> tuple[Pane | None, Iterable[Pane]]:
    """Ask the terminal at `address` for its panes, and return the process's pane and all of them.

    The pane is None if it is not found. The result is (None, ()) if there is no address, or if the
    terminal fails or takes more than half a second.
    """
    if not address:
        return None, ()
    try:
        listing = terminals.named(address.terminal).list_panes(address.socket, _LIST_PANES_SECONDS)
    except TerminalError:
        return None, ()

    all_panes = listing.panes.values()
    # The pane id in the process's variables may be stale, so try the pane's pid first.
    for pane in all_panes:
        if pane.pid == process.leader:
            return pane, all_panes
    return listing.panes.get(address.pane), all_panes
