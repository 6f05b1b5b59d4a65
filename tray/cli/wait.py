"""This module has the command `wait`, and the options and output that `send --wait` shares."""

import math
from collections.abc import Callable

import click

from tray.actions.wait import TurnEnd, WaitOptions
from tray.actions.wait import wait as wait_for_one
from tray.actions.wait_for_several import wait_for_all, wait_for_any
from tray.base.errors import UsageError
from tray.cli.common import (
    Call,
    host_option,
    is_remote,
    json_option,
    print_json,
    report_outcomes,
    say,
    targets_argument,
)
from tray.cli.host_option import CommandFunction, run_on_host_and_exit
from tray.model import json_format

HOST_OVERDUE_SECONDS = 15  # a host that runs so far past --timeout is taken to hang


def timeout_option(help_text: str) -> Callable[[CommandFunction], CommandFunction]:
    """Return the decorator for a --timeout option, which takes a positive number of seconds."""
    seconds = click.FloatRange(0, min_open=True)
    return click.option("--timeout", type=seconds, metavar="SECONDS", help=help_text)


ignore_background_option = click.option(
    "--ignore-background",
    is_flag=True,
    help="Do not wait for background commands, monitors or subagents.",
)


class _WaitCommand(click.Command):
    """The command `wait`, whose help shows both of its forms."""

    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_usage(ctx.command_path, "[OPTIONS] TARGET")
        formatter.write_usage(
            ctx.command_path, "[OPTIONS] --all|--any|--safe-to-reboot [TARGET]...", "   or: "
        )


@click.command(cls=_WaitCommand)
@targets_argument
@click.option(
    "--all",
    "for_all",
    is_flag=True,
    help="Wait until no session is working or has background work.",
)
@click.option(
    "--any", "for_any", is_flag=True, help="Wait for the first session to finish or to need you."
)
@click.option(
    "--safe-to-reboot",
    is_flag=True,
    help="Wait as --all does, and also until no draft is left and every session can come back.",
)
@timeout_option("Give up after this long.")
@ignore_background_option
@json_option
@host_option
@click.pass_obj
def wait(
    call: Call,
    targets: tuple[str, ...],
    for_all: bool,
    for_any: bool,
    safe_to_reboot: bool,
    timeout: float | None,
    ignore_background: bool,
    as_json: bool,
    host: str | None,
) -> None:
    """Wait for a session's reply, or until several sessions are done.

    For one TARGET, this prints the reply, and fails if the turn ends without one. It also waits for
    any background commands, monitors and subagents, and for the reply that follows them. It keeps
    waiting through a dialog or a usage limit.

    --all, --any and --safe-to-reboot wait for the TARGETs, or with no TARGET for every session on
    the machine.
    """
    for_all = for_all or safe_to_reboot
    if for_all and for_any:
        raise UsageError("--any cannot be used with --all or --safe-to-reboot")
    if not (for_all or for_any) and len(targets) != 1:
        raise UsageError("wait needs one TARGET, or one of --all, --any and --safe-to-reboot")
    if is_remote(host):
        seconds = (timeout or math.inf) + HOST_OVERDUE_SECONDS
        run_on_host_and_exit(host, call.arguments, as_json=as_json, seconds=seconds)

    machine, cancel = call.machine, call.cancel
    options = options_for_waiting(timeout, ignore_background, for_the_user=True)
    if for_all:
        outcome = wait_for_all(
            machine, cancel, named=targets, options=options, until_safe_to_reboot=safe_to_reboot
        )
        report_outcomes([outcome], as_json)
    elif for_any:
        report_ending(wait_for_any(machine, cancel, named=targets, options=options), as_json)
    else:
        report_ending(wait_for_one(machine, cancel, target=targets[0], options=options), as_json)


def options_for_waiting(
    timeout: float | None, ignore_background: bool, *, for_the_user: bool
) -> WaitOptions:
    """Return the options for a wait that prints the reason for each delay on stderr.

    With `for_the_user`, the wait goes on through a dialog or a usage limit.
    """
    return WaitOptions(
        timeout=timeout,
        for_background=not ignore_background,
        for_the_user=for_the_user,
        on_delay=lambda why: say(why, err=True),
    )


def report_ending(ending: TurnEnd, as_json: bool) -> None:
    """Print the outcome of `send` or `wait`, and any reply. Exit with 1 if it did not succeed.

    A failure prints the reply only with `as_json`, which also exits on success, with 0.
    """
    if as_json:
        turn_fields = {"activity": ending.activity, "reply": ending.reply}
        print_json(json_format.outcomes_json([ending.outcome]) | turn_fields)
        raise SystemExit(0 if ending.outcome.ok else 1)
    report_outcomes([ending.outcome], as_json=False)
    if ending.reply:
        say(ending.reply)
