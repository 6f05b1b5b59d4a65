"""A desktop-notifier backend for the freedesktop notification daemon.

The library's own cannot amend a notification, name our launcher, close one after a press or pass on
an activation token, and it starts whichever daemon is installed.
"""

import logging

from dbus_fast import Variant
from dbus_fast.aio import MessageBus
from desktop_notifier import Capability, Notification, Urgency
from desktop_notifier.backends.base import DesktopNotifierBackend

from tray.actions.offers import Request
from tray.alerts.messages import Message
from tray.base import paths
from tray.desktop.commands import PlainCommand, Press, Vanished
from tray.desktop.desktop_notifier import notification_of
from tray.desktop.linux import bus as dbus
from tray.desktop.linux.notifications import DAEMON, DaemonInfo

_BODY = "default"
_EXPIRED = 1


class Backend(DesktopNotifierBackend):
    """Whichever daemon has the name on this connection. Notifications go by our keys."""

    def __init__(self, name: str, bus: MessageBus, press: Press) -> None:
        super().__init__(name)
        # It logs a traceback for each failure, and the app has its own line for those.
        logging.getLogger("desktop_notifier").setLevel(logging.ERROR)
        self._bus, self._press = bus, press
        self._numbers: dict[str, int] = {}
        self._token: str | None = None
        self._was_delivered = False
        self._may_expire: set[str] = set()  # the keys of those that must stay, and are not critical
        self._has_let_one_expire = False

    async def listen(self) -> None:
        await dbus.listen(self._bus, DAEMON, "ActivationToken", self._on_token)
        await dbus.listen(self._bus, DAEMON, "ActionInvoked", self._on_action)
        await dbus.listen(self._bus, DAEMON, "NotificationClosed", self._on_closed)

    async def show(self, key: str, message: Message, server: DaemonInfo) -> bool:
        notification = notification_of(
            key,
            message,
            self._pressed,
            gesture=server.gesture,
            markup="body-markup" in server.capabilities,
            keeps_only_critical=server.keeps_only_critical or self._has_let_one_expire,
        )
        self._was_delivered = False
        self._may_expire.discard(key)
        if message.must_stay and notification.urgency is not Urgency.Critical:
            self._may_expire.add(key)
        await self.send(notification)
        return self._was_delivered

    def forget_all(self) -> None:
        """Another daemon hands out the same numbers for other notifications."""
        self._has_let_one_expire = False
        while self._numbers:
            self._press(Vanished(self._numbers.popitem()[0]))

    async def _send(self, notification: Notification) -> None:
        key, icon = notification.identifier, notification.icon
        actions = [_BODY, ""] if notification.on_clicked else []
        actions += [word for one in notification.buttons for word in (one.identifier, one.title)]
        urgency = 2 if notification.urgency is Urgency.Critical else 1
        hints = {"urgency": Variant("y", urgency), "desktop-entry": Variant("s", paths.APP)}
        texts = icon.as_uri() if icon else "", notification.title, notification.message
        body = (
            self.app_name,
            self._numbers.get(key, 0),
            *texts,
            actions,
            hints,
            notification.timeout * 1000,
        )
        # A slow daemon shows it in the end, so giving up and sending again would show it twice.
        reply = await dbus.call(self._bus, DAEMON, "Notify", "susssasa{sv}i", *body, seconds=None)
        if reply is None:
            raise ConnectionError("the daemon did not take it")
        self._numbers[key], self._was_delivered = reply.body[0], True

    async def _clear(self, identifier: str) -> None:
        if number := self._numbers.pop(identifier, None):
            await dbus.call(self._bus, DAEMON, "CloseNotification", "u", number)

    async def _clear_all(self) -> None:
        for key in list(self._numbers):
            await self._clear(key)

    def _key_of(self, number: int) -> str | None:
        return next((key for key, known in self._numbers.items() if known == number), None)

    def _on_token(self, number: int, token: str) -> None:
        self._token = token if self._key_of(number) else None

    def _on_action(self, number: int, action: str) -> None:
        key = self._key_of(number)
        notification = self._clear_notification_from_cache(key) if key else None
        if key is None or notification is None:
            return
        del self._numbers[key]
        dbus.tell(self._bus, DAEMON, "CloseNotification", "u", number)  # mako and dunst keep it
        if action == _BODY:
            self.handle_clicked(key, notification)
        else:
            self.handle_button(key, action, notification)

    def _pressed(self, request: Request) -> None:
        token, self._token = self._token, None
        self._press(request._replace(activation_token=token))

    def _on_closed(self, number: int, reason: int) -> None:
        if key := self._key_of(number):
            del self._numbers[key]
            self._clear_notification_from_cache(key)
            if reason == _EXPIRED and key in self._may_expire:
                self._has_let_one_expire = True
                self._press(Vanished(key))
                self._press(PlainCommand.DESKTOP_CHANGED)  # which has it sent again

    async def _get_capabilities(self) -> frozenset[Capability]:
        return frozenset()

    async def request_authorisation(self) -> bool:
        return True

    async def has_authorisation(self) -> bool:
        return True
