"""Running the user's own command for an alert."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence

from tray.alerts.messages import Message
from tray.base import paths
from tray.base.errors import Failed, reason
from tray.base.text import plain
from tray.model import Absent, Host, Session, json_format

TIMEOUT = 30


def event(
    kind: str,
    message: Message,
    sessions: Sequence[Session] = (),
    hosts: Sequence[Host] = (),
    lost: Sequence[Absent] = (),
) -> json_format.Json:
    return json_format.document(
        event=kind,
        title=message.title,
        body=message.text,
        colour=message.colour,
        sessions=[json_format.session_json(session) for session in sessions],
        hosts=[json_format.host_json(host) for host in hosts],
        lost=[json_format.absent_json(one) for one in lost],
    )


def run(command: Sequence[str], event: json_format.Json) -> None:
    """No shell is involved, and the event's text is only ever on stdin. Raises Failed."""
    try:
        with (
            tempfile.TemporaryFile() as complaints,
            subprocess.Popen(
                [paths.which(command[0]) or command[0], *command[1:]],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=complaints,
                start_new_session=True,
            ) as process,
        ):
            try:
                process.communicate(json.dumps(event).encode() + b"\n", TIMEOUT)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise Failed(f"on_alert was stopped after {TIMEOUT} s") from None
            complaints.seek(0)
            said = plain(complaints.read(400).decode(errors="replace"), 160)
    except OSError as error:
        raise Failed(f"on_alert could not be run: {reason(error)}") from error
    if process.returncode:
        raise Failed(f"on_alert failed with exit status {process.returncode}", said)
