"""How a running session was really launched. The hook uses it too, so it imports little."""

import os
from collections.abc import Sequence
from pathlib import Path

from tray.base import files, processes, secrets, shells
from tray.base.processes import Process, confinement
from tray.base.text import plain
from tray.claude import tokens, variables
from tray.claude.carrying import carried
from tray.claude.flags import Invocation
from tray.ledger import wrappers
from tray.ledger.record import Launch
from tray.terminal import ownership


def launch_of(
    process: Process,
    invocation: Invocation | None,
    home: Path,
    server: str,
    *,
    storing: bool = True,
) -> tuple[tuple[str, ...], Launch]:
    """Its flags, and the rest. `server` is the key of its terminal's process, if that is known.

    With no invocation, no command line is kept. What is not to be stored keeps its secrets.
    """
    words, missing = carried(invocation, storing=storing) if invocation else ([], [])
    ancestors = list(processes.ancestors(process))
    origin = _origin(process, ancestors, server)
    under = ancestors[: ancestors.index(origin)] if origin else ancestors
    confined = _confinement(process, origin)
    launch = Launch(confinement=tuple(sorted(confined)), is_whole=_shows_its_variables(process))
    starter = process
    if invocation and (wrapper := wrappers.around(process, under, origin)):
        if problem := wrappers.problem_with(wrapper, process, storing):
            missing.append(f"{plain(wrapper.name, 40)}, {problem}")
        else:
            starter = wrapper.process
            launch = launch._replace(
                wrapper=wrapper.words,
                folder=processes.cwd(starter.pid) or "",
                imposed=wrapper.imposed,
            )
    elif confined:
        missing.append(f"a sandbox that cannot be repeated ({', '.join(sorted(confined))})")
    if not _shows_its_variables(starter):  # as a setuid wrapper does not
        starter = process
    launch = _with_variables(launch, starter, origin, home, storing)
    withheld = _withheld(starter) if launch.is_whole else ()
    return tuple(words), launch._replace(withheld=withheld, missing=(*missing, *launch.missing))


def confinement_of(process: Process, server: str) -> set[str]:
    return _confinement(process, _origin(process, list(processes.ancestors(process)), server))


def _origin(process: Process, ancestors: Sequence[Process], server: str) -> Process | None:
    """What opened its terminal, and so stands for what any new pane is given."""
    by_key = (parent for parent in ancestors if parent.key == server)
    if origin := next(by_key, None) or ownership.program_behind(process):
        return origin
    # At a console, or in a container, no terminal's program is in sight.
    outside = (parent for parent in ancestors if parent.leader != process.leader)
    unwrapped = (p for p in outside if not shells.is_a_sandbox(processes.argv(p.pid)))
    return next(unwrapped, None)


def _confinement(process: Process, origin: Process | None) -> set[str]:
    """A wrapper that confines and then execs leaves no parent, and shows only here."""
    found = confinement.stricter_than(process.pid, os.getpid())
    if origin:
        return found | confinement.beyond(process.pid, origin.pid)
    # The hook, from inside a sandbox, sees nothing above it.
    is_inside = process.parent == 0 or shells.is_a_sandbox(processes.argv(1))
    return found | {"its own process ids"} if is_inside else found


def _shows_its_variables(process: Process) -> bool:
    return bool(processes.environ(process.pid, ("PATH", "HOME")))


def _with_variables(
    launch: Launch, starter: Process, origin: Process | None, home: Path, storing: bool
) -> Launch:
    given = variables.in_effect(processes.environ_matching(starter.pid, variables.OF_A_LAUNCH))
    given |= processes.environ(starter.pid, ["HOME"])
    # What every pane inherits belongs to the network or the login of the day.
    ambient = [name for name in given if name == "HOME" or variables.is_a_proxy(name)]
    inherited = processes.environ(origin.pid, ambient) if origin else {}
    inherited.setdefault("HOME", os.path.expanduser("~"))
    given = {name: value for name, value in given.items() if inherited.get(name) != value}
    if variables.TOKEN in given and given[variables.TOKEN] == _kept_token(home):
        del given[variables.TOKEN]
    piped = [name for name in given if variables.hands_over_a_secret(name)]
    lasting = {name: value for name, value in sorted(given.items()) if name not in piped}
    secret = {name for name, value in lasting.items() if storing and secrets.is_secret(name, value)}
    return launch._replace(
        variables=tuple(pair for pair in lasting.items() if pair[0] not in secret),
        secrets=tuple((name, secrets.fingerprint(name, given[name])) for name in sorted(secret)),
        missing=tuple(f"the secret behind ${name}" for name in piped),
    )


def _withheld(starter: Process) -> tuple[str, ...]:
    """As by `env -u SSH_AUTH_SOCK claude`. Only what the shell itself inherited can be seen."""
    pids = starter.leader, starter.pid
    of_its_shell, its_own = (processes.environ_matching(pid, secrets.NAMES).keys() for pid in pids)
    return tuple(sorted(of_its_shell - its_own))


def _kept_token(home: Path) -> str | None:
    try:
        return files.read_text(tokens.token_path(home), 2**16).strip()
    except (OSError, ValueError):
        return None
