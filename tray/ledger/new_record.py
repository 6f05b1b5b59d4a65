"""The first record of a running process. The hook uses this too, so it imports little.

Reading a running session's launch from its process. The hook uses this, so it imports little.
"""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tray.base import desktop_session, processes, sandboxes, this_computer
from tray.base.processes import Process, confinement, shells
from tray.base.processes.limits import limits_of
from tray.base.this_computer import Clock
from tray.claude import commands, flags, programs, saved_flags
from tray.claude.environment import HOME, INSIDE_A_SESSION, TOKEN, hands_over_a_secret, kept_token
from tray.claude.flags import Invocation
from tray.ledger import launchers
from tray.ledger.launch import Launch, Variable, redacted
from tray.ledger.record import Attempts, Mode, Place, Progress, Record, Run, SavedPane
from tray.ledger.states import OVER
from tray.terminal import MAY_RESUME, TMUX, Pane, TerminalProgram, ttys

_OUR_OWN = "CLAUDE_TRAY_"


class Running(NamedTuple):
    """A Claude Code process, and what is known of its surroundings."""

    process: Process
    invocation: Invocation
    home: Path
    server: str = ""  # the key of its terminal's server
    terminal_program: TerminalProgram | None = None
    job: str | None = None  # of a background session


def first_record(session_id: str, running: Running, clock: Clock) -> Record:
    process, invocation, home, server, owner, job = running
    whole = launch_of(process, invocation, home=home, server=server, salt=session_id)
    launch = redacted(of_a_background_job(whole) if job else whole)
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
        run=Run(this_computer.machine_id(), clock.boot, process.key, started_at),
        mode=Mode(flags.mode_chosen_by(launch.flags)),
        progress=Progress(turn_since=started_at),
    )


