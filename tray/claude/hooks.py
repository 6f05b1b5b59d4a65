"""What Claude Code tells a hook, and how one is entered in its settings."""

import json
import os
from typing import NamedTuple

from tray.base import processes
from tray.base.processes import Process
from tray.claude import environment, flags
from tray.claude.home import SESSION_ID, default_home

EVENTS = _, END = ("SessionStart", "SessionEnd")
_REASONS_OF_THE_USER = ("prompt_input_exit", "clear", "resume")


class Call(NamedTuple):
    session_id: str
    process: Process
    invocation: flags.Invocation
    exit_reason: str | None  # None as it starts


def call_in(given: bytes) -> Call | None:
    """This process's call as a hook. None unless an interactive session made it."""
    event = json.loads(given)
    session_id, process = event["session_id"], _caller()
    is_interactive = os.environ.get(environment.ENTRYPOINT, "cli") == "cli"
    if not (process and is_interactive and SESSION_ID.fullmatch(session_id)):
        return None
    # In a sandbox that shows the outer /proc, its pid is a kernel thread's, which has no argv.
    argv = processes.argv(process.pid)
    invocation = flags.invocation_of(argv)
    is_its_own = argv and invocation.kind == "session" and invocation.lead is None
    reason = str(event["reason"])[:40] if "reason" in event else None
    return Call(session_id, process, invocation, reason) if is_its_own else None


def job_of_caller(process: Process) -> str | None:
    """If it is a background session."""
    if processes.environ(process.pid, [environment.KIND]).get(environment.KIND) != "bg":
        return None
    from tray.claude import session_files  # noqa: PLC0415 - most calls are spared it

    return session_files.job_of(session_files.reload(default_home(), process.pid))


def other_copy_of(call: Call) -> Process | None:
    """Return another running process that has the caller's conversation open."""
    from tray.claude import session_files  # noqa: PLC0415 - a session's start is spared it

    for file in session_files.list_session_files(default_home()):
        is_a_copy = file.session_id == call.session_id and file.pid != call.process.pid
        if is_a_copy and file.is_interactive and file.is_live:
            return processes.by_pid(file.pid)
    return None


def is_on_purpose(exit_reason: str | None) -> bool:
    return exit_reason in _REASONS_OF_THE_USER


def entry_for(command: str) -> dict[str, object]:
    """What goes in the list of an event under `hooks`."""
    return {"hooks": [{"type": "command", "command": command, "timeout": 5}]}


def _caller() -> Process | None:
    if (pid := os.environ.get(environment.PID, "")).isdecimal():
        return processes.by_pid(int(pid))
    me = processes.by_pid(os.getpid())
    parents = processes.ancestors(me) if me else ()
    return next((p for p in parents if flags.arguments_of(processes.argv(p.pid))), None)
