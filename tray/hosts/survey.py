"""One look at this machine and at every host."""

import json
import os
import sys

from tray.base.errors import TrayError, reason
from tray.base.text import printable
from tray.hosts import registry
from tray.model import LOCAL, Snapshot, documents
from tray.scanning.machine import scan


def print_and_exit() -> None:
    """`status --json` without the command line's imports, or Python's slow farewell."""
    status = 0
    try:
        snapshot = survey()
        print(json.dumps(documents.snapshot_json(snapshot)), flush=True)
        complaints = snapshot.warnings
    except (TrayError, OSError) as error:
        status, complaints = 1, (f"claude-tray: {reason(error)}",)
    for complaint in complaints:
        print(printable(complaint), file=sys.stderr, flush=True)
    os._exit(status)


def survey(only: str | None = None) -> Snapshot:
    if only == LOCAL:
        return scan()
    try:
        remotes = [registry.named(only)] if only else list(registry.load().values())
    except TrayError as error:
        if only:
            raise
        return Snapshot.merged([scan(), Snapshot(warnings=(str(error),))])
    if not remotes:
        return scan()
    from tray.hosts import calls

    answers = calls.statuses(remotes)
    return Snapshot.merged([Snapshot() if only else scan(), *answers])
