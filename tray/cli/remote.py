"""The far side of `--host`."""

import select
import sys
import threading

import click

from tray.base.errors import UsageError
from tray.base.waiting import Cancel
from tray.cli.common import Call
from tray.cli.root import run_guarded
from tray.hosts import commands, ssh


@click.command(hidden=True)
@click.option("--terminal", is_flag=True)
@click.argument("envelope")
def remote(envelope: str, terminal: bool) -> None:
    """Run the command line in the envelope."""
    try:
        call = Call(ssh.opened(envelope), is_far_side=True)
    except (ValueError, TypeError):
        raise UsageError("`remote` is only for claude-tray's own use over ssh") from None
    threading.Thread(target=_cancel_on_hang_up, args=[call.cancel], daemon=True).start()
    streams = () if terminal else (sys.stdout, sys.stderr)
    for stream in streams:
        print(commands.BEGIN, file=stream, flush=True)
    try:
        run_guarded(call)
    finally:
        for stream in streams:
            print(commands.END, file=stream, flush=True)


def _cancel_on_hang_up(cancel: Cancel) -> None:
    """With no terminal, sshd sends no signal when the caller goes. It only closes our output."""
    output = select.poll()
    output.register(sys.stdout, 0)
    if any(events & (select.POLLERR | select.POLLHUP) for _, events in output.poll()):
        cancel.request()
