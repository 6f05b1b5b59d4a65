"""This module makes a new record from a running Claude Code process.

`record_from_process` reads the process, and `carry_over` adds what the conversation's previous
record knew. The second half of the module, from `read_launch` on, reads how the process was
started. The hook loads this module, so it imports little.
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
from tray.claude.environment import (
    HOME,
    SESSION_ONLY_VARIABLES,
    TOKEN,
    is_secret_pipe_variable,
    read_long_lived_token,
)
from tray.claude.flags import Invocation
from tray.ledger import launchers
from tray.ledger.launch import Launch, Variable, redacted
from tray.ledger.record import Attempts, Mode, Place, Progress, Record, Run, SavedPane
from tray.ledger.states import CLOSED_OR_ENDED, Purpose
from tray.terminal import POSSIBLY_SELF_RESUMING_TERMINALS, TMUX, Pane, TerminalProgram, ttys

_TRAY_VARIABLE_PREFIX = "CLAUDE_TRAY_"
_SHORT_ID_LENGTH = 8
_INIT_PID = 1


class RunningProcess(NamedTuple):
    """A running Claude Code process, and what is known of its surroundings."""

    process: Process
    invocation: Invocation  # its parsed command line
    home: Path  # its Claude home
    server: str = ""  # the process key of its terminal's server
    terminal_program: TerminalProgram | None = None
    job: str | None = None  # the job id, if it is a background session


def record_from_process(session_id: str, running: RunningProcess, clock: Clock) -> Record:
    """Return a new record that is read from the process alone, with no saved pane yet.

    The record's launch is redacted, so the record is safe to store.
    """
    process, invocation = running.process, running.invocation
    launch = read_launch(
        process, invocation, home=running.home, server=running.server, salt=session_id
    )
    if running.job:
        launch = _background_launch(launch)
    launch = redacted(launch)

    cwd = processes.cwd(process.pid) or ""
    started_at = clock.now() - processes.age(process)
    name = (
        commands.session_name_in(invocation)
        or os.path.basename(cwd)
        or session_id[:_SHORT_ID_LENGTH]
    )
    return Record(
        id=session_id,
        name=name,
        home=str(running.home),
        cwd=cwd,
        is_server=invocation.kind == "server",
        job=running.job,
        last_seen=clock.now(),
        launch=launch,
        place=Place() if running.job else _read_place(process, running.terminal_program),
        run=Run(
            machine=this_computer.machine_id(),
            boot=clock.boot,
            process=process.key,
            started_at=started_at,
        ),
        mode=Mode(name=flags.mode_chosen_by(launch.flags)),
        progress=Progress(turn_since=started_at),
    )


def _read_place(process: Process, terminal_program: TerminalProgram | None) -> Place:
    """Return the terminal program and the login that the process runs in, without its pane.

    The login is left empty in tmux, since tmux outlives a logout.
    """
    first_process = _first_process_on_terminal(process, terminal_program)
    outlives_a_logout = terminal_program is not None and terminal_program.name == TMUX
    return Place(
        terminal_program=terminal_program.name if terminal_program else "",
        terminal_process=terminal_program.process_key if terminal_program else "",
        first_process=first_process.key if first_process else "",
        login="" if outlives_a_logout else desktop_session.display_server_of(process.pid),
    )


def _first_process_on_terminal(
    process: Process, terminal_program: TerminalProgram | None
) -> Process | None:
    """Return the process that the terminal started in this process's pane or window, or None."""
    # A sandbox can start the session in a new terminal session, with another leader. So the child
    # of the terminal program is the better answer, and the leader is only the fallback.
    if terminal_program:
        for child, parent in itertools.pairwise([process, *processes.ancestors(process)]):
            if parent.key == terminal_program.process_key:
                return child
    return processes.by_pid(process.leader)


