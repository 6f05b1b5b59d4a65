"""Commands that look: run, status, watch, explain, log."""

import atexit
import contextlib
import queue
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from tray.cli.base import cli, json_option, print_json, say
from tray.cli.remote import host_option, on_any_host
from tray.model import Snapshot, documents

HEARTBEAT_SECONDS = 5


@cli.command()
def run() -> None:
    """Start the tray.

    With no desktop it says so, and keeps watching and recording in the terminal.
    """
    from tray.app.start import start

    if not start():
        say("claude-tray is already running for this user.", err=True)


@cli.command()
@json_option
@host_option
def status(as_json: bool, host: str | None) -> None:
    """List every session on every host, worst first."""
    from tray.hosts.survey import survey

    snapshot = survey(host)
    if as_json:
        print_json(documents.snapshot_json(snapshot))
        for warning in snapshot.warnings:
            say(warning, err=True)
    else:
        from tray.cli import tables

        tables.print_trimmed(tables.status(snapshot))


@cli.command()
@json_option
@host_option
def watch(as_json: bool, host: str | None) -> None:
    """Keep the list of sessions on screen, live.

    With --json, print a line for each change, and the same line again every 5 seconds.
    """
    try:
        if as_json:
            for snapshot in _snapshots(host):
                print_json(documents.snapshot_json(snapshot))
        else:
            _draw_live(_snapshots(host))
    except KeyboardInterrupt:
        pass


def _snapshots(host: str | None) -> Iterator[Snapshot]:
    from tray.hosts.all_hosts import AllHosts
    from tray.scanning.machine import Machine

    latest: queue.SimpleQueue[Snapshot] = queue.SimpleQueue()
    hosts = AllHosts(Machine(), latest.put, host)
    atexit.register(hosts.stop)
    hosts.start()
    snapshot = latest.get()
    while True:
        yield snapshot
        with contextlib.suppress(queue.Empty):
            snapshot = latest.get(timeout=HEARTBEAT_SECONDS)
            while not latest.empty():
                snapshot = latest.get()


def _draw_live(snapshots: Iterator[Snapshot]) -> None:
    from rich.live import Live

    from tray.cli import tables

    if sys.stdout.isatty():
        with Live(console=tables.console(), auto_refresh=False) as live:
            for snapshot in snapshots:
                live.update(tables.status(snapshot), refresh=True)
    last = None
    for snapshot in snapshots:
        if snapshot is not last:
            tables.print_trimmed(tables.status(last := snapshot))
            say()


@cli.command()
@click.argument("target")
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the observation as a capture for a bug report, with the conversation blanked.",
)
@click.option("--keep-text", is_flag=True, help="With --save, keep the text on the screen.")
@json_option
@on_any_host
def explain(target: str, save: Path | None, keep_text: bool, as_json: bool) -> None:
    """Say why a session has its verdict."""
    from tray.model import targets
    from tray.scanning import explanation
    from tray.scanning.machine import scan

    session = targets.resolve(target, scan().sessions)
    reasons = explanation.reasons(session)
    if save:
        explanation.save(session, save, keep_text=keep_text)
    if as_json:
        print_json(documents.document(**documents.session_json(session), reasons=reasons))
        return
    say(f"{session.label}: {session.verdict}")
    for heading, text in reasons.items():
        say(f"  {heading + ':':<12}{text}")
    if save:
        say(f"Saved to {save}. Read it before you share it.")


@cli.command()
@click.option("-n", "--limit", default=30, type=click.IntRange(1, 10**6), help="How many entries.")
@json_option
@on_any_host
def log(limit: int, as_json: bool) -> None:
    """List what claude-tray did, or refused to do."""
    from tray.store.log import ActionLog

    entries = ActionLog().entries(limit)[::-1]
    if as_json:
        print_json(documents.document(entries=entries))
    elif not entries:
        say("Nothing has been done yet.")
    else:
        from tray.cli import tables

        columns = ("at", "action", "name", "position", "result", "message")
        rows = ([str(entry.get(column) or "") for column in columns] for entry in entries)
        tables.print_table(["WHEN", "ACTION", "SESSION", "PLACE", "RESULT", "DETAIL"], rows)
