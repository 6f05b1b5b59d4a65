"""Commands that bring sessions back: resume, continue, dismiss, restart."""

import sys

import click

from tray.actions import runner
from tray.actions.dismiss import Dismiss
from tray.actions.guess import ResumeGuessed, guesses
from tray.actions.launch.plan import Options
from tray.actions.restart import Restart, RestartWithItsFlags
from tray.actions.resume import Resume
from tray.actions.send import Continue
from tray.base import paths
from tray.base.errors import UsageError
from tray.base.text import printable
from tray.cli.common import (
    Call,
    apply_option,
    conclude,
    json_option,
    print_json,
    print_outcome,
    say,
    targets_argument,
)
from tray.cli.host_option import on_any_host, with_terminal_if
from tray.ledger.lost import closed_session
from tray.model import AnySession, Snapshot, Turn, json_format, wording
from tray.model.targets import resolve, wanted_back
from tray.terminal import TMUX

_NOTHING_LOST = "No session is waiting to be resumed."
_fresh_environment_option = click.option(
    "--fresh-environment",
    is_flag=True,
    help="Use your shell's variables in place of the session's, as after rotating a token.",
)
_through_launcher_option = click.option(
    "--through-launcher",
    is_flag=True,
    help="Run the script that started a TARGET again, now and for as long as it is unchanged.",
)


class _ResumePressed(Resume):
    """Resume for a press on another machine, which lists ids that nobody has named."""

    def find(self, target: str, now: Snapshot) -> AnySession:
        return resolve(target, now, wanted_back(now), now.sessions, now.closed)


@click.command()
@targets_argument
@apply_option
@click.option(
    "--guess",
    is_flag=True,
    help="Propose unrecorded conversations from before the last shutdown. TARGETs pick among them.",
)
@click.option(
    "--continue", "and_continue", is_flag=True, help="Also continue those that were cut off."
)
@click.option(
    "--force", is_flag=True, help="Resume a TARGET that is held back, without what it lacks."
)
@click.option("--in-tmux", is_flag=True, help="Resume in tmux, whichever terminal it ran in.")
@_fresh_environment_option
@_through_launcher_option
@json_option
@with_terminal_if(lambda given: given["guess"] and given["apply"] and not given["as_json"])
@click.pass_obj
def resume(
    call: Call,
    targets: tuple[str, ...],
    apply: bool,
    guess: bool,
    and_continue: bool,
    force: bool,
    in_tmux: bool,
    fresh_environment: bool,
    through_launcher: bool,
    as_json: bool,
) -> None:
    """Bring back the sessions that were lost, each in its own pane.

    A TARGET can also be a session that crashed or was closed, or the id of any past conversation.
    """
    if force and not targets:
        raise UsageError("--force needs a TARGET: each that is held back is a choice of its own")
    _check_it_is_named(through_launcher, targets)
    if guess and not (targets := targets or _propose(call, apply, as_json)):
        return
    kind = ResumeGuessed if guess else _ResumePressed if call.is_a_press else Resume
    options = Options(
        force=force,
        fresh_environment=fresh_environment,
        through_launcher=through_launcher,
        and_continue=and_continue,
        in_tmux=in_tmux,
    )
    action = kind(call.machine, call.cancel, options)
    call.stop_gently_on_signals()
    outcomes = runner.run(action, targets, apply=apply, progress=None if as_json else print_outcome)
    cut_off = sum(one.turn is Turn.INTERRUPTED and one.terminal == TMUX for one in outcomes)
    if cut_off and not as_json:
        say(f"{wording.cut_off(cut_off)}. To send them on: {call.to_type('continue --apply')}")
    guessing = f"For any that were never recorded, try: {call.to_type('resume --guess')}"
    conclude(outcomes, as_json, f"{_NOTHING_LOST} {guessing}", printed=True)


@click.command("continue")
@targets_argument
@apply_option
@json_option
@on_any_host
@click.pass_obj
def continue_(call: Call, targets: tuple[str, ...], apply: bool, as_json: bool) -> None:
    """Tell the sessions whose turn was cut off to check their work and go on.

    Your own prompt is never sent again. One that has crashed is resumed first.
    """
    call.stop_gently_on_signals()
    outcomes = runner.run(Continue(call.machine, call.cancel), targets, apply=apply)
    conclude(outcomes, as_json, "No running session was cut off.")


def _check_it_is_named(through_launcher: bool, targets: tuple[str, ...]) -> None:
    if through_launcher and not targets:
        raise UsageError("--through-launcher needs a TARGET: each script is a choice of its own")


def _propose(call: Call, apply: bool, as_json: bool) -> tuple[str, ...]:
    """Show the guesses, and return those that the user picks."""
    proposed = [(closed_session(g.record), g.reasons) for g in guesses(call.machine)]
    if apply and proposed and (as_json or not sys.stdin.isatty()):
        raise UsageError(
            "--guess acts only on those you pick: add their ids, as --guess lists them"
        )
    if as_json:
        rows = [{**json_format.absent_json(one), "reasons": reasons} for one, reasons in proposed]
        print_json(json_format.document(guesses=rows))
        return ()
    picks = []
    for one, reasons in proposed:
        say(f"{one.id[:8]}  {one.name}, in {paths.tilde(one.cwd)}\n          {'; '.join(reasons)}")
        if apply and click.confirm(printable(f"          Resume {one.name}?")):
            picks.append(one.id)
    if not proposed:
        say("No unrecorded conversation was written shortly before the last shutdown.")
    elif not apply:
        say(f"Pick with: {call.to_type('resume --guess --apply')} [ID]...")
    return tuple(picks)


@click.command()
@targets_argument
@json_option
@on_any_host
@click.pass_obj
def dismiss(call: Call, targets: tuple[str, ...], as_json: bool) -> None:
    """Stop offering lost or crashed sessions. With no TARGET, all that were lost.

    They stay under "Recently closed" for a week, and `resume ID` still reopens them.
    A TARGET that its terminal has resumed without its flags is kept as it is.
    """
    outcomes = runner.run(Dismiss(call.machine, call.cancel), targets, apply=True)
    conclude(outcomes, as_json, _NOTHING_LOST)


@click.command()
@targets_argument
@apply_option
@click.option(
    "--force",
    is_flag=True,
    help="Even if it is busy, holds a draft or has a background shell; SIGKILL if it will not go.",
)
@click.option(
    "--with-its-flags",
    is_flag=True,
    help="As it ran before its terminal resumed it. With no TARGET, all that differ from that.",
)
@_fresh_environment_option
@_through_launcher_option
@json_option
@on_any_host
@click.pass_obj
def restart(
    call: Call,
    targets: tuple[str, ...],
    apply: bool,
    force: bool,
    with_its_flags: bool,
    fresh_environment: bool,
    through_launcher: bool,
    as_json: bool,
) -> None:
    """End a session and resume it in its pane, with its conversation and flags.

    With no TARGET: all that are locked out of Remote Control, and servers that died.
    """
    _check_it_is_named(through_launcher, targets)
    call.stop_gently_on_signals()
    kind = RestartWithItsFlags if with_its_flags else Restart
    options = Options(
        force=force, fresh_environment=fresh_environment, through_launcher=through_launcher
    )
    outcomes = runner.run(kind(call.machine, call.cancel, options), targets, apply=apply)
    conclude(outcomes, as_json, "No session needs a restart.")
