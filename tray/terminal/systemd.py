"""Under systemd: a scope for each server that we start, and lingering."""

import os
import re

from tray.base import paths, subprocesses
from tray.base.errors import Failed
from tray.base.processes import confinement

_EXISTS_UNDER_SYSTEMD = "/run/systemd/system"
# By default, systemd stops a whole scope when the kernel kills one process in it for memory.
_SURVIVE_OOM_KILL = "--property=OOMPolicy=continue"
_SECONDS = 60  # systemd can be slow to answer during a boot


def own_scope() -> list[str]:
    """Return the words to put before a server's command, to start it in a scope of its own.

    Without a scope, the server would die with the unit that runs the tray. The list is empty in
    a login session, which needs no scope, and where systemd cannot make one.
    """
    runner = paths.which("systemd-run")
    is_in_a_login = re.search(r"/session-\w+\.scope$", confinement.control_group(os.getpid()))
    if not runner or is_in_a_login or not os.path.isdir(_EXISTS_UNDER_SYSTEMD):
        return []
    plain = [runner, "--user", "--scope", "--collect", "--quiet"]
    # Scopes got OOMPolicy in systemd 253, and an older one refuses it. Distributions have
    # backported it, so the version number does not tell.
    for scope in ([*plain, _SURVIVE_OOM_KILL], plain):
        if subprocesses.output_of(*scope, "true", seconds=_SECONDS) is not None:
            return scope
    return []


def is_lingering() -> bool | None:
    """Return whether the user's units run while nobody is logged in. None if logind won't say."""
    answer = _loginctl("show-user", str(os.getuid()), "--value", "--property=Linger")
    return {"yes": True, "no": False}.get(answer or "")


def enable_lingering() -> None:
    user = str(os.getuid())  # outside a login session, logind cannot tell whom we mean
    if _loginctl("--no-ask-password", "enable-linger", user) is None:
        raise Failed("lingering could not be turned on; run: sudo loginctl enable-linger $USER")


def _loginctl(*arguments: str) -> str | None:
    printed = subprocesses.output_of("loginctl", *arguments, seconds=_SECONDS)
    return None if printed is None else printed.strip()