def carry_over(fresh: Record, previous: Record | None) -> Record:
    """Return a new process's record, with what outlasts a process copied from the previous record.

    That is the progress and the times of recent starts, and also the saved pane and an unfinished
    restart if claude-tray started the process. `former` is set if a terminal may have resumed the
    session by itself. `previous` is the conversation's stored record, or None if it has none.
    """
    if previous is None:
        return fresh
    record = fresh._replace(
        progress=previous.progress,
        attempts=Attempts(launches=previous.attempts.launches),
        former=_record_to_compare_with(fresh, previous),
    )
    if _was_started_by_claude_tray(fresh, previous):
        # Keep the saved pane, in case the terminal dies before anyone has listed its panes.
        record = record.with_pane_from(previous.place)
        record = record.with_attempts(earlier_launch=previous.attempts.earlier_launch)
        has_yet_to_come_up = bool(previous.attempts.earlier_launch)
        if previous.ending.purpose == Purpose.RESTART and has_yet_to_come_up:
            # If this process exits as it starts, the restart has failed, even if nobody watches.
            record = record.with_ending(
                purpose=previous.ending.purpose,
                intended_at=fresh.run.started_at,
                restarted_by=previous.ending.restarted_by,
            )
    return record


def _record_to_compare_with(fresh: Record, previous: Record) -> Record | None:
    """Return the record from before a terminal may have resumed the session by itself.

    This becomes `Record.former`, against which lost flags are found. Returns None if the session
    was closed or ended. Otherwise an existing `former` is kept. Without one, returns None if the
    terminal never resumes sessions, claude-tray started this one, or the old process still runs.
    """
    if previous.state in CLOSED_OR_ENDED:
        return None
    if previous.former:
        return previous.former
    if fresh.place.terminal_program not in POSSIBLY_SELF_RESUMING_TERMINALS:
        return None
    if _was_started_by_claude_tray(fresh, previous):
        return None
    is_duplicate = (
        previous.run.boot == fresh.run.boot and processes.by_key(previous.run.process) is not None
    )
    return None if is_duplicate else previous


def _was_started_by_claude_tray(fresh: Record, previous: Record) -> bool:
    """Return True if the new process is, or descends from, the first job that claude-tray started.

    `previous` names that job. The result is False if the new process has already ended.
    """
    process = processes.by_key(fresh.run.process)
    if process is None:
        return False
    lineage = (process, *processes.ancestors(process))
    return any((fresh.run.boot, member.key) == previous.attempts.started_as for member in lineage)


def with_saved_pane(
    record: Record, pane: Pane, folders: tuple[tuple[int, str], ...] = ()
) -> Record:
    """Return the record with this pane as its saved pane.

    `folders` comes from `window_folders`. Without it, the window's layout is not saved.
    """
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
    return move_to_pane(record, saved_pane, terminal=pane.terminal, server=pane.server)


def move_to_pane(record: Record, saved_pane: SavedPane, *, terminal: str, server: str) -> Record:
    """Return the record with this saved pane. `shell_reads` is kept if the shell is the same."""
    previous = record.place.saved_pane
    if previous and previous.pane_pid == saved_pane.pane_pid:
        saved_pane = saved_pane._replace(shell_reads=previous.shell_reads)
    return record.with_place(terminal=terminal, saved_pane=saved_pane, server=server)


def window_folders(pane: Pane, all_panes: Iterable[Pane]) -> tuple[tuple[int, str], ...]:
    """Return the number and folder of each pane in this pane's window; empty unless it is split.

    The folder is that of the pane's first process, or "" if it cannot be read.
    """
    if not pane.layout:
        return ()
    folders = [
        (other.number, processes.cwd(other.pid) or "")
        for other in all_panes
        if other.window == pane.window and other.session == pane.session
    ]
    return tuple(sorted(folders))


def is_run_by(record: Record, key: str, clock: Clock) -> bool:
    """Return True if the record's process has this process key, in the present boot."""
    # A process key can recur after a reboot.
    return record.run.process == key and record.run.boot == clock.boot


