"""The root command, and what all commands share."""

import json
from collections.abc import Sequence

import click

from tray import __version__
from tray.base.text import printable
from tray.model import Outcome, Result, documents

ARGUMENTS, HOST = "tray.arguments", "tray.host"  # keys of the context's `meta`
_MARKS = {
    Result.DONE: ("✓", "green"),
    Result.PLANNED: ("→", "blue"),
    Result.SKIPPED: ("·", None),
    Result.REFUSED: ("✗", "yellow"),
    Result.FAILED: ("✗", "red"),
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
apply_option = click.option("--apply", is_flag=True, help="Do it. Without this, a dry run.")
targets_argument = click.argument("targets", nargs=-1, metavar="[TARGET]...")


class _Root(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[ARGUMENTS] = list(args)
        return super().parse_args(ctx, args)


@click.group(
    cls=_Root,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="A TARGET is a pane id (%3), a tmux position (work:2), a session's name or the start "
    "of its id. Exit status: 0 done or nothing to do, 1 refused or failed, 2 bad usage.",
)
@click.version_option(__version__, prog_name="claude-tray")
@click.option("--host", metavar="NAME", help="Run the command on that host.")
@click.pass_context
def cli(context: click.Context, host: str | None) -> None:
    """Watch your Claude Code sessions, reconnect them and resume them.

    With no command, start the tray.
    """
    context.meta[HOST] = host
    if host and context.invoked_subcommand in (None, "run", "demo", "hosts"):
        raise click.UsageError(f"{context.invoked_subcommand or 'run'} takes no --host")
    if context.invoked_subcommand is None:
        context.invoke(cli.commands["run"])


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def print_json(document: documents.Json) -> None:
    """On one line, so that a stream of them is JSON Lines."""
    click.echo(json.dumps(document))


def print_outcome(outcome: Outcome) -> None:
    mark, colour = _MARKS[outcome.result]
    line = printable(f"{outcome.label}: {outcome.message}")
    click.echo(f"{click.style(mark, fg=colour)} {line}")


def conclude(
    outcomes: Sequence[Outcome], as_json: bool, nothing: str = "", *, printed: bool = False
) -> None:
    """Report an action, and exit with 1 if any of it was refused or failed."""
    if as_json:
        print_json(documents.outcomes_json(outcomes))
    else:
        for outcome in () if printed else outcomes:
            print_outcome(outcome)
        if not outcomes:
            say(nothing)
        if any(outcome.result is Result.PLANNED for outcome in outcomes):
            say("This was a dry run. Add --apply to do it.")
    if not all(outcome.ok for outcome in outcomes):
        raise SystemExit(1)
