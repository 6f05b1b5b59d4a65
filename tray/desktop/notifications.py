"""This module keeps notifications on screen, though their daemon may be missing, slow or restarted.

`Notifications` remembers what should be shown, and sends it through the platform's `Channel` until
that accepts it.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from tray.alerts.messages import Message

_RETRY_SECONDS = 10
_GIVE_UP_SECONDS = 60  # a message that is not persistent is dropped if still unsent after this long
_CLOSE_SECONDS = 1


class Delivery(Enum):
    """The result of sending a notification."""

    SHOWN = auto()
    # Accepted by a program that cannot say whether it appeared. The notification is not sent
    # again, but does not count as shown either.
    UNCONFIRMED = auto()
    REFUSED = auto()


class Channel(Protocol):
    """A platform's way to put notifications on screen and take them down."""

    async def send(self, notification_id: str, message: Message) -> Delivery:
        """Show the message, replacing any notification that has the same id."""

    async def clear(self, notification_id: str) -> None:
        """Take the notification off the screen, if it is there."""


@dataclass
class _WantedNotification:
    """A notification that should be on screen."""

    message: Message
    requested_at: float  # on the monotonic clock
    on_delivery: Callable[[], None] | None
    is_sent: bool = False


class Notifications:
    """The notifications that should be on screen. `deliver` updates the screen to match."""

    def __init__(self) -> None:
        self._wanted: dict[str, _WantedNotification] = {}  # by notification id
        self._ids_to_clear: set[str] = set()
        self._changed = asyncio.Event()

    def show(
        self, notification_id: str, message: Message, on_delivery: Callable[[], None] | None = None
    ) -> None:
        """Queue a notification for `deliver`, in place of any that has the same id.

        `on_delivery` is called each time the channel reports it as SHOWN, but not for UNCONFIRMED.
        """
        self._wanted[notification_id] = _WantedNotification(message, time.monotonic(), on_delivery)
        self.retry()

    def withdraw(self, notification_id: str) -> None:
        """Drop a notification from the queue, and have `deliver` take it off the screen."""
        if self._wanted.pop(notification_id, None):
            self._ids_to_clear.add(notification_id)
            self.retry()

    def show_again(self, notification_id: str) -> None:
        """Mark a vanished notification as unsent if it is persistent, since its buttons are needed.

        This does not wake `deliver`. Call `retry` for that.
        """
        wanted = self._wanted.get(notification_id)
        if wanted and wanted.message.is_persistent:
            wanted.is_sent = False

    def retry(self) -> None:
        """Wake `deliver`, so that it sends the queued notifications at once."""
        self._changed.set()

    async def deliver(self, channel: Channel) -> None:
        """Send and clear notifications through the channel, until cancelled."""
        while True:
            await self._wait_for_work()
            await self._clear_withdrawn(channel)
            await self._send_queued(channel)

    async def close(self, channel: Channel) -> None:
        """Take every notification down, because its buttons do nothing once the tray has quit.

        Gives up silently after `_CLOSE_SECONDS`.
        """
        for notification_id in list(self._wanted):
            self.withdraw(notification_id)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._clear_withdrawn(channel)

    async def _wait_for_work(self) -> None:
        """Wait for a call of `retry`, but at most `_RETRY_SECONDS` if a notification is unsent."""
        is_all_sent = all(wanted.is_sent for wanted in self._wanted.values())
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(None if is_all_sent else _RETRY_SECONDS):
                await self._changed.wait()
        self._changed.clear()

    async def _clear_withdrawn(self, channel: Channel) -> None:
        """Take the withdrawn notifications off the screen, and forget them."""
        while self._ids_to_clear:
            await channel.clear(self._ids_to_clear.pop())

    async def _send_queued(self, channel: Channel) -> None:
        """Send the unsent notifications in order, and stop at the first that is refused.

        A message that is not persistent is withdrawn instead if it has waited for more than
        `_GIVE_UP_SECONDS`. Each notification that is shown has its `on_delivery` called.
        """
        for notification_id, wanted in list(self._wanted.items()):
            # This notification may have been withdrawn or replaced while another was being sent.
            is_current = self._wanted.get(notification_id) is wanted
            if wanted.is_sent or not is_current:
                continue

            is_old = time.monotonic() - wanted.requested_at > _GIVE_UP_SECONDS
            if is_old and not wanted.message.is_persistent:
                self.withdraw(notification_id)
                continue

            delivery = await channel.send(notification_id, wanted.message)
            if delivery is Delivery.REFUSED:
                return
            wanted.is_sent = True
            if wanted.on_delivery and delivery is Delivery.SHOWN:
                wanted.on_delivery()
