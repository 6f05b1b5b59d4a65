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
    """Return the path of `claude`, running the user's login shell if it is not on PATH.

    Raises Refused if `claude` is not found, which includes a shell that hangs for 10 s.
    """
    if path := paths.which("claude"):
        return path
    # The short PATH of an ssh command seldom has `claude`, so the login shell is asked too.
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        path = _find_with_login_shell()
    if not path:
        raise Refused("`claude` was not found, neither on PATH nor by your login shell")
    return path


def _find_with_login_shell() -> str | None:
    """Run the user's login shell, and return the path of the `claude` that it finds.

    Failing that, return ~/.local/bin/claude if that is executable, and else None. Raises OSError if
    the shell cannot be started, and TimeoutExpired after 10 s.
    """
    command = [os.environ.get("SHELL", "/bin/sh"), "-lic", "command -v claude"]
    result = subprocesses.run(command, seconds=_LOGIN_SHELL_SECONDS, new_session=True)
    # The shell's start-up files may print lines of their own before the answer.
    printed_lines = os.fsdecode(result.stdout).splitlines()
    for candidate in [*reversed(printed_lines), "~/.local/bin/claude"]:
        path = os.path.expanduser(candidate.strip())
        if path.endswith("/claude") and os.access(path, os.X_OK):
            return path
    return None
