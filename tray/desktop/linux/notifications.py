"""This module talks to the notification daemon, which may start late, end or be replaced."""

import asyncio
import time
from typing import TYPE_CHECKING, NamedTuple

from dbus_fast.aio import MessageBus

from tray.alerts.messages import Message
from tray.desktop.commands import CommandHandler
from tray.desktop.linux import bus as dbus
from tray.desktop.notifications import Delivery

if TYPE_CHECKING:
    from tray.desktop.linux.notifier_backend import DaemonBackend

NOTIFICATION_SERVICE = "org.freedesktop.Notifications"
DAEMON_START_WAIT_SECONDS = 60  # how long a desktop gets to start its notification daemon by itself

# dunst closes a notification at a left click, and Xfce's daemon ignores a click on the body.
_UNUSUAL_GESTURES = {"dunst": "Click with the middle button", "Xfce Notify Daemon": None}
_DAEMONS_THAT_KEEP_ONLY_CRITICAL = ("quickshell", "omarchy", "notify-osd")


class DaemonInfo(NamedTuple):
    """The name and the capabilities that a notification daemon reports."""

    name: str
    capabilities: list[str]

    @property
    def keeps_only_critical(self) -> bool:
        """Return True if the daemon is one of those known to ignore a notification's timeout.

        These hide every notification that is not critical after a few seconds.
        """
        return any(name in self.name.lower() for name in _DAEMONS_THAT_KEEP_ONLY_CRITICAL)

    @property
    def gesture(self) -> str | None:
        """Return how to click a notification's body, such as "Click", or None if nothing works."""
        if "actions" not in self.capabilities:
            return None
        return _UNUSUAL_GESTURES.get(self.name, "Click")


async def read_daemon_info(bus: MessageBus) -> DaemonInfo | None:
    """Ask the notification daemon for its name and capabilities. Return None if none answers."""
    capabilities_reply = await dbus.call(bus, NOTIFICATION_SERVICE, "GetCapabilities")
    if not capabilities_reply:
        return None
    name_reply = await dbus.call(bus, NOTIFICATION_SERVICE, "GetServerInformation")
    if not name_reply:
        return None
    return DaemonInfo(name=name_reply.body[0], capabilities=capabilities_reply.body[0])


class DaemonClient:
    """A client of whichever notification daemon is running on one bus connection.

    The caller must call `reset` whenever a daemon starts, ends or is replaced.
    """

    def __init__(self, name: str, bus: MessageBus, handle_command: CommandHandler) -> None:
        self._name = name
        self._bus = bus
        self._handle_command = handle_command
        self._backend: DaemonBackend | None = None  # created for the first notification
        self._waiting_since = time.monotonic()

        self._info: DaemonInfo | None = None
        self._info_lock = asyncio.Lock()  # so that concurrent callers share one answer
        self._info_generation = 0  # goes up whenever `_info` is forgotten

    async def info(self) -> DaemonInfo | None:
        """Ask the daemon for its name and capabilities. Return None if no daemon answers.

        An answer is kept, and is returned without asking until `forget_info` or `reset` is called.
        """
        async with self._info_lock:
            if self._info:
                return self._info
            generation = self._info_generation
            info = await read_daemon_info(self._bus)
            # If `forget_info` was called meanwhile, the answer may be the previous daemon's.
            if generation == self._info_generation:
                self._info = info
            return info

    def forget_info(self) -> None:
        """Make the next call of `info` ask the daemon again."""
        self._info = None
        self._info_generation += 1

    def reset(self) -> None:
        """Forget the previous daemon, and report its notifications to the tray as vanished."""
        self.forget_info()
        if self._backend:
            self._backend.forget_all()

    async def start_if_overdue(self) -> None:
        """Ask the bus to start a daemon if none runs, but only after `DAEMON_START_WAIT_SECONDS`.

        That time counts from this client's creation or the last `postpone_start`. Until then this
        does nothing, so that the desktop can start its own daemon. Some start one only on demand.
        """
        if time.monotonic() - self._waiting_since > DAEMON_START_WAIT_SECONDS:
            await dbus.start_service(self._bus, NOTIFICATION_SERVICE)

    def postpone_start(self) -> None:
        """Restart the wait of `start_if_overdue`, because a new desktop may be starting."""
        self._waiting_since = time.monotonic()

    async def show(self, notification_id: str, message: Message) -> Delivery:
        """Show the message, replacing any notification that has the same id.

        Returns SHOWN if a daemon accepted it, and otherwise REFUSED. Once a daemon has said what it
        can do, the wait for it to accept the message has no timeout.
        """
        info = await self.info()
        if info is None:
            return Delivery.REFUSED

        if self._backend is None:
            from tray.desktop.linux.notifier_backend import DaemonBackend  # noqa: PLC0415 - saves memory until the first notification

            self._backend = DaemonBackend(self._name, self._bus, self._handle_command)
            await self._backend.listen()

        is_shown = await self._backend.show(notification_id, message, info)
        return Delivery.SHOWN if is_shown else Delivery.REFUSED

    async def clear(self, notification_id: str) -> None:
        """Take a notification off the screen."""
        if self._backend:
            await self._backend.clear(notification_id)
