"""This module runs the tray on macOS.

AppKit must have the main thread, so the tray's event loop runs in a second thread.
"""

import asyncio
import functools
import signal
import threading
from collections.abc import Mapping

from PyObjCTools import AppHelper, MachSignals

from tray.app.tray import RunningTray, signal_commands
from tray.base.log import log_asyncio_exception
from tray.desktop.macos.desktop import MacDesktop
from tray.desktop.macos.menu_bar import MenuBar
from tray.scanning.machine import Machine


def run(machine: Machine, name: str) -> Mapping[str, str] | None:
    """Run the tray until it quits. Call this from the main thread.

    Returns the environment variables to restart the tray with, or None for a real exit. An
    exception that ends the tray's event loop is raised again here.
    """
    icon = MenuBar(name)
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(log_asyncio_exception)
    commands = signal_commands()
    tray = RunningTray(machine, functools.partial(MacDesktop, icon=icon), name)
    failures: list[Exception] = []

    def on_signal(number: int) -> None:
        """Hand the signal's command to the tray, on the event loop's thread."""
        loop.call_soon_threadsafe(tray.handle_command, commands[signal.Signals(number)])

    def run_event_loop() -> None:
        """Run the tray to its end, keep any exception in `failures`, and then stop AppKit."""
        try:
            loop.run_until_complete(tray.run())
        except Exception as error:
            failures.append(error)
        finally:
            AppHelper.callAfter(icon.stop)

    def on_appkit_started() -> None:
        """Set the signal handlers, and start the event loop's thread."""
        # The handlers cannot be set earlier: just before AppKit starts, pystray sets its own for
        # SIGINT, which exits at once. Python's handlers would not run while AppKit waits.
        for number in commands:
            MachSignals.signal(number, on_signal)
        threading.Thread(target=run_event_loop, daemon=True).start()

    # pystray's default `setup` would make the icon visible from the wrong thread.
    icon.run(setup=lambda _: AppHelper.callAfter(on_appkit_started))
    if failures:
        raise failures[0]  # launchd starts the tray again only if it ends with an error
    return tray.restart_variables
