"""Commands that take the user to a session."""

import os

import click

from tray.actions import runner
from tray.actions.offers import Request
from tray.actions.show import Show
from tray.cli.base import Call, conclude, host_option, json_option, target_argument
from tray.cli.remote import forward
from tray.hosts import pressing, rounds
from tray.hosts.survey import survey
from tray.model import LOCAL
from tray.model.targets import resolve, target_of


@click.command()
@target_argument
@json_option
@host_option
@click.pass_obj
def attach(call: Call, target: str, as_json: bool, host: str | None) -> None:
    """Go to a session's pane.

    In a terminal outside tmux, it attaches there. Otherwise it switches your tmux client and
    raises its terminal, or opens a terminal where there is none to raise.
    """
    _go_to(call, target, host or LOCAL, as_json)


@click.command("next")
@json_option
@host_option
@click.pass_obj
def go_to_next(call: Call, as_json: bool, host: str | None) -> None:
    """Go to the next session that needs you, on any host.

    It goes round the red ones, then those that wait, were cut off or have finished.
    """
    if session := rounds.take_next(call.machine, survey(call.machine, host)):
        _go_to(call, target_of(session), session.host, as_json)
    else:
        conclude([], as_json, rounds.NOBODY)


def _go_to(call: Call, target: str, host: str, as_json: bool) -> None:
    here = os.isatty(0) and os.isatty(1)
    if host == LOCAL:
        conclude(runner.run(Show(call.machine, here=here), [target], apply=True), as_json)
    elif here:
        forward(host, ["attach", "--", target], False, terminal=True)
    else:
        now = survey(call.machine, host)
        request = Request(Show, (resolve(target, now, now.sessions),))
        conclude(pressing.press(call.machine, request, call.cancel), as_json)
