"""This module has the commands `resume`, `continue` and `dismiss`."""

import sys
from collections.abc import Sequence

import click

from tray.actions import runner
from tray.actions.dismiss import Dismiss
from tray.actions.guess import ResumeGuessed, guesses
from tray.actions.launch.plan import StartOptions
from tray.actions.resume import Resume
from tray.actions.send import Continue
from tray.base import paths
from tray.base.errors import UsageError
from tray.base.text import printable
from tray.cli.common import (
    Call,
    apply_option,
    json_option,
    print_json,
    print_outcome,
    report_outcomes,
    say,
    targets_argument,
)
from tray.cli.host_option import on_any_host, on_any_host_with_terminal
from tray.ledger.lost import describe_closed_session
from tray.model import AnySession, Outcome, Snapshot, Turn, json_format, wording
from tray.model.targets import on_offer, resolve
from tray.terminal import TMUX

_NOTHING_LOST = "No session was lost. For one that has crashed or is parked, give its name."
fresh_environment_option = click.option(
    "--fresh-environment",
    is_flag=True,
    help="Use your shell's variables instead of the session's, such as after changing a token.",
)
through_launcher_option = click.option(
    "--through-launcher",
    is_flag=True,
    help="Start the TARGET through the script that first started it, now and for as long as that "
    "script is unchanged.",
)


class _ResumeFromRemoteTray(Resume):
    """Resume, as the tray of another machine asks for it.

    That tray passes ids as TARGETs, but the user has not named those sessions. So unlike Resume,
    this does not treat them as named, and does not look for them among past transcripts.
    """

    def find(self, target: str, snapshot: Snapshot) -> AnySession:
        """Return the session that a TARGET means, preferring one that is on offer.

        Raises NoMatch if it means none, and Refused if it is ambiguous.
        """
        return resolve(target, snapshot, on_offer(snapshot), snapshot.sessions, snapshot.closed)


@click.command()
@targets_argument
@apply_option
@click.option(
    "--guess",
    is_flag=True,
    help="List conversations that were not recorded, but may have been running at the last "
    "shutdown. To resume some, add their ids and --apply.",
)
@click.option(
    "--continue",
    "and_continue",
    is_flag=True,
    help="Also send the sessions that were cut off back to work.",
)
@click.option(
    "--force",
    is_flag=True,
    help="Resume a TARGET although it is held back, and would not come back as it was. This also "
    "resumes one that ran on another machine, or that a waiting zellij pane could open twice.",
)
@click.option("--in-tmux", is_flag=True, help="Resume in tmux, whichever terminal it ran in.")
@fresh_environment_option
@through_launcher_option
@json_option
@on_any_host_with_terminal(
    if_asks_questions=lambda options: (
        options["guess"] and options["apply"] and not options["as_json"]
    )
)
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
    """Bring back the sessions that were lost in a reboot, each in its own pane.

    A TARGET can also be a session that crashed, is parked or was closed, or the id of any past
    conversation.
    """
    if force and not targets:
        raise UsageError("--force needs a TARGET. Name each session that you want to force.")
    check_launcher_has_target(through_launcher, targets)
    if guess and not targets:
        targets = _offer_guesses(call, apply=apply, as_json=as_json)
        if not targets:
            return

    action_class: type[Resume]
    if guess:
        action_class = ResumeGuessed
    elif call.is_from_remote_tray:
        action_class = _ResumeFromRemoteTray
    else:
        action_class = Resume
    options = StartOptions(
        force=force,
        fresh_environment=fresh_environment,
        through_launcher=through_launcher,
        and_continue=and_continue,
        in_tmux=in_tmux,
    )
    action = action_class(call.machine, call.cancel, options)
    call.stop_gently_on_signals()
    outcomes = runner.run(action, targets, apply=apply, progress=None if as_json else print_outcome)

    if not as_json:
        _suggest_continue(call, outcomes)
    guess_command = call.command_to_suggest("resume --guess")
    nothing_lost = f"{_NOTHING_LOST}\nTo look for unrecorded sessions, run: {guess_command}"
    report_outcomes(outcomes, as_json, if_none=nothing_lost, already_printed=True)


def _offer_guesses(call: Call, *, apply: bool, as_json: bool) -> tuple[str, ...]:
    """Scan, print the unrecorded conversations that may be lost, and return the ids picked.

    Only with `apply` is the user asked about each; otherwise the result is empty. Raises UsageError
    if there is something to ask, but `as_json` is set or stdin is not a terminal.
    """
    proposals = [
        (describe_closed_session(guess.record), guess.reasons) for guess in guesses(call.machine)
    ]
    if apply and proposals and (as_json or not sys.stdin.isatty()):
        raise UsageError(
            "--guess resumes only what you pick. Add the ids that it lists without --apply."
        )
    if as_json:
        rows = [
            {**json_format.absent_json(session), "reasons": reasons}
            for session, reasons in proposals
        ]
        print_json(json_format.document(guesses=rows))
        return ()
    if not proposals:
        say("No unrecorded conversation was written shortly before the last shutdown.")
        return ()

    picked_ids = []
    for session, reasons in proposals:
        say(f"{session.id[:8]}  {session.name}, in {paths.with_tilde(session.cwd)}")
        say(f"          {'; '.join(reasons)}")
        if apply and click.confirm(printable(f"          Resume {session.name}?")):
            picked_ids.append(session.id)
    if not apply:
        say(f"To pick from these, run: {call.command_to_suggest('resume --guess --apply')}")
    return tuple(picked_ids)


def _suggest_continue(call: Call, outcomes: Sequence[Outcome]) -> None:
    """Suggest the `continue` command if any session came back in tmux with its turn cut off."""
    cut_off = [
        outcome
        for outcome in outcomes
        if outcome.turn is Turn.INTERRUPTED and outcome.terminal == TMUX
    ]
    if cut_off:
        command = call.command_to_suggest("continue --apply")
        say(
            f"{wording.cut_off_count_text(len(cut_off))}. To send them back to work, run: {command}"
        )


@click.command("continue")
@targets_argument
@apply_option
@json_option
@on_any_host
@click.pass_obj
def continue_(call: Call, targets: tuple[str, ...], apply: bool, as_json: bool) -> None:
    """Send the sessions whose turn was cut off back to work.

    Each gets a fixed prompt that tells it to check its work and carry on. Your own prompt is never
    sent again. A session that has crashed is resumed first.
    """
    call.stop_gently_on_signals()
    outcomes = runner.run(Continue(call.machine, call.cancel), targets, apply=apply)
    report_outcomes(outcomes, as_json, if_none="No running session was cut off.")


@click.command()
@targets_argument
@json_option
@on_any_host
@click.pass_obj
def dismiss(call: Call, targets: tuple[str, ...], as_json: bool) -> None:
    """Stop offering to resume lost, crashed or parked sessions.

    With no TARGET, this dismisses all that were lost. They stay under "Recently closed" for a week,
    and `resume ID --apply` still reopens them. For a session that its terminal has resumed without
    its flags, this stops the warning about that.
    """
    outcomes = runner.run(Dismiss(call.machine, call.cancel), targets, apply=True)
    report_outcomes(outcomes, as_json, if_none=_NOTHING_LOST)


def check_launcher_has_target(through_launcher: bool, targets: tuple[str, ...]) -> None:
    """Raise UsageError if --through-launcher is given without a TARGET."""
    if through_launcher and not targets:
        raise UsageError(
            "--through-launcher needs a TARGET. Name each session whose script may run."
        )
