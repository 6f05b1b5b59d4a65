"""The root command, and how a failure reaches the user."""

import importlib
import logging
import os
import sys

import click

from tray import __version__
from tray.base.errors import TrayError, UsageError, reason
from tray.base.log import EachFaultOnce
from tray.base.text import printable
from tray.cli.common import Call

# A command's module is imported when it is called: `status` is spared the desktop's libraries,
# and the tray is spared the tables'.
_MODULES = {
    "run": ("run", "quit", "renew"),
    "mute": ("mute", "snooze"),
    "status": ("status",),
    "watch": ("watch",),
    "explain": ("explain", "log"),
    "reconnect": ("reconnect", "cancel-reconnect"),
    "attach": ("attach", "next", "mark-read"),
    "resume": ("resume", "continue", "dismiss", "restart"),
    "send": ("read", "send", "wait", "up", "reauth"),
    "history": ("sessions", "show", "history"),
    "hosts": ("hosts",),
    "setup": ("setup", "doctor"),
    "demo": ("demo",),
    "remote": ("remote",),
}


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for names in _MODULES.values() for name in names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        has_it = [module for module, names in _MODULES.items() if cmd_name in names]
        for module in has_it or _MODULES:  # for a name that is mistyped, click wants them all
            for found in vars(importlib.import_module(f"tray.cli.{module}")).values():
                if isinstance(found, click.Command) and found.name in _MODULES[module]:
                    self.add_command(found)
        return super().get_command(ctx, cmd_name)


@click.group(
    cls=_Root,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="A TARGET is a pane id (%3), a tmux position (work:2), a session's name or the start "
    "of its id (4 characters or more). "
    "Exit status: 0 done or nothing to do, 1 refused or failed, 2 bad usage.",
)
@click.version_option(__version__, prog_name="claude-tray")
@click.option("--host", metavar="NAME", help="Run the command on that host.")
@click.pass_context
def cli(context: click.Context, host: str | None) -> None:
    """Watch your Claude Code sessions, reconnect them and resume them.

    With no command, start the tray.
    """
    context.obj.host = host
    if host and context.invoked_subcommand in (None, "run", "demo", "hosts", "snooze"):
        raise click.UsageError(f"{context.invoked_subcommand or 'run'} takes no --host")
    if context.invoked_subcommand is None:
        default = cli.get_command(context, "run")
        assert default is not None
        context.invoke(default)


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(record.getMessage()).partition("\n")[0]


def run() -> None:
    handler = logging.StreamHandler()
    handler.setLevel(logging.INFO)
    handler.setFormatter(_OneLine())
    handler.addFilter(EachFaultOnce())
    logging.getLogger().addHandler(handler)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")
    call = Call(sys.argv[1:])
    try:
        run_guarded(call)
    except SystemExit as ending:
        if ending.code == 1 and not call.cancel.is_requested:
            from tray.cli import host_option  # noqa: PLC0415 - only a failure needs it

            host_option.point_to_other_hosts(call)
        raise


def run_guarded(call: Call) -> None:
    """Exits, with one line for any failure that a user can cause."""
    try:
        cli(call.arguments, prog_name="claude-tray", obj=call)
    except (TrayError, OSError) as error:
        print(f"claude-tray: {printable(reason(error))}", file=sys.stderr)
        if isinstance(error, OSError) and not error.filename:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains again as it exits
        sys.exit(2 if isinstance(error, UsageError) else 1)
