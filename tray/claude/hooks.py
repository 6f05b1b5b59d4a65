"""This module reads what Claude Code passes to a hook, and builds a hook's settings entry."""

import json
import os
from typing import NamedTuple

from tray.base import processes
from tray.base.processes import Process
from tray.claude import environment, flags
from tray.claude.home import SESSION_ID, default_home

SESSION_END = "SessionEnd"
EVENTS = ("SessionStart", SESSION_END)  # the hook events for which claude-tray is installed
_DELIBERATE_EXIT_REASONS = ("prompt_input_exit", "clear", "resume", "logout")
_MAX_REASON_LENGTH = 40
_TIMEOUT_SECONDS = 5


class HookCall(NamedTuple):
    """A run of the hook, with the session that ran it."""

    session_id: str
    process: Process
    invocation: flags.Invocation
    exit_reason: str | None  # why the session is ending; None when it is starting


def parse_hook_call(stdin: bytes) -> HookCall | None:
    """Return the hook call that this process is running for, given its standard input.

    The caller is found from this process's environment or ancestors. Return None if it cannot be
    found, is not an interactive session, is a teammate in an agent team, or has an unsafe id.
    Raises ValueError, KeyError or TypeError for malformed input.
    """
    event = json.loads(stdin)
    session_id = event["session_id"]
    process = _calling_process()
    is_interactive = os.environ.get(environment.ENTRYPOINT, "cli") == "cli"
    if not (process and is_interactive and SESSION_ID.fullmatch(session_id)):
        return None

    # In a sandbox that shows the outer /proc, the pid is that of a kernel thread, with no argv.
    argv = processes.argv(process.pid)
    invocation = flags.invocation_of(argv)
    if not argv or invocation.kind != "session" or invocation.lead is not None:
        return None

    exit_reason = str(event["reason"])[:_MAX_REASON_LENGTH] if "reason" in event else None
    return HookCall(
        session_id=session_id, process=process, invocation=invocation, exit_reason=exit_reason
    )


def _calling_process() -> Process | None:
    """Return the Claude Code process that ran this hook, or None if it cannot be found."""
    pid = os.environ.get(environment.PID, "")
    if pid.isdecimal():
        return processes.by_pid(int(pid))

    this_process = processes.by_pid(os.getpid())
    if this_process is None:
        return None
    for ancestor in processes.ancestors(this_process):
        if flags.split_claude_argv(processes.argv(ancestor.pid)):
            return ancestor
    return None


def job_of_caller(process: Process) -> str | None:
    """Return the background job id of the session that ran the hook, which is `process`.

    Return None if that is not a background session, or if its session file cannot be read.
    """
    if processes.environ(process.pid, [environment.KIND]).get(environment.KIND) != "bg":
        return None
    from tray.claude import session_files  # noqa: PLC0415 - imported here to keep the hook fast

    return session_files.job_of(session_files.reload(default_home(), process.pid))


def find_duplicate_process(call: HookCall) -> Process | None:
    """Return another interactive session's process that has the caller's conversation open.

    Return None if the default Claude home has none. Raises OSError if its session files cannot be
    listed.
    """
    from tray.claude import session_files  # noqa: PLC0415 - imported here to keep the hook fast

    for file in session_files.list_session_files(default_home()):
        is_duplicate = file.session_id == call.session_id and file.pid != call.process.pid
        if is_duplicate and file.is_interactive and file.is_live:
            return processes.by_pid(file.pid)
    return None


def is_deliberate_exit(exit_reason: str | None) -> bool:
    """Return True if the reason is that the user quit, or ran `/clear`, `/resume` or `/logout`."""
    return exit_reason in _DELIBERATE_EXIT_REASONS


def settings_entry_for(command: str) -> dict[str, object]:
    """Return the entry that runs this command, for a hook event's list in `settings.json`."""
    return {"hooks": [{"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}]}
