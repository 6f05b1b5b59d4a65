"""This module runs Claude Code's own login commands: `claude auth` and `claude setup-token`."""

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
        """Find `claude`, running the user's login shell if it is not on PATH."""
        self._program = _find_program()
        # A long-lived token in the environment would outrank the login.
        self._environment = {
            name: value for name, value in os.environ.items() if name != environment.TOKEN
        }

    def log_in(self) -> None:
        """Run `claude auth login` in this terminal, and then check with `claude auth status`.

        Raises Failed if the login fails, or if the check hangs or finds nobody logged in.
        """
        self._run_interactively("auth", "login")
        if not self._is_logged_in(extra_variables={}):
            raise Failed(
                "the login did not work: `claude auth status` says that nobody is logged in"
            )

    def print_long_lived_token(self) -> None:
        """Run `claude setup-token` in this terminal. Raises Failed if the command fails."""
        self._run_interactively("setup-token")

    def accepts_token(self, token: str) -> bool:
        """Run `claude auth status` with this long-lived token; return True if it shows a login.

        See `_is_logged_in` for what counts as a login. Raises Failed if the command hangs.
        """
        return self._is_logged_in(extra_variables={environment.TOKEN: token})

    def _run_interactively(self, *arguments: str) -> None:
        """Run `claude` with these arguments on the user's terminal, and wait with no time limit.

        Raises Failed if its exit status is not 0.
        """
        status = subprocess.run([self._program, *arguments], env=self._environment).returncode
        if status != 0:
            raise Failed(f"`claude {' '.join(arguments)}` ended with exit status {status}")

    def _is_logged_in(self, extra_variables: dict[str, str]) -> bool:
        """Run `claude auth status` with these variables added; return True if it shows a login.

        If the output is not JSON with a `loggedIn` field, exit status 0 counts as logged in. Raises
        Failed if the command has not ended after 60 s.
        """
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
    """Return the path of `claude`: on PATH, from the user's login shell, or in ~/.local/bin.

    Raises Refused if `claude` is not found.
    """
    if path := paths.which("claude"):
        return path
    # The short PATH of an ssh command seldom has `claude`, so the login shell is asked too.
    for candidate in [*reversed(_ask_login_shell()), "~/.local/bin/claude"]:
        path = os.path.expanduser(candidate.strip())
        if path.endswith("/claude") and os.access(path, os.X_OK):
            return path
    raise Refused("`claude` was not found, neither on PATH nor by your login shell")


def _ask_login_shell() -> list[str]:
    """Ask the user's login shell where `claude` is, and return all the lines that it prints.

    Its start-up files may print lines before the answer. Returns [] if it fails or takes over 10 s.
    """
    command = [os.environ.get("SHELL", "/bin/sh"), "-lic", "command -v claude"]
    try:
        result = subprocesses.run(command, seconds=_LOGIN_SHELL_SECONDS, new_session=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return os.fsdecode(result.stdout).splitlines()
