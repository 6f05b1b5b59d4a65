"""This module has the commands `reconnect` and `cancel-reconnect`."""

import click

from tray.actions import runner
from tray.actions.pending_reconnect import CancelReconnect, PendingReconnect
from tray.actions.reconnect import Reconnect
from tray.claude import commands
from tray.cli.common import (
    Call,
    apply_option,
    host_option,
    is_remote,
    json_option,
    report_outcomes,
    targets_argument,
)
from tray.cli.host_option import on_any_host, run_on_host_and_exit, with_option
from tray.hosts.dispatch import MAY_WAIT
from tray.setup import running_tray


@click.command(
    help=f"""Reconnect Remote Control in the sessions where it has dropped.

    This sends the key that `setup` has bound, which works during a turn and leaves unsent text
    alone. Without that key, it pastes {commands.RECONNECT} into an idle session's empty prompt. If
    a session is not ready for it, as at a dialog, a running tray reconnects it later.
    """
)
@targets_argument
@apply_option
@click.option(
    "--include-held-elsewhere",
    is_flag=True,
    help="Also take back sessions that are open on another device or terminal.",
)
@click.option(
    "--force",
    is_flag=True,
    help="Try even after two failures. A third locks Remote Control out until a restart.",
)
# claude-tray sends the hidden options to a host:
#   --automatic  Nobody asked for this reconnect.
#   --pending    Carry out a reconnect that had to wait.
#   MAY_WAIT     A tray on the calling machine will carry out what is left pending.
@click.option("--automatic", is_flag=True, hidden=True)
@click.option("--pending", is_flag=True, hidden=True)
@click.option(MAY_WAIT, is_flag=True, hidden=True)
@json_option
@host_option
@click.pass_obj
def reconnect(
    call: Call,
    targets: tuple[str, ...],
    apply: bool,
    include_held_elsewhere: bool,
    force: bool,
    automatic: bool,
    pending: bool,
    may_wait: bool,
    as_json: bool,
    host: str | None,
) -> None:
    # A reconnect may be left pending only if a tray will carry it out later.
    has_tray = may_wait or running_tray.find_process(call.machine.notes) is not None
    if is_remote(host):
        arguments = call.arguments
        if has_tray and apply:
            arguments = with_option(arguments, MAY_WAIT)
        run_on_host_and_exit(host, arguments, as_json=as_json)

    action: Reconnect
    if pending:
        action = PendingReconnect(call.machine, call.cancel)
    else:
        action = Reconnect(
            call.machine,
            call.cancel,
            take_back=include_held_elsewhere,
            force=force,
            automatic=automatic,
            may_wait=has_tray,
        )
    call.stop_gently_on_signals()
    outcomes = runner.run(action, targets, apply=apply)
    report_outcomes(outcomes, as_json, if_none="No Claude Code sessions are running.")


@click.command(CancelReconnect.name)
@targets_argument
@json_option
@on_any_host
@click.pass_obj
def cancel_reconnect(call: Call, targets: tuple[str, ...], as_json: bool) -> None:
    """Cancel a reconnect that is waiting for its session to be ready."""
    outcomes = runner.run(CancelReconnect(call.machine), targets, apply=True)
    report_outcomes(outcomes, as_json, if_none="No reconnect is pending.")
