"""Commands that reconnect a session."""

import click

from tray.actions import runner
from tray.actions.pending import CancelReconnect, PendingReconnect
from tray.actions.reconnect import Reconnect
from tray.claude import commands
from tray.cli.base import Call, apply_option, conclude, json_option, targets_argument
from tray.cli.remote import on_any_host
from tray.setup import instance


@click.command(
    help=f"""Bring Remote Control back where it dropped.

    It sends the key that `setup` has bound, which works mid-turn and over a draft. Without that, it
    pastes {commands.RECONNECT} into a prompt that is proven empty. Where a session cannot take it
    now, a running tray does it as soon as it can.
    """
)
@targets_argument
@apply_option
@click.option(
    "--include-held-elsewhere",
    is_flag=True,
    help="Also take back sessions that another device or terminal has.",
)
@click.option(
    "--force",
    is_flag=True,
    help="Try even after two failures. A third locks Remote Control out until a restart.",
)
@click.option("--automatic", is_flag=True, hidden=True)
@click.option("--pending", is_flag=True, hidden=True)
@json_option
@on_any_host
@click.pass_obj
def reconnect(
    call: Call,
    targets: tuple[str, ...],
    apply: bool,
    include_held_elsewhere: bool,
    force: bool,
    automatic: bool,
    pending: bool,
    as_json: bool,
) -> None:
    action = Reconnect(
        call.machine,
        call.cancel,
        take_back=include_held_elsewhere,
        force=force,
        automatic=automatic,
        may_wait=call.is_far_side or instance.noted(call.machine.notes) is not None,
    )
    action = PendingReconnect(call.machine, call.cancel) if pending else action
    call.stop_gently_on_signals()
    outcomes = runner.run(action, targets, apply=apply)
    conclude(outcomes, as_json, "No Claude Code sessions are running.")


@click.command(CancelReconnect.name)
@targets_argument
@json_option
@on_any_host
@click.pass_obj
def cancel_reconnect(call: Call, targets: tuple[str, ...], as_json: bool) -> None:
    """Call off a reconnect that is pending."""
    outcomes = runner.run(CancelReconnect(call.machine), targets, apply=True)
    conclude(outcomes, as_json, "No reconnect is pending.")
