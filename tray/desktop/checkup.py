"""The doctor's checks of the tray host and the notification daemon."""

import asyncio
import os
import sys

from tray.alerts.messages import Message
from tray.base import paths
from tray.model import Check, Colour

_TEST = Message("claude-tray", "This is a test notification.", Colour.GREEN, lasting=False)
_IN_THE_MENU = "Every action is in the tray menu too."


def examine(*, notify: bool) -> list[Check]:
    return asyncio.run(_on_macos(notify) if sys.platform == "darwin" else _on_linux(notify))


async def _on_macos(notify: bool) -> list[Check]:
    from tray.desktop.macos import notify_by_script

    found = "buttons need a Python that is a signed app; others notify through osascript"
    checks = [
        Check("tray", "ok", "the menu bar"),
        Check("notifications", "ok", found, _IN_THE_MENU),
    ]
    return checks + ([_sent(await notify_by_script(_TEST))] if notify else [])


async def _on_linux(notify: bool) -> list[Check]:
    from dbus_fast import BusType

    from tray.desktop import bus as dbus
    from tray.desktop.linux import DAEMON
    from tray.desktop.notifications import Notifier
    from tray.desktop.statusnotifier import WATCHER

    bus, host, able, server = await dbus.connect(BusType.SESSION), None, None, None
    if bus:
        host = await dbus.call(bus, "org.freedesktop.DBus", "GetNameOwner", "s", WATCHER)
        able = await dbus.call(bus, DAEMON, "GetCapabilities")
        server = await dbus.call(bus, DAEMON, "GetServerInformation")
        dbus.close(bus)
    daemon = str(server.body[0]) if server else "the daemon"
    checks = [_tray(host is not None), _buttons(daemon, able.body[0] if able else None)]
    if notify:
        checks.append(_sent(able and await Notifier(paths.APP, lambda _: None).send(_TEST)))
    return checks


def _tray(has_host: bool) -> Check:
    from tray.desktop import xembed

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


def _sent(identifier: object) -> Check:
    if identifier:
        return Check("test notification", "ok", "sent")
    return Check("test notification", "problem", "not delivered", "Start a notification daemon.")
