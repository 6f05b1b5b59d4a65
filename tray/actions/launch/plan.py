"""With what a recorded session is started again, and what stands in the way."""

import os
import shlex
from collections.abc import Sequence

from tray.base import paths
from tray.base.errors import Refused
from tray.base.text import plain
from tray.claude import commands, relaunch
from tray.ledger.record import Record
from tray.terminal import Survey


def arguments_for(record: Record, flags: Sequence[str]) -> list[str]:
    return commands.serving(flags) if record.is_server else commands.resuming(record.id, flags)


def check_files(record: Record, flags: Sequence[str]) -> list[str]:
    """Raise Refused if it could not start. Returns what the user should know if it can."""
    if not os.path.isdir(record.cwd):
        raise Refused(f"its folder is gone: {plain(paths.tilde(record.cwd))}")
    notes = ["PERMISSIONS BYPASSED"] if relaunch.bypasses(flags) else []
    for flag, path in relaunch.missing_files(flags, record.cwd):
        problem = f"{flag} names {plain(path)}, which is gone"
        if not relaunch.starts_without_the_file_of(flag):
            raise Refused(problem)
        notes.append(problem)
    return notes + ([f"not carried over: {', '.join(record.left_out)}"] if record.left_out else [])


def preview(record: Record, flags: Sequence[str], where: str) -> str:
    given = f"with {plain(shlex.join(flags), 2000)}" if flags else "with no flags"
    return f"in {where}, in {plain(paths.tilde(record.cwd))}, {given}"


def check_server(socket: str, survey: Survey) -> None:
    """A second server at the socket of one that is cut off would hide that one for good."""
    for trouble in survey.troubles:
        if trouble.socket == socket and trouble.server and socket not in survey.listings:
            raise Refused(trouble.cause)
