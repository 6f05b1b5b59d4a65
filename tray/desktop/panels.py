"""How the menu is fitted to the panel that draws it."""

import re
from enum import Enum

from dbus_fast.aio import MessageBus

from tray.base import processes
from tray.desktop import bus as dbus
from tray.desktop.appearance import Entry
from tray.model.wording import GLYPHS

WATCHER = "org.kde.StatusNotifierWatcher"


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
