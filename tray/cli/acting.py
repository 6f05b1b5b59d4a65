"""Commands that reconnect a session, or go to one."""

import os

import click

from tray.cli.base import apply_option, cli, conclude, json_option, targets_argument
from tray.cli.remote import forward, host_option, on_any_host
from tray.model import LOCAL


@cli.command()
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
@json_option
@on_any_host
def reconnect(targets: tuple[str, ...], as_json: bool, **options: bool) -> None:
    """Bring Remote Control back where it dropped.

    Types /remote-control into each such session, and only into a prompt proven to be empty.
    """
    from tray.actions.reconnect import revive

    outcomes = revive(targets, **options)  # type: ignore[arg-type]
    conclude(outcomes, as_json, "No Claude Code sessions are running.")


@cli.command()
@click.argument("target")
@json_option
@host_option
def attach(target: str, as_json: bool, host: str | None) -> None:
    """Go to a session's pane.

    In a terminal outside tmux, it attaches there. Otherwise it switches your tmux client and
    raises its terminal, or opens a terminal if no client is attached.
    """
    from tray.actions import show

    here = os.isatty(0) and os.isatty(1)
    if host is None or host == LOCAL:
        conclude([show.attach(target, here=here)], as_json)
    elif here:
        forward(host, ["attach", "--", target], False, terminal=True)
    else:
        from tray.actions.offers import Action, Request
        from tray.hosts.perform import perform
        from tray.hosts.survey import survey
        from tray.model.targets import resolve

        session = resolve(target, survey(host).sessions)
        conclude(perform(Request(Action.SHOW, (session,))), as_json)
