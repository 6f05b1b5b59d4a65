"""Notification Centre itself, which serves only a Python that is a signed app."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Iterator
from logging.handlers import BufferingHandler

from desktop_notifier import DesktopNotifier, Notification
from desktop_notifier.backends import macos_support

from tray.alerts.messages import Message
from tray.desktop.commands import Press
from tray.desktop.notifications import Delivery
from tray.desktop.notifier import notification_of

ANSWER_SECONDS = 5


class Centre:
    def __init__(self, name: str, press: Press) -> None:
        self._press = press
        self._notifier = DesktopNotifier(name, None) if macos_support.is_signed_bundle() else None
        self._asking: asyncio.Task[bool] | None = None
        # desktop-notifier learns a notification's callbacks only after macOS has confirmed it,
        # and the user can press it before that. Such a press goes to these two handlers.
        self._sent: dict[str, Notification] = {}
        if self._notifier:
            self._notifier.on_clicked = self._on_early_click
            self._notifier.on_button_pressed = self._on_early_button

    @property
    def is_within_reach(self) -> bool:
        return self._notifier is not None

    async def is_allowed(self) -> bool:
        """Asked each time, as the user may change it. At first, macOS puts it to the user."""
        if self._notifier is None:
            return False
        if self._asking and not self._asking.done():
            return False
        self._asking = asyncio.create_task(self._notifier.request_authorisation())
        answered, _ = await asyncio.wait([self._asking], timeout=ANSWER_SECONDS)
        return bool(answered) and self._asking.result()

    async def send(self, key: str, message: Message) -> Delivery:
        if self._notifier is None or not await self.is_allowed():
            return Delivery.REFUSED
        notification = notification_of(key, message, self._press)
        self._sent[key] = notification
        with _complaints() as complaints, contextlib.suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                await self._notifier.send_notification(notification)
            return Delivery.REFUSED if complaints else Delivery.SHOWN
        return Delivery.REFUSED

    async def clear(self, key: str) -> None:
        self._sent.pop(key, None)
        if self._notifier:
            await self._notifier.clear(key)

    def _on_early_click(self, key: str) -> None:
        notification = self._sent.get(key)
        if notification and notification.on_clicked:
            notification.on_clicked()

    def _on_early_button(self, key: str, button_id: str) -> None:
        notification = self._sent.get(key)
        if notification is None:
            return
        for button in notification.buttons:
            if button.identifier == button_id and button.on_pressed:
                button.on_pressed()


@contextlib.contextmanager
def _complaints() -> Iterator[list[logging.LogRecord]]:
    """desktop-notifier calls a refused notification dispatched, and tells only its log."""
    library, handler = logging.getLogger("desktop_notifier"), BufferingHandler(sys.maxsize)
    handler.setLevel(logging.WARNING)
    library.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        library.removeHandler(handler)