def _place_of(process: Process, owner: TerminalProgram | None) -> Place:
    # A sandbox can give the session a terminal session of its own, so the terminal's child counts.
    line = itertools.pairwise([process, *processes.ancestors(process)])
    first = next((child for child, parent in line if owner and parent.key == owner.key), None)
    first = first or processes.by_pid(process.leader)
    outlives_a_logout = owner is not None and owner.name == TMUX
    return Place(
        terminal_program=owner.name if owner else "",
        terminal_process=owner.key if owner else "",
        first_process=first.key if first else "",
        login="" if outlives_a_logout else desktop_session.display_server_of(process.pid),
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
        record = record.with_place(
            terminal=place.terminal, saved_pane=place.saved_pane, server=place.server
        )
        record = record.with_attempts(earlier_launch=last.attempts.earlier_launch)
    return record


def _former(fresh: Record, last: Record) -> Record | None:
    """Return the record to compare it with, if its terminal may be what has started it again."""
    if last.state in OVER:
        return None
    is_its_terminals_doing = fresh.place.terminal_program in MAY_RESUME and not _was_started_by_us(
        fresh, last
    )
    is_a_twin = last.run.boot == fresh.run.boot and processes.by_key(last.run.process)
    return last.former or (last if is_its_terminals_doing and not is_a_twin else None)


def _was_started_by_us(fresh: Record, last: Record) -> bool:
    """Return True if this process descends from the job that claude-tray started."""
    process = processes.by_key(fresh.run.process)
    line = (process, *processes.ancestors(process)) if process else ()
    return any((fresh.run.boot, one.key) == last.attempts.started_as for one in line)


def with_saved_pane(
    record: Record, pane: Pane, folders: tuple[tuple[int, str], ...] = ()
) -> Record:
    saved_pane = SavedPane(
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
    before = record.place.saved_pane
    if before and before.pane_pid == pane.pid:
        saved_pane = saved_pane._replace(shell_reads=before.shell_reads)
    return record.with_place(terminal=pane.terminal, saved_pane=saved_pane, server=pane.server)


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


def launch_of(
    process: Process, invocation: Invocation, *, home: Path, server: str, salt: str
) -> Launch:
    """Return the whole launch, with its private values. Store it only once it is `redacted`.

    `server` is the key of its terminal's process, if that is known.
    """
    origin = origin_of(process, server)
    above = launchers.programs_above(process, origin)
    words, missing = saved_flags.repeated(invocation)
    launch = Launch(
        id=f"{Clock().boot[:8]}/{process.key}",
        program=programs.program_of(process, invocation),
        flags=words,
        began_in=_began_in(process, invocation),
        config_dir=str(home) if processes.environ(process.pid, [HOME]) else None,
        salt=salt,
        confinement=tuple(sorted(_confinement(process, origin))),
        launcher=launchers.launcher_around(process, above, origin),
        missing=missing,
    )
    starter = process
    if sandbox := launchers.sandbox_around(process, above, origin):
        launch = _with_sandbox(launch, sandbox)
        if launch.sandbox and processes.whole_environ(sandbox.process.pid):  # not if it is setuid
            starter = sandbox.process
    environment = _lasting_variables(starter, home)
    launch = _with_variables(launch, environment, _inherited(starter, origin))
    own = {one.name: environment[one.name] for one in launch.variables if not one.is_inherited}
    services = launchers.services_of(process, above, own)
    if launch.launcher:
        services += tuple(launchers.sockets_set_by(launch.launcher, own))
    return launch._replace(limits=limits_of(starter.pid), services=services)


def of_a_background_job(launch: Launch) -> Launch:
    """Return what is ours to repeat. `claude attach` restores the rest by itself."""
    return Launch(program=launch.program, began_in=launch.began_in, config_dir=launch.config_dir)


def confinement_of(process: Process, server: str) -> set[str]:
    return _confinement(process, origin_of(process, server))


def origin_of(process: Process, server: str) -> Process | None:
    """Return the program that opened its terminal, and so stands for what a new pane is given."""
    ancestors = list(processes.ancestors(process))
    by_key = (parent for parent in ancestors if parent.key == server)
    if origin := next(by_key, None) or ttys.program_behind(process):
        return origin
    # At a console, or in a container, no terminal's program is in sight.
    outside = (parent for parent in ancestors if parent.leader != process.leader)
    unwrapped = (p for p in outside if not shells.is_a_sandbox(processes.argv(p.pid)))
    return next(unwrapped, None)


def _began_in(process: Process, invocation: Invocation) -> str:
    """$PWD can be stale, so it counts only where Claude Code has moved by itself."""
    has_moved = commands.moves_to_a_worktree(invocation)
    before_the_move = processes.environ(process.pid, ["PWD"]).get("PWD") if has_moved else None
    return before_the_move or processes.cwd(process.pid) or ""


def _confinement(process: Process, origin: Process | None) -> set[str]:
    """Ask the kernel. A launcher that confines and then execs leaves no parent to show it."""
    found = confinement.stricter_than(process.pid, os.getpid())
    if origin:
        return found | confinement.beyond(process.pid, origin.pid)
    # The hook, from inside a sandbox, sees nothing above it.
    is_inside = process.parent == 0 or shells.is_a_sandbox(processes.argv(1))
    return found | {"its own process ids"} if is_inside else found


def _with_sandbox(launch: Launch, sandbox: launchers.Sandbox) -> Launch:
    if sandboxes.was_handed_open_files(sandbox.words):
        return launch._replace(confinement=(*launch.confinement, "open files from its launcher"))
    folder = processes.cwd(sandbox.process.pid) or ""
    return launch._replace(sandbox=sandbox.words, sandbox_folder=folder)


def _lasting_variables(starter: Process, home: Path) -> dict[str, str]:
    """Return its variables, less those that each start sets anew."""
    environment = {
        name: value
        for name, value in processes.whole_environ(starter.pid).items()
        if name not in INSIDE_A_SESSION and not name.startswith(_OUR_OWN)
    }
    if TOKEN in environment and environment[TOKEN] == kept_token(home):
        del environment[TOKEN]
    return environment


def _inherited(starter: Process, origin: Process | None) -> list[Mapping[str, str]]:
    """Return the environments that its terminal passed on: the terminal's own, and its shell's."""
    pids = [origin.pid] if origin else []
    if shells.is_interactive_shell(processes.argv(starter.leader)):
        pids.append(starter.leader)
    return [processes.whole_environ(pid) for pid in pids]


def _with_variables(
    launch: Launch, environment: Mapping[str, str], inherited: Sequence[Mapping[str, str]]
) -> Launch:
    recorded, missing = [], list(launch.missing)
    for name, value in sorted(environment.items()):
        if hands_over_a_secret(name):
            missing.append(f"the secret behind ${name}")
        else:
            is_inherited = any(source.get(name) == value for source in inherited)
            recorded.append(Variable(name, value, is_inherited=is_inherited))
    # macOS can refuse to tell, and what is not known may have restricted the session.
    if not processes.HAS_PROC and not (environment and launch.program):
        missing.append("its flags and variables, which could not be read")
    launch = launch._replace(has_every_variable=bool(environment), missing=tuple(missing))
    return launch.with_variables(recorded)
