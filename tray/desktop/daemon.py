"""The notification daemon on one bus connection, which may come late, go or be replaced."""

import time
from typing import TYPE_CHECKING

from dbus_fast.aio import MessageBus

from tray.alerts.messages import Message
from tray.desktop import bus as dbus
from tray.desktop.commands import Press
from tray.desktop.notifications import Delivery
from tray.desktop.servers import DAEMON, server_on

if TYPE_CHECKING:
    from tray.desktop.backend import Backend

PATIENCE_SECONDS = 60  # that a desktop gets to start its own


class Daemon:
    def __init__(self, name: str, bus: MessageBus, press: Press) -> None:
        self._name, self._bus, self._press = name, bus, press
        self._backend: Backend | None = None
        self._awaited_since = time.monotonic()

    def await_anew(self) -> None:
        """A desktop is coming up."""
        self._awaited_since = time.monotonic()

    async def start_if_overdue(self) -> None:
        """Some desktops start theirs only on demand."""
        if time.monotonic() - self._awaited_since > PATIENCE_SECONDS:
            await dbus.start_service(self._bus, DAEMON)

    async def show(self, key: str, message: Message) -> Delivery:
        server = await server_on(self._bus)
        if server and self._backend is None:
            from tray.desktop.backend import Backend  # noqa: PLC0415 - spares an idle tray its memory

            self._backend = Backend(self._name, self._bus, self._press)
            await self._backend.listen()
        is_shown = server and self._backend and await self._backend.show(key, message, server)
        return Delivery.SHOWN if is_shown else Delivery.REFUSED

    async def clear(self, key: str) -> None:
        if self._backend:
            await self._backend.clear(key)

    def has_gone(self) -> None:
        if self._backend:
            self._backend.forget_all()
