"""A first record of a running process. The hook uses it too, so it imports little."""

import os
from pathlib import Path

from tray.base import processes
from tray.base.clock import Clock
from tray.base.processes import Process
from tray.claude import commands, relaunch, tokens, variables
from tray.claude.flags import Invocation
from tray.ledger.record import Record, Seat
from tray.terminal import Pane


def first_record(
    session_id: str, process: Process, invocation: Invocation, home: Path, clock: Clock
) -> Record:
    environment = processes.environ(process.pid, (variables.HOME, "PWD", *relaunch.VARIABLES))
    words, left_out = relaunch.carried(invocation.flags)
    given = [name for name in relaunch.VARIABLES if name in environment]
    if variables.TOKEN in given and tokens.token_path(home).exists():
        given.remove(variables.TOKEN)
    left_out += [f"${name} (unless your shell sets it)" for name in given]
    cwd = processes.cwd(process.pid) or ""
    began_in = environment.get("PWD") or cwd
    moved = commands.moves_to_a_worktree(invocation)
    program = invocation.program
    return Record(
        session_id,
        commands.name_given(invocation) or os.path.basename(cwd) or session_id[:8],
        str(home),
        cwd,
        is_server=invocation.kind == "server",
        # PWD can be stale, so it counts only where Claude Code has moved by itself.
        began_in=began_in if moved else cwd,
        config_dir=str(home) if environment.get(variables.HOME) else None,
        program=program if os.path.isabs(program) else processes.executable(process.pid),
        flags=tuple(words),
        left_out=tuple(left_out),
        boot=clock.boot,
        process=process.key,
        started_at=clock.now() - processes.age(process),
        last_seen=clock.now(),
    )


def seated(record: Record, pane: Pane) -> Record:
    seat = Seat(
        pane.socket, pane.session, pane.window, pane.number, pane.window_name, pane.id, pane.pid
    )
    return record._replace(terminal=pane.terminal, seat=seat, host_process=pane.server)


def is_run_by(record: Record, key: str, clock: Clock) -> bool:
    """Process keys can recur after a reboot."""
    return record.process == key and record.boot == clock.boot
