"""This module is a pystray backend for the StatusNotifierItem protocol, with a menu but no GTK.

`StatusNotifierIcon` is the pystray side, and `_StatusNotifierItem` is the D-Bus object that the
panel reads. The names and annotations of its capitalised members are part of the protocol.
"""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any

from dbus_fast import PropertyAccess
from dbus_fast.aio import MessageBus
from dbus_fast.annotations import DBusBool, DBusInt32, DBusObjectPath, DBusSignature, DBusStr
from dbus_fast.service import ServiceInterface, dbus_method, dbus_property, dbus_signal
from PIL import Image

from tray.desktop import icon
from tray.desktop.commands import CommandHandler
from tray.desktop.linux import bus as dbus
from tray.desktop.linux.menu import WATCHER_SERVICE, DBusMenu

_ITEM_PATH = "/StatusNotifierItem"
_MENU_PATH = "/MenuBar"
_REMINDER_SECONDS = (1, 3, 10, 30)  # when to announce the icon again after registering

Pixmaps = Annotated[list[Any], DBusSignature("a(iiay)")]


class StatusNotifierIcon(icon.Icon):  # type: ignore[misc]
    """A pystray icon that is served over D-Bus, on the caller's event loop.

    pystray knows only one picture. To offer several sizes, set `pictures` before setting `icon`.
    The menu is given to `dbusmenu`, since a pystray menu has to be built anew for every change.
    """

    def __init__(
        self, name: str, *, on_menu_click: CommandHandler, on_middle_click: Callable[[], None]
    ) -> None:
        super().__init__(name)
        self.pictures: tuple[Image.Image, ...] = ()
        self._item = _StatusNotifierItem(name, on_middle_click)
        self.dbusmenu = DBusMenu(on_menu_click)

    def take_activation_token(self) -> str | None:
        """Return and forget the last activation token from the panel, or None if there is none.

        The token comes with a click, and is Wayland's permission to raise a window.
        """
        token = self._item.activation_token
        self._item.activation_token = None
        return token

    def export(self, bus: MessageBus) -> None:
        """Publish the icon and its menu on the bus."""
        bus.export(_ITEM_PATH, self._item)
        bus.export(_MENU_PATH, self.dbusmenu)

    def unexport(self, bus: MessageBus) -> None:
        """Remove the icon and its menu from the bus."""
        bus.unexport(_ITEM_PATH)
        bus.unexport(_MENU_PATH)

    async def register(self, bus: MessageBus) -> bool:
        """Ask the panel to show the icon. Return False if no panel accepts it in time.

        After a success, the panel is told to read the icon again at each of `_REMINDER_SECONDS`.
        """
        reply = await dbus.call(
            bus,
            WATCHER_SERVICE,
            "RegisterStatusNotifierItem",
            signature="s",
            body=[bus.unique_name],
            path="/StatusNotifierWatcher",
        )
        if reply is None:
            return False
        # GNOME misses a new picture that is announced while it is still setting the icon up.
        for seconds in _REMINDER_SECONDS:
            asyncio.get_running_loop().call_later(seconds, self._item.NewIcon)
        return True

    # pystray calls the methods below when `visible`, `icon`, `title` or `menu` is set.

    def _show(self) -> None:
        """Publish the tooltip, which pystray does not update while the icon is hidden."""
        self._update_title()

    def _hide(self) -> None:
        """Do nothing. The panel drops the icon when the connection closes."""

    def _update_icon(self) -> None:
        """Publish `pictures`, or `icon` if there are none, and tell the panel to read them."""
        pictures = self.pictures or (self.icon,)
        self._item.pixmaps = [_to_pixmap(picture) for picture in pictures]
        self._icon_valid = True  # tells pystray that the picture is up to date
        self._item.NewIcon()

    def _update_title(self) -> None:
        """Publish the title as the tooltip, with "&" and "<" replaced, and tell the panel."""
        # Some panels read a tooltip as markup and others do not, so escaping would not work.
        self._item.tooltip = self.title.replace("&", "+").replace("<", "‹")
        self._item.NewToolTip()

    def _update_menu(self) -> None:
        """Do nothing, since pystray's menu is not used."""


def _to_pixmap(picture: Image.Image) -> list[Any]:
    """Return an RGBA picture as the protocol wants it: the width, the height and ARGB bytes."""
    red, green, blue, alpha = picture.split()
    argb = Image.merge("RGBA", (alpha, red, green, blue))
    return [picture.width, picture.height, argb.tobytes()]


class _StatusNotifierItem(ServiceInterface):
    """The D-Bus object from which the panel reads the icon, and to which it reports clicks."""

    def __init__(self, name: str, on_middle_click: Callable[[], None]) -> None:
        super().__init__("org.kde.StatusNotifierItem")
        self._app_name = name
        self._on_middle_click = on_middle_click
        self.tooltip = ""
        self.pixmaps: list[Any] = []
        self.activation_token: str | None = None

    @dbus_property(PropertyAccess.READ)
    def Category(self) -> DBusStr:
        return "ApplicationStatus"

    @dbus_property(PropertyAccess.READ)
    def Id(self) -> DBusStr:
        return self._app_name

    @dbus_property(PropertyAccess.READ)
    def Title(self) -> DBusStr:
        return self._app_name

    @dbus_property(PropertyAccess.READ)
    def Status(self) -> DBusStr:
        """Return "Active" in every state, since a panel may hide a "Passive" icon."""
        return "Active"

    @dbus_property(PropertyAccess.READ)
    def IconName(self) -> DBusStr:
        """Return no name, so that the panel draws `IconPixmap` instead of a theme's icon."""
        return ""

    @dbus_property(PropertyAccess.READ)
    def IconPixmap(self) -> Pixmaps:
        return self.pixmaps

    @dbus_property(PropertyAccess.READ)
    def ToolTip(self) -> Annotated[list[Any], DBusSignature("(sa(iiay)ss)")]:
        """Return the tooltip's icon name, pixmaps, title and text."""
        return ["", [], self._app_name, self.tooltip]

    @dbus_property(PropertyAccess.READ)
    def ItemIsMenu(self) -> DBusBool:
        """Return True, so that a left click opens the menu."""
        return True

    @dbus_property(PropertyAccess.READ)
    def Menu(self) -> DBusObjectPath:
        return _MENU_PATH

    @dbus_method()
    def ProvideXdgActivationToken(self, token: DBusStr) -> None:
        """Keep the token that the panel sends just before a click on the icon or in its menu."""
        self.activation_token = token

    @dbus_method()
    def SecondaryActivate(self, x: DBusInt32, y: DBusInt32) -> None:
        """Call `on_middle_click`. The panel calls this method at a middle click on the icon."""
        self._on_middle_click()

    @dbus_method()
    def Scroll(self, delta: DBusInt32, orientation: DBusStr) -> None:
        """Do nothing. Panels call this method, and log an error if it is missing."""

    @dbus_signal()
    def NewIcon(self) -> None:
        """Tell the panel to read the icon again."""

    @dbus_signal()
    def NewToolTip(self) -> None:
        """Tell the panel to read the tooltip again."""
