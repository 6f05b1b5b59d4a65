"""Ending a session without setting off whatever was to run after it."""

import contextlib
import os
import signal

from tray.base import processes, shells, waiting
from tray.base.errors import Failed
from tray.base.processes import Process
from tray.ledger import launchers, read_launch
from tray.terminal import Pane

EXIT_SECONDS = 10


def program_that_would_go_on(session: Process, pane: Pane) -> str | None:
    """Return the name of a parent that is not ours to end, such as an editor with unsaved work."""
    users = filter(launchers.is_the_users, _programs_above(session, pane))
    other = next((one for one in users if not launchers.only_launches(one, session)), None)
    return launchers.name_of(processes.argv(other.pid)) if other else None


def end(session: Process, pane: Pane, *, may_kill: bool, lets_its_launcher_finish: bool) -> None:
    """End the session with SIGTERM. Raises Failed if it stays, unless it `may_kill` it then."""
    above = _programs_above(session, pane)
    _drop_the_rest_of_the_line([session, *above][-1])
    if not lets_its_launcher_finish:
        # Outermost first, and with the one signal on which a script runs no trap.
        for program in reversed(above):
            if launchers.is_the_users(program) and launchers.only_launches(program, session):
                _send(program, signal.SIGKILL)
    for number in [signal.SIGTERM, signal.SIGKILL] if may_kill else [signal.SIGTERM]:
        _send(session, number)
        _send(session, signal.SIGCONT)
        if waiting.poll(lambda: not processes.by_key(session.key), EXIT_SECONDS):
            break
    else:
        raise Failed(f"it had not left {EXIT_SECONDS} s after SIGTERM; --force kills it")
    if lets_its_launcher_finish:  # its next run may need the same port
        waiting.poll(lambda: not any(processes.by_key(one.key) for one in above), EXIT_SECONDS)


def _programs_above(session: Process, pane: Pane) -> list[Process]:
    return launchers.programs_above(session, read_launch.origin_of(session, pane.server))


def _drop_the_rest_of_the_line(job: Process) -> None:
    """Keep the shell from running the rest of `claude; git clean -fd`, as Ctrl+C would."""
    shell = processes.look(job.parent)
    if shell and shells.is_interactive_shell(processes.argv(shell.pid)):
        is_at_its_prompt = processes.foreground_group(shell) == shell.group
        if not is_at_its_prompt:
            _send(shell, signal.SIGINT)


def _send(process: Process, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        if processes.by_key(process.key):
            os.kill(process.pid, number)
