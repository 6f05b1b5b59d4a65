"""A first record of a running process. The hook uses it too, so it imports little."""

import os
from collections.abc import Iterable
from pathlib import Path

from tray.base import identity, processes
from tray.base.clock import Clock
from tray.base.processes import Process
from tray.claude import commands, variables
from tray.claude.flags import Invocation
from tray.ledger.launch import launch_of
from tray.ledger.record import Record, Seat
from tray.ledger.states import OVER
from tray.terminal import MAY_RESUME, Owner, Pane


def first_record(
    session_id: str,
    process: Process,
    invocation: Invocation,
    home: Path,
    server: str,
    clock: Clock,
    job: str | None,
    owner: Owner | None,
) -> Record:
    """`job` is that of a background session, whose command line is Claude Code's own affair."""
    environment = processes.environ(process.pid, (variables.HOME, "PWD"))
    words, launch = launch_of(process, None if job else invocation, home, server)
    if not (job or processes.HAS_PROC or _shows_its_launch(process, invocation)):
        unread = "its flags and variables, which could not be read"
        launch = launch._replace(missing=(*launch.missing, unread))
    cwd = processes.cwd(process.pid) or ""
    began_in = environment.get("PWD") or cwd
    moved = commands.moves_to_a_worktree(invocation)
    program = invocation.program
    started_at = clock.now() - processes.age(process)
    return Record(
        session_id,
        commands.name_given(invocation) or os.path.basename(cwd) or session_id[:8],
        str(home),
        cwd,
        is_server=invocation.kind == "server",
        job=job,
        # PWD can be stale, so it counts only where Claude Code has moved by itself.
        began_in=began_in if moved else cwd,
        config_dir=str(home) if environment.get(variables.HOME) else None,
        program=program if os.path.isabs(program) else processes.executable(process.pid),
        flags=words,
        launch=launch,
        turn_since=started_at,
        machine=identity.this_machine(),
        boot=clock.boot,
        process=process.key,
        started_at=started_at,
        last_seen=clock.now(),
        owner=owner.name if owner and not job else "",
        owner_process=owner.key if owner and not job else "",
    )


def _shows_its_launch(process: Process, invocation: Invocation) -> bool:
    """macOS can refuse to tell either, and what is not known may have restricted it."""
    has_variables = processes.environ(process.pid, ("PATH", "HOME"))
    return bool(invocation.program and processes.argv(process.pid) and has_variables)


def following(fresh: Record, last: Record | None) -> Record:
    """With what belongs to the conversation, and not to one process."""
    if last is None:
        return fresh
    return fresh._replace(
        launches=last.launches,
        has_messages=last.has_messages,
        turn=last.turn,
        turn_since=last.turn_since,
        visited_at=last.visited_at,
        former=_former(fresh, last),
    )


def _former(fresh: Record, last: Record) -> Record | None:
    """What to hold it against, if its terminal may be what has started it again."""
    if last.state in OVER:
        return None
    is_its_terminals_doing = fresh.owner in MAY_RESUME and not _is_our_doing(fresh, last)
    is_a_twin = last.boot == fresh.boot and processes.by_key(last.process)
    return last.former or (last if is_its_terminals_doing and not is_a_twin else None)


def _is_our_doing(fresh: Record, last: Record) -> bool:
    """By its very process, since a start of ours may have come to nothing."""
    process = processes.by_key(fresh.process)
    line = (process, *processes.ancestors(process)) if process else ()
    return any((fresh.boot, one.key) == last.started_as for one in line)


def seated(record: Record, pane: Pane, folders: tuple[tuple[int, str], ...] = ()) -> Record:
    where = pane.socket, pane.session, pane.window, pane.number, pane.window_name
    seat = Seat(
        *where, pane.id, pane.pid, pane.layout if folders else "", folders, identity=pane.identity
    )
    if record.seat and record.seat.pane_pid == pane.pid:
        seat = seat._replace(shell_reads=record.seat.shell_reads)
    return record._replace(terminal=pane.terminal, seat=seat, host_process=pane.server)


def folders_beside(pane: Pane, panes: Iterable[Pane]) -> tuple[tuple[int, str], ...]:
    """Of each pane in its window, if that is split."""
    if not pane.layout:
        return ()
    beside = (one for one in panes if (one.window, one.session) == (pane.window, pane.session))
    return tuple(sorted((one.number, processes.cwd(one.pid) or "") for one in beside))


def is_run_by(record: Record, key: str, clock: Clock) -> bool:
    """Process keys can recur after a reboot."""
    return record.process == key and record.boot == clock.boot


def is_known_inside_as(record: Record, process: Process, clock: Clock) -> bool:
    """A sandbox gives a process another pid, and the same start."""
    return record.boot == clock.boot and record.process.partition("-")[2] == process.start
