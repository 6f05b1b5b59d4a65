"""This module serves a pystray menu over D-Bus as com.canonical.dbusmenu.

The first part detects which panel draws the menu, and adapts the rows to that panel's quirks.
`DBusMenu` is the D-Bus object. The names and annotations of its capitalised members are part of
the protocol. A row's `number` is what the protocol calls its id.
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

WATCHER_SERVICE = "org.kde.StatusNotifierWatcher"  # the service with which tray icons register

Ids = Annotated[list[int], DBusSignature("ai")]
Names = Annotated[list[str], DBusSignature("as")]

_SIGNATURES = {str: "s", bool: "b", int: "i", bytes: "ay"}
_ROOT = 0  # the number of the invisible row whose submenu is the top level
_DOUBLE_CLICK_SECONDS = 0.4
_NEVER = float("-inf")


class Panel(Enum):
    """The kind of panel that draws the menu. The value is its D-Bus name or its program's name."""

    GNOME = "org.gnome.Shell"
    PLASMA = "org.kde.plasmashell"
    WAYBAR = "waybar"
    OTHER = ""


async def detect_panel(bus: MessageBus) -> Panel:
    """Return the kind of panel that is running, or OTHER if it is unknown or there is none."""
    for panel in (Panel.GNOME, Panel.PLASMA):
        if await dbus.service_pid(bus, panel.value):
            return panel
    watcher_pid = await dbus.service_pid(bus, WATCHER_SERVICE)
    if watcher_pid and Panel.WAYBAR.value in processes.executable(watcher_pid):
        return Panel.WAYBAR
    return Panel.OTHER


def shows_counts(panel: Panel) -> bool:
    """Return True if this panel draws the icon large enough for a count. Only waybar does not."""
    # waybar takes the largest picture, and shrinks it to 16 px.
    return panel is not Panel.WAYBAR


def arrange_for_panel(menu: tuple[Entry, ...], panel: Panel) -> tuple[Entry, ...]:
    """Return the menu with its summary moved to the bottom on Plasma, and unchanged elsewhere.

    Plasma opens a menu with its last row under the pointer, so a click there must do nothing.
    """
    if panel is not Panel.PLASMA:
        return menu
    summary_and_separator = menu[:2]
    other_rows = menu[2:]
    return (*other_rows, *reversed(summary_and_separator))


def label_for_panel(entry: Entry, panel: Panel) -> str:
    """Return the label to send to this panel, with its underscores escaped.

    A single underscore would mark the next letter as a shortcut, and would not be drawn. On GNOME,
    the entry's sign also goes before the label, as a character.
    """
    if panel is not Panel.GNOME:
        return entry.label.replace("_", "__")
    # GNOME removes only the first such underscore.
    label = re.sub(r"_(?=[^_])", "__", entry.label, count=1)
    # GNOME draws no icon on a row with a submenu, so the sign goes into the text.
    return f"{GLYPHS[entry.sign]}  {label}" if entry.sign else label


class _Row(NamedTuple):
    """A row of the menu, as the panel sees it."""

    properties: dict[str, Any]  # by their dbusmenu names
    children: list[int]  # the numbers of the rows in the submenu
    item: Any = None  # the pystray menu item; None for the root


