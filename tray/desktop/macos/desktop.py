"""The macOS desktop, as the app's own thread sees it."""

import asyncio
from collections.abc import Callable

from PyObjCTools import AppHelper

from tray.alerts.messages import Message
from tray.desktop.commands import Appearance, Command, PlainCommand, Press
from tray.desktop.macos.menu_bar import MenuBar, on_logout, on_wake
from tray.desktop.macos.notifications import MacNotifier
from tray.desktop.notifications import Delivery

LOGOUT_SECONDS = 120  # a logout that has not ended the tray by then was called off


class MacDesktop:
    def __init__(self, name: str, press: Press, say: Callable[[str], None], icon: MenuBar) -> None:
        self._press, self._say, self._icon = press, say, icon
        self._ways = MacNotifier(name, self._press_from_anywhere)
        self._logout: asyncio.TimerHandle | None = None

    def show(self, appearance: Appearance) -> None:
        self._loop = asyncio.get_running_loop()
        AppHelper.callAfter(self._icon.show, appearance, self._press_from_anywhere)

    async def run(self) -> None:
        AppHelper.callAfter(on_wake, lambda: self._press_from_anywhere(PlainCommand.CHECK_NOW))
        AppHelper.callAfter(on_logout, lambda: self._on_the_loop(self._logout_begins))
        self._say("In the menu bar.")

    async def is_between_logins(self) -> bool:
        return self._logout is not None

    async def send(self, key: str, message: Message) -> Delivery:
        return await self._ways.send(key, message)

    async def clear(self, key: str) -> None:
        await self._ways.clear(key)

    def _press_from_anywhere(self, command: Command) -> None:
        self._on_the_loop(lambda: self._press(command))

    def _on_the_loop(self, work: Callable[[], None]) -> None:
        self._loop.call_soon_threadsafe(work)

    def _logout_begins(self) -> None:
        if self._logout:
            self._logout.cancel()
        self._logout = self._loop.call_later(LOGOUT_SECONDS, self._logout_was_called_off)
        self._press(PlainCommand.SHUTDOWN_BEGINS)

    def _logout_was_called_off(self) -> None:
        self._logout = None
        self._press(PlainCommand.SHUTDOWN_CANCELLED)
