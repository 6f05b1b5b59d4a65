"""Commands that take the user to a session, or mark one as read."""

import os

import click

from tray.actions import runner
from tray.actions.dismiss import MarkRead
from tray.actions.offers import Request
from tray.actions.show import Show
from tray.cli.common import (
    Call,
    conclude,
    host_option,
    json_option,
    say,
    target_argument,
    targets_argument,
)
from tray.cli.host_option import forward, on_any_host
from tray.hosts import dispatch, status
from tray.hosts.status import scan_all_hosts_to_act, silences
from tray.model import LOCAL, Session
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
    if host in (None, LOCAL):
        _go_here(call, target, as_json)
    elif _has_a_terminal():
        _attach_there(str(host), target)
    else:
        now = scan_all_hosts_to_act(call.machine, host)
        _open_a_terminal(call, resolve(target, now, now.sessions), as_json)


@click.command("next")
@json_option
@host_option
@click.pass_obj
def go_to_next(call: Call, as_json: bool, host: str | None) -> None:
    """Go to the next session that needs you, on any host.

    It goes round the red ones, then those that wait, were cut off or have finished.
    """
    now = scan_all_hosts_to_act(call.machine, host)
    for line in silences(now):
        say(line, err=True)
    session = status.take_next(call.machine, now)
    if session is None:
        conclude([], as_json, status.NOBODY_NEEDS_YOU)
    elif session.host == LOCAL:
        _go_here(call, target_of(session), as_json)
    elif _has_a_terminal():
        _attach_there(session.host, target_of(session))
    else:
        _open_a_terminal(call, session, as_json)


@click.command(MarkRead.name)
@targets_argument
@json_option
@on_any_host
@click.pass_obj
def mark_read(call: Call, targets: tuple[str, ...], as_json: bool) -> None:
    """Clear "finished" and "cut off" on these sessions. With no TARGET, on all of this machine."""
    outcomes = runner.run(MarkRead(call.machine), targets, apply=True)
    conclude(outcomes, as_json, "Nothing is unread.")


def _has_a_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def _go_here(call: Call, target: str, as_json: bool) -> None:
    action = Show(call.machine, here=_has_a_terminal())
    conclude(runner.run(action, [target], apply=True), as_json)


def _attach_there(host: str, target: str) -> None:
    forward(host, [Show.name, "--", target], False, terminal=True)


def _open_a_terminal(call: Call, session: Session, as_json: bool) -> None:
    conclude(dispatch.press(call.machine, Request(Show, (session,)), call.cancel), as_json)
