"""The `status` command."""

import click

from tray.cli import bars
from tray.cli.base import (
    Call,
    format_option,
    host_option,
    json_option,
    print_json,
    say,
    status_json,
)
from tray.hosts.survey import survey


@click.command()
@json_option
@format_option
@host_option
@click.pass_obj
def status(call: Call, as_json: bool, bar: str | None, host: str | None) -> None:
    """List every session on every host, worst first."""
    bars.check_choice(bar, as_json)
    snapshot = survey(call.machine, host)
    if bar:
        say(bars.line_for(bar, snapshot))
    elif as_json:
        print_json(status_json(snapshot, host))
        for warning in snapshot.warnings:
            say(warning, err=True)
    else:
        from tray.cli import tables  # noqa: PLC0415 - JSON is spared its imports

        tables.print_trimmed(tables.status(snapshot))
