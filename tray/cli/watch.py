"""This module has the command `watch`.

`watch --json` is also the stream that the tray of another machine reads over ssh.
"""

import atexit
import contextlib
import itertools
import queue
from collections.abc import Iterator

import click

from tray.cli.common import (
    Call,
    format_option,
    host_option,
    json_option,
    print_json,
    say,
    status_json,
)
from tray.cli.status import check_output_options, status_bar_line
from tray.hosts.watch import AllHostsWatcher
from tray.model import Snapshot
from tray.scanning.machine import Machine
from tray.scanning.scanner import Schedule

_HEARTBEAT_SECONDS = 5


@click.command()
@json_option
@format_option
@host_option
@click.pass_obj
def watch(call: Call, as_json: bool, bar_format: str | None, host: str | None) -> None:
    """Show the list of sessions, and keep it up to date.

    With --json, print a line for each change, and the same line again every 5 seconds.
    With --format, print a line each time that it changes.
    """
    check_output_options(bar_format, as_json)
    snapshots = _watch_snapshots(call.machine, host)
    with contextlib.suppress(KeyboardInterrupt):
        if bar_format:
            _print_status_bar_lines(snapshots, bar_format)
        elif as_json:
            _print_json_lines(snapshots, host)
        else:
            from tray.cli import tables  # noqa: PLC0415 - slow to import, and only needed here

            tables.draw_live(snapshots)


def _watch_snapshots(machine: Machine, host: str | None) -> Iterator[Snapshot]:
    """Start scanning and watching the hosts, and yield the newest snapshot at each change, forever.

    With `host`, watch only that host. While nothing changes, the same snapshot is yielded again
    every 5 s, as a heartbeat. The scans run in other threads until the process exits.
    """
    updates: queue.SimpleQueue[Snapshot] = queue.SimpleQueue()
    schedule = Schedule()
    schedule.start()
    watcher = AllHostsWatcher(machine, schedule, on_change=updates.put, only=host)
    atexit.register(watcher.stop)

    snapshot = updates.get()
    while True:
        yield snapshot
        with contextlib.suppress(queue.Empty):
            snapshot = updates.get(timeout=_HEARTBEAT_SECONDS)
            while not updates.empty():  # skip to the newest
                snapshot = updates.get()


def _print_status_bar_lines(snapshots: Iterator[Snapshot], bar_format: str) -> None:
    """Print the status bar line each time that it changes."""
    previous_line = None
    for snapshot in snapshots:
        line = status_bar_line(bar_format, snapshot)
        if line != previous_line:
            say(line)
        previous_line = line


def _print_json_lines(snapshots: Iterator[Snapshot], host: str | None) -> None:
    """Print a JSON line for each snapshot.

    A repeated snapshot gets exactly the same line, time included, so that the reader can recognise
    a heartbeat without parsing it.
    """
    for snapshot, repeats in itertools.groupby(snapshots):
        document = status_json(snapshot, host)
        for _ in repeats:
            print_json(document)
