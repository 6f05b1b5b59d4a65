"""What all commands share."""

import contextlib
import functools
import json
import os
import signal
import time
from collections.abc import Sequence
from typing import Any

import click

from tray.base import paths
from tray.base.errors import TrayError
from tray.base.text import iso, printable
from tray.base.waiting import Cancel
from tray.model import LOCAL, Outcome, Result, Snapshot, json_format, targets
from tray.model.wording import message_of
from tray.scanning.machine import Machine

_MARKS = {
    Result.DONE: ("✓", "green"),
    Result.PLANNED: ("→", "blue"),
    Result.SKIPPED: ("·", None),
    Result.REFUSED: ("✗", "yellow"),
    Result.FAILED: ("✗", "red"),
}


def _chosen(context: click.Context, _: click.Parameter, name: str | None) -> str | None:
    call: Call = context.obj
    name = name or call.host or None
    name = call.host = name and (name.strip() or name)  # a blank is no host, and not this one
    call.given = context.params
    return LOCAL if call.is_far_side or (name and name.lower() == LOCAL) else name


def _complete_target(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
    """Of this machine's sessions. It only reads."""
    if context.params.get("host") not in (None, LOCAL) or context.find_root().params.get("host"):
        return []
    with contextlib.suppress(TrayError, OSError):
        words = targets.handles(context.obj.machine.scan_only().snapshot)
        return [word for word in words if word.startswith(begun)]
    return []


host_option = click.option("--host", metavar="NAME", callback=_chosen, help="On that host.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
apply_option = click.option("--apply", is_flag=True, help="Do it. Without this, a dry run.")
target_argument = click.argument("target", shell_complete=_complete_target)
targets_argument = click.argument(
    "targets", nargs=-1, metavar="[TARGET]...", shell_complete=_complete_target
)
format_option = click.option(
    "--format",
    "bar",
    type=click.Choice(["line", "tmux", "waybar"], case_sensitive=False),
    help="Print one line for a status bar.",
)


class Call:
    """One run of the command line: click's `obj`."""

    def __init__(self, arguments: Sequence[str], *, is_far_side: bool = False) -> None:
        self.arguments = arguments
        self.is_far_side = is_far_side  # of --host, which has therefore been dealt with
        self.host: str | None = None  # as it was typed, on the far side too
        self.given: dict[str, Any] = {}  # the parameters of a command that takes --host
        self.cancel = Cancel()

    @property
    def is_a_press(self) -> bool:
        """In the tray of another machine. What is typed there arrives with its --host."""
        return self.is_far_side and self.host is None

    def to_type(self, words: str) -> str:
        """The command line with which the user would run that on this same machine."""
        return f"{paths.APP} {words}" + (f" --host {self.host}" if self.host else "")

    @functools.cached_property
    def machine(self) -> Machine:
        """Built on first use, since the demo changes the environment before that."""
        return Machine()

    def stop_gently_on_signals(self) -> None:
        """The first Ctrl+C or SIGTERM lets the sessions under way finish. A second does not."""

        def stop(number: int, _: object) -> None:
            self.cancel.request()
            signal.signal(number, signal.SIG_DFL)
            os.write(2, b"Stopping after what is under way.\n")

        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, stop)


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def print_json(document: json_format.Json) -> None:
    """On one line, so that a stream of them is JSON Lines."""
    click.echo(json.dumps(document))


def status_json(snapshot: Snapshot, host: str | None) -> json_format.Json:
    """Another machine asks with `--host local`, and is told the time, to allow for our clock."""
    return json_format.snapshot_json(snapshot) | ({"at": iso(time.time())} if host == LOCAL else {})


def print_outcome(outcome: Outcome) -> None:
    mark, colour = _MARKS[outcome.result]
    line = printable(f"{outcome.label}: {message_of(outcome)}")
    click.echo(f"{click.style(mark, fg=colour)} {line}")


def conclude(
    outcomes: Sequence[Outcome], as_json: bool, nothing: str = "", *, printed: bool = False
) -> None:
    """Report an action, and exit with 1 if any of it was refused or failed."""
    if as_json:
        print_json(json_format.outcomes_json(outcomes))
    else:
        for outcome in () if printed else outcomes:
            print_outcome(outcome)
        if not outcomes:
            say(nothing)
        if any(outcome.result is Result.PLANNED for outcome in outcomes):
            say("This was a dry run. Add --apply to do it.")
    if not all(outcome.ok for outcome in outcomes):
        raise SystemExit(1)
