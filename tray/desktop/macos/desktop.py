"""This module connects the tray's event loop to the macOS desktop.

AppKit owns the main thread, and the event loop runs in another. `AppHelper.callAfter` hands work to
AppKit, and `call_soon_threadsafe` hands it back.
"""

import asyncio
from collections.abc import Callable

from PyObjCTools import AppHelper

from tray.alerts.messages import Message
from tray.desktop.commands import Appearance, Command, CommandHandler, PlainCommand
from tray.desktop.macos.menu_bar import MenuBar, on_logout, on_wake
from tray.desktop.macos.notifications import MacNotifier
from tray.desktop.notifications import Delivery

_LOGOUT_SECONDS = 120  # a logout that has not ended the tray after this long was cancelled


class MacDesktop:
    """The tray's icon, menu and notifications on macOS.

    Call `show` before any other method, because it finds the event loop.
    """

    def __init__(
        self, name: str, handle_command: CommandHandler, say: Callable[[str], None], icon: MenuBar
    ) -> None:
        self._handle_command = handle_command
        self._say = say
        self._icon = icon
        self._notifier = MacNotifier(name, self._handle_command_from_any_thread)
        self._logout_timer: asyncio.TimerHandle | None = None  # set while a logout is under way

    def show(self, appearance: Appearance) -> None:
        """Have the main thread update the icon, its tooltip and the menu. This does not wait.

        Call this on the event loop, which it keeps as the one that gets the commands.
        """
        self._loop = asyncio.get_running_loop()
        AppHelper.callAfter(self._icon.show, appearance, self._handle_command_from_any_thread)

    async def run(self) -> None:
        """Subscribe to wake and logout events, say that the tray is in the menu bar, and return."""
        AppHelper.callAfter(
            on_wake, lambda: self._handle_command_from_any_thread(PlainCommand.CHECK_NOW)
        )
        AppHelper.callAfter(on_logout, lambda: self._call_on_loop(self._on_logout_begun))
        self._say("claude-tray is running. Its icon is in the menu bar.")

    async def is_between_logins(self) -> bool:
        """Return True if a logout, a restart or a shutdown began in the last `_LOGOUT_SECONDS`."""
        return self._logout_timer is not None

    async def send(self, notification_id: str, message: Message) -> Delivery:
        """Show the message, replacing any with the same id that osascript did not show."""
        return await self._notifier.send(notification_id, message)

    async def clear(self, notification_id: str) -> None:
        """Take a notification off the screen, unless osascript showed it."""
        await self._notifier.clear(notification_id)

    def _handle_command_from_any_thread(self, command: Command) -> None:
        """Have the event loop pass any command to the tray, from a click or from the system."""
        self._call_on_loop(lambda: self._handle_command(command))

    def _call_on_loop(self, work: Callable[[], None]) -> None:
        """Have the event loop call `work` soon. This is safe in any thread, and does not wait."""
        self._loop.call_soon_threadsafe(work)

    def _on_logout_begun(self) -> None:
        """Send the tray SHUTDOWN_BEGINS, and start a timer of `_LOGOUT_SECONDS`.

        When the timer ends, the logout counts as cancelled, since macOS sends no event for that.
        """
        if self._logout_timer:
            self._logout_timer.cancel()
        self._logout_timer = self._loop.call_later(_LOGOUT_SECONDS, self._on_logout_cancelled)
        self._handle_command(PlainCommand.SHUTDOWN_BEGINS)

    def _on_logout_cancelled(self) -> None:
        """Send the tray SHUTDOWN_CANCELLED, because it has outlived the logout's timer."""
        self._logout_timer = None
        self._handle_command(PlainCommand.SHUTDOWN_CANCELLED)
