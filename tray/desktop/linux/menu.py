"""A pystray menu served as com.canonical.dbusmenu.

How the menu is fitted to the panel that draws it.
"""

import asyncio
import itertools
import re
import time
from collections.abc import Callable
from enum import Enum
from typing import Annotated, Any, NamedTuple

from dbus_fast import PropertyAccess, Variant
from dbus_fast.aio import MessageBus
from dbus_fast.annotations import (
    DBusBool,
    DBusInt32,
    DBusSignature,
    DBusStr,
    DBusUInt32,
    DBusVariant,
)
from dbus_fast.service import ServiceInterface, dbus_method, dbus_property, dbus_signal

from tray.base import processes
from tray.base.text import printable
from tray.desktop import icon
from tray.desktop.commands import Entry
from tray.desktop.linux import bus as dbus
from tray.model.groups import Sign
from tray.model.wording import GLYPHS

WATCHER = "org.kde.StatusNotifierWatcher"


Ids = Annotated[list[int], DBusSignature("ai")]
Names = Annotated[list[str], DBusSignature("as")]
_SIGNATURES = {str: "s", bool: "b", int: "i", bytes: "ay"}
_DOUBLE_CLICK_SECONDS = 0.4


class Panel(Enum):
    GNOME = "org.gnome.Shell"
    PLASMA = "org.kde.plasmashell"
    WAYBAR = "waybar"
    OTHER = ""


async def panel_on(bus: MessageBus) -> Panel:
    for panel in (Panel.GNOME, Panel.PLASMA):
        if await dbus.pid_behind(bus, panel.value):
            return panel
    pid = await dbus.pid_behind(bus, WATCHER)
    return Panel.WAYBAR if pid and Panel.WAYBAR.value in processes.executable(pid) else Panel.OTHER


def shows_counts(panel: Panel) -> bool:
    """waybar takes the largest picture, and shrinks it to 16 px."""
    return panel is not Panel.WAYBAR


def arranged(menu: tuple[Entry, ...], panel: Panel) -> tuple[Entry, ...]:
    """Plasma opens a menu with its last row under the pointer, so that must be an inert one."""
    return (*menu[2:], *menu[1::-1]) if panel is Panel.PLASMA else menu


def label_of(entry: Entry, panel: Panel) -> str:
    """A single underscore would mark the next letter as a shortcut, and vanish."""
    if panel is not Panel.GNOME:
        return entry.label.replace("_", "__")
    # It takes only the first such underscore out, and draws no icon on a row with a submenu.
    sign = f"{GLYPHS[entry.sign]}  " if entry.sign else ""
    return sign + re.sub(r"_(?=[^_])", "__", entry.label, count=1)


class _Node(NamedTuple):
    properties: dict[str, Any]
    children: list[int]
    item: Any = None


