"""Commands that reconnect a session."""

from collections.abc import Sequence

import click

from tray.actions import runner
from tray.actions.reconnect import CancelReconnect, PendingReconnect, Reconnect
from tray.claude import commands
from tray.cli.common import Call, apply_option, conclude, host_option, json_option, targets_argument
from tray.cli.host_option import forward, on_any_host
from tray.hosts.dispatch import MAY_WAIT
from tray.model import LOCAL
from tray.setup import running_tray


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
    has_a_tray = may_wait or running_tray.noted(call.machine.notes) is not None
    if host and host != LOCAL:
        if has_a_tray and apply:
            forward(host, _with_option(call.arguments, MAY_WAIT), as_json)
        forward(host, call.arguments, as_json)
    action = Reconnect(
        call.machine,
        call.cancel,
        take_back=include_held_elsewhere,
        force=force,
        automatic=automatic,
        may_wait=has_a_tray,
    )
    action = PendingReconnect(call.machine, call.cancel) if pending else action
    call.stop_gently_on_signals()
    outcomes = runner.run(action, targets, apply=apply)
    conclude(outcomes, as_json, "No Claude Code sessions are running.")


def _with_option(arguments: Sequence[str], option: str) -> list[str]:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*arguments[:end], option, *arguments[end:]]


@click.command(CancelReconnect.name)
@targets_argument
@json_option
@on_any_host
@click.pass_obj
def cancel_reconnect(call: Call, targets: tuple[str, ...], as_json: bool) -> None:
    """Call off a reconnect that is pending."""
    outcomes = runner.run(CancelReconnect(call.machine), targets, apply=True)
    conclude(outcomes, as_json, "No reconnect is pending.")
