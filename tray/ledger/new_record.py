"""The first record of a running process. The hook uses this too, so it imports little."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tray.base import identity, login, processes
from tray.base.clock import Clock
from tray.base.processes import Process
from tray.claude import commands, modes
from tray.claude.flags import Invocation
from tray.ledger import read_launch
from tray.ledger.launch import redacted
from tray.ledger.record import Attempts, Mode, Place, Progress, Record, Run, Seat
from tray.ledger.states import OVER
from tray.terminal import MAY_RESUME, TMUX, Owner, Pane


class Running(NamedTuple):
    """A Claude Code process, and what is known of its surroundings."""

    process: Process
    invocation: Invocation
    home: Path
    server: str = ""  # the key of its terminal's server
    owner: Owner | None = None
    job: str | None = None  # of a background session


def first_record(session_id: str, running: Running, clock: Clock) -> Record:
    process, invocation, home, server, owner, job = running
    whole = read_launch.launch_of(process, invocation, home=home, server=server, salt=session_id)
    launch = redacted(read_launch.of_a_background_job(whole) if job else whole)
    cwd = processes.cwd(process.pid) or ""
    started_at = clock.now() - processes.age(process)
    return Record(
        id=session_id,
        name=commands.name_given(invocation) or os.path.basename(cwd) or session_id[:8],
        home=str(home),
        cwd=cwd,
        is_server=invocation.kind == "server",
        job=job,
        last_seen=clock.now(),
        launch=launch,
        place=Place() if job else _place_of(process, owner),
        run=Run(identity.this_machine(), clock.boot, process.key, started_at),
        mode=Mode(modes.chosen_by(launch.flags)),
        progress=Progress(turn_since=started_at),
    )


def _place_of(process: Process, owner: Owner | None) -> Place:
    # A sandbox can give the session a terminal session of its own, so the terminal's child counts.
    line = itertools.pairwise([process, *processes.ancestors(process)])
    first = next((child for child, parent in line if owner and parent.key == owner.key), None)
    first = first or processes.look(process.leader)
    outlives_a_logout = owner is not None and owner.name == TMUX
    return Place(
        owner=owner.name if owner else "",
        owner_process=owner.key if owner else "",
        first_process=first.key if first else "",
        login="" if outlives_a_logout else login.display_server_of(process.pid),
    )


def following(fresh: Record, last: Record | None) -> Record:
    """Return a new process's record, with what belongs to the conversation and outlasts `last`."""
    if last is None:
        return fresh
    record = fresh._replace(
        progress=last.progress,
        attempts=Attempts(launches=last.attempts.launches),
        former=_former(fresh, last),
    )
    if _was_started_by_us(fresh, last):
        # If its terminal dies before anyone has asked it for the pane, the place is not forgotten.
        place = last.place
        record = record.with_place(terminal=place.terminal, seat=place.seat, server=place.server)
        record = record.with_attempts(earlier_launch=last.attempts.earlier_launch)
    return record


def _former(fresh: Record, last: Record) -> Record | None:
    """Return the record to compare it with, if its terminal may be what has started it again."""
    if last.state in OVER:
        return None
    is_its_terminals_doing = fresh.place.owner in MAY_RESUME and not _was_started_by_us(fresh, last)
    is_a_twin = last.run.boot == fresh.run.boot and processes.by_key(last.run.process)
    return last.former or (last if is_its_terminals_doing and not is_a_twin else None)


def _was_started_by_us(fresh: Record, last: Record) -> bool:
    """Return True if this process descends from the job that claude-tray started."""
    process = processes.by_key(fresh.run.process)
    line = (process, *processes.ancestors(process)) if process else ()
    return any((fresh.run.boot, one.key) == last.attempts.started_as for one in line)


def seated(record: Record, pane: Pane, folders: tuple[tuple[int, str], ...] = ()) -> Record:
    seat = Seat(
        socket=pane.socket,
        session=pane.session,
        window=pane.window,
        number=pane.number,
        window_name=pane.window_name,
        pane=pane.id,
        pane_pid=pane.pid,
        layout=pane.layout if folders else "",
        folders=folders,
        identity=pane.identity,
    )
    before = record.place.seat
    if before and before.pane_pid == pane.pid:
        seat = seat._replace(shell_reads=before.shell_reads)
    return record.with_place(terminal=pane.terminal, seat=seat, server=pane.server)


def folders_beside(pane: Pane, panes: Iterable[Pane]) -> tuple[tuple[int, str], ...]:
    """Return the folder of each pane in its window, if that window is split."""
    if not pane.layout:
        return ()
    beside = (one for one in panes if (one.window, one.session) == (pane.window, pane.session))
    return tuple(sorted((one.number, processes.cwd(one.pid) or "") for one in beside))


def is_run_by(record: Record, key: str, clock: Clock) -> bool:
    """Return True if the record is of this process. Keys can recur after a reboot."""
    return record.run.process == key and record.run.boot == clock.boot


def is_known_inside_as(record: Record, process: Process, clock: Clock) -> bool:
    """Return True if the record is of this process, by whichever pid a sandbox gives it."""
    return record.run.boot == clock.boot and record.run.process.partition("-")[2] == process.start


def is_alive(record: Record, clock: Clock) -> bool:
    return record.run.boot == clock.boot and processes.by_key(record.run.process) is not None
