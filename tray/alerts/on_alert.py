"""This module runs the user's `on_alert` command, and builds the JSON event that it reads."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence

from tray.alerts.messages import Message
from tray.base import paths
from tray.base.errors import Failed, describe_error
from tray.base.text import one_line
from tray.model import Absent, Host, Session, json_format

TIMEOUT_SECONDS = 30
_STDERR_BYTES_READ = 400
_STDERR_LENGTH_SHOWN = 160


def build_event(
    kind: str,
    message: Message,
    *,
    sessions: Sequence[Session] = (),
    hosts: Sequence[Host] = (),
    lost: Sequence[Absent] = (),
) -> json_format.Json:
    """Return the JSON document that describes an alert to the `on_alert` command.

    `kind` becomes its "event" field: the kind of an alert, or a word such as "lost".
    """
    return json_format.document(
        event=kind,
        title=message.title,
        body=message.text,
        colour=message.colour,
        sessions=[json_format.session_json(session) for session in sessions],
        hosts=[json_format.host_json(host) for host in hosts],
        lost=[json_format.absent_json(session) for session in lost],
    )


def run(command: Sequence[str], event: json_format.Json) -> None:
    """Run the command with the event on its standard input, and wait up to 30 s for it to end.

    No shell is involved, and the event's text is never put on a command line. Raises Failed if the
    command cannot be started or exits with an error, or after killing its process group at 30 s.
    """
    try:
        with (
            tempfile.TemporaryFile() as stderr_file,
            subprocess.Popen(
                [paths.which(command[0]) or command[0], *command[1:]],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=stderr_file,
                start_new_session=True,  # so that a timeout can kill its children too
            ) as process,
        ):
            try:
                process.communicate(json.dumps(event).encode() + b"\n", TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise Failed(f"on_alert was stopped after {TIMEOUT_SECONDS} s") from None
            stderr_file.seek(0)
            stderr = stderr_file.read(_STDERR_BYTES_READ).decode(errors="replace")
    except OSError as error:
        raise Failed(f"on_alert could not be run: {describe_error(error)}") from error

    if process.returncode:
        excerpt = one_line(stderr, _STDERR_LENGTH_SHOWN)
        raise Failed(f"on_alert failed with exit status {process.returncode}", excerpt)
