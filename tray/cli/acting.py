"""Commands that reconnect a session, or go to one."""

import os

import click

from tray.actions import runner
from tray.actions.offers import Request
from tray.actions.pending import CancelReconnect, PendingReconnect
from tray.actions.reconnect import Reconnect
from tray.actions.show import Show
from tray.app import only_one
from tray.claude import commands
from tray.cli.base import Call, apply_option, conclude, host_option, json_option, targets_argument
from tray.cli.remote import forward, on_any_host
from tray.hosts import pressing
from tray.hosts.survey import survey
from tray.model import LOCAL
from tray.model.targets import resolve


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
        may_wait=call.is_far_side or only_one.is_running(call.machine.notes),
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


@click.command()
@click.argument("target")
@json_option
@host_option
@click.pass_obj
def attach(call: Call, target: str, as_json: bool, host: str | None) -> None:
    """Go to a session's pane.

    In a terminal outside tmux, it attaches there. Otherwise it switches your tmux client and
    raises its terminal, or opens a terminal if no client is attached.
    """
    here = os.isatty(0) and os.isatty(1)
    if host is None or host == LOCAL:
        conclude(runner.run(Show(call.machine, here=here), [target], apply=True), as_json)
    elif here:
        forward(host, ["attach", "--", target], False, terminal=True)
    else:
        now = survey(call.machine, host)
        request = Request(Show, (resolve(target, now, now.sessions),))
        conclude(pressing.press(call.machine, request, call.cancel), as_json)
