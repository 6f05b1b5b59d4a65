"""Seeing that a session which was started has come up, and as the same agent."""

import contextlib
import os
import signal
import time
from pathlib import Path
from typing import NamedTuple

from tray.actions.launch.plan import Plan
from tray.base import processes, waiting
from tray.base.errors import Failed
from tray.base.processes import Process, confinement
from tray.base.secrets import PRIVATE
from tray.base.text import plain
from tray.claude import commands, flags, session_files
from tray.claude.screen import Screen
from tray.claude.session_files import SessionFile
from tray.ledger import read_launch
from tray.terminal import Pane, TerminalError, Terminals

START_SECONDS = 60
_STEADY_SECONDS = 2


class Arrived(NamedTuple):
    pane: Pane
    asking: str | None  # a dialog at which it waits

    @property
    def note(self) -> str | None:
        return f"it is waiting for you: {self.asking}" if self.asking else None


def confirm(terminals: Terminals, plan: Plan, pane: Pane, job: Process) -> Arrived:
    began, steady_since = time.monotonic(), None
    session: Process | None = None
    while processes.by_key(job.key):
        now = time.monotonic()
        # What starts Claude Code can go by its name, so the search is made anew.
        session = _session_in(job) or session
        file = _file_of(session, plan)
        if session and file:
            _check(plan, pane, session)
        screen = _screen(terminals, pane) if file or now - began > 1 else None
        asking = screen.question if screen and screen.offers_a_choice else None
        is_drawn = screen and (
            screen.cursor_in_box or (plan.record.is_server and screen.server_state)
        )
        steady_since = (steady_since or now) if file or asking or is_drawn else None
        if (file and is_drawn) or (steady_since and now - steady_since > _STEADY_SECONDS):
            if session and not file:
                _check(plan, pane, session)
            return Arrived(_as_it_is_now(terminals, pane), asking)
        if now - began > START_SECONDS:
            raise Failed(f"it had not come up in {plain(pane.position)} after {START_SECONDS} s")
        time.sleep(0.1)
    raise with_last_words(Failed("it exited as it started"), terminals, plan, pane)


def with_last_words(error: Failed, terminals: Terminals, plan: Plan, pane: Pane) -> Failed:
    """Add the pane's last lines to the error as a note, which is shown and never stored."""

    def at_rest() -> Screen | None:
        screen = _screen(terminals, pane)
        return screen if screen and screen.capture.cursor_x > 0 else None

    screen = waiting.poll(at_rest, 1) or _screen(terminals, pane)
    lines = [line for line in (screen.lines if screen else ()) if line.strip()]
    said = " ".join(lines[-4:-1] or lines)
    for value in _private_values_of(plan):  # an error can quote what it was given
        said = said.replace(value, PRIVATE)
    if said:
        error.add_note(f'Its pane says: "{plain(said, 200)}"')
    return error


def _private_values_of(plan: Plan) -> list[str]:
    stored, whole = plan.record.launch, plan.launch
    words = {*whole.flags, *whole.sandbox} - {*stored.flags, *stored.sandbox}
    names = {variable.name for variable in stored.variables if variable.value is None}
    values = {one.value for one in whole.variables if one.value and one.name in names}
    return sorted(words | values, key=len, reverse=True)


def _session_in(job: Process) -> Process | None:
    if flags.arguments_of(processes.argv(job.pid)) and not _is_an_interpreter(job):
        return job
    pids = [job.pid, *processes.descendants(job.pid)]
    running = ((pid, flags.arguments_of(processes.argv(pid))) for pid in pids)
    sessions = [pid for pid, words in running if words and flags.invocation(*words).kind != "other"]
    return processes.look(sessions[-1]) if sessions else None


def _is_an_interpreter(process: Process) -> bool:
    """Its npm package can start the real program from a script."""
    argv = processes.argv(process.pid)
    return not flags.arguments_of(argv[:1])


def _file_of(session: Process | None, plan: Plan) -> SessionFile | None:
    home, job = Path(plan.record.home), plan.record.job
    if job:
        files = session_files.list_session_files(home)
        return next((file for file in files if file.job_id == job and file.is_live), None)
    file = session and session_files.reload(home, confinement.inner_pid(session.pid))
    return file if session and file and file.belongs_to(session) else None


def _check(plan: Plan, pane: Pane, session: Process) -> None:
    """End what we have just started if its launcher has changed, and it is not the same agent."""
    record = plan.record
    had = set() if plan.options.force or record.job else set(record.launch.confinement)
    lacking = had - read_launch.confinement_of(session, pane.server) if had else set()
    is_resumed = not (plan.is_afresh or record.job or record.is_server)
    resumes = commands.conversation_resumed(flags.invocation_of(processes.argv(session.pid)))
    if not processes.by_key(session.key):
        return
    if lacking:
        fault = f"it came up outside its sandbox (without {', '.join(sorted(lacking))})"
    elif plan.before_the_arguments and is_resumed and resumes != record.id:
        fault = "its launcher started another conversation"
    else:
        return
    with contextlib.suppress(ProcessLookupError):
        os.kill(session.pid, signal.SIGKILL)
    waiting.poll(lambda: not processes.by_key(session.key), 5)
    raise Failed(f"{fault}, and was ended at once")


def _as_it_is_now(terminals: Terminals, pane: Pane) -> Pane:
    with contextlib.suppress(TerminalError):
        return terminals.again(pane) or pane
    return pane


def _screen(terminals: Terminals, pane: Pane) -> Screen | None:
    with contextlib.suppress(TerminalError):
        if capture := terminals.of(pane).capture(pane.socket, [pane.id]).get(pane.id):
            return Screen(capture)
    return None
