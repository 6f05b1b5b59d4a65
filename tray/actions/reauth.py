"""This module logs the user in again, through Claude Code's own commands, for `reauth`."""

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

_TOKEN = re.compile(r"[\w.~+/=-]{16,4096}", re.ASCII)


def log_in(machine: Machine) -> str:
    """Run Claude Code's login, delete any long-lived token, and return what to tell the user.

    The login runs in this terminal, and its time is stored. Raises Failed if it does not work.
    """
    machine.settings.require_valid()
    Auth().log_in()
    machine.home_states.note_login(default_home(), machine.clock.now())

    token_file = token_path(default_home())
    had_a_token = token_file.exists()
    token_file.unlink(missing_ok=True)  # it would outrank the login, and break Remote Control
    if had_a_token:
        return "Logged in. The long-lived token is no longer used."
    return "Logged in."


def keep_token(machine: Machine) -> str:
    """Run `claude setup-token`, have the user paste its token, and save that in a private file.

    Returns what to tell the user. Raises Refused if Remote Control is in use, since such a token
    breaks it, and Failed if the token is malformed or Claude Code rejects it.
    """
    machine.settings.require_valid()
    if use := _use_of_remote_control(machine):
        raise Refused(
            f"a long-lived token would break Remote Control, and {use}",
            advice="Run this command without --setup-token.",
        )

    auth = Auth()
    auth.print_long_lived_token()
    token = _ask_for_the_token()
    if not _TOKEN.fullmatch(token):
        raise Failed("that does not look like a token, so it was not saved")
    if not auth.accepts_token(token):
        raise Failed("Claude Code does not accept that token, so it was not saved")

    path = token_path(default_home())
    files.ensure_private_dir(paths.state_dir())
    path.unlink(missing_ok=True)  # the new file would otherwise get the old one's permissions
    files.write_atomically(path, token.encode())
    return (
        f"The token is kept in {paths.with_tilde(path)}, for the sessions that claude-tray starts."
    )


def _ask_for_the_token() -> str:
    """Read the token at a hidden prompt, or from piped stdin, and return it without whitespace.

    Copying a wrapped token adds spaces.
    """
    if sys.stdin.isatty():
        pasted = getpass.getpass("Paste the token here (it is not shown): ")
    else:
        pasted = sys.stdin.readline()
    return "".join(pasted.split())


def _use_of_remote_control(machine: Machine) -> str | None:
    """Scan and save, and return a sign that Remote Control is in use, such as "api uses it".

    Returns None if no running, lost or crashed session uses it, and no setting turns it on.
    """
    for session in machine.scan_and_save().snapshot.sessions:
        if session.link not in (Link.OFF, Link.UNKNOWN):
            return f"{session.label} uses it"
    for record in machine.ledger.records_on_offer():
        if record.is_server or resume_flags.asks_for_remote_control(record.launch.flags):
            return f"{record.name} uses it"
    if any(settings.remote_control_at_startup(home) for home in machine.homes()):
        return f"{settings.REMOTE_CONTROL_AT_STARTUP} is on"
    return None
