"""Running on macOS. AppKit owns the main thread, so the app runs in another."""

import asyncio
import functools
import signal
import threading
from collections.abc import Mapping

from PyObjCTools import AppHelper, MachSignals

from tray.app import tray
from tray.app.tray import App
from tray.base.log import log_failure
from tray.desktop.macos.desktop import MacDesktop
from tray.desktop.macos.menu_bar import MenuBar
from tray.scanning.machine import Machine


def run(machine: Machine, name: str) -> Mapping[str, str] | None:
    icon, loop, commands = MenuBar(name), asyncio.new_event_loop(), tray.signal_commands()
    loop.set_exception_handler(log_failure)
    app = App(machine, functools.partial(MacDesktop, icon=icon), name)
    failures: list[Exception] = []

    def on_signal(number: int) -> None:
        loop.call_soon_threadsafe(app.press, commands[signal.Signals(number)])

    def work() -> None:
        try:
            loop.run_until_complete(app.run())
        except Exception as error:
            failures.append(error)
        finally:
            AppHelper.callAfter(icon.stop)

    def begin() -> None:
        """Once AppKit runs: just before that, pystray takes SIGINT for an exit on the spot."""
        for number in commands:
            MachSignals.signal(number, on_signal)  # Python's own do not run while AppKit waits
        threading.Thread(target=work, daemon=True).start()

    # pystray's own `setup` would make the icon visible from the wrong thread.
    icon.run(setup=lambda _: AppHelper.callAfter(begin))
    if failures:
        raise failures[0]  # launchd starts it again only if it ends with an error
    return app.new_login
