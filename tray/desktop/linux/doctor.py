"""This module checks the tray and the notification daemon of a Linux desktop, for `doctor`."""

import asyncio
import os

from dbus_fast import BusType

from tray.alerts.messages import NO_TRAY_ON_GNOME, Message
from tray.base import paths
from tray.desktop.checks import DesktopChecks, check_delivery
from tray.desktop.linux import bus as dbus
from tray.desktop.linux import xembed
from tray.desktop.linux.menu import WATCHER_SERVICE
from tray.desktop.linux.notifications import NOTIFICATION_SERVICE, DaemonClient, DaemonInfo
from tray.desktop.notifications import Delivery
from tray.model import Check

# These notification daemons draw no buttons. Each has a command that lists the actions instead.
_COMMANDS_THAT_LIST_ACTIONS = {
    "dunst": "dunstctl context",
    # sway's own menu needs no option. A newer makoctl would take one for its own, unless it follows
    # a `--`, which an older makoctl does not know.
    "mako": "makoctl menu wmenu",
}


async def check_desktop(test_message: Message | None) -> DesktopChecks:
    """Check the tray and the notification daemon, and send the test message if there is one.

    For a test message, the bus is first asked to start the daemon.
    """
    bus = await dbus.connect(BusType.SESSION)
    if bus is None:
        return DesktopChecks(
            tray=await _check_tray(has_status_notifier=False),
            notifications=_check_daemon(None, can_be_started=False),
            test_notification=check_delivery(Delivery.REFUSED) if test_message else None,
        )

    try:
        if test_message:
            await dbus.start_service(bus, NOTIFICATION_SERVICE)
        has_status_notifier = await dbus.service_pid(bus, WATCHER_SERVICE) is not None
        daemon = DaemonClient(paths.APP, bus, handle_command=lambda _command: None)
        info = await daemon.info()
        can_be_started = await dbus.can_start(bus, NOTIFICATION_SERVICE)

        test_notification = None
        if test_message:
            test_notification = check_delivery(await daemon.show("test", test_message))
        return DesktopChecks(
            tray=await _check_tray(has_status_notifier=has_status_notifier),
            notifications=_check_daemon(info, can_be_started=can_be_started),
            test_notification=test_notification,
        )
    finally:
        dbus.close(bus)


async def _check_tray(*, has_status_notifier: bool) -> Check:
    """Return the check for the desktop's tray, asking the X server for an XEmbed one if need be.

    Without a StatusNotifier tray, GNOME gets a problem, and any other desktop a warning.
    """
    if has_status_notifier:
        return Check("tray", "ok", "your panel can show the icon and its menu")
    if "gnome" in os.environ.get("XDG_CURRENT_DESKTOP", "").lower():
        return Check("tray", "problem", NO_TRAY_ON_GNOME.title, fix=NO_TRAY_ON_GNOME.body)
    if await asyncio.to_thread(xembed.tray_exists):
        fix = "Use a panel with StatusNotifier support, or click the icon for a summary."
        return Check(
            "tray",
            "warning",
            "your panel has only an XEmbed tray, which cannot show the menu",
            fix=fix,
        )
    fix = "Add a system tray to your panel. In waybar, that is the `tray` module."
    return Check("tray", "warning", "your desktop has no system tray, so there is no icon", fix=fix)


def _check_daemon(info: DaemonInfo | None, *, can_be_started: bool) -> Check:
    """Return the check that says whether a notification daemon runs, and has buttons.

    `info` is None if no daemon answers. `can_be_started` is True if the bus can start one.
    """
    name = "notifications"
    if info is None and can_be_started:
        fix = "Start it with your desktop. Otherwise you get no notifications in the first minute."
        return Check(
            name, "warning", "a notification daemon is installed, but is not running", fix=fix
        )
    if info is None:
        fix = "Install and start one, such as dunst or mako."
        return Check(name, "warning", "no notification daemon is running", fix=fix)
    if "actions" not in info.capabilities:
        fix = "Every action is in the tray menu too."
        return Check(name, "warning", f"{info.name} has no buttons", fix=fix)
    if command := _COMMANDS_THAT_LIST_ACTIONS.get(info.name):
        fix = (
            f"{info.gesture} for the main action. For the others, run `{command}` or use the menu."
        )
        return Check(name, "ok", f"{info.name}, which draws no buttons", fix=fix)
    return Check(name, "ok", f"{info.name}, with buttons")
