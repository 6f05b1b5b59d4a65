"""This module has the commands `mute` and `snooze`, which silence this machine's notifications."""

import re
import time

import click

from tray.alerts.notifier import SnoozeAndMutes
from tray.base.errors import Refused, UsageError
from tray.base.text import one_line, time_of_day
from tray.cli.common import Call, host_option, json_option, print_json, say, targets_argument
from tray.hosts.status import scan_or_refuse
from tray.model import LOCAL, Snapshot, json_format
from tray.model.targets import all_sessions_in, resolve
from tray.setup import running_tray

# One part of a length of time, such as the "1h" or the "30m" of "1h30m".
_LENGTH_PART = re.compile(r"(\d{1,6}(?:\.\d+)?) *(hours?|h|min(?:utes?)?|m|s|) *", re.IGNORECASE)
_SECONDS_BY_UNIT_INITIAL = {"h": 3600, "m": 60, "": 60, "s": 1}
_MAX_SNOOZE_SECONDS = 7 * 24 * 3600


@click.command()
@targets_argument
@click.option("--off", is_flag=True, help="Unmute the TARGETs, or with no TARGET, all sessions.")
@json_option
@host_option
@click.pass_obj
def mute(call: Call, targets: tuple[str, ...], off: bool, as_json: bool, host: str | None) -> None:
    """Stop the notifications about some sessions.

    With no TARGET, this lists the sessions that are muted.
    """
    quiet = SnoozeAndMutes(call.machine.notes)
    if targets and host is None:
        host = LOCAL  # a TARGET means a session on another machine only with --host
    snapshot = scan_or_refuse(call.machine, host)
    named = [resolve(target, snapshot, snapshot.sessions) for target in targets]
    for session in named:
        if session.id is None:
            raise Refused(f"{session.label} cannot be muted, since it has not finished starting")

    if named:
        for session in named:
            quiet.mute(session.id or "", on=not off)
    elif off:
        _unmute_all(quiet, snapshot, host)
    if named or off:
        call.machine.notes.require_saved()
    running_tray.poke(call.machine.notes)

    muted = [session for session in snapshot.sessions if session.id in quiet.muted]
    if as_json:
        rows = [json_format.session_json(session) for session in muted]
        print_json(json_format.document(muted=rows))
    elif named or muted:
        for session in named or muted:
            say(f"{session.label} is {'muted' if session in muted else 'not muted'}.")
    else:
        say("No session is muted.")


def _unmute_all(quiet: SnoozeAndMutes, snapshot: Snapshot, host: str | None) -> None:
    """Unmute every conversation, running or not. With `host`, only those in `snapshot`."""
    conversation_ids = quiet.muted
    if host:
        # A mute does not record its host, so only the host's snapshot can tell which are meant.
        conversation_ids &= {session.id for session in all_sessions_in(snapshot)}
    for conversation_id in conversation_ids:
        quiet.mute(conversation_id, on=False)


@click.command()
@click.argument("length", default="30m")
@click.option("--off", is_flag=True, help="End the snooze.")
@json_option
@click.pass_obj
def snooze(call: Call, length: str, off: bool, as_json: bool) -> None:
    """Stop notifications for a while.

    LENGTH is a time such as 45m or 2h, up to a week. The default is 30 minutes.
    """
    seconds = 0 if off or length.lower() == "off" else _parse_snooze_length(length)
    SnoozeAndMutes(call.machine.notes).snooze(seconds)
    call.machine.notes.require_saved()
    running_tray.poke(call.machine.notes)

    if as_json:
        print_json(json_format.document(seconds=seconds))
    elif seconds:
        say(f"Snoozed until {time_of_day(time.time() + seconds)}.")
    else:
        say("The snooze is over.")


def _parse_snooze_length(length: str) -> float:
    """Return the seconds in a length of time such as "1h30m". A bare number means minutes.

    Raises UsageError if the text is no length of time, or is longer than a week.
    """
    unparsed = _LENGTH_PART.sub("", length.strip())
    if unparsed or not length.strip():
        raise UsageError(
            f"{one_line(length, 40)!r} is not a length of time. Write it as 45m, 2h or 1h30m"
        )
    seconds = sum(
        float(number) * _SECONDS_BY_UNIT_INITIAL[unit[:1].lower()]
        for number, unit in _LENGTH_PART.findall(length)
    )
    if seconds > _MAX_SNOOZE_SECONDS:
        raise UsageError("a snooze can last a week at most")
    return seconds
