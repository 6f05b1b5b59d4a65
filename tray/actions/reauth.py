"""Logging in again, through Claude Code's own commands."""

import contextlib
import functools
import getpass
import json
import os
import re
import subprocess
import sys

from tray.base import files, paths
from tray.base.errors import Failed, Refused
from tray.claude import relaunch, settings
from tray.claude.home import default_home
from tray.claude.tokens import VARIABLE, token_path
from tray.model import Link
from tray.scanning.machine import Machine


def log_in() -> str:
    _claude("auth", "login")
    if not _is_logged_in({}):
        raise Failed("the login did not work: `claude auth status` says that nobody is logged in")
    kept = token_path(default_home())
    was_kept = kept.exists()
    kept.unlink(missing_ok=True)  # it would outrank the login, and break Remote Control
    return "Logged in." + (" The long-lived token is no longer used." if was_kept else "")


def keep_token() -> str:
    if sign := _sign_of_remote_control():
        raise Refused(f"a long-lived token breaks Remote Control, and {sign}; use plain `reauth`")
    _claude("setup-token")
    asking = "Paste the token here (it is not shown): "
    token = "".join(
        (getpass.getpass(asking) if sys.stdin.isatty() else sys.stdin.readline()).split()
    )
    if not re.fullmatch(r"[\w.~+/=-]{16,4096}", token, re.ASCII):
        raise Failed("that is not a token, and nothing was kept")
    if not _is_logged_in({VARIABLE: token}):
        raise Failed("Claude Code does not take that token, so it was not kept")
    path = token_path(default_home())
    files.private_dir(paths.state_dir())
    path.unlink(missing_ok=True)  # or its permissions would be kept
    files.write_whole(path, token.encode())
    return f"The token is kept in {paths.tilde(path)}, for the sessions that claude-tray starts."


def _sign_of_remote_control() -> str | None:
    machine = Machine()
    for session in machine.scan().sessions:
        if session.link not in (Link.OFF, Link.UNKNOWN):
            return f"{session.label} uses it"
    for record in machine.ledger.waiting():
        if record.is_server or relaunch.asks_for_remote_control(record.flags):
            return f"{record.name} uses it"
    is_on = any(map(settings.remote_control_at_startup, machine.homes()))
    return "remoteControlAtStartup is on" if is_on else None


@functools.cache
def _program() -> str:
    """ssh's short PATH seldom has it, so the login shell is asked too."""
    if found := paths.which("claude"):
        return found
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        asking = [os.environ.get("SHELL", "/bin/sh"), "-lic", "command -v claude"]
        done = subprocess.run(
            asking, input=b"", capture_output=True, timeout=10, start_new_session=True
        )
        for line in [*os.fsdecode(done.stdout).splitlines()[::-1], "~/.local/bin/claude"]:
            path = os.path.expanduser(line.strip())
            if path.endswith("/claude") and os.access(path, os.X_OK):
                return path
    raise Refused("`claude` was not found, neither on PATH nor by your login shell")


def _environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if key != VARIABLE}


def _claude(*arguments: str) -> None:
    if status := subprocess.run([_program(), *arguments], env=_environment()).returncode:
        raise Failed(f"`claude {' '.join(arguments)}` ended with exit status {status}")


def _is_logged_in(more: dict[str, str]) -> bool:
    try:
        done = subprocess.run(
            [_program(), "auth", "status"],
            input=b"",
            capture_output=True,
            env=_environment() | more,
            timeout=60,
        )
    except subprocess.TimeoutExpired:
        raise Failed("`claude auth status` did not answer") from None
    with contextlib.suppress(ValueError, KeyError, TypeError):
        return json.loads(done.stdout)["loggedIn"] is True
    return done.returncode == 0
