"""What should be on screen, kept there through a daemon that may be missing, slow or restarted."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from tray.alerts.messages import Message

_RETRY_SECONDS = 10
_WORTH_TELLING_SECONDS = 60


class Delivery(Enum):
    SHOWN = auto()
    UNCONFIRMED = auto()  # taken by something that cannot tell; not sent again, nor noted as told
    REFUSED = auto()


class Channel(Protocol):
    async def send(self, key: str, message: Message) -> Delivery:
        """In place of the one with that key, if any."""

    async def clear(self, key: str) -> None: ...


@dataclass
class _Wanted:
    message: Message
    at: float
    on_delivery: Callable[[], None] | None
    is_sent: bool = False


class Notifications:
    """Holds what should be on screen, and brings the screen in line with it when it can."""

    def __init__(self) -> None:
        self._wanted: dict[str, _Wanted] = {}
        self._unwanted: set[str] = set()
        self._changed = asyncio.Event()

    def show(
        self, key: str, message: Message, on_delivery: Callable[[], None] | None = None
    ) -> None:
        self._wanted[key] = _Wanted(message, time.monotonic(), on_delivery)
        self.retry()

    def withdraw(self, key: str) -> None:
        if self._wanted.pop(key, None):
            self._unwanted.add(key)
            self.retry()

    def show_again(self, key: str) -> None:
        """It went down with its daemon, and its buttons are still wanted."""
        if (wanted := self._wanted.get(key)) and wanted.message.lasting:
            wanted.is_sent = False

    def retry(self) -> None:
        self._changed.set()

    async def deliver(self, channel: Channel) -> None:
        while True:
            is_behind = not all(wanted.is_sent for wanted in self._wanted.values())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS if is_behind else None):
                    await self._changed.wait()
            self._changed.clear()
            await self._clear_unwanted(channel)
            for key, wanted in list(self._wanted.items()):
                if wanted.is_sent or self._wanted.get(key) is not wanted:
                    continue
                is_old = time.monotonic() - wanted.at > _WORTH_TELLING_SECONDS
                if is_old and not wanted.message.lasting:
                    self.withdraw(key)
                    continue
                delivery = await channel.send(key, wanted.message)
                if delivery is Delivery.REFUSED:
                    break
                wanted.is_sent = True
                if wanted.on_delivery and delivery is Delivery.SHOWN:
                    wanted.on_delivery()

    async def close(self, channel: Channel) -> None:
        """Leave no button behind that nobody would answer."""
        for key in list(self._wanted):
            self.withdraw(key)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self._clear_unwanted(channel)

    async def _clear_unwanted(self, channel: Channel) -> None:
        while self._unwanted:
            await channel.clear(self._unwanted.pop())