class DBusMenu(ServiceInterface):
    """Ids stay with their entries and only changes are sent, so an open menu keeps its click."""

    def __init__(self, activate: Callable[[Any], None]) -> None:
        super().__init__("com.canonical.dbusmenu")
        self.panel = Panel.OTHER
        self._activate = activate
        self._nodes = {0: _Node({"children-display": "submenu"}, [])}
        self._ids: dict[str, int] = {}
        self._numbers = itertools.count(1)  # never reused: a late click must not hit another entry
        self._revision = 1
        self._menu: Any = None
        self._alone: int | None = None  # the submenu whose neighbours are hidden
        self._moved_at = float("-inf")
        self._dots = {sign: icon.dot(sign) for sign in Sign}

    def update(self, menu: Any) -> None:
        old, known, self._menu = self._nodes, self._ids, menu
        self._nodes, self._ids = {}, {}
        self._nodes[0] = _Node(old[0].properties, self._add(menu, "", known))
        changed, removed, rearranged = [], [], False
        for number in self._nodes.keys() & old.keys():
            now, before = self._nodes[number], old[number]
            rearranged |= now.children != before.children
            if new := {k: v for k, v in now.properties.items() if before.properties.get(k) != v}:
                changed.append([number, _variants(new)])
            if gone := before.properties.keys() - now.properties.keys():
                removed.append([number, sorted(gone)])
        if changed or removed:
            self.ItemsPropertiesUpdated(changed, removed)
        if rearranged:
            self._revision += 1
            self.LayoutUpdated(0)

    def _add(self, menu: Any, parent: str, known: dict[str, int]) -> list[int]:
        numbers, previous = [], ""
        for item in menu or ():
            is_rule = item is icon.Menu.SEPARATOR
            previous = path = f"{previous}/-" if is_rule else f"{parent}\0{item.entry.key}"
            number = self._ids[path] = known.get(path) or next(self._numbers)
            properties = {"type": "separator"} if is_rule else self._properties(item)
            properties |= {"visible": True} if self.panel is Panel.GNOME else {}
            self._nodes[number] = _Node(properties, self._add(item.submenu, path, known), item)
            numbers.append(number)
        for neighbour in set(numbers) - {self._alone} if self._alone in numbers else ():
            self._nodes[neighbour].properties["visible"] = False
        return numbers

    def _properties(self, item: Any) -> dict[str, Any]:
        properties = {"label": printable(label_of(item.entry, self.panel)), "enabled": item.enabled}
        if item.submenu:
            properties["children-display"] = "submenu"
        if item.checked is not None:
            properties |= {"toggle-type": "checkmark", "toggle-state": int(item.checked)}
        if item.entry.sign:
            properties["icon-data"] = self._dots[item.entry.sign]
        return properties

    def _layout(self, number: int, depth: int, names: list[str]) -> list[Any]:
        node = self._nodes.get(number, _Node({}, []))
        below = (self._layout(child, depth - 1, names) for child in node.children if depth)
        return [
            number,
            _variants(node.properties, names),
            [Variant("(ia{sv}av)", b) for b in below],
        ]

    @dbus_method()
    def GetLayout(
        self, parent: DBusInt32, depth: DBusInt32, names: Names
    ) -> Annotated[list[Any], DBusSignature("u(ia{sv}av)")]:
        if self.panel is Panel.PLASMA:
            asyncio.get_running_loop().call_soon(self._have_submenus_filled, parent)
        return [self._revision, self._layout(parent, depth, names)]

    def _have_submenus_filled(self, parent: int) -> None:
        """Plasma asks for one level at a time, and places a submenu before it has filled it."""
        for number in self._nodes[parent].children if parent in self._nodes else ():
            if self._nodes[number].children:
                self.LayoutUpdated(number)

    @dbus_method()
    def GetGroupProperties(
        self, numbers: Ids, names: Names
    ) -> Annotated[list[Any], DBusSignature("a(ia{sv})")]:
        wanted = [number for number in numbers or self._nodes if number in self._nodes]
        return [[number, _variants(self._nodes[number].properties, names)] for number in wanted]

    @dbus_method()
    def GetProperty(self, number: DBusInt32, name: DBusStr) -> DBusVariant:
        node = self._nodes.get(number, _Node({}, []))
        return _variants(node.properties).get(name, Variant("s", ""))

    @dbus_method()
    def Event(self, number: DBusInt32, kind: DBusStr, data: DBusVariant, at: DBusUInt32) -> None:
        self._handle(number, kind)

    @dbus_method()
    def EventGroup(self, events: Annotated[list[Any], DBusSignature("a(isvu)")]) -> Ids:
        for number, kind, _, _ in events:
            self._handle(number, kind)
        return [event[0] for event in events if event[0] not in self._nodes]

    def _handle(self, number: int, kind: str) -> None:
        node = self._nodes.get(number)
        if node and kind == "clicked":
            if node.item and time.monotonic() - self._moved_at > _DOUBLE_CLICK_SECONDS:
                self._activate(node.item)
        elif node and self.panel is Panel.GNOME and kind in ("opened", "closed"):
            self._make_room(number, is_open=kind == "opened")

    def _make_room(self, number: int, *, is_open: bool) -> None:
        """GNOME gives a submenu no height inside one that scrolls, so its neighbours step aside.

        That moves other rows under the pointer, which the second half of a double click must miss.
        """
        is_nested = number != 0 and number not in self._nodes[0].children
        if is_nested and not is_open and number != self._alone:
            return
        alone = number if is_nested and is_open else None
        if alone != self._alone:
            self._alone = alone
            self._moved_at = time.monotonic() if alone else float("-inf")
            self.update(self._menu)

    @dbus_method()
    def AboutToShow(self, number: DBusInt32) -> DBusBool:
        return False

    @dbus_method()
    def AboutToShowGroup(self, numbers: Ids) -> Annotated[list[Any], DBusSignature("aiai")]:
        return [[], []]

    @dbus_signal()
    def LayoutUpdated(self, parent: int) -> Annotated[list[int], DBusSignature("ui")]:
        return [self._revision, parent]

    @dbus_signal()
    def ItemsPropertiesUpdated(
        self, changed: list[Any], removed: list[Any]
    ) -> Annotated[list[Any], DBusSignature("a(ia{sv})a(ias)")]:
        return [changed, removed]

    @dbus_property(PropertyAccess.READ)
    def Version(self) -> DBusUInt32:
        return 3

    @dbus_property(PropertyAccess.READ)
    def Status(self) -> DBusStr:
        return "normal"

    @dbus_property(PropertyAccess.READ)
    def TextDirection(self) -> DBusStr:
        return "ltr"

    @dbus_property(PropertyAccess.READ)
    def IconThemePath(self) -> Names:
        return []


def _variants(properties: dict[str, Any], names: list[str] | None = None) -> dict[str, Variant]:
    return {
        name: Variant(_SIGNATURES[type(value)], value)
        for name, value in properties.items()
        if not names or name in names
    }
