"""Letting a server that we start live as long as one that the user starts, under systemd."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

from tray.base import files, paths
from tray.base.processes import confinement

_WATCHER = f"{paths.APP}-linger"
_GIVE_BACK = str(Path(__file__).with_name("give-back-linger.sh"))
_MARK = "borrowed-linger"


def own_scope() -> list[str]:
    """What to put before its command, or it would die with the unit that runs the tray."""
    runner = paths.which("systemd-run")
    is_in_a_login = re.search(r"/session-\w+\.scope$", confinement.control_group(os.getpid()))
    if not runner or is_in_a_login or not os.path.isdir("/run/systemd/system"):
        return []
    return [runner, "--user", "--scope", "--collect", "--quiet"]


def outlive_the_login(pid: int) -> None:
    """Keep the user's systemd running for as long as this process, where a logout would end it.

    A server that is started by hand does that by staying in its login session, which a user unit
    cannot join. So the unit borrows lingering, and a watcher gives it back.
    """
    if not confinement.control_group(os.getpid()).endswith(f"/{paths.APP}.service"):
        return
    manager = (
        "org.freedesktop.login1",
        "/org/freedesktop/login1",
        "org.freedesktop.login1.Manager",
    )
    if _answer("busctl", "get-property", *manager, "KillUserProcesses") != "b false":
        return
    mark = paths.state_dir() / _MARK
    is_on = _answer("loginctl", "show-user", str(os.getuid()), "--value", "-p", "Linger") == "yes"
    if is_on and not mark.exists():
        return
    if not is_on and _answer("loginctl", "--no-ask-password", "enable-linger") is not None:
        files.write_whole(mark, b"")
    afterwards = f'--property=ExecStopPost=/bin/sh "{_GIVE_BACK}" "{mark}"'
    waiting = ("tail", f"--pid={pid}", "--sleep-interval=5", "-f", "/dev/null")
    _answer("systemd-run", "--user", "--collect", f"--unit={_WATCHER}", afterwards, *waiting)


def give_back_lingering() -> None:
    """If it was borrowed, and a power cut has taken its watcher."""
    mark = paths.state_dir() / _MARK
    if mark.exists() and _answer("systemctl", "--user", "is-active", _WATCHER) is None:
        _answer("sh", _GIVE_BACK, str(mark))


def _answer(*command: str) -> str | None:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
        return done.stdout.strip()
    return None
