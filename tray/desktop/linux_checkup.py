"""The doctor's checks of a Linux desktop."""

import os

from dbus_fast import BusType

from tray.alerts.messages import Message
from tray.base import paths
from tray.desktop import bus as dbus
from tray.desktop import xembed
from tray.desktop.linux import DAEMON
from tray.desktop.notifications import Notifier
from tray.desktop.statusnotifier import WATCHER
from tray.model import Check

_IN_THE_MENU = "Every action is in the tray menu too."


async def examine(test: Message | None) -> tuple[list[Check], bool]:
    """The checks, and whether the test notification was delivered."""
    bus, host, able, server = await dbus.connect(BusType.SESSION), None, None, None
    if bus:
        host = await dbus.call(bus, "org.freedesktop.DBus", "GetNameOwner", "s", WATCHER)
        able = await dbus.call(bus, DAEMON, "GetCapabilities")
        server = await dbus.call(bus, DAEMON, "GetServerInformation")
        dbus.close(bus)
    daemon = str(server.body[0]) if server else "the daemon"
    checks = [_tray(host is not None), _buttons(daemon, able.body[0] if able else None)]
    return checks, bool(test and able and await Notifier(paths.APP, lambda _: None).send(test))


def _tray(has_host: bool) -> Check:
    if has_host:
        return Check("tray", "ok", "a StatusNotifier host is running")
    if "gnome" in os.environ.get("XDG_CURRENT_DESKTOP", "").lower():
        fix = "Install and enable the extension AppIndicator and KStatusNotifierItem Support."
        return Check("tray", "problem", "GNOME shows no tray icons by itself", fix)
    if xembed.tray_exists():
        fix = "Use a panel with StatusNotifier support, or click the icon for a summary."
        return Check("tray", "warning", "only an XEmbed tray, which draws no menu", fix)
    fix = "Add a tray to your panel (in waybar, the `tray` module). A server needs none."
    return Check("tray", "warning", "no system tray", fix)


def _buttons(daemon: str, capabilities: list[str] | None) -> Check:
    name = "notifications"
    if capabilities is None:
        fix = "Start a notification daemon, or set `on_alert` on a server."
        return Check(name, "warning", "no notification daemon", fix)
    if "actions" not in capabilities:
        return Check(name, "warning", f"{daemon} has no buttons", _IN_THE_MENU)
    if daemon in ("dunst", "mako"):
        how = "dunstctl context" if daemon == "dunst" else "makoctl menu"
        return Check(name, "ok", f"{daemon} keeps the buttons behind `{how}`", _IN_THE_MENU)
    return Check(name, "ok", f"{daemon}, with buttons")