def has_same_start_time(record: Record, process: Process, clock: Clock) -> bool:
    """Return True if the record's process has the same boot and start time as this process.

    The pid is ignored, since a process has one pid inside a sandbox and another outside.
    """
    if record.run.boot != clock.boot:
        return False
    _pid, _, recorded_start = record.run.process.partition("-")  # the key is "p<pid>-<start>"
    return recorded_start == process.start


def is_alive(record: Record, clock: Clock) -> bool:
    """Return True if the record's process is still running."""
    return record.run.boot == clock.boot and processes.by_key(record.run.process) is not None


# Reading the launch from a process


def read_launch(
    process: Process, invocation: Invocation, *, home: Path, server: str, salt: str
) -> Launch:
    """Return the process's launch, with its private values. Store it only once it is `redacted`.

    `server` is the process key of its terminal's server, or "" if that is not known. `home` is its
    Claude home, and `salt` is kept for the fingerprints that `redacted` makes.
    """
    origin = terminal_origin_of(process, server)
    above = launchers.programs_above(process, origin)
    flags_to_repeat, missing = saved_flags.flags_to_repeat(invocation)
    launch = Launch(
        id=f"{Clock().boot[:_SHORT_ID_LENGTH]}/{process.key}",
        program=programs.program_of(process, invocation),
        program_chosen=programs.how_chosen(process, invocation),
        flags=flags_to_repeat,
        began_in=_starting_folder(process, invocation),
        config_dir=str(home) if processes.environ(process.pid, [HOME]) else None,
        salt=salt,
        confinement=tuple(sorted(_confinement_beyond(process, origin))),
        launcher=launchers.launcher_around(process, above, origin),
        missing=missing,
    )

    # The variables and limits are read from the process that a resume would start: the sandbox if
    # it can be repeated, and otherwise Claude Code. A setuid sandbox hides its variables.
    outermost = process
    if sandbox := launchers.sandbox_around(process, above, origin):
        launch = _add_sandbox(launch, sandbox)
        if launch.sandbox and processes.whole_environ(sandbox.process.pid):
            outermost = sandbox.process
    environment = _variables_to_record(outermost, home)
    launch = _add_variables(launch, environment, _inherited_environments(outermost, origin))

    user_variables = {
        variable.name: environment[variable.name]
        for variable in launch.variables
        if not variable.is_inherited
    }
    services = launchers.services_of(process, above, user_variables)
    if launch.launcher:
        services += tuple(launchers.sockets_set_by(launch.launcher, user_variables))
    return launch._replace(limits=limits_of(outermost.pid), services=services)


def _background_launch(launch: Launch) -> Launch:
    """Return only the launch's program, starting folder and Claude home, for a background session.

    `claude attach` restores the rest.
    """
    return Launch(program=launch.program, began_in=launch.began_in, config_dir=launch.config_dir)


def confinement_of(process: Process, server: str) -> set[str]:
    """Return, in words, each way in which the process is more confined than a new pane would be.

    Being more confined than claude-tray itself counts too. `server` is the process key of its
    terminal's server, or "" if that is not known.
    """
    return _confinement_beyond(process, terminal_origin_of(process, server))


def terminal_origin_of(process: Process, server: str) -> Process | None:
    """Return the program that opened the process's terminal, or None if none is found.

    That program's variables and confinement are what a new pane would get. `server` is the process
    key of the terminal's server, or "" if that is not known.
    """
    ancestors = list(processes.ancestors(process))
    for ancestor in ancestors:
        if ancestor.key == server:
            return ancestor
    if terminal_program := ttys.terminal_program_process(process):
        return terminal_program

    # At a console, or in a container, no terminal program is visible. Take the nearest ancestor
    # outside the process's terminal session that is not a sandbox.
    for ancestor in ancestors:
        is_outside = ancestor.leader != process.leader
        if is_outside and not shells.is_a_sandbox(processes.argv(ancestor.pid)):
            return ancestor
    return None


