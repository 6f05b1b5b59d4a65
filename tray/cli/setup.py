"""This module has the commands `setup` and `doctor`, which set up and check claude-tray itself."""

import re
import sys

import click

from tray.base.errors import Refused, TrayError, UsageError, describe_error
from tray.base.text import printable
from tray.cli.common import Call, json_option, print_json, say
from tray.cli.host_option import on_any_host, on_any_host_with_terminal
from tray.model import Check, json_format
from tray.setup import autostart, plan, running_tray, welcome
from tray.setup.autostart import Change
from tray.setup.doctor import run_checks

_COMMAND_THAT_TAKES_HOST = re.compile(
    r"claude-tray (?P<arguments>(setup|doctor|status|explain TARGET)( --[a-z]+( FILE)?)*)"
)
_MARK_AND_COLOUR = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "problem": ("✗", "red")}


@click.command()
@click.option("--remove", is_flag=True, help="Undo what setup did. Your settings stay.")
@click.option("--yes", "-y", is_flag=True, help="Go ahead without asking anything.")
@click.option(
    "--systemd",
    is_flag=True,
    help="Start it as a systemd user service. Use this without a desktop.",
)
@json_option
@on_any_host_with_terminal(
    if_asks_questions=lambda options: not options["yes"] and not options["as_json"]
)
@click.pass_obj
def setup(call: Call, remove: bool, yes: bool, systemd: bool, as_json: bool) -> None:
    """Start the tray now and at every login, and prepare Claude Code for it.

    Claude Code gets a hook that records your sessions, and a key binding that Reconnect uses. You
    are shown each change before it is made, and are asked whether to reconnect automatically.
    """
    if systemd and sys.platform == "darwin":
        raise UsageError(
            "macOS has no systemd. Leave --systemd out, and a LaunchAgent is installed."
        )
    systemd = systemd or autostart.uses_systemd()

    if remove:
        changes, problems = plan.plan_removal(call.machine)
        keyring_advice = []
    else:
        changes, problems = plan.plan_installation(call.machine, systemd=systemd)
        keyring_advice = plan.keyring_notice(call.machine)
    if not as_json:
        _print_plan(changes, keyring_advice)

    may_ask = not yes and not as_json
    agreed = yes or not changes or (may_ask and _ask_to_go_ahead())
    advice: list[str] = []
    if agreed:
        # Look for a tray before the changes. One that they start is up to date, and may have no
        # handler for the poke's signal yet.
        had_a_tray = running_tray.find_process(call.machine.notes) is not None
        problems += _apply_changes(changes)
        if had_a_tray:
            running_tray.poke(call.machine.notes)  # so that its menu shows "Start at login" anew
        if remove:
            advice += plan.forget_lingering_answer(call.machine.notes)
            welcome.forget_reconnecting_answer(call.machine)
        else:
            advice += autostart.remaining_steps(systemd=systemd)
            if systemd:
                if may_ask:
                    problems += _offer_lingering(call)
                advice += plan.lingering_advice()
            if may_ask:
                problems += _offer_reconnecting(call)
            if not as_json:
                advice += welcome.closing_lines(call.machine)
        advice = [_for_the_caller(line, call) for line in advice]

    if as_json:
        document = json_format.document(
            changes=[change.description for change in changes],
            applied=agreed,
            problems=problems,
            advice=advice + keyring_advice,
        )
        print_json(document)
    else:
        if agreed and changes and not problems:
            say("Done.")
        for line in advice:
            say(line)

    if problems:
        raise Refused("\n".join(problems))
    if not agreed and not as_json:  # with --json and no --yes, listing the changes is the job
        raise Refused("nothing was changed. To go ahead without being asked, add --yes.")


def _print_plan(changes: list[Change], keyring_advice: list[str]) -> None:
    """Print the changes that `setup` would make, or that there are none, and then the advice."""
    say("This will:" if changes else "Nothing to change.")
    for change in changes:
        say(f"  - {change.description}")
    for line in keyring_advice:
        say(line)


def _ask_to_go_ahead() -> bool:
    """Ask "Go ahead?", and return True at a yes. Ctrl+C and the end of the input count as no."""
    try:
        return click.confirm("Go ahead?")
    except click.Abort:
        say()
        return False


def _apply_changes(changes: list[Change]) -> list[str]:
    """Apply every change, even after one has failed, and return the error messages."""
    problems = []
    for change in changes:
        try:
            change.apply()
        except (TrayError, OSError) as error:
            problems.append(describe_error(error))
    return problems


def _offer_lingering(call: Call) -> list[str]:
    """Ask whether to turn on systemd's lingering, and apply and store the answer.

    Lingering keeps the user's services running after a logout. The user is asked only if it is off
    and no answer is stored. Returns the error messages, if any.
    """
    notes = call.machine.notes
    try:
        if plan.should_ask_about_lingering(notes):
            plan.apply_lingering_answer(notes, is_wanted=click.confirm(plan.LINGERING_QUESTION))
    except click.Abort:  # no answer, so the next setup asks again
        say()
    except TrayError as error:
        return [describe_error(error)]
    return []


def _offer_reconnecting(call: Call) -> list[str]:
    """Ask whether to reconnect automatically, unless that is on or was answered, and apply it.

    Returns the error messages, if any.
    """
    try:
        if welcome.should_ask_about_reconnecting(call.machine):
            is_wanted = click.confirm(welcome.AUTO_RECONNECT_QUESTION)
            welcome.apply_reconnecting_answer(call.machine, is_wanted=is_wanted)
    except click.Abort:  # no answer, so the next setup asks again
        say()
    except OSError as error:
        return [f"the settings could not be saved: {describe_error(error)}"]
    return []


@click.command()
@click.option("--notify", is_flag=True, help="Also send a test notification.")
@json_option
@on_any_host
@click.pass_obj
def doctor(call: Call, notify: bool, as_json: bool) -> None:
    """Check everything that claude-tray needs, and say how to fix any problem."""
    checks = []
    for check in run_checks(call.machine, notify=notify):
        if check.fix:
            check = check._replace(fix=_for_the_caller(check.fix, call))
        checks.append(check)
        if not as_json:
            _print_check(check)  # at once, since a later check may be slow
    if as_json:
        print_json(json_format.document(checks=[json_format.check_json(check) for check in checks]))
    if any(check.state == "problem" for check in checks):
        raise SystemExit(1)


def _for_the_caller(advice: str, call: Call) -> str:
    """Return advice in words that also hold for a user who gave this command on another machine.

    A claude-tray command gets that user's --host. Any other advice says where it applies.
    """
    if not (call.is_over_ssh and call.host):
        return advice
    with_host, count = _COMMAND_THAT_TAKES_HOST.subn(
        lambda command: call.command_to_suggest(command["arguments"]), advice
    )
    return with_host if count else f"On {call.host}: {advice}"


def _print_check(check: Check) -> None:
    """Print the result of a check after a coloured mark, with any fix indented below it."""
    mark, colour = _MARK_AND_COLOUR[check.state]
    click.echo(click.style(mark, fg=colour) + printable(f" {check.name}: {check.found}"))
    for line in (check.fix or "").splitlines():
        say(f"    {line}")
