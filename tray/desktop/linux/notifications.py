"""The notification daemon on one bus connection, which may come late, go or be replaced.

What the running notification daemon says of itself.
"""

import time
from typing import TYPE_CHECKING, NamedTuple

from dbus_fast.aio import MessageBus

from tray.alerts.messages import Message
from tray.desktop.commands import Press
from tray.desktop.linux import bus as dbus
from tray.desktop.notifications import Delivery

DAEMON = "org.freedesktop.Notifications"
# dunst closes at a left click, and Xfce's daemon takes no click on the body.
_GESTURES = {"dunst": "Click with the middle button", "Xfce Notify Daemon": None}
# These put every notification but a critical one away after some seconds, whatever it asks for.
_KEEP_ONLY_CRITICAL = ("quickshell", "omarchy", "notify-osd")


if TYPE_CHECKING:
    from tray.desktop.linux.notifier_backend import Backend

PATIENCE_SECONDS = 60  # that a desktop gets to start its own


class DaemonInfo(NamedTuple):
    name: str
    capabilities: list[str]

    @property
    def keeps_only_critical(self) -> bool:
        return any(name in self.name.lower() for name in _KEEP_ONLY_CRITICAL)

    @property
    def gesture(self) -> str | None:
        """What clicks a notification's body."""
        return _GESTURES.get(self.name, "Click") if "actions" in self.capabilities else None


async def daemon_info(bus: MessageBus) -> DaemonInfo | None:
    able = await dbus.call(bus, DAEMON, "GetCapabilities")
    about = able and await dbus.call(bus, DAEMON, "GetServerInformation")
    return DaemonInfo(about.body[0], able.body[0]) if able and about else None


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
        server = await daemon_info(self._bus)
        if server and self._backend is None:
            from tray.desktop.linux.notifier_backend import Backend  # noqa: PLC0415 - spares an idle tray its memory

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
