"""This module has the commands that end sessions: `restart` and `park`, with `cancel-update`."""

import click

from tray.actions import runner
from tray.actions.launch.plan import StartOptions
from tray.actions.park import Park
from tray.actions.restart import Restart, RestartWithItsFlags
from tray.actions.update import CancelUpdate, PendingUpdate, Update
from tray.base.errors import UsageError
from tray.cli.common import (
    Call,
    apply_option,
    host_option,
    is_remote,
    json_option,
    print_outcome,
    report_outcomes,
    targets_argument,
)
from tray.cli.host_option import on_any_host, run_on_host_and_exit, with_option
from tray.cli.resume import (
    check_launcher_has_target,
    fresh_environment_option,
    through_launcher_option,
)
from tray.hosts.dispatch import MAY_WAIT
from tray.setup import running_tray


@click.command()
@targets_argument
@apply_option
@click.option(
    "--outdated",
    is_flag=True,
    help="Update the sessions that run an older Claude Code, each as soon as it is idle.",
)
@click.option(
    "--force",
    is_flag=True,
    help="Restart it even if it is working, or has unsent text or background work. Kill it if it "
    "does not exit.",
)
@click.option(
    "--with-its-flags",
    is_flag=True,
    help="Restore the flags that a session lost when its terminal resumed it. With no TARGET, do "
    "this for all such sessions.",
)
@fresh_environment_option
@through_launcher_option
# claude-tray sends the hidden options to a host:
#   --pending  Carry out updates that had to wait.
#   MAY_WAIT   A tray on the calling machine will carry out what is left pending.
@click.option("--pending", is_flag=True, hidden=True)
@click.option(MAY_WAIT, is_flag=True, hidden=True)
@json_option
@host_option
@click.pass_obj
def restart(
    call: Call,
    targets: tuple[str, ...],
    apply: bool,
    outdated: bool,
    force: bool,
    with_its_flags: bool,
    fresh_environment: bool,
    through_launcher: bool,
    pending: bool,
    may_wait: bool,
    as_json: bool,
    host: str | None,
) -> None:
    """Restart sessions in their panes, or with --outdated, update them.

    A session keeps its conversation, flags and variables. With no TARGET, this restarts the
    sessions that are locked out of Remote Control, and any Remote Control server that has crashed.
    """

    def has_a_tray() -> bool:
        return pending or may_wait or running_tray.find_process(call.machine.notes) is not None

    check_launcher_has_target(through_launcher, targets)
    options = StartOptions(
        force=force, fresh_environment=fresh_environment, through_launcher=through_launcher
    )
    if outdated and (with_its_flags or options != StartOptions()):
        raise UsageError(
            "--outdated restarts sessions just as they are, so it cannot be used with --force, "
            "--with-its-flags, --fresh-environment or --through-launcher"
        )
    if is_remote(host):
        arguments = call.arguments
        if outdated and has_a_tray():
            arguments = with_option(arguments, MAY_WAIT)
        run_on_host_and_exit(host, arguments, as_json=as_json)

    action: Restart
    if outdated:
        update_class = PendingUpdate if pending else Update
        action = update_class(
            call.machine,
            call.cancel,
            has_a_tray=has_a_tray,
            outlasts_a_cancel=call.is_from_remote_tray,
        )
    elif with_its_flags:
        action = RestartWithItsFlags(call.machine, call.cancel, options)
    else:
        action = Restart(call.machine, call.cancel, options)
    call.stop_gently_on_signals()
    outcomes = runner.run(action, targets, apply=apply, progress=None if as_json else print_outcome)
    if_none = "No session runs an older Claude Code." if outdated else "No session needs a restart."
    report_outcomes(outcomes, as_json, if_none=if_none, already_printed=True)


@click.command(CancelUpdate.name)
@targets_argument
@json_option
@on_any_host
@click.pass_obj
def cancel_update(call: Call, targets: tuple[str, ...], as_json: bool) -> None:
    """Cancel the updates that are waiting for their sessions to be idle."""
    outcomes = runner.run(CancelUpdate(call.machine), targets, apply=True)
    report_outcomes(outcomes, as_json, if_none="No update is pending.")


@click.command()
@targets_argument
@apply_option
@json_option
@on_any_host
@click.pass_obj
def park(call: Call, targets: tuple[str, ...], apply: bool, as_json: bool) -> None:
    """End idle sessions to free their memory. `resume TARGET` or `attach TARGET` brings one back.

    With no TARGET, this parks every idle session that does not use Remote Control, since your phone
    cannot reach a parked session.
    """
    call.stop_gently_on_signals()
    action = Park(call.machine, call.cancel)
    outcomes = runner.run(action, targets, apply=apply, progress=None if as_json else print_outcome)
    if_none = "No idle session can be parked. To park one that uses Remote Control, give its name."
    report_outcomes(outcomes, as_json, if_none=if_none, already_printed=True)
