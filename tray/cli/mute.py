"""Commands that silence this machine's notifications."""

import re
import time

import click

from tray.alerts.notifier import Quiet
from tray.base.errors import Refused, UsageError
from tray.base.text import plain
from tray.cli.common import Call, host_option, json_option, print_json, say, targets_argument
from tray.hosts.status import scan_all_hosts_to_act
from tray.model import LOCAL, json_format
from tray.model.targets import resolve
from tray.setup import running_tray

_PART = re.compile(r"(\d{1,6}(?:\.\d+)?) *(hours?|h|min(?:utes?)?|m|s|) *", re.IGNORECASE)
_SECONDS = {"h": 3600, "m": 60, "": 60, "s": 1}
_LONGEST = 7 * 24 * 3600


@click.command()
@targets_argument
@click.option("--off", is_flag=True, help="Notify about them again; with no TARGET, all that run.")
@json_option
@host_option
@click.pass_obj
def mute(call: Call, targets: tuple[str, ...], off: bool, as_json: bool, host: str | None) -> None:
    """Stop notifying about these conversations. With no TARGET, list those that are muted."""
    quiet = Quiet(call.machine.notes)
    now = scan_all_hosts_to_act(call.machine, host or (LOCAL if targets else None))
    chosen = [resolve(target, now, now.sessions) for target in targets]
    if nameless := next((session for session in chosen if session.id is None), None):
        raise Refused(f"{nameless.label} has no conversation yet")
    for session in chosen or (now.sessions if off else ()):
        quiet.mute(session.id or "", on=not off)
    running_tray.poke(call.machine.notes)
    muted = [session for session in now.sessions if session.id in quiet.muted]
    if as_json:
        print_json(json_format.document(muted=[json_format.session_json(one) for one in muted]))
    else:
        lines = [
            f"{one.label} is {'muted' if one in muted else 'not muted'}." for one in chosen or muted
        ]
        say("\n".join(lines) or "No session is muted.")


@click.command()
@click.argument("length", default="30m")
@click.option("--off", is_flag=True, help="End the snooze.")
@json_option
@click.pass_obj
def snooze(call: Call, length: str, off: bool, as_json: bool) -> None:
    """Stop all notifications for LENGTH, such as 45m or 2h. The default is 30 minutes."""
    seconds = 0 if off or length.lower() == "off" else _seconds_in(length)
    Quiet(call.machine.notes).snooze(seconds)
    running_tray.poke(call.machine.notes)
    if as_json:
        print_json(json_format.document(seconds=seconds))
    else:
        until = time.strftime("%a %H:%M", time.localtime(time.time() + seconds))
        say(f"Snoozed until {until}." if seconds else "The snooze is over.")


def _seconds_in(length: str) -> float:
    if not length.strip() or _PART.sub("", length.strip()):
        raise UsageError(
            f"{plain(length, 40)!r} is no length of time; write it as 45m, 2h or 1h30m"
        )
    seconds = sum(
        float(number) * _SECONDS[unit[:1].lower()] for number, unit in _PART.findall(length)
    )
    if seconds > _LONGEST:
        raise UsageError("a snooze lasts a week at most")
    return seconds
