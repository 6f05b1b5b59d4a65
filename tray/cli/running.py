"""This module has the commands `run`, `quit` and the hidden `renew`, which control the tray.

Keep its name. After an upgrade, the tray that is still running imports `tray.cli.running` from the
new release, and restarts itself only if that works.
"""

import click

from tray.app.start import run_tray
from tray.cli.common import Call, say
from tray.cli.host_option import on_any_host
from tray.setup import running_tray


@click.command()
@click.pass_obj
def run(call: Call) -> None:
    """Run the tray until you quit it.

    Without a desktop, it still watches and records your sessions, and prints its alerts here.
    """
    if not run_tray(call.machine):
        say("claude-tray is already running for this user.", err=True)


@click.command("quit")
@on_any_host
@click.pass_obj
def quit_tray(call: Call) -> None:
    """Quit the tray. Your sessions keep running."""
    tray = running_tray.find_process(call.machine.notes)
    if tray:
        running_tray.quit_tray(call.machine.notes, tray)
        say("The tray has quit.")
    else:
        say("No tray is running.")


@click.command(hidden=True)
@click.pass_obj
def renew(call: Call) -> None:
    """For an installer: have a running tray start again as what was installed."""
    running_tray.poke(call.machine.notes)
