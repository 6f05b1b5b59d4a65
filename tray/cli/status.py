"""The `status` command."""

import sys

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
        from tray.cli import tables  # noqa: PLC0415 - JSON is spared these imports
        from tray.setup import news  # noqa: PLC0415

        tables.print_trimmed(tables.status(snapshot))
        if sys.stderr.isatty() and news.is_due(call.machine):
            say(f"{news.TITLE}. {news.ADVICE}", err=True)
            news.note_told(call.machine)
