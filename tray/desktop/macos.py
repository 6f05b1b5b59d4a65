"""The macOS desktop. Its icon may be touched only from the main thread."""

import asyncio
import contextlib
import sys
from collections.abc import Callable
from typing import Any

from desktop_notifier import DesktopNotifier

from tray.alerts.messages import Message
from tray.base import opening
from tray.base.text import plain, printable
from tray.desktop import artwork, stock
from tray.desktop.appearance import Appearance, Glance
from tray.desktop.commands import Command, Press
from tray.desktop.notifier import notification_of
from tray.model import Colour

OnMainThread = Callable[[Callable[[], None]], None]
_NOTIFY = (
    "on run argv",
    "display notification (item 2 of argv) with title (item 1 of argv)",
    "end run",
)
_TIMEOUT = 10


def menu_bar(name: str) -> tuple[Any, OnMainThread, Callable[..., Any]]:
    """The icon, a way to call on the main thread, and a way to handle a signal."""
    from PyObjCTools import AppHelper, MachSignals  # noqa: PLC0415 - macOS only

    icon = stock.Icon(name, artwork.pictures(Glance(Colour.GREY))[-1])
    # Python's own signal handlers do not run while AppKit waits.
    return icon, AppHelper.callAfter, MachSignals.signal


class MacDesktop:
    def __init__(
        self, name: str, press: Press, say: Callable[[str], None], icon: Any, on_main: OnMainThread
    ) -> None:
        self._press, self._say, self._icon, self._on_main = press, say, icon, on_main
        self._notifier = DesktopNotifier(name) if _is_an_app() else None

    def show(self, appearance: Appearance) -> None:
        self._loop = asyncio.get_running_loop()

        def draw() -> None:
            self._icon.icon = artwork.pictures(appearance.glance)[-1]
            self._icon.title = appearance.title
            self._icon.menu = stock.menu_of(appearance.menu, self._press_from_anywhere)
            self._icon.visible = True

        self._on_main(draw)

    def _press_from_anywhere(self, command: Command) -> None:
        self._loop.call_soon_threadsafe(self._press, command)

    async def run(self) -> None:
        self._say("In the menu bar.")

    async def is_between_logins(self) -> bool:
        return False  # the tray ends with the login

    async def send(self, key: str, message: Message) -> bool:
        if self._notifier:
            await self.clear(key)
            with contextlib.suppress(Exception):
                async with asyncio.timeout(_TIMEOUT):
                    notification = notification_of(key, message, self._press_from_anywhere)
                    await self._notifier.send_notification(notification)
                    return True
        return await notify_by_script(message)

    async def clear(self, key: str) -> None:
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_TIMEOUT):
                if self._notifier:
                    await self._notifier.clear(key)


async def notify_by_script(message: Message) -> bool:
    """It has no buttons, so the text points to the menu."""
    body = printable(message.text)
    if message.buttons:
        body += f"\n{message.buttons[0].label} is in the menu."
    with contextlib.suppress(OSError, TimeoutError):
        command = opening.osascript(_NOTIFY, plain(message.title), body)
        process = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.DEVNULL)
        async with asyncio.timeout(_TIMEOUT):
            return not await process.wait()
    return False


def _is_an_app() -> bool:
    """A Python that is not a signed app bundle shows nothing, and does not say so."""
    if sys.platform != "darwin":
        return False
    with contextlib.suppress(Exception):
        from desktop_notifier.backends import macos_support  # noqa: PLC0415 - macOS only

        return macos_support.is_bundle() and macos_support.is_signed_bundle()
    return False
