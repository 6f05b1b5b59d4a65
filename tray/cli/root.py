"""This module is the entry point of the command line.

It finds each command's module, and turns a failure into one line and an exit status.
"""

import importlib
import logging
import os
import sys

import click

from tray import __version__
from tray.base.errors import TrayError, UsageError, describe_error
from tray.base.log import RepeatedFaultFilter
from tray.base.text import printable, with_full_stop
from tray.cli.common import Call
from tray.model.wording import aimed_at_host

# A module is imported only when one of its commands is called. That keeps the desktop libraries out
# of `status`, and the table library out of the tray.
_COMMANDS_BY_MODULE = {
    "running": ("run", "quit", "renew"),
    "mute": ("mute", "snooze"),
    "status": ("status",),
    "watch": ("watch",),
    "explain": ("explain", "log"),
    "reconnect": ("reconnect", "cancel-reconnect"),
    "attach": ("attach", "next", "mark-read"),
    "resume": ("resume", "continue", "dismiss"),
    "restart": ("restart", "cancel-update", "park"),
    "send": ("read", "send", "up", "reauth"),
    "wait": ("wait",),
    "history": ("sessions", "show", "history"),
    "hosts": ("hosts",),
    "setup": ("setup", "doctor"),
    "demo": ("demo",),
    "remote": ("remote",),
}
# The sections of `--help`, with the everyday commands first. A hidden command is in none.
COMMANDS_BY_PURPOSE = {
    "Every day": ("status", "next", "attach", "reconnect", "resume", "continue"),
    "Setting up": ("setup", "demo", "run", "quit", "doctor", "hosts", "reauth"),
    "Notifications and the list": ("watch", "snooze", "mute", "mark-read", "dismiss"),
    "Restarting and updating": ("restart", "park", "cancel-update", "cancel-reconnect"),
    "Driving sessions from a script": ("up", "send", "wait", "read"),
    "Looking back": ("sessions", "show", "history", "explain", "log"),
}
_UNCUT = 1000  # a limit that no command's first sentence reaches
_COMMANDS_WITHOUT_HOST = ("run", "demo", "hosts", "snooze", "renew")


class _LazyGroup(click.Group):
    """A click group that imports a command's module when the command is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the sorted names of all commands, hidden ones too, without importing any."""
        return sorted(name for names in _COMMANDS_BY_MODULE.values() for name in names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import the command's module, and return the command.

        For an unknown name, import the modules of all commands, and return None.
        """
        modules = [module for module, names in _COMMANDS_BY_MODULE.items() if cmd_name in names]
        if not modules:  # the name is mistyped, and click needs all the commands to suggest one
            modules = list(_COMMANDS_BY_MODULE)
        for module in modules:
            self._add_commands_from(module)
        return super().get_command(ctx, cmd_name)

    def _add_commands_from(self, module_name: str) -> None:
        """Import a module of this package, and add the commands that are listed for it."""
        module = importlib.import_module(f"tray.cli.{module_name}")
        for value in vars(module).values():
            if isinstance(value, click.Command) and value.name in _COMMANDS_BY_MODULE[module_name]:
                # Without this, click cuts the sentence short in `--help` and in shell completion.
                value.short_help = value.get_short_help_str(limit=_UNCUT)
                self.add_command(value)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the commands' part of `--help`, with a section for each purpose."""
        name_width = max(len(name) for name in self.list_commands(ctx))
        for purpose, names in COMMANDS_BY_PURPOSE.items():
            rows = []
            for name in names:
                command = self.get_command(ctx, name)
                assert command is not None
                rows.append((name.ljust(name_width), command.short_help or ""))
            with formatter.section(purpose):
                formatter.write_dl(rows)


@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="For a command's options, run `claude-tray COMMAND --help`.\n\n"
    "A TARGET names a session: by its name (api), its place (work:2), its tmux pane (%3), or the "
    "first 4 or more characters of its id.\n\n"
    "The exit status is 0 if it was done or there was nothing to do, 1 if it was refused or "
    "failed, and 2 for bad usage.",
)
@click.version_option(__version__, prog_name="claude-tray")
@click.option(
    "--host", metavar="NAME", help="Run the command on another machine, by its name in `hosts`."
)
@click.pass_context
def cli(context: click.Context, host: str | None) -> None:
    """Watch your Claude Code sessions, reconnect them and resume them.

    With no command, this starts the tray. If you are new, try `claude-tray demo`, and then run
    `claude-tray setup`.
    """
    context.obj.host = host
    command_name = context.invoked_subcommand or "run"
    if host and command_name in _COMMANDS_WITHOUT_HOST:
        raise click.UsageError(f"{command_name} cannot be used with --host")
    if context.invoked_subcommand is None:
        start_tray = cli.get_command(context, "run")
        assert start_tray is not None
        context.invoke(start_tray)


def run() -> None:
    """Set up logging, run the command line in sys.argv, and exit.

    If the command fails, the hosts are asked over ssh for any TARGET that this machine lacks.
    """
    _log_to_stderr()
    _replace_unencodable_output()
    call = Call(sys.argv[1:])
    try:
        run_command(call)
    except SystemExit as exit_request:
        if exit_request.code == 1 and not call.cancel.is_requested:
            from tray.cli import host_option  # noqa: PLC0415 - only needed after a failure

            host_option.suggest_hosts_for_unknown_targets(call)
        raise


def run_command(call: Call) -> None:
    """Run a call's command, and exit.

    A TrayError or OSError is printed on stderr, with no traceback. The exit status is then 2 for a
    UsageError, and otherwise 1.
    """
    try:
        cli(call.arguments, prog_name="claude-tray", obj=call)
    except (TrayError, OSError) as error:
        message = describe_error(error)
        if isinstance(error, TrayError) and error.advice:
            message = f"{with_full_stop(message)} {aimed_at_host(error.advice, call.host)}"
        print(f"claude-tray: {printable(message)}", file=sys.stderr)
        if isinstance(error, OSError) and not error.filename:
            # Writing to stdout may be what failed. Python would then report the error again when
            # it flushes stdout at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(2 if isinstance(error, UsageError) else 1)


class _FirstLineFormatter(logging.Formatter):
    """A log formatter that gives only the first line of the message, and no traceback."""

    def format(self, record: logging.LogRecord) -> str:
        first_line, _, _ = printable(record.getMessage()).partition("\n")
        return first_line


def _log_to_stderr() -> None:
    """Print log messages on stderr, one line each, without repeating a fault."""
    handler = logging.StreamHandler()
    handler.setLevel(logging.INFO)
    handler.setFormatter(_FirstLineFormatter())
    handler.addFilter(RepeatedFaultFilter())
    logging.getLogger().addHandler(handler)


def _replace_unencodable_output() -> None:
    """Make stdout and stderr print "?" for a character that their encoding lacks, and not fail."""
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")
