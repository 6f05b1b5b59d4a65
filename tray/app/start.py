"""This module starts the tray: one for each user, with a log file, on the right platform."""

import asyncio
import contextlib
import logging
import logging.handlers
import os
import sys
from collections.abc import Mapping
from typing import Any

from tray.app.tray import RunningTray, signal_commands
from tray.base import files, paths
from tray.base.errors import Refused
from tray.base.log import RepeatedFaultFilter, log, log_asyncio_exception
from tray.scanning.machine import Machine
from tray.setup import running_tray

MAX_LOG_BYTES = 512 * 1024


def run_tray(machine: Machine, name: str = paths.APP) -> bool:
    """Run the tray until it quits and return True, or return False if one is already running.

    A tray that is left from an earlier login may be terminated to make way. After a new login or a
    new installation this never returns: a new tray replaces the process. Any `name` but the
    program's own makes it the demo.
    """
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(running_tray.only_instance(machine.notes))
        except Refused:
            return False
        _start_log_file()
        if sys.platform == "darwin":
            from tray.app import macos  # noqa: PLC0415 - it can only be imported on macOS

            restart_variables = macos.run(machine, name)
        else:
            restart_variables = asyncio.run(_run_on_linux(machine, name))

    if restart_variables is not None:
        running_tray.restart_in_login(restart_variables)
    return True


async def _run_on_linux(machine: Machine, name: str) -> Mapping[str, str] | None:
    """Run the tray, with its signal handlers, until it quits.

    Returns the environment variables to restart the tray with, or None for a real exit.
    """
    from tray.desktop.linux.desktop import LinuxDesktop  # noqa: PLC0415 - needs Linux's libraries

    tray = RunningTray(machine, LinuxDesktop, name)
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(log_asyncio_exception)
    for number, command in signal_commands().items():
        loop.add_signal_handler(number, tray.handle_command, command)
    await tray.run()
    return tray.restart_variables


def _start_log_file() -> None:
    """Send log messages to tray.log in the state folder, unless that file cannot be opened.

    INFO messages are left out. They say what the sessions are doing, and are only for the terminal.
    """
    logging.raiseExceptions = False  # a full disk must not fill the terminal with tracebacks
    log.setLevel(logging.DEBUG)
    with contextlib.suppress(OSError):
        path = files.ensure_private_dir(paths.state_dir()) / "tray.log"
        handler = _PrivateFileHandler(path, maxBytes=MAX_LOG_BYTES, backupCount=1)
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        handler.addFilter(lambda record: record.levelno != logging.INFO)
        handler.addFilter(RepeatedFaultFilter())
        logging.getLogger().addHandler(handler)


class _PrivateFileHandler(logging.handlers.RotatingFileHandler):
    """Writes a rotating log file that only the user can read."""

    def _open(self) -> Any:
        """Open the log file for appending. A new file gets mode 0600."""
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        return open(descriptor, "a", encoding="utf-8", errors="replace")
