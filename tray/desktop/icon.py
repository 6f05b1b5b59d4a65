"""This module draws the tray icon, and converts menu entries to pystray's classes.

The icon is the artwork in icons/, with a badge for a count or a snooze. Other modules take
pystray's classes from here, because importing pystray needs care on Linux.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from tray.base import paths
from tray.desktop.commands import CommandHandler, Entry, IconState
from tray.model import Colour
from tray.model.groups import Sign

SIZES = (16, 22, 24, 32, 48, 64)  # in pixels

# The smallest icons on which these badges can be read.
_MIN_SIZE_FOR_DIGIT = 22
_MIN_SIZE_FOR_MANY = 32
_LARGEST_DIGIT = 9

# The heights of the badges, as fractions of the icon's height.
_DOT_HEIGHT = 0.44
_BADGE_HEIGHT = 0.58

# On Linux pystray picks a backend as it is imported, and raises where there is no X display.
# So the import gets the dummy backend, and the user's own setting is put back afterwards.
_users_backend = os.environ.get("PYSTRAY_BACKEND")
if sys.platform != "darwin":
    os.environ["PYSTRAY_BACKEND"] = "dummy"
try:
    import pystray
finally:
    os.environ.pop("PYSTRAY_BACKEND", None)
    if _users_backend:
        os.environ["PYSTRAY_BACKEND"] = _users_backend

Icon: Any = pystray.Icon
Menu: Any = pystray.Menu
MenuItem: Any = pystray.MenuItem


def artwork_path(sign: Colour | Sign, size: int = 64, *, with_room_for_badge: bool = False) -> Path:
    """Return the path of the bundled PNG for a colour or a sign, `size` pixels wide.

    `with_room_for_badge` picks the variant whose drawing is moved aside to make room for a badge.
    """
    variant = "-aside" if with_room_for_badge else ""
    return paths.resource_dir("icons") / f"{sign}{variant}-{size}.png"


def sign_png(sign: Sign, size: int = 16) -> bytes:
    """Read the small bundled PNG that goes before the label of a menu row. `size` is in pixels."""
    return artwork_path(sign, size).read_bytes()


def pictures(icon_state: IconState, *, counts: bool = True) -> tuple[Image.Image, ...]:
    """Draw the icon in each of `SIZES`, smallest first. With counts=False, no number is drawn."""
    return tuple(_draw_icon(icon_state, size, counts) for size in SIZES)


def _draw_icon(icon_state: IconState, size: int, counts: bool) -> Image.Image:
    """Return the icon in one size, with any badge in its bottom right corner."""
    badge_name = _choose_badge(icon_state, size, counts)
    needs_room = badge_name not in (None, "dot")
    picture = _load_png(artwork_path(icon_state.colour, size, with_room_for_badge=needs_room))
    if badge_name:
        badge = _scaled_badge(badge_name, size)
        picture.alpha_composite(badge, (size - badge.width, size - badge.height))
    return picture


def _choose_badge(icon_state: IconState, size: int, counts: bool) -> str | None:
    """Return "snooze", "many", a digit or "dot" as the icon's badge, or None for no badge.

    A snooze comes first. A count needs counts=True, and an icon that is large enough to read it.
    Failing that, a green icon with a count gets the dot.
    """
    if icon_state.is_snoozed:
        return "snooze"
    if counts and icon_state.number > _LARGEST_DIGIT and size >= _MIN_SIZE_FOR_MANY:
        return "many"
    if counts and 0 < icon_state.number <= _LARGEST_DIGIT and size >= _MIN_SIZE_FOR_DIGIT:
        return str(icon_state.number)
    # Where no count is drawn, a dot still distinguishes a finished turn from "all well".
    if icon_state.number and icon_state.colour is Colour.GREEN:
        return "dot"
    return None


def _scaled_badge(name: str, icon_size: int) -> Image.Image:
    """Load the badge that `_choose_badge` named, scaled for an icon of `icon_size` pixels."""
    original = _load_png(paths.resource_dir("icons") / f"badge-{name}.png")
    height = round(icon_size * (_DOT_HEIGHT if name == "dot" else _BADGE_HEIGHT))
    width = round(height * original.width / original.height)
    return original.resize((width, height), Image.Resampling.BOX)


def _load_png(path: Path) -> Image.Image:
    """Read a PNG file into an RGBA image."""
    with Image.open(path, formats=["PNG"]) as stored:
        return stored.convert("RGBA")


def pystray_menu(entries: Sequence[Entry], handle_command: CommandHandler) -> Any:
    """Return the entries as a pystray menu. A clicked row's command goes to `handle_command`."""
    items = [
        _pystray_item(entry, handle_command) if entry.label else Menu.SEPARATOR for entry in entries
    ]
    return Menu(*items)


def _pystray_item(entry: Entry, handle_command: CommandHandler) -> Any:
    """Return the entry as a pystray menu item, with the entry itself attached as `item.entry`."""

    def on_click() -> None:
        if entry.command is not None:
            handle_command(entry.command)

    def is_checked(_item: Any) -> bool:
        return bool(entry.checked)

    item = MenuItem(
        text=entry.label,
        action=pystray_menu(entry.children, handle_command) if entry.children else on_click,
        checked=None if entry.checked is None else is_checked,
        enabled=entry.is_enabled,
    )
    item.entry = entry
    return item
