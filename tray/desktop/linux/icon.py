"""A pystray backend that speaks StatusNotifierItem, and so has a menu without GTK."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any

from dbus_fast import PropertyAccess
from dbus_fast.aio import MessageBus
from dbus_fast.annotations import DBusBool, DBusInt32, DBusObjectPath, DBusSignature, DBusStr
from dbus_fast.service import ServiceInterface, dbus_method, dbus_property, dbus_signal
from PIL import Image

from tray.desktop import icon
from tray.desktop.linux import bus as dbus
from tray.desktop.linux.menu import WATCHER, DBusMenu

_ITEM_PATH, _MENU_PATH = "/StatusNotifierItem", "/MenuBar"
_REMINDERS = (1, 3, 10, 30)  # seconds after registering
Pixmaps = Annotated[list[Any], DBusSignature("a(iiay)")]


class StatusNotifierIcon(icon.Icon):  # type: ignore[misc]
    """Lives on the caller's event loop. Further sizes of the picture go in `sizes`."""

    def __init__(self, name: str, on_middle_click: Callable[[], None]) -> None:
        super().__init__(name)
        self.sizes: tuple[Image.Image, ...] = ()
        self._item = _Item(name, on_middle_click)
        self.dbusmenu = DBusMenu(lambda item: item(self))

    def take_token(self) -> str | None:
        """The activation token of the click that is being handled, if the panel gave one."""
        token, self._item.token = self._item.token, None
        return token

    def export(self, bus: MessageBus) -> None:
        bus.export(_ITEM_PATH, self._item)
        bus.export(_MENU_PATH, self.dbusmenu)

    def unexport(self, bus: MessageBus) -> None:
        bus.unexport(_ITEM_PATH)
        bus.unexport(_MENU_PATH)

    async def register(self, bus: MessageBus) -> bool:
        """Ask the panel to show the icon. False if no panel answers."""
        member, path = "RegisterStatusNotifierItem", "/StatusNotifierWatcher"
        if await dbus.call(bus, WATCHER, member, "s", bus.unique_name, path=path) is None:
            return False
        for seconds in _REMINDERS:  # GNOME misses a change while it is still setting the icon up
            asyncio.get_running_loop().call_later(seconds, self._item.NewIcon)
        return True

    def _show(self) -> None:
        self._update_title()

    def _hide(self) -> None:
        """The panel drops the icon when the connection closes."""

    def _update_icon(self) -> None:
        self._item.pixmaps = [_pixmap(picture) for picture in self.sizes or [self.icon]]
        self._icon_valid = True
        self._item.NewIcon()

    def _update_title(self) -> None:
        # Some panels read a tooltip as markup, and others do not.
        self._item.tip = self.title.replace("&", "+").replace("<", "‹")
        self._item.NewToolTip()

    def _update_menu(self) -> None:
        self.dbusmenu.update(self.menu)


def _pixmap(picture: Image.Image) -> list[Any]:
    red, green, blue, alpha = picture.split()
    return [*picture.size, Image.merge("RGBA", (alpha, red, green, blue)).tobytes()]


class _Item(ServiceInterface):
    def __init__(self, name: str, on_middle_click: Callable[[], None]) -> None:
        super().__init__("org.kde.StatusNotifierItem")
        self.app, self.tip = name, ""
        self.pixmaps: list[Any] = []
        self._on_middle_click = on_middle_click
        self.token: str | None = None

    @dbus_property(PropertyAccess.READ)
    def Category(self) -> DBusStr:
        return "ApplicationStatus"

    @dbus_property(PropertyAccess.READ)
    def Id(self) -> DBusStr:
        return self.app

    @dbus_property(PropertyAccess.READ)
    def Title(self) -> DBusStr:
        return self.app

    @dbus_property(PropertyAccess.READ)
    def Status(self) -> DBusStr:
        return "Active"

    @dbus_property(PropertyAccess.READ)
    def IconName(self) -> DBusStr:
        return ""

    @dbus_property(PropertyAccess.READ)
    def IconPixmap(self) -> Pixmaps:
        return self.pixmaps

    @dbus_property(PropertyAccess.READ)
    def ToolTip(self) -> Annotated[list[Any], DBusSignature("(sa(iiay)ss)")]:
        return ["", [], self.app, self.tip]

    @dbus_property(PropertyAccess.READ)
    def ItemIsMenu(self) -> DBusBool:
        return True

    @dbus_property(PropertyAccess.READ)
    def Menu(self) -> DBusObjectPath:
        return _MENU_PATH

    @dbus_method()
    def ProvideXdgActivationToken(self, token: DBusStr) -> None:
        """Ahead of a click, on the icon or in its menu."""
        self.token = token

    @dbus_method()
    def SecondaryActivate(self, x: DBusInt32, y: DBusInt32) -> None:
        self._on_middle_click()

    @dbus_method()
    def Scroll(self, delta: DBusInt32, orientation: DBusStr) -> None:
        """Panels call this, and log an error where it is missing."""

    @dbus_signal()
    def NewIcon(self) -> None: ...

    @dbus_signal()
    def NewToolTip(self) -> None: ...
