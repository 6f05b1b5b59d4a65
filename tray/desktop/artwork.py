"""The icon's pictures: the artwork in icons/, with a count or the sign of a snooze."""

from pathlib import Path

from PIL import Image

from tray.base import paths
from tray.desktop.appearance import Glance
from tray.model import Colour

SIZES = (16, 22, 24, 32, 48, 64)


def file_for(colour: Colour, size: int = 64, *, aside: bool = False) -> Path:
    return paths.resource("icons") / f"{colour}{'-aside' * aside}-{size}.png"


def dot(colour: Colour) -> bytes:
    """A small PNG for a menu entry."""
    return file_for(colour, 16).read_bytes()


def pictures(glance: Glance) -> tuple[Image.Image, ...]:
    """The icon in every size, smallest first."""
    return tuple(_picture(glance, size) for size in SIZES)


def _picture(glance: Glance, size: int) -> Image.Image:
    has_a_badge = glance.is_snoozed or glance.number > 0
    with Image.open(file_for(glance.colour, size, aside=has_a_badge), formats=["PNG"]) as stored:
        picture = stored.convert("RGBA")
    if has_a_badge:
        from tray.desktop import badges  # noqa: PLC0415 - spares an idle tray the fonts' memory

        badge = badges.moon(size) if glance.is_snoozed else badges.count(glance.number, size)
        picture.alpha_composite(badge, (size - badge.width, size - badge.height))
    return picture
