"""The lines of sh that turn a pane's first job into the session."""

import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from tray.actions.launch.plan import Plan
from tray.base import files
from tray.base.errors import Refused
from tray.claude import commands, relaunch, settings, tokens, variables
from tray.ledger.record import SERVER_MARK

NEEDED = re.compile(f"PATH|{variables.OF_A_LAUNCH.pattern}")  # of what the shell gives the job
_MAX_SHIM = 2**16


def script_for(plan: Plan, given: Mapping[str, str]) -> str:
    home = plan.record.config_dir
    return "\n".join(
        [
            f"cd -- {shlex.quote(plan.folder)} || exit",
            f"export {variables.HOME}={shlex.quote(home)}" if home else f"unset {variables.HOME}",
            *_variable_lines(plan, given),
            *_token_lines(plan),
            f"exec {shlex.join([*command_for(plan, given), *plan.arguments])}",
        ]
    )


def command_for(plan: Plan, given: Mapping[str, str]) -> tuple[str, ...]:
    """The shell's own `claude` follows updates, so the recorded one comes second."""
    record = plan.record
    usual = shutil.which(commands.PROGRAM, path=given.get("PATH", ""))
    if wrapper := record.launch.wrapper:
        return wrapper
    if usual and not (record.program and _adds_power(usual, plan)):
        return (commands.PROGRAM,)
    if not shutil.which(record.program):
        raise Refused(f"your shell finds no `{commands.PROGRAM}` that would start it as it was")
    return (record.program,)


def _adds_power(program: str, plan: Plan) -> bool:
    """Whether this is a script that would give the session flags which it has left behind."""
    try:
        text = files.read_text(program, _MAX_SHIM)
    except (OSError, ValueError):
        return False
    words = re.findall(r"[\w=-]+", re.sub(r"(?m)^\s*#.*", "", text))
    flags = [word for word in words if word != "--"]
    return relaunch.with_more_power(flags, plan.flags) is not None


def _variable_lines(plan: Plan, given: Mapping[str, str]) -> Iterator[str]:
    launch = plan.record.launch
    known = {name for name, _ in (*launch.variables, *launch.secrets)}
    for name in given if launch.is_whole else ():
        if variables.chooses(name) and name not in known:
            yield f"unset {name}"
    yield from (f"unset {shlex.quote(name)}" for name in launch.withheld)
    marked = [(SERVER_MARK, plan.record.id)] if plan.record.is_server else []
    for name, value in (*launch.variables, *marked):
        yield f"export {shlex.quote(f'{name}={value}')}"


def _token_lines(plan: Plan) -> list[str]:
    """The script reads the token itself, so it is in no argument and no other file."""
    record, launch = plan.record, plan.record.launch
    home, marks = Path(record.home), dict(launch.secrets) | dict(launch.variables)
    if record.is_server or marks.get(variables.TOKEN) or not tokens.token_path(home).exists():
        return []
    if relaunch.asks_for_remote_control(plan.flags):
        return []
    if settings.connects_at_startup(plan.flags, home, plan.folder):
        return []
    path = shlex.quote(str(tokens.token_path(home)))
    return [f"{variables.TOKEN}=$(cat {path})", f"export {variables.TOKEN}"]
