"""This module serves the menu over D-Bus as com.canonical.dbusmenu.

The first part detects which panel draws the menu, and adapts the rows to that panel's quirks.
`DBusMenu` is the D-Bus object. The names and annotations of its capitalised members are part of
the protocol. A row's `number` is what the protocol calls its id.
"""

import asyncio
import itertools
import re
import time
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, Any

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
from tray.desktop.commands import CommandHandler, Entry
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


@dataclass
class _Row:
    """A row of the menu, as the panel sees it."""

    parent: int  # the number of the row in whose submenu it is
    entry: Entry
    # By their dbusmenu names, and ready to send, since most panels fetch them all again and again.
    properties: dict[str, Variant] = field(default_factory=dict)
    children: dict[str, int] = field(default_factory=dict)  # the submenu's numbers, by entry key
    # The row's last `_layout`, with the depth and the names that it was for. None after a change.
    layout: tuple[object, Variant] | None = None


@dataclass
class _Changes:
    """What the panel has to be told after an update."""

    new_values: list[Any] = field(default_factory=list)  # row numbers, with changed properties
    removed_names: list[Any] = field(default_factory=list)  # row numbers, with lost properties
    has_new_layout: bool = False


class DBusMenu(ServiceInterface):
    """The D-Bus object from which the panel reads the menu, and to which it reports clicks.

    A row keeps its number across updates and only changes are sent, so an update does not disturb
    an open menu. `on_click` is called with the command of a clicked row.
    """

    def __init__(self, on_click: CommandHandler) -> None:
        super().__init__("com.canonical.dbusmenu")
        self.panel = Panel.OTHER
        self._on_click = on_click
        self._sign_pngs = {sign: icon.sign_png(sign) for sign in Sign}

        self._revision = 1
        root = _Row(_ROOT, Entry(""), properties=_to_variants({"children-display": "submenu"}))
        self._rows = {_ROOT: root}  # by number
        # Numbers are never reused, because a late click must not hit another row.
        self._unused_numbers = itertools.count(1)

        self._isolated_row: int | None = None  # on GNOME, the open row whose siblings are hidden
        self._siblings_hidden_at = _NEVER

    def update(self, entries: tuple[Entry, ...]) -> None:
        """Replace the menu with these entries, and tell the panel what has changed.

        An entry that is the same object as in the last update is skipped, with its whole submenu.
        """
        changes = _Changes()
        self._update_submenu(_ROOT, entries, changes)
        if self._isolated_row is not None and self._isolated_row not in self._rows:
            self._isolated_row = None
            self._refresh_properties(changes)
        self._signal(changes)

    def set_panel(self, panel: Panel) -> None:
        """Adapt the properties of every row to this kind of panel, and tell the panel."""
        self.panel = panel
        changes = _Changes()
        self._refresh_properties(changes)
        self._signal(changes)

    def _update_submenu(self, parent: int, entries: tuple[Entry, ...], changes: _Changes) -> None:
        """Make the rows under `parent` show these entries, and add what differs to `changes`."""
        old_children = self._rows[parent].children
        children = {}
        for entry in entries:
            number = old_children.get(entry.key)
            if number is None:
                number = self._add_row(parent, entry)
            elif entry is not self._rows[number].entry:
                self._rows[number].entry = entry
                self._update_properties(number, changes)
                self._update_submenu(number, entry.children, changes)
            children[entry.key] = number

        for key in old_children.keys() - children.keys():
            self._remove_row(old_children[key])
        if list(children.values()) != list(old_children.values()):
            changes.has_new_layout = True
        self._rows[parent].children = children
        self._rows[parent].layout = None

    def _add_row(self, parent: int, entry: Entry) -> int:
        """Add a row for the entry, and rows for its submenu. Return the new row's number."""
        number = next(self._unused_numbers)
        row = _Row(parent, entry)
        self._rows[number] = row
        row.properties = self._properties_of(number)
        row.children = {child.key: self._add_row(number, child) for child in entry.children}
        return number

    def _remove_row(self, number: int) -> None:
        """Remove a row, and the rows of its submenu."""
        for child in self._rows.pop(number).children.values():
            self._remove_row(child)

    def _refresh_properties(self, changes: _Changes) -> None:
        """Work out the properties of every row again, and add what differs to `changes`."""
        self._rows[_ROOT].layout = None
        for number in self._rows.keys() - {_ROOT}:
            self._update_properties(number, changes)

    def _update_properties(self, number: int, changes: _Changes) -> None:
        """Work out the properties of one row again, and add what differs to `changes`."""
        row = self._rows[number]
        row.layout = None
        old = row.properties
        row.properties = self._properties_of(number)
        if row.properties == old:
            return
        new_values = {
            name: value for name, value in row.properties.items() if old.get(name) != value
        }
        if new_values:
            changes.new_values.append([number, new_values])
        if removed_names := old.keys() - row.properties.keys():
            changes.removed_names.append([number, sorted(removed_names)])

    def _properties_of(self, number: int) -> dict[str, Variant]:
        """Return the dbusmenu properties that a row should have."""
        entry = self._rows[number].entry
        properties: dict[str, Any] = {}
        if self.panel is Panel.GNOME:
            properties["visible"] = not self._is_hidden(number)
        if not entry.label:
            properties["type"] = "separator"
            return _to_variants(properties)

        properties["label"] = printable(label_for_panel(entry, self.panel))
        properties["enabled"] = entry.is_enabled
        if entry.children:
            properties["children-display"] = "submenu"
        if entry.checked is not None:
            properties["toggle-type"] = "checkmark"
            properties["toggle-state"] = int(entry.checked)
        if entry.sign:
            properties["icon-data"] = self._sign_pngs[entry.sign]
        return _to_variants(properties)

    def _is_hidden(self, number: int) -> bool:
        """Return True if the row is a sibling of the isolated row."""
        isolated = self._isolated_row
        if isolated is None or isolated not in self._rows or isolated == number:
            return False
        return self._rows[isolated].parent == self._rows[number].parent

    def _signal(self, changes: _Changes) -> None:
        """Tell the panel of the changes, if there are any."""
        if changes.new_values or changes.removed_names:
            self.ItemsPropertiesUpdated(changes.new_values, changes.removed_names)
        if changes.has_new_layout:
            self._revision += 1
            self.LayoutUpdated(_ROOT)

    def _row_or_empty(self, number: int) -> _Row:
        """Return the row with this number, or an empty row if it has been removed."""
        return self._rows.get(number) or _Row(_ROOT, Entry(""))

    @dbus_method()
    def GetLayout(
        self, parent: DBusInt32, depth: DBusInt32, names: Names
    ) -> Annotated[list[Any], DBusSignature("u(ia{sv}av)")]:
        """Return the menu's revision, and the tree of rows that starts at `parent`.

        `_layout` explains `depth` and `names`. Plasma is then also told to fetch the submenus.
        """
        if self.panel is Panel.PLASMA:
            asyncio.get_running_loop().call_soon(self._announce_submenus, parent)
        return [self._revision, self._layout(parent, depth, names).value]

    def _layout(self, number: int, depth: int, names: list[str]) -> Variant:
        """Return a row's number, its named properties, and `depth` levels of rows below it.

        A depth of -1 means all levels, and an empty list of names means all properties. The result
        is kept, since most panels fetch the whole menu after any change.
        """
        row = self._row_or_empty(number)
        if row.layout is None or row.layout[0] != (depth, names):
            children = []
            if depth != 0:
                children = [
                    self._layout(child, depth - 1, names) for child in row.children.values()
                ]
            layout = [number, _only(names, row.properties), children]
            row.layout = ((depth, names), Variant("(ia{sv}av)", layout, verify=False))
        return row.layout[1]

    def _announce_submenus(self, parent: int) -> None:
        """Make Plasma fetch the submenus of the rows under `parent` before the user opens them.

        Plasma asks for one level at a time, and positions a submenu before it has filled it.
        """
        for number in self._row_or_empty(parent).children.values():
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
        return [[number, _only(names, self._rows[number].properties)] for number in existing]

    @dbus_method()
    def GetProperty(self, number: DBusInt32, name: DBusStr) -> DBusVariant:
        """Return one property of a row, or an empty string if there is no such property."""
        return self._row_or_empty(number).properties.get(name, Variant("s", ""))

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
            is_double_click = time.monotonic() - self._siblings_hidden_at <= _DOUBLE_CLICK_SECONDS
            if row.entry.command is not None and not is_double_click:
                self._on_click(row.entry.command)
        elif self.panel is Panel.GNOME and kind in ("opened", "closed"):
            self._update_isolated_row(number, is_open=kind == "opened")

    def _update_isolated_row(self, number: int, *, is_open: bool) -> None:
        """Hide a nested row's siblings when its submenu opens, and show them when it closes.

        GNOME unfolds submenus in place, and gives one no height if the submenu around it is long
        enough to scroll. Opening or closing anything at the top level also shows the siblings
        again.
        """
        is_nested = self._rows[number].parent != _ROOT
        if is_nested and not is_open and number != self._isolated_row:
            return
        isolated_row = number if is_nested and is_open else None
        if isolated_row != self._isolated_row:
            self._isolated_row = isolated_row
            self._siblings_hidden_at = time.monotonic() if isolated_row else _NEVER
            changes = _Changes()
            self._refresh_properties(changes)
            self._signal(changes)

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


def _to_variants(properties: dict[str, Any]) -> dict[str, Variant]:
    """Return the properties as D-Bus variants."""
    return {name: Variant(_SIGNATURES[type(value)], value) for name, value in properties.items()}


def _only(names: list[str], properties: dict[str, Variant]) -> dict[str, Variant]:
    """Return the properties with these names, or all of them if no names are given."""
    if not names:
        return properties
    return {name: value for name, value in properties.items() if name in names}
