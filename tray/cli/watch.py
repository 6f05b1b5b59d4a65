"""The `watch` command."""

import atexit
import contextlib
import itertools
import queue
from collections.abc import Iterator

import click

from tray.cli import status
from tray.cli.common import (
    Call,
    format_option,
    host_option,
    json_option,
    print_json,
    say,
    status_json,
)
from tray.hosts.watch import AllHosts
from tray.model import Snapshot
from tray.scanning.machine import Machine
from tray.scanning.scanner import Schedule

HEARTBEAT_SECONDS = 5


@click.command()
@json_option
@format_option
@host_option
@click.pass_obj
def watch(call: Call, as_json: bool, bar: str | None, host: str | None) -> None:
    """Keep the list of sessions on screen, live.

    With --json, print a line for each change, and the same line again every 5 seconds.
    With --format, print a line each time that it changes.
    """
    status._check_choice(bar, as_json)
    try:
        if bar:
            lines = (
                status._status_bar_line(bar, snapshot)
                for snapshot in _snapshots(call.machine, host)
            )
            for line, _ in itertools.groupby(lines):
                say(line)
        elif as_json:
            for snapshot, beats in itertools.groupby(_snapshots(call.machine, host)):
                document = status_json(snapshot, host)
                for _ in beats:
                    print_json(document)
        else:
            from tray.cli import tables  # noqa: PLC0415 - JSON is spared its imports

            tables.draw_live(_snapshots(call.machine, host))
    except KeyboardInterrupt:
        pass


def _snapshots(machine: Machine, host: str | None) -> Iterator[Snapshot]:
    latest: queue.SimpleQueue[Snapshot] = queue.SimpleQueue()
    schedule = Schedule()
    schedule.start()
    atexit.register(AllHosts(machine, schedule, latest.put, host).stop)
    snapshot = latest.get()
    while True:
        yield snapshot
        with contextlib.suppress(queue.Empty):
            snapshot = latest.get(timeout=HEARTBEAT_SECONDS)
            while not latest.empty():
                snapshot = latest.get()
