"""The icon's pictures: the artwork in icons/, with a count or the sign of a snooze.

pystray's own classes, and a menu made of them.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from tray.base import paths
from tray.desktop.commands import Entry, IconState, Press
from tray.model import Colour
from tray.model.groups import Sign

SIZES = (16, 22, 24, 32, 48, 64)
_ONE_DIGIT_FROM, _TWO_SIGNS_FROM = 22, 32  # the sizes at which they can be read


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


def file_for(sign: Colour | Sign, size: int = 64, *, aside: bool = False) -> Path:
    return paths.resource("icons") / f"{sign}{'-aside' * aside}-{size}.png"


def dot(sign: Sign, size: int = 16) -> bytes:
    """A small PNG for a menu entry."""
    return file_for(sign, size).read_bytes()


def pictures(icon_state: IconState, *, counts: bool = True) -> tuple[Image.Image, ...]:
    """The icon in every size, smallest first."""
    return tuple(_picture(icon_state, size, counts) for size in SIZES)


def _picture(icon_state: IconState, size: int, counts: bool) -> Image.Image:
    name = _badge_for(icon_state, size, counts)
    picture = _load(file_for(icon_state.colour, size, aside=name not in (None, "dot")))
    if name:
        large = _load(paths.resource("icons") / f"badge-{name}.png")
        height = round(size * (0.44 if name == "dot" else 0.58))
        width = round(height * large.width / large.height)
        badge = large.resize((width, height), Image.Resampling.BOX)
        picture.alpha_composite(badge, (size - width, size - height))
    return picture


def _badge_for(icon_state: IconState, size: int, counts: bool) -> str | None:
    """Where no count can be read, a dot still tells a finished turn from all being well."""
    if icon_state.is_snoozed:
        return "snooze"
    if counts and icon_state.number > 9 and size >= _TWO_SIGNS_FROM:
        return "many"
    if counts and 0 < icon_state.number <= 9 and size >= _ONE_DIGIT_FROM:
        return str(icon_state.number)
    return "dot" if icon_state.number and icon_state.colour is Colour.GREEN else None


def _load(path: Path) -> Image.Image:
    with Image.open(path, formats=["PNG"]) as stored:
        return stored.convert("RGBA")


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
