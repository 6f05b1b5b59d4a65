"""The `run` command."""

import click

from tray.app.start import start
from tray.cli.base import Call, say


@click.command()
@click.pass_obj
def run(call: Call) -> None:
    """Start the tray.

    With no desktop it says so, and keeps watching and recording in the terminal.
    """
    if not start(call.machine):
        say("claude-tray is already running for this user.", err=True)
