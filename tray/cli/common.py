"""This module has what the commands share: the state of a run, common options, and output."""

import functools
import json
import os
import signal
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import click

from tray.base import paths
from tray.base.errors import TrayError
from tray.base.text import printable, to_iso
from tray.base.waiting import Cancel
from tray.model import LOCAL, Outcome, Result, Snapshot, json_format, targets
from tray.model.wording import aimed_at_host, outcome_line
from tray.scanning.machine import Machine

_MARK_AND_COLOUR = {
    Result.DONE: ("✓", "green"),
    Result.PLANNED: ("→", "blue"),
    Result.SKIPPED: ("·", None),
    Result.REFUSED: ("✗", "yellow"),
    Result.FAILED: ("✗", "red"),
}
_PENDING_MARK = "…"


class Call:
    """The state of one run of the command line. Commands get it as click's `obj`."""

    def __init__(self, arguments: Sequence[str], *, is_over_ssh: bool = False) -> None:
        self.arguments = arguments  # the command line, without the program's name
        # True if another machine sent the command. Any --host in it then means this machine.
        self.is_over_ssh = is_over_ssh
        self.host: str | None = None  # the --host that the user typed, even if sent over ssh
        self.parameters: dict[str, Any] = {}  # as click parsed them, if the command takes --host
        self.cancel = Cancel()

    @functools.cached_property
    def machine(self) -> Machine:
        """This machine. It is built on first use, since the demo changes the environment first."""
        return Machine()

    @property
    def is_from_remote_tray(self) -> bool:
        """True if the tray of another machine sent this command.

        A command that the user typed on another machine differs in that it arrives with its --host.
        """
        return self.is_over_ssh and self.host is None

    def command_to_suggest(self, arguments: str) -> str:
        """Return a command to suggest: claude-tray, these arguments, and this call's --host."""
        command = f"{paths.APP} {arguments}"
        return f"{command} --host {self.host}" if self.host else command

    def stop_gently_on_signals(self) -> None:
        """Make the first Ctrl+C or SIGTERM cancel the run once the sessions under way are done.

        The same signal a second time ends the process at once. A signal that is ignored stays
        ignored.
        """

        def request_cancel(signal_number: int, _frame: object) -> None:
            """Cancel the run, say so on stderr, and let the next such signal end the process."""
            self.cancel.request()
            signal.signal(signal_number, signal.SIG_DFL)
            os.write(2, b"Stopping as soon as the current sessions are done.\n")

        for signal_number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(signal_number) is not signal.SIG_IGN:
                signal.signal(signal_number, request_cancel)


def is_remote(host: str | None) -> TypeGuard[str]:
    """Return True if this value of --host names another machine."""
    return host not in (None, LOCAL)


def _resolve_host(context: click.Context, _: click.Parameter, name: str | None) -> str | None:
    """Store --host and the command's parameters in the Call, and return the host to act on.

    This is click's callback for the option, which may also stand before the command. Returns a
    host's name, LOCAL, or None if none was given. A command that came over ssh always gets LOCAL.
    """
    call: Call = context.obj
    name = name or call.host or None
    # A name of only spaces is kept, so that it is refused instead of meaning this machine.
    if name and name.strip():
        name = name.strip()
    call.host = name
    call.parameters = context.params

    if call.is_over_ssh or (name and name.lower() == LOCAL):
        return LOCAL
    return name


def _complete_target(context: click.Context, _: click.Parameter, prefix: str) -> list[str]:
    """Scan this machine, saving nothing, and return the TARGETs that begin with `prefix`.

    This is for the shell's completion. The list is empty if the scan fails, if the command's --host
    names another machine, or if any --host stands before the command.
    """
    if is_remote(context.params.get("host")) or context.find_root().params.get("host"):
        return []
    try:
        words = targets.completion_targets(context.obj.machine.scan_only().snapshot)
    except (TrayError, OSError):
        return []
    return [word for word in words if word.startswith(prefix)]


host_option = click.option(
    "--host",
    metavar="NAME",
    callback=_resolve_host,
    help="Do this on another machine, by its name in `hosts`.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
apply_option = click.option(
    "--apply", is_flag=True, help="Really do it. Without this, you only see what would be done."
)
target_argument = click.argument("target", shell_complete=_complete_target)
targets_argument = click.argument(
    "targets", nargs=-1, metavar="[TARGET]...", shell_complete=_complete_target
)
format_option = click.option(
    "--format",
    "bar_format",
    type=click.Choice(["line", "tmux", "waybar"], case_sensitive=False),
    help="Print one line for a status bar.",
)


def limit_option(*, default: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return the decorator for a --limit option, for a command that lists things."""
    return click.option(
        "-n",
        "--limit",
        default=default,
        type=click.IntRange(0, 10**9),
        metavar="COUNT",
        help=f"How many to list, or 0 for all. The default is {default}.",
    )


def say(text: str = "", *, err: bool = False) -> None:
    """Print text, or with `err` print it to stderr, with any control characters made harmless."""
    click.echo(printable(text), err=err)


def print_json(document: json_format.Json) -> None:
    """Print a document on one line, so that a stream of documents is JSON Lines."""
    click.echo(json.dumps(document))


def status_json(snapshot: Snapshot, host: str | None) -> json_format.Json:
    """Return the document that `status --json` and `watch --json` print.

    If `host` is LOCAL, as when another machine asks, the document also has the current time in
    "at", so that the other machine can correct for the difference between the clocks.
    """
    document = json_format.snapshot_json(snapshot)
    if host == LOCAL:
        return document | {"at": to_iso(time.time())}
    return document


def print_outcome(outcome: Outcome) -> None:
    """Print what an action did to one session, after a coloured mark for the result."""
    mark, colour = _MARK_AND_COLOUR[outcome.result]
    if outcome.pending:
        mark = _PENDING_MARK
    line = outcome_line(outcome)
    context = click.get_current_context(silent=True)  # the demo prints from a thread without one
    if context and context.obj.is_over_ssh:
        line = aimed_at_host(line, context.obj.host)
    click.echo(f"{click.style(mark, fg=colour)} {printable(line)}")


def report_outcomes(
    outcomes: Sequence[Outcome], as_json: bool, *, if_none: str = "", already_printed: bool = False
) -> None:
    """Print an action's outcomes, and exit with 1 if any was refused or failed.

    Without `as_json`, the text `if_none` is printed if there are no outcomes, and `already_printed`
    leaves out the line for each outcome.
    """
    if as_json:
        print_json(json_format.outcomes_json(outcomes))
    else:
        if not outcomes:
            say(if_none)
        elif not already_printed:
            for outcome in outcomes:
                print_outcome(outcome)
        if any(outcome.result is Result.PLANNED for outcome in outcomes):
            say("This was a dry run, and nothing was changed. Add --apply to do it.")

    if not all(outcome.ok for outcome in outcomes):
        raise SystemExit(1)
