"""Commands about claude-tray itself."""

import sys

import click

from tray.base.errors import Refused, TrayError, UsageError, reason
from tray.base.text import printable
from tray.cli.common import Call, json_option, print_json, say
from tray.cli.host_option import on_any_host, with_terminal_if
from tray.model import json_format
from tray.setup import autostart, plan
from tray.setup.doctor import run_checks

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "problem": ("✗", "red")}


@click.command()
@click.option("--remove", is_flag=True, help="Undo what setup did.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@click.option(
    "--systemd", is_flag=True, help="Use a systemd user unit, as a headless machine must."
)
@json_option
@with_terminal_if(lambda given: not given["yes"] and not given["as_json"])
@click.pass_obj
def setup(call: Call, remove: bool, yes: bool, systemd: bool, as_json: bool) -> None:
    """Start at login, and give Claude Code a hook that records and a key that reconnects.

    It shows what it will change, and asks first.
    """
    if systemd and sys.platform == "darwin":
        raise UsageError("macOS has no systemd; without --systemd, a LaunchAgent is installed")
    changes, problems = (
        plan.removing(call.machine) if remove else plan.installing(call.machine, systemd=systemd)
    )
    about_the_keyring = [] if remove else plan.about_the_keyring(call.machine)
    if not as_json:
        say("This will:" if changes else "Nothing to change.")
        for change in changes:
            say(f"  - {change.what}")
        for line in about_the_keyring:
            say(line)
    agreed = yes or not changes or (not as_json and _confirmed())
    for change in changes if agreed else ():
        try:
            change.apply()
        except (TrayError, OSError) as error:
            problems.append(reason(error))
    advice = autostart.advice(systemd=systemd) if agreed and not remove else []
    if agreed and remove:
        advice += plan.forget_lingering_answer(call.machine.notes)
    elif agreed and systemd:
        if not (yes or as_json):
            problems += _offer_lingering(call)
        advice += plan.lingering_advice()
    if as_json:
        listed, advice = [change.what for change in changes], advice + about_the_keyring
        print_json(
            json_format.document(changes=listed, applied=agreed, problems=problems, advice=advice)
        )
    else:
        for line in ["Done."] * (agreed and bool(changes) and not problems) + advice:
            say(line)
    if problems or not (agreed or as_json):
        raise Refused("\n".join(problems) or "nothing was changed; --yes goes ahead without asking")


def _offer_lingering(call: Call) -> list[str]:
    """Ask whether to turn lingering on, and do so. Return what went wrong."""
    notes = call.machine.notes
    try:
        if plan.should_ask_about_lingering(notes):
            plan.apply_lingering_answer(notes, is_wanted=click.confirm(plan.LINGERING_QUESTION))
    except click.Abort:  # no answer, so the next setup asks again
        say()
    except TrayError as error:
        return [reason(error)]
    return []


def _confirmed() -> bool:
    try:
        return click.confirm("Go ahead?")
    except click.Abort:
        say()
        return False


@click.command()
@click.option("--notify", is_flag=True, help="Also send a test notification.")
@json_option
@on_any_host
@click.pass_obj
def doctor(call: Call, notify: bool, as_json: bool) -> None:
    """Check everything that claude-tray needs, and say how to fix what is amiss."""
    checks = []
    for check in run_checks(call.machine, notify=notify):
        checks.append(check)
        if not as_json:
            mark, colour = _MARKS[check.state]
            click.echo(click.style(mark, fg=colour) + printable(f" {check.name}: {check.found}"))
            for line in (check.fix or "").splitlines():
                say(f"    {line}")
    if as_json:
        print_json(json_format.document(checks=[json_format.check_json(check) for check in checks]))
    if any(check.state == "problem" for check in checks):
        raise SystemExit(1)
