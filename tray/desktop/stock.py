"""pystray's own classes, and a menu made of them."""

import os
import sys
from collections.abc import Sequence
from typing import Any

from tray.desktop.appearance import Entry
from tray.desktop.commands import Press

# On Linux pystray picks a backend as it is imported, and raises where there is no X display.
_chosen = os.environ.get("PYSTRAY_BACKEND")
if sys.platform != "darwin":
    os.environ["PYSTRAY_BACKEND"] = "dummy"
try:
    import pystray
finally:
    os.environ.pop("PYSTRAY_BACKEND", None)
    os.environ.update({"PYSTRAY_BACKEND": _chosen} if _chosen else {})

Icon: Any = pystray.Icon
Menu: Any = pystray.Menu
MenuItem: Any = pystray.MenuItem


def menu_of(entries: Sequence[Entry], press: Press) -> Any:
    return Menu(*(_item(entry, press) if entry.label else Menu.SEPARATOR for entry in entries))


def _item(entry: Entry, press: Press) -> Any:
    def act() -> None:
        if entry.command is not None:
            press(entry.command)

    item = MenuItem(
        entry.label,
        menu_of(entry.children, press) if entry.children else act,
        checked=None if entry.checked is None else lambda _: bool(entry.checked),
        enabled=entry.command is not None or bool(entry.children),
    )
    item.entry = entry
    return item
