"""This module is a desktop-notifier backend for the freedesktop notification daemon.

The library's own backend cannot update a notification, name claude-tray's launcher, close a
notification after a press or pass on an activation token. It also starts whichever daemon is
installed.

The tray identifies a notification by its `notification_id`. The daemon assigns it a `number`.
"""

import logging

from dbus_fast import Variant
from dbus_fast.aio import MessageBus
from desktop_notifier import Capability, Notification, Urgency
from desktop_notifier.backends.base import DesktopNotifierBackend

from tray.actions.offers import Request
from tray.alerts.messages import Message
from tray.base import paths
from tray.desktop.commands import CommandHandler, NotificationVanished, PlainCommand
from tray.desktop.desktop_notifier import build_notification
from tray.desktop.linux import bus as dbus
from tray.desktop.linux.notifications import NOTIFICATION_SERVICE, DaemonInfo

# Values from the Desktop Notifications Specification.
_BODY_CLICK_ACTION = "default"
_REASON_EXPIRED = 1
_URGENCY_NORMAL = 1
_URGENCY_CRITICAL = 2
_REPLACES_NOTHING = 0


class DaemonBackend(DesktopNotifierBackend):
    """A backend that shows notifications over one bus connection, and passes presses on."""

    def __init__(self, name: str, bus: MessageBus, handle_command: CommandHandler) -> None:
        super().__init__(name)
        # The library logs a traceback for each failure, which the tray reports in one line.
        logging.getLogger("desktop_notifier").setLevel(logging.ERROR)
        self._bus = bus
        self._handle_command = handle_command
        self._numbers_by_id: dict[str, int] = {}  # of the notifications that are on screen
        self._activation_token: str | None = None  # for the press that is about to arrive
        self._was_delivered = False  # the result of the last `_send`, which the library hides

        # These notifications must stay on screen, but were not sent as critical. If the daemon
        # lets one expire, such notifications are sent as critical from then on.
        self._ids_that_must_stay: set[str] = set()
        self._daemon_ignores_timeouts = False

    async def listen(self) -> None:
        """Subscribe to the daemon's signals about presses and closed notifications."""
        handlers = (
            ("ActivationToken", self._on_activation_token),
            ("ActionInvoked", self._on_action),
            ("NotificationClosed", self._on_closed),
        )
        for signal, handler in handlers:
            await dbus.listen(self._bus, NOTIFICATION_SERVICE, signal, handler=handler)

    async def show(self, notification_id: str, message: Message, daemon: DaemonInfo) -> bool:
        """Show or update a notification. Return True if the daemon accepted it.

        This waits for the daemon's answer without a timeout.
        """
        notification = build_notification(
            notification_id,
            message,
            self._pass_on_with_token,
            gesture=daemon.gesture,
            markup="body-markup" in daemon.capabilities,
            keeps_only_critical=daemon.keeps_only_critical or self._daemon_ignores_timeouts,
        )
        self._was_delivered = False
        self._ids_that_must_stay.discard(notification_id)
        if message.needs_highest_urgency and notification.urgency is not Urgency.Critical:
            self._ids_that_must_stay.add(notification_id)
        await self.send(notification)
        return self._was_delivered

    def forget_all(self) -> None:
        """Forget the notifications of a daemon that has gone, and report each as vanished.

        The next daemon assigns the same numbers to other notifications.
        """
        self._daemon_ignores_timeouts = False
        while self._numbers_by_id:
            notification_id, _number = self._numbers_by_id.popitem()
            self._handle_command(NotificationVanished(notification_id))

    def _on_activation_token(self, number: int, token: str) -> None:
        """Keep the token that the daemon sends just before a click on one of our notifications.

        A token for another program's notification erases the kept one.
        """
        self._activation_token = token if self._id_for_number(number) else None

    def _on_action(self, number: int, action: str) -> None:
        """Close the clicked notification, and pass the request of its body or button to the tray.

        `action` is the button's id, or "default" for the body. Another program's number is ignored.
        """
        notification_id = self._id_for_number(number)
        if not notification_id:
            return
        notification = self._clear_notification_from_cache(notification_id)
        if notification is None:
            return

        del self._numbers_by_id[notification_id]
        # mako and dunst leave a notification on screen after a press.
        dbus.call_without_waiting(
            self._bus, NOTIFICATION_SERVICE, "CloseNotification", signature="u", body=[number]
        )
        # These methods of the library call the callback that `build_notification` has bound.
        if action == _BODY_CLICK_ACTION:
            self.handle_clicked(notification_id, notification)
        else:
            self.handle_button(notification_id, action, notification)

    def _on_closed(self, number: int, reason: int) -> None:
        """Forget a closed notification, and have it sent again if it should not have expired.

        After such an expiry, this daemon gets every message that `needs_highest_urgency` as
        critical.
        """
        notification_id = self._id_for_number(number)
        if not notification_id:
            return
        del self._numbers_by_id[notification_id]
        self._clear_notification_from_cache(notification_id)

        if reason == _REASON_EXPIRED and notification_id in self._ids_that_must_stay:
            self._daemon_ignores_timeouts = True
            self._handle_command(NotificationVanished(notification_id))
            self._handle_command(
                PlainCommand.DESKTOP_CHANGED
            )  # makes the tray send it again at once

    def _pass_on_with_token(self, request: Request) -> None:
        """Pass a request on to the tray with the kept activation token, and forget that token."""
        token = self._activation_token
        self._activation_token = None
        self._handle_command(request._replace(activation_token=token))

    def _id_for_number(self, number: int) -> str | None:
        """Return the id of the notification with this number, or None if it is not the tray's."""
        for notification_id, known_number in self._numbers_by_id.items():
            if known_number == number:
                return notification_id
        return None

    # desktop-notifier requires the methods below of every backend.

    async def _send(self, notification: Notification) -> None:
        """Call the daemon's Notify, keep the number that it assigns, and set `_was_delivered`.

        There is no timeout. Raises ConnectionError if the call fails.
        """
        is_critical = notification.urgency is Urgency.Critical
        hints = {
            "urgency": Variant("y", _URGENCY_CRITICAL if is_critical else _URGENCY_NORMAL),
            "desktop-entry": Variant("s", paths.APP),
        }
        arguments = [
            self.app_name,
            self._numbers_by_id.get(notification.identifier, _REPLACES_NOTHING),
            notification.icon.as_uri() if notification.icon else "",
            notification.title,
            notification.message,
            _action_list(notification),
            hints,
            notification.timeout * 1000,  # in milliseconds
        ]
        reply = await dbus.call(
            self._bus,
            NOTIFICATION_SERVICE,
            "Notify",
            signature="susssasa{sv}i",
            body=arguments,
            # No timeout: a slow daemon still shows the notification, and a retry would double it.
            seconds=None,
        )
        if reply is None:
            raise ConnectionError("the daemon did not take it")
        self._numbers_by_id[notification.identifier] = reply.body[0]
        self._was_delivered = True

    async def _clear(self, identifier: str) -> None:
        """Ask the daemon to close a notification, if it is on screen."""
        if number := self._numbers_by_id.pop(identifier, None):
            await dbus.call(
                self._bus, NOTIFICATION_SERVICE, "CloseNotification", signature="u", body=[number]
            )

    async def _clear_all(self) -> None:
        """Ask the daemon to close each of the tray's notifications."""
        for notification_id in list(self._numbers_by_id):
            await self._clear(notification_id)

    async def _get_capabilities(self) -> frozenset[Capability]:
        """Return no capabilities, since the tray reads them from `DaemonInfo` instead."""
        return frozenset()

    async def request_authorisation(self) -> bool:
        """Return True, since notifications need no permission on Linux."""
        return True

    async def has_authorisation(self) -> bool:
        """Return True, since notifications need no permission on Linux."""
        return True


def _action_list(notification: Notification) -> list[str]:
    """Return the actions as Notify takes them: a flat list of alternating ids and labels."""
    actions = []
    if notification.on_clicked:
        actions += [_BODY_CLICK_ACTION, ""]
    for button in notification.buttons:
        actions += [button.identifier, button.title]
    return actions
