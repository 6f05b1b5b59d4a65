"""Notification Centre itself, which serves only a Python that is a signed app."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Iterator
from logging.handlers import BufferingHandler

from desktop_notifier import DesktopNotifier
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
        with _complaints() as complaints, contextlib.suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                await self._notifier.send_notification(notification_of(key, message, self._press))
            return Delivery.REFUSED if complaints else Delivery.SHOWN
        return Delivery.REFUSED

    async def clear(self, key: str) -> None:
        if self._notifier:
            await self._notifier.clear(key)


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
