"""This module runs Claude Code's own login commands: `claude auth` and `claude setup-token`."""

import contextlib
import json
import os
import subprocess

from tray.base import paths, subprocesses
from tray.base.errors import Failed, Refused
from tray.claude import environment

_STATUS_SECONDS = 60
_LOGIN_SHELL_SECONDS = 10


class Auth:
    """The login commands of the installed Claude Code. Raises Refused if none is installed."""

    def __init__(self) -> None:
        self._program = _find_program()
        # A long-lived token in the environment would outrank the login.
        self._environment = {
            name: value for name, value in os.environ.items() if name != environment.TOKEN
        }

    def log_in(self) -> None:
        """Run `claude auth login` in this terminal. Raises Failed if nobody ends up logged in."""
        self._run_interactively("auth", "login")
        if not self._is_logged_in(extra_variables={}):
            raise Failed(
                "the login did not work: `claude auth status` says that nobody is logged in"
            )

    def print_long_lived_token(self) -> None:
        """Run `claude setup-token` in this terminal. Raises Failed if the command fails."""
        self._run_interactively("setup-token")

    def accepts_token(self, token: str) -> bool:
        """Return True if Claude Code counts as logged in with this long-lived token."""
        return self._is_logged_in(extra_variables={environment.TOKEN: token})

    def _run_interactively(self, *arguments: str) -> None:
        """Run `claude` on the user's terminal, with no time limit. Raises Failed if it fails."""
        status = subprocess.run([self._program, *arguments], env=self._environment).returncode
        if status != 0:
            raise Failed(f"`claude {' '.join(arguments)}` ended with exit status {status}")

    def _is_logged_in(self, extra_variables: dict[str, str]) -> bool:
        """Return True if `claude auth status` reports a login. Raises Failed if it hangs."""
        try:
            result = subprocesses.run(
                [self._program, "auth", "status"],
                seconds=_STATUS_SECONDS,
                environment=self._environment | extra_variables,
            )
        except subprocess.TimeoutExpired:
            raise Failed("`claude auth status` did not answer") from None
        try:
            return json.loads(result.stdout)["loggedIn"] is True
        except (ValueError, KeyError, TypeError):
            return result.returncode == 0


def _find_program() -> str:
    """Return the path of `claude`. Raises Refused if it cannot be found."""
    if path := paths.which("claude"):
        return path
    # The short PATH of an ssh command seldom has `claude`, so the login shell is asked too.
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        path = _find_with_login_shell()
    if not path:
        raise Refused("`claude` was not found, neither on PATH nor by your login shell")
    return path


def _find_with_login_shell() -> str | None:
    """Return the `claude` that the login shell finds, or else that in ~/.local/bin, or None."""
    command = [os.environ.get("SHELL", "/bin/sh"), "-lic", "command -v claude"]
    result = subprocesses.run(command, seconds=_LOGIN_SHELL_SECONDS, new_session=True)
    # The shell's start-up files may print lines of their own before the answer.
    printed_lines = os.fsdecode(result.stdout).splitlines()
    for candidate in [*reversed(printed_lines), "~/.local/bin/claude"]:
        path = os.path.expanduser(candidate.strip())
        if path.endswith("/claude") and os.access(path, os.X_OK):
            return path
    return None
