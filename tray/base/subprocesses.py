"""This module runs another program to its end, with no input and with a time limit."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tray.base import paths


def run(
    command: Sequence[str],
    *,
    seconds: float,
    environment: Mapping[str, str] | None = None,
    folder: Path | None = None,
    new_session: bool = False,
) -> subprocess.CompletedProcess[bytes]:
    """Run a program with no input, wait for it, and return its exit status and its output.

    Raises OSError if it cannot be started. After `seconds` it is killed, and TimeoutExpired is
    raised. `environment` replaces the inherited one, and `folder` is the working folder.
    `new_session` detaches the program from this process's terminal.
    """
    return subprocess.run(
        command,
        input=b"",
        capture_output=True,
        timeout=seconds,
        env=environment,
        cwd=folder,
        start_new_session=new_session,
    )


def output_of(program: str, *arguments: str, seconds: float = 3) -> str | None:
    """Run a program and return its stdout, or None if it is missing, fails or exceeds `seconds`."""
    try:
        result = run([paths.which(program) or program, *arguments], seconds=seconds)
    except (OSError, subprocess.SubprocessError):
        return None
    if result.returncode != 0:
        return None
    return result.stdout.decode(errors="replace")
