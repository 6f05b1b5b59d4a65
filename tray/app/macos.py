"""Running on macOS. AppKit owns the main thread, so the app runs in another."""

import asyncio
import signal
import threading
from collections.abc import Callable, Mapping
from typing import Any

from tray.app.running import App
from tray.desktop.commands import Simple
from tray.desktop.macos import MacDesktop, OnMainThread, menu_bar
from tray.scanning.machine import Machine
from tray.setup.instance import POKE


def run(machine: Machine, name: str) -> Mapping[str, str] | None:
    return run_with(machine, name, *menu_bar(name))


def run_with(
    machine: Machine, name: str, icon: Any, on_main: OnMainThread, on_signal: Callable[..., Any]
) -> Mapping[str, str] | None:
    loop = asyncio.new_event_loop()
    app = App(machine, lambda name, press, say: MacDesktop(name, press, say, icon, on_main), name)
    commands = {signal.SIGINT: Simple.QUIT, signal.SIGTERM: Simple.TERMINATE, POKE: Simple.POKED}
    for number, command in commands.items():
        on_signal(number, lambda *_, c=command: loop.call_soon_threadsafe(app.press, c))

    def work() -> None:
        try:
            loop.run_until_complete(app.run())
        finally:
            on_main(icon.stop)

    # Our own `setup`: pystray's would make the icon visible from the wrong thread.
    icon.run(setup=lambda _: threading.Thread(target=work, daemon=True).start())
    return app.new_login
