"""Opening a file, a web page or a program on the user's desktop."""

import contextlib
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence

from tray.base import paths
from tray.base.errors import Refused, reason

_EARLY_SECONDS = 0.5


def osascript(lines: Sequence[str], *arguments: str) -> list[str]:
    """Text goes in as arguments, so it can never become part of the script."""
    return ["osascript", *(word for line in lines for word in ("-e", line)), "--", *arguments]


def answer(program: str, *arguments: str, seconds: float = 3) -> str | None:
    """What a program of the desktop's prints; None if it fails."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        command = [paths.which(program) or program, *arguments]
        return subprocess.run(
            command, input="", capture_output=True, errors="replace", timeout=seconds, check=True
        ).stdout
    return None


def document(path_or_url: str) -> None:
    if sys.platform != "darwin":
        start(["xdg-open", path_or_url])
    else:
        start(["open", *([] if "://" in path_or_url else ["-t"]), path_or_url])


def start(command: list[str], environment: Mapping[str, str] | None = None) -> None:
    """Start a program that outlives us, by default with our environment.

    Raises Refused if the program fails at once.
    """
    nowhere = subprocess.DEVNULL
    try:
        process = subprocess.Popen(
            [paths.which(command[0]) or command[0], *command[1:]],
            stdin=nowhere,
            stdout=nowhere,
            stderr=nowhere,
            env=environment,
            start_new_session=True,
        )
        if status := process.wait(_EARLY_SECONDS):
            raise Refused(f"{command[0]} failed with exit status {status}")
    except OSError as error:
        raise Refused(f"it could not be opened: {reason(error)}") from error
    except subprocess.TimeoutExpired:
        threading.Thread(target=process.wait, daemon=True).start()
