"""Commands that list the sessions: status, watch."""

import atexit
import contextlib
import queue
from collections.abc import Iterator

import click

from tray.cli.base import Call, json_option, print_json, say
from tray.cli.remote import host_option
from tray.hosts.all_hosts import AllHosts
from tray.hosts.survey import survey
from tray.model import Snapshot, documents
from tray.scanning.machine import Machine

HEARTBEAT_SECONDS = 5


@click.command()
@json_option
@host_option
@click.pass_obj
def status(call: Call, as_json: bool, host: str | None) -> None:
    """List every session on every host, worst first."""
    snapshot = survey(call.machine, host)
    if as_json:
        print_json(documents.snapshot_json(snapshot))
        for warning in snapshot.warnings:
            say(warning, err=True)
    else:
        from tray.cli import tables

        tables.print_trimmed(tables.status(snapshot))


@click.command()
@json_option
@host_option
@click.pass_obj
def watch(call: Call, as_json: bool, host: str | None) -> None:
    """Keep the list of sessions on screen, live.

    With --json, print a line for each change, and the same line again every 5 seconds.
    """
    try:
        if as_json:
            for snapshot in _snapshots(call.machine, host):
                print_json(documents.snapshot_json(snapshot))
        else:
            from tray.cli import tables

            tables.draw_live(_snapshots(call.machine, host))
    except KeyboardInterrupt:
        pass


def _snapshots(machine: Machine, host: str | None) -> Iterator[Snapshot]:
    latest: queue.SimpleQueue[Snapshot] = queue.SimpleQueue()
    hosts = AllHosts(machine, latest.put, host)
    atexit.register(hosts.stop)
    hosts.start()
    snapshot = latest.get()
    while True:
        yield snapshot
        with contextlib.suppress(queue.Empty):
            snapshot = latest.get(timeout=HEARTBEAT_SECONDS)
            while not latest.empty():
                snapshot = latest.get()
