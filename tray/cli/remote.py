"""This module has the hidden command `remote`, which another machine runs here over ssh.

It is the other end of `--host`, and of a button that is pressed for a session on this machine.
"""

import select
import sys
import threading

import click

from tray.base.errors import UsageError
from tray.base.waiting import Cancel
from tray.cli.common import Call
from tray.cli.root import run_command
from tray.hosts import commands, ssh


@click.command(hidden=True)
@click.option("--terminal", is_flag=True)
@click.argument("envelope")
def remote(envelope: str, terminal: bool) -> None:
    """Run the command line in the envelope."""
    try:
        call = Call(ssh.from_envelope(envelope), is_over_ssh=True)
    except (ValueError, TypeError):
        raise UsageError("`remote` is only for claude-tray's own use over ssh") from None
    threading.Thread(target=_cancel_on_hang_up, args=[call.cancel], daemon=True).start()

    # BEGIN and END lines let the caller tell this output from the shell's. They are left out in a
    # terminal, where the user reads the output directly.
    framed_streams = () if terminal else (sys.stdout, sys.stderr)
    for stream in framed_streams:
        print(commands.BEGIN, file=stream, flush=True)
    try:
        run_command(call)
    finally:
        for stream in framed_streams:
            print(commands.END, file=stream, flush=True)


def _cancel_on_hang_up(cancel: Cancel) -> None:
    """Block until the other end of stdout is closed, and then cancel the command.

    Without a terminal, that is the only sign that the caller has gone, since sshd sends no signal.
    """
    poller = select.poll()
    poller.register(sys.stdout, 0)  # errors and hang-ups are reported without being asked for
    if any(events & (select.POLLERR | select.POLLHUP) for _, events in poller.poll()):
        cancel.request()
