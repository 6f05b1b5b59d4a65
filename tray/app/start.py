"""Starting the tray: one for each user, with a log, on the right platform."""

import asyncio
import contextlib
import logging
import logging.handlers
import os
import sys
from collections.abc import Mapping
from typing import Any

from tray.app import tray
from tray.app.tray import App
from tray.base import files, paths
from tray.base.errors import Refused
from tray.base.log import EachFaultOnce, log, log_failure
from tray.scanning.machine import Machine
from tray.setup import running_tray

LOG_SIZE = 2**19


def start(machine: Machine, name: str = paths.APP) -> bool:
    """Run until told to quit. False if this user's tray is running already."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(running_tray.only_instance(machine.notes))
        except Refused:
            return False
        _start_log()
        if sys.platform == "darwin":
            from tray.app import macos  # noqa: PLC0415 - macOS only

            new_login = macos.run(machine, name)
        else:
            new_login = asyncio.run(_run_on_linux(machine, name))
    if new_login is not None:
        running_tray.start_again_in(new_login)
    return True


async def _run_on_linux(machine: Machine, name: str) -> Mapping[str, str] | None:
    from tray.desktop.linux.desktop import LinuxDesktop  # noqa: PLC0415 - Linux only

    app, loop = App(machine, LinuxDesktop, name), asyncio.get_running_loop()
    loop.set_exception_handler(log_failure)
    for number, command in tray.signal_commands().items():
        loop.add_signal_handler(number, app.press, command)
    await app.run()
    return app.new_login


class _PrivateFile(logging.handlers.RotatingFileHandler):
    def _open(self) -> Any:
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        return open(descriptor, "a", encoding="utf-8", errors="replace")


def _start_log() -> None:
    """Faults go to the file. What the sessions are doing is only for the terminal."""
    logging.raiseExceptions = False  # a full disk must not fill the terminal with tracebacks
    log.setLevel(logging.DEBUG)
    with contextlib.suppress(OSError):
        path = files.private_dir(paths.state_dir()) / "tray.log"
        handler = _PrivateFile(path, maxBytes=LOG_SIZE, backupCount=1)
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        handler.addFilter(lambda record: record.levelno != logging.INFO)
        handler.addFilter(EachFaultOnce())
        logging.getLogger().addHandler(handler)
