"""The doctor's checks of a Linux desktop."""

import os

from dbus_fast import BusType

from tray.alerts.messages import NO_TRAY_ON_GNOME, Message
from tray.base import paths
from tray.desktop.linux import bus as dbus
from tray.desktop.linux import xembed
from tray.desktop.linux.menu import WATCHER
from tray.desktop.linux.notifications import DAEMON, Daemon, DaemonInfo, daemon_info
from tray.desktop.notifications import Delivery
from tray.model import Check

_IN_THE_MENU = "Every action is in the tray menu too."
_BUTTONS = {"dunst": "dunstctl context", "mako": "makoctl menu wofi --dmenu"}


async def run_checks(test: Message | None) -> tuple[list[Check], Delivery | None]:
    """The checks, and what came of the test notification."""
    bus = await dbus.connect(BusType.SESSION)
    if bus is None:
        return [_tray(False), _notifications(None, False)], Delivery.REFUSED if test else None
    try:
        if test:
            await dbus.start_service(bus, DAEMON)
        has_host = await dbus.pid_behind(bus, WATCHER) is not None
        daemon = _notifications(await daemon_info(bus), await dbus.can_start(bus, DAEMON))
        delivery = await Daemon(paths.APP, bus, lambda _: None).show("test", test) if test else None
        return [_tray(has_host), daemon], delivery
    finally:
        dbus.close(bus)


def _tray(has_host: bool) -> Check:
    if has_host:
        return Check("tray", "ok", "the panel has a StatusNotifier tray")
    if "gnome" in os.environ.get("XDG_CURRENT_DESKTOP", "").lower():
        return Check("tray", "problem", NO_TRAY_ON_GNOME.title, NO_TRAY_ON_GNOME.body)
    if xembed.tray_exists():
        fix = "Use a panel with StatusNotifier support, or click the icon for a summary."
        return Check("tray", "warning", "only an XEmbed tray, which draws no menu", fix)
    fix = "Add a tray to your panel (in waybar, the `tray` module). A server needs none."
    return Check("tray", "warning", "no system tray", fix)


def _notifications(server: DaemonInfo | None, can_be_started: bool) -> Check:
    name = "notifications"
    if server is None and can_be_started:
        fix = "Start it with your desktop, or the first minute after a login is silent."
        return Check(name, "warning", "the daemon is installed, but not running", fix)
    if server is None:
        fix = "Start a notification daemon, or set `on_alert` on a server."
        return Check(name, "warning", "no notification daemon", fix)
    if "actions" not in server.capabilities:
        return Check(name, "warning", f"{server.name} has no buttons", _IN_THE_MENU)
    if how := _BUTTONS.get(server.name):
        fix = f"{server.gesture} for the main action. The others: `{how}`, or the tray menu."
        return Check(name, "ok", f"{server.name}, which draws no buttons", fix)
    return Check(name, "ok", f"{server.name}, with buttons")
