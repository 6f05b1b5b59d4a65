"""This module has the commands `attach`, `next` and `mark-read`."""

import os

import click

from tray.actions import runner
from tray.actions.dismiss import MarkRead
from tray.actions.offers import Request
from tray.actions.show import Show
from tray.cli.common import (
    Call,
    host_option,
    is_remote,
    json_option,
    report_outcomes,
    say,
    target_argument,
    targets_argument,
)
from tray.cli.host_option import on_any_host, run_on_host_and_exit
from tray.hosts import dispatch, status
from tray.hosts.next_session import NOBODY_NEEDS_YOU, take_next_session
from tray.model import LOCAL, AnySession
from tray.model.targets import target_of


@click.command()
@target_argument
@json_option
@host_option
@click.pass_obj
def attach(call: Call, target: str, as_json: bool, host: str | None) -> None:
    """Go to a session's pane. A parked session is resumed first.

    If you run this in a terminal outside tmux, the pane opens in that terminal. Otherwise your tmux
    client switches to the pane and its window is raised, or a new terminal window opens.
    """
    if not is_remote(host):
        show = Show(call.machine, here=_has_terminal())
        report_outcomes(runner.run(show, [target], apply=True), as_json)
    elif _has_terminal():
        _attach_in_this_terminal(host, target)
    else:
        snapshot = status.scan_or_refuse(call.machine, host)
        _attach_in_new_terminal(call, Show(call.machine).find(target, snapshot), as_json)


@click.command("next")
@json_option
@host_option
@click.pass_obj
def go_to_next(call: Call, as_json: bool, host: str | None) -> None:
    """Go to the next session that needs you, on any host.

    Run it again to go to the one after. Sessions with a problem come first, then those that wait
    for you, were cut off or have finished.
    """
    snapshot = status.scan_or_refuse(call.machine, host)
    for message in status.unreachable_messages(snapshot):
        say(message, err=True)

    session = take_next_session(call.machine, snapshot)
    if session is None:
        report_outcomes([], as_json, if_none=NOBODY_NEEDS_YOU)
    elif session.host == LOCAL:
        show = Show(call.machine, here=_has_terminal())
        report_outcomes(runner.press(show, [session]), as_json)
    elif _has_terminal():
        _attach_in_this_terminal(session.host, target_of(session))
    else:
        _attach_in_new_terminal(call, session, as_json)


@click.command(MarkRead.name)
@targets_argument
@json_option
@on_any_host
@click.pass_obj
def mark_read(call: Call, targets: tuple[str, ...], as_json: bool) -> None:
    """Stop showing sessions as "finished" or "cut off".

    With no TARGET, this applies to every session on this machine.
    """
    outcomes = runner.run(MarkRead(call.machine), targets, apply=True)
    report_outcomes(outcomes, as_json, if_none="Nothing is unread.")


def _has_terminal() -> bool:
    """Return True if both stdin and stdout are a terminal."""
    return os.isatty(0) and os.isatty(1)


def _attach_in_this_terminal(host: str, target: str) -> None:
    """Attach to a session on a host through ssh in the user's terminal, and exit when that ends.

    Raises TrayError if the host is unknown.
    """
    run_on_host_and_exit(host, [Show.name, "--", target], terminal=True)


def _attach_in_new_terminal(call: Call, session: AnySession, as_json: bool) -> None:
    """Open a terminal window that attaches to a session on a host, and print the outcome.

    Exits with 1 if that was refused or failed.
    """
    outcomes = dispatch.press(call.machine, Request(Show, (session,)), call.cancel)
    report_outcomes(outcomes, as_json)
