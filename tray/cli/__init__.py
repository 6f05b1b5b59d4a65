"""The command line. Commands import what they need when they run, so that each starts quickly."""

import logging
import os
import sys

from tray.base.errors import TrayError, UsageError, reason
from tray.base.text import printable
from tray.cli import acting, driving, hosts, looking_back, resuming, setting_up, watching
from tray.cli.base import cli

__all__ = [
    "acting",
    "cli",
    "driving",
    "hosts",
    "looking_back",
    "resuming",
    "run_command_line",
    "setting_up",
    "watching",
]


class _OneLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(record.getMessage()).partition("\n")[0]


def run_command_line() -> None:
    handler = logging.StreamHandler()
    handler.setLevel(logging.INFO)
    handler.setFormatter(_OneLine())
    logging.getLogger().addHandler(handler)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")
    run_guarded(sys.argv[1:])


def run_guarded(arguments: list[str]) -> None:
    """Exits, with one line for any failure that a user can cause."""
    try:
        cli(arguments, prog_name="claude-tray")
    except (TrayError, OSError) as error:
        print(f"claude-tray: {printable(reason(error))}", file=sys.stderr)
        if isinstance(error, OSError) and not error.filename:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains again as it exits
        sys.exit(2 if isinstance(error, UsageError) else 1)
