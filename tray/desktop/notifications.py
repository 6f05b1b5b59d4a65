"""Showing and withdrawing notifications through a daemon that may be missing, slow or restarted."""

import asyncio
import contextlib
import html
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from desktop_notifier import Button, DesktopNotifier, Icon

from tray.alerts.messages import Message
from tray.base.text import plain, printable
from tray.desktop import artwork
from tray.desktop.commands import Press, Vanished
from tray.model import Colour

_TIMEOUT = 5
_RETRY_SECONDS = 10
_PASSING_SECONDS = 8
_WORTH_TELLING_SECONDS = 60


class Channel(Protocol):
    async def send(self, message: Message) -> str | None:
        """An identifier once the message is on screen; None if it could not be delivered."""

    async def clear(self, identifier: str) -> None: ...


@dataclass
class _Wanted:
    message: Message
    at: float
    on_delivery: Callable[[], None] | None
    identifier: str | None = None


class Notifications:
    """Holds what should be on screen, and brings the screen in line with it when it can."""

    def __init__(self) -> None:
        self._wanted: dict[str, _Wanted] = {}
        self._unwanted: list[_Wanted] = []
        self._changed = asyncio.Event()

    def show(
        self, key: str, message: Message, on_delivery: Callable[[], None] | None = None
    ) -> None:
        self.withdraw(key)
        self._wanted[key] = _Wanted(message, time.monotonic(), on_delivery)
        self.retry()

    def withdraw(self, key: str) -> None:
        if key in self._wanted:
            self._unwanted.append(self._wanted.pop(key))
            self.retry()

    def show_again(self, identifier: str) -> None:
        """It went down with its daemon, and its buttons are still wanted."""
        for wanted in self._wanted.values():
            if wanted.identifier == identifier and wanted.message.lasting:
                wanted.identifier = None

    def retry(self) -> None:
        self._changed.set()

    async def deliver(self, channel: Channel) -> None:
        while True:
            is_behind = any(wanted.identifier is None for wanted in self._wanted.values())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS if is_behind else None):
                    await self._changed.wait()
            self._changed.clear()
            await self._clear_unwanted(channel)
            for key, wanted in list(self._wanted.items()):
                if wanted.identifier is not None or self._wanted.get(key) is not wanted:
                    continue
                is_old = time.monotonic() - wanted.at > _WORTH_TELLING_SECONDS
                if is_old and not wanted.message.lasting:
                    del self._wanted[key]
                    continue
                wanted.identifier = await channel.send(wanted.message)
                if wanted.identifier is None:
                    break
                if wanted.on_delivery:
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
            if identifier := self._unwanted.pop().identifier:
                await channel.clear(identifier)


class Notifier:
    """desktop-notifier, made to say whether a message arrived."""

    def __init__(self, name: str, press: Press) -> None:
        # It logs a traceback for each failure, and the app has its own line for those.
        logging.getLogger("desktop_notifier").setLevel(logging.ERROR)
        self._name, self._press = name, press
        self._notifier: DesktopNotifier | None = None
        self._unanswered: dict[Message, str] = {}

    async def send(self, message: Message, *, markup: bool = False) -> str | None:
        if self._notifier is None:
            self._notifier = DesktopNotifier(self._name, Icon(artwork.file_for(Colour.GREEN)))
        body, delivered = printable(message.body), asyncio.Event()
        sending = self._notifier.send(
            plain(message.title),
            html.escape(body, quote=False) if markup else body,
            icon=Icon(artwork.file_for(message.colour)),
            buttons=[self._button(message, index) for index in range(len(message.buttons))],
            on_dispatched=delivered.set,
            on_dismissed=lambda: self._unanswered.pop(message, None),
            # The buttons of a notification that has expired do nothing.
            timeout=0 if message.lasting else _PASSING_SECONDS,
        )
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_TIMEOUT):
                identifier = await sending
            if delivered.is_set():
                self._unanswered[message] = identifier
                return identifier
        return None

    def _button(self, message: Message, index: int) -> Button:
        request = message.buttons[index]

        def pressed() -> None:
            self._unanswered.pop(message, None)
            self._press(request)

        return Button(request.label, pressed, request.action.label.lower())

    async def clear(self, identifier: str) -> None:
        self._unanswered = {m: i for m, i in self._unanswered.items() if i != identifier}
        if self._notifier and identifier in await self._notifier.get_current_notifications():
            with contextlib.suppress(Exception):
                async with asyncio.timeout(_TIMEOUT):
                    await self._notifier.clear(identifier)

    def reset(self) -> None:
        """Start afresh: another daemon hands out the same ids for other notifications."""
        # The library has no way to close the connection that it opened.
        connection = getattr(getattr(self._notifier, "_backend", None), "bus", None)
        with contextlib.suppress(Exception):
            if connection:
                connection.disconnect()
        self._notifier = None
        while self._unanswered:
            self._press(Vanished(self._unanswered.popitem()[1]))
