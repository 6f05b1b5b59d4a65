"""Reading a running session's launch from its process. The hook uses this, so it imports little."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tray.base import processes, sandboxes, shells
from tray.base.clock import Clock
from tray.base.processes import Process, confinement
from tray.base.processes.limits import limits_of
from tray.claude import commands, programs, saved_flags, tokens, variables
from tray.claude.flags import Invocation
from tray.ledger import launchers
from tray.ledger.launch import Launch, Variable
from tray.terminal import ownership

_OUR_OWN = "CLAUDE_TRAY_"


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
        config_dir=str(home) if processes.environ(process.pid, [variables.HOME]) else None,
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
    if origin := next(by_key, None) or ownership.program_behind(process):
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
        if name not in variables.INSIDE_A_SESSION and not name.startswith(_OUR_OWN)
    }
    if variables.TOKEN in environment and environment[variables.TOKEN] == tokens.kept_token(home):
        del environment[variables.TOKEN]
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
        if variables.hands_over_a_secret(name):
            missing.append(f"the secret behind ${name}")
        else:
            is_inherited = any(source.get(name) == value for source in inherited)
            recorded.append(Variable(name, value, is_inherited=is_inherited))
    # macOS can refuse to tell, and what is not known may have restricted the session.
    if not processes.HAS_PROC and not (environment and launch.program):
        missing.append("its flags and variables, which could not be read")
    launch = launch._replace(has_every_variable=bool(environment), missing=tuple(missing))
    return launch.with_variables(recorded)
