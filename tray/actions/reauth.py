"""Logging in again, through Claude Code's own commands."""

import getpass
import re
import sys

from tray.base import files, paths
from tray.base.errors import Failed, Refused
from tray.claude import resume_flags, settings
from tray.claude.auth import Auth
from tray.claude.environment import token_path
from tray.claude.home import default_home
from tray.model import Link
from tray.scanning.machine import Machine


def log_in(machine: Machine) -> str:
    machine.settings.to_act_on()
    Auth().log_in()
    machine.home_states.note_login(default_home(), machine.clock.now())
    kept = token_path(default_home())
    was_kept = kept.exists()
    kept.unlink(missing_ok=True)  # it would outrank the login, and break Remote Control
    return "Logged in." + (" The long-lived token is no longer used." if was_kept else "")


def keep_token(machine: Machine) -> str:
    machine.settings.to_act_on()
    if sign := _sign_of_remote_control(machine):
        raise Refused(f"a long-lived token breaks Remote Control, and {sign}; use plain `reauth`")
    auth = Auth()
    auth.print_long_lived_token()
    asking = "Paste the token here (it is not shown): "
    token = "".join(
        (getpass.getpass(asking) if sys.stdin.isatty() else sys.stdin.readline()).split()
    )
    if not re.fullmatch(r"[\w.~+/=-]{16,4096}", token, re.ASCII):
        raise Failed("that is not a token, and nothing was kept")
    if not auth.takes(token):
        raise Failed("Claude Code does not take that token, so it was not kept")
    path = token_path(default_home())
    files.private_dir(paths.state_dir())
    path.unlink(missing_ok=True)  # or its permissions would be kept
    files.write_whole(path, token.encode())
    return f"The token is kept in {paths.tilde(path)}, for the sessions that claude-tray starts."


def _sign_of_remote_control(machine: Machine) -> str | None:
    for session in machine.scan_and_save().snapshot.sessions:
        if session.link not in (Link.OFF, Link.UNKNOWN):
            return f"{session.label} uses it"
    for record in machine.ledger.waiting():
        if record.is_server or resume_flags.asks_for_remote_control(record.launch.flags):
            return f"{record.name} uses it"
    is_on = any(map(settings.remote_control_at_startup, machine.homes()))
    return f"{settings.REMOTE_CONTROL_AT_STARTUP} is on" if is_on else None