def _starting_folder(process: Process, invocation: Invocation) -> str:
    """Return the folder in which the process is taken to have started, or "" if it cannot be read.

    That is its present folder, or its $PWD if its flags made it move to a worktree.
    """
    # $PWD can be stale, so it is used only where Claude Code has changed folder by itself.
    if commands.moves_to_a_worktree(invocation):
        before_the_move = processes.environ(process.pid, ["PWD"]).get("PWD")
        if before_the_move:
            return before_the_move
    return processes.cwd(process.pid) or ""


def _confinement_beyond(process: Process, origin: Process | None) -> set[str]:
    """Return, in words, how the process is more confined than `origin` or than claude-tray.

    `origin` comes from `terminal_origin_of`. The kernel is asked, since a launcher that confines
    itself and then execs Claude Code leaves no parent process to show that.
    """
    traits = confinement.restrictions_stricter_than(process.pid, os.getpid())
    if origin:
        return traits | confinement.restrictions_beyond(process.pid, origin.pid)
    # When the hook runs inside a sandbox, it cannot see any process outside.
    is_in_sandbox = process.parent == 0 or shells.is_a_sandbox(processes.argv(_INIT_PID))
    if is_in_sandbox:
        return traits | {"its own process ids"}
    return traits


def _add_sandbox(launch: Launch, sandbox: launchers.Sandbox) -> Launch:
    """Return the launch with the sandbox's command line and folder.

    A sandbox that was handed open files cannot be started again. In that case the launch gets only
    a note of those files in `confinement`.
    """
    if sandboxes.uses_file_descriptors(sandbox.words):
        return launch._replace(confinement=(*launch.confinement, "open files from its launcher"))
    folder = processes.cwd(sandbox.process.pid) or ""
    return launch._replace(sandbox=sandbox.words, sandbox_folder=folder)


def _variables_to_record(process: Process, home: Path) -> dict[str, str]:
    """Return the process's variables, except those that Claude Code or claude-tray sets anew.

    Private values are included. The token is left out if it is the long-lived token of `home`.
    """
    environment = {
        name: value
        for name, value in processes.whole_environ(process.pid).items()
        if name not in SESSION_ONLY_VARIABLES and not name.startswith(_TRAY_VARIABLE_PREFIX)
    }
    if TOKEN in environment and environment[TOKEN] == read_long_lived_token(home):
        del environment[TOKEN]
    return environment


def _inherited_environments(process: Process, origin: Process | None) -> list[Mapping[str, str]]:
    """Return the environments that the terminal program `origin` and the pane's shell started with.

    The first is left out if `origin` is None, and the second if that is no interactive shell.
    """
    pids = []
    if origin:
        pids.append(origin.pid)
    if shells.is_interactive_shell(processes.argv(process.leader)):
        pids.append(process.leader)
    return [processes.whole_environ(pid) for pid in pids]


def _add_variables(
    launch: Launch, environment: Mapping[str, str], inherited: Sequence[Mapping[str, str]]
) -> Launch:
    """Return the launch with these variables, and with what cannot be repeated added to `missing`.

    A variable is marked as inherited if one of the `inherited` environments has the same value. An
    empty `environment` is taken as unreadable, and leaves `has_every_variable` False.
    """
    variables = []
    missing = list(launch.missing)
    for name, value in sorted(environment.items()):
        if is_secret_pipe_variable(name):
            missing.append(f"the secret behind ${name}")
        else:
            is_inherited = any(source.get(name) == value for source in inherited)
            variables.append(Variable(name, value, is_inherited=is_inherited))

    # macOS can refuse to show the launch, and the unknown part may have restricted the session.
    if not processes.HAS_PROC and not (environment and launch.program):
        missing.append("its flags and variables, which could not be read")
    launch = launch._replace(has_every_variable=bool(environment), missing=tuple(missing))
    return launch.with_variables(variables)