class DBusMenu(ServiceInterface):
    """The D-Bus object from which the panel reads the menu, and to which it reports clicks.

    A row keeps its number across updates and only changes are sent, so an update does not disturb
    an open menu. `activate` is called with the pystray item of a clicked row.
    """

    def __init__(self, activate: Callable[[Any], None]) -> None:
        super().__init__("com.canonical.dbusmenu")
        self.panel = Panel.OTHER
        self._activate = activate
        self._sign_pngs = {sign: icon.sign_png(sign) for sign in Sign}

        self._menu: Any = None  # the pystray menu
        self._revision = 1
        self._rows = {_ROOT: _Row({"children-display": "submenu"}, [])}  # by number
        # A row's path is made of its key and the keys of the rows that it is nested in.
        self._numbers_by_path: dict[str, int] = {}
        # Numbers are never reused, because a late click must not hit another row.
        self._unused_numbers = itertools.count(1)

        self._isolated_row: int | None = None  # on GNOME, the open row whose siblings are hidden
        self._siblings_hidden_at = _NEVER

    def update(self, menu: Any) -> None:
        """Replace the menu with this pystray menu, and tell the panel what has changed."""
        old_rows = self._rows
        old_numbers = self._numbers_by_path
        self._menu = menu
        self._rows = {}
        self._numbers_by_path = {}

        top_level = self._add_rows(menu, parent_path="", old_numbers=old_numbers)
        self._rows[_ROOT] = _Row(old_rows[_ROOT].properties, top_level)
        self._signal_changes(old_rows)

    def _add_rows(self, menu: Any, parent_path: str, old_numbers: dict[str, int]) -> list[int]:
        """Add a pystray menu's rows and their submenus to `_rows`. Return this level's numbers.

        A row whose path is in `old_numbers` keeps its number, and the siblings of the isolated row
        are hidden. `menu` is None for no submenu, and `parent_path` is "" for the top level.
        """
        numbers = []
        path = ""
        for item in menu or ():
            if item is icon.Menu.SEPARATOR:
                path += "/-"  # a separator has no key, so it is named after the row above it
                properties: dict[str, Any] = {"type": "separator"}
            else:
                entry: Entry = item.entry
                path = f"{parent_path}\0{entry.key}"
                properties = self._properties_of(item)
            if self.panel is Panel.GNOME:
                properties["visible"] = True

            number = old_numbers.get(path) or next(self._unused_numbers)
            self._numbers_by_path[path] = number
            children = self._add_rows(item.submenu, path, old_numbers)
            self._rows[number] = _Row(properties, children, item)
            numbers.append(number)

        if self._isolated_row in numbers:
            for number in numbers:
                if number != self._isolated_row:
                    self._rows[number].properties["visible"] = False
        return numbers

    def _properties_of(self, item: Any) -> dict[str, Any]:
        """Return the dbusmenu properties of a pystray item that is not a separator."""
        entry: Entry = item.entry
        properties = {
            "label": printable(label_for_panel(entry, self.panel)),
            "enabled": item.enabled,
        }
        if item.submenu:
            properties["children-display"] = "submenu"
        if item.checked is not None:
            properties["toggle-type"] = "checkmark"
            properties["toggle-state"] = int(item.checked)
        if entry.sign:
            properties["icon-data"] = self._sign_pngs[entry.sign]
        return properties

    def _signal_changes(self, old_rows: dict[int, _Row]) -> None:
        """Tell the panel how the current rows differ from the old rows."""
        changed = []
        removed = []
        has_layout_changed = False
        for number in self._rows.keys() & old_rows.keys():
            row = self._rows[number]
            old_row = old_rows[number]
            if row.children != old_row.children:
                has_layout_changed = True

            new_values = {
                name: value
                for name, value in row.properties.items()
                if old_row.properties.get(name) != value
            }
            if new_values:
                changed.append([number, _to_variants(new_values)])
            if removed_names := old_row.properties.keys() - row.properties.keys():
                removed.append([number, sorted(removed_names)])

        if changed or removed:
            self.ItemsPropertiesUpdated(changed, removed)
        if has_layout_changed:
            self._revision += 1
            self.LayoutUpdated(_ROOT)

    def _row_or_empty(self, number: int) -> _Row:
        """Return the row with this number, or an empty row if it has been removed."""
        return self._rows.get(number, _Row({}, []))

    @dbus_method()
    def GetLayout(
        self, parent: DBusInt32, depth: DBusInt32, names: Names
    ) -> Annotated[list[Any], DBusSignature("u(ia{sv}av)")]:
        """Return the menu's revision, and the tree of rows that starts at `parent`.

        `_layout` explains `depth` and `names`. Plasma is then also told to fetch the submenus.
        """
        if self.panel is Panel.PLASMA:
            asyncio.get_running_loop().call_soon(self._announce_submenus, parent)
        return [self._revision, self._layout(parent, depth, names)]

    def _layout(self, number: int, depth: int, names: list[str]) -> list[Any]:
        """Return a row's number, its named properties, and `depth` levels of rows below it.

        A depth of -1 means all levels, and an empty list of names means all properties.
        """
        row = self._row_or_empty(number)
        children = []
        if depth != 0:
            for child in row.children:
                children.append(Variant("(ia{sv}av)", self._layout(child, depth - 1, names)))
        return [number, _to_variants(row.properties, names), children]

    def _announce_submenus(self, parent: int) -> None:
        """Make Plasma fetch the submenus of the rows under `parent` before the user opens them.

        Plasma asks for one level at a time, and positions a submenu before it has filled it.
        """
        for number in self._row_or_empty(parent).children:
            if self._rows[number].children:
                self.LayoutUpdated(number)

    @dbus_method()
    def GetGroupProperties(
        self, numbers: Ids, names: Names
    ) -> Annotated[list[Any], DBusSignature("a(ia{sv})")]:
        """Return the number and the named properties of each of these rows that exists.

        Empty `numbers` means all rows, and empty `names` means all properties.
        """
        existing = [number for number in numbers or self._rows if number in self._rows]
        return [[number, _to_variants(self._rows[number].properties, names)] for number in existing]

    @dbus_method()
    def GetProperty(self, number: DBusInt32, name: DBusStr) -> DBusVariant:
        """Return one property of a row, or an empty string if there is no such property."""
        properties = _to_variants(self._row_or_empty(number).properties)
        return properties.get(name, Variant("s", ""))

    @dbus_method()
    def Event(self, number: DBusInt32, kind: DBusStr, data: DBusVariant, at: DBusUInt32) -> None:
        """Pass a row's event, such as "clicked", to `_handle_event`. `data` and `at` are unused."""
        self._handle_event(number, kind)

    @dbus_method()
    def EventGroup(self, events: Annotated[list[Any], DBusSignature("a(isvu)")]) -> Ids:
        """Handle several events, and return the numbers of the rows that do not exist."""
        numbers = []
        for number, kind, _data, _timestamp in events:
            self._handle_event(number, kind)
            numbers.append(number)
        return [number for number in numbers if number not in self._rows]

    def _handle_event(self, number: int, kind: str) -> None:
        """Activate a clicked row or, on GNOME, hide or show siblings as a submenu opens or closes.

        An event on a removed row is ignored, and so is a click just after siblings were hidden.
        """
        row = self._rows.get(number)
        if row is None:
            return
        if kind == "clicked":
            # Hiding rows moves others under the pointer. Ignore the second half of a double click.
            if row.item and time.monotonic() - self._siblings_hidden_at > _DOUBLE_CLICK_SECONDS:
                self._activate(row.item)
        elif self.panel is Panel.GNOME and kind in ("opened", "closed"):
            self._update_isolated_row(number, is_open=kind == "opened")

    def _update_isolated_row(self, number: int, *, is_open: bool) -> None:
        """Hide a nested row's siblings when its submenu opens, and show them when it closes.

        GNOME unfolds submenus in place, and gives one no height if the submenu around it is long
        enough to scroll. Opening or closing anything at the top level also shows the siblings
        again.
        """
        is_nested = number != _ROOT and number not in self._rows[_ROOT].children
        if is_nested and not is_open and number != self._isolated_row:
            return
        isolated_row = number if is_nested and is_open else None
        if isolated_row != self._isolated_row:
            self._isolated_row = isolated_row
            self._siblings_hidden_at = time.monotonic() if isolated_row else _NEVER
            self.update(self._menu)

    @dbus_method()
    def AboutToShow(self, number: DBusInt32) -> DBusBool:
        """Return False, which means that the submenu needs no update before it is shown."""
        return False

    @dbus_method()
    def AboutToShowGroup(self, numbers: Ids) -> Annotated[list[Any], DBusSignature("aiai")]:
        """Return two empty lists, which mean that no submenu needs an update or is unknown."""
        return [[], []]

    @dbus_signal()
    def LayoutUpdated(self, parent: int) -> Annotated[list[int], DBusSignature("ui")]:
        """Tell the panel to fetch the rows under `parent` again."""
        return [self._revision, parent]

    @dbus_signal()
    def ItemsPropertiesUpdated(
        self, changed: list[Any], removed: list[Any]
    ) -> Annotated[list[Any], DBusSignature("a(ia{sv})a(ias)")]:
        """Tell the panel which properties of which rows were changed or removed."""
        return [changed, removed]

    @dbus_property(PropertyAccess.READ)
    def Version(self) -> DBusUInt32:
        """Return the version of the dbusmenu protocol."""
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


def _to_variants(properties: dict[str, Any], names: list[str] | None = None) -> dict[str, Variant]:
    """Return the named properties as D-Bus variants, or all of them if no names are given."""
    return {
        name: Variant(_SIGNATURES[type(value)], value)
        for name, value in properties.items()
        if not names or name in names
    }
