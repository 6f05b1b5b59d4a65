"""The `status` command."""

import click

from tray.cli.base import Call, host_option, json_option, print_json, say
from tray.hosts.survey import survey
from tray.model import documents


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
        from tray.cli import tables  # noqa: PLC0415 - JSON is spared its imports

        tables.print_trimmed(tables.status(snapshot))
