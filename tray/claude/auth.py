"""Claude Code's own commands for logging in."""

import contextlib
import json
import os
import subprocess

from tray.base import paths, subprocesses
from tray.base.errors import Failed, Refused
from tray.claude import environment


class Auth:
    """Raises Refused where Claude Code is not installed."""

    def __init__(self) -> None:
        self._program = _find_program()
        self._environment = {k: v for k, v in os.environ.items() if k != environment.TOKEN}

    def log_in(self) -> None:
        self._run("auth", "login")
        if not self._is_logged_in({}):
            raise Failed(
                "the login did not work: `claude auth status` says that nobody is logged in"
            )

    def print_long_lived_token(self) -> None:
        self._run("setup-token")

    def takes(self, token: str) -> bool:
        return self._is_logged_in({environment.TOKEN: token})

    def _run(self, *arguments: str) -> None:
        if status := subprocess.run([self._program, *arguments], env=self._environment).returncode:
            raise Failed(f"`claude {' '.join(arguments)}` ended with exit status {status}")

    def _is_logged_in(self, more: dict[str, str]) -> bool:
        try:
            done = subprocesses.run(
                [self._program, "auth", "status"], seconds=60, environment=self._environment | more
            )
        except subprocess.TimeoutExpired:
            raise Failed("`claude auth status` did not answer") from None
        with contextlib.suppress(ValueError, KeyError, TypeError):
            return json.loads(done.stdout)["loggedIn"] is True
        return done.returncode == 0


def _find_program() -> str:
    """ssh's short PATH seldom has it, so the login shell is asked too."""
    if found := paths.which("claude"):
        return found
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        asking = [os.environ.get("SHELL", "/bin/sh"), "-lic", "command -v claude"]
        done = subprocesses.run(asking, seconds=10, new_session=True)
        for line in [*os.fsdecode(done.stdout).splitlines()[::-1], "~/.local/bin/claude"]:
            path = os.path.expanduser(line.strip())
            if path.endswith("/claude") and os.access(path, os.X_OK):
                return path
    raise Refused("`claude` was not found, neither on PATH nor by your login shell")
