"""This module uses systemd to keep servers alive: a scope for each new one, and lingering."""

import os
import re

from tray.base import paths, subprocesses
from tray.base.errors import Failed
from tray.base.processes import confinement

_EXISTS_UNDER_SYSTEMD = "/run/systemd/system"
# By default, systemd stops a whole scope when the kernel kills one process in it for memory.
_SURVIVE_OOM_KILL = "--property=OOMPolicy=continue"
_TIMEOUT_SECONDS = 60  # systemd can be slow to answer during a boot


def scope_prefix() -> list[str]:
    """Try out `systemd-run`, and return the words that make it start a command in a new scope.

    Put them before a server's command, or the server would die with the unit that runs the tray.
    The list is empty in a login session, which needs no scope, and where systemd cannot make one.
    """
    systemd_run = paths.which("systemd-run")
    is_in_a_login = re.search(r"/session-\w+\.scope$", confinement.control_group(os.getpid()))
    if not systemd_run or is_in_a_login or not os.path.isdir(_EXISTS_UNDER_SYSTEMD):
        return []

    basic_scope = [systemd_run, "--user", "--scope", "--collect", "--quiet"]
    # Scopes got OOMPolicy in systemd 253, and an older one refuses it. Distributions have
    # backported it, so try the option instead of checking the version.
    for scope in ([*basic_scope, _SURVIVE_OOM_KILL], basic_scope):
        if subprocesses.output_of(*scope, "true", seconds=_TIMEOUT_SECONDS) is not None:
            return scope
    return []


def is_lingering() -> bool | None:
    """Return True if the user's units keep running after logout. None if logind does not say."""
    answer = _loginctl("show-user", str(os.getuid()), "--value", "--property=Linger")
    return {"yes": True, "no": False}.get(answer or "")


def enable_lingering() -> None:
    """Let the user's units keep running after logout. Raises `Failed` if logind refuses."""
    user = str(os.getuid())  # outside a login session, logind has no default user
    if _loginctl("--no-ask-password", "enable-linger", user) is None:
        raise Failed("lingering could not be turned on; run: sudo loginctl enable-linger $USER")


def _loginctl(*arguments: str) -> str | None:
    """Run loginctl, and return its stripped output, or None if it fails."""
    printed = subprocesses.output_of("loginctl", *arguments, seconds=_TIMEOUT_SECONDS)
    return None if printed is None else printed.strip()
