"""The icon's pictures: the artwork in icons/, with a count or the sign of a snooze."""

from pathlib import Path

from PIL import Image

from tray.base import paths
from tray.desktop.appearance import Glance
from tray.model import Colour
from tray.model.standing import Sign

SIZES = (16, 22, 24, 32, 48, 64)
_LEGIBLE_FROM = {1: 22, 2: 32}  # the size, for so many digits


def file_for(sign: Colour | Sign, size: int = 64, *, aside: bool = False) -> Path:
    return paths.resource("icons") / f"{sign}{'-aside' * aside}-{size}.png"


def dot(sign: Sign) -> bytes:
    """A small PNG for a menu entry."""
    return file_for(sign, 16).read_bytes()


def pictures(glance: Glance, *, counts: bool = True) -> tuple[Image.Image, ...]:
    """The icon in every size, smallest first."""
    return tuple(_picture(glance, size, counts) for size in SIZES)


def _picture(glance: Glance, size: int, counts: bool) -> Image.Image:
    """Where no count can be read, a dot still tells a finished turn from all being well."""
    is_legible = counts and size >= _LEGIBLE_FROM.get(len(str(glance.number)), 1000)
    count = glance.number if is_legible else 0
    path = file_for(glance.colour, size, aside=glance.is_snoozed or count > 0)
    with Image.open(path, formats=["PNG"]) as stored:
        picture = stored.convert("RGBA")
    if glance.is_snoozed or count or (glance.number and glance.colour is Colour.GREEN):
        from tray.desktop import badges  # noqa: PLC0415 - spares an idle tray the fonts' memory

        badge = badges.moon(size) if glance.is_snoozed else badges.count(count, size)
        picture.alpha_composite(badge, (size - badge.width, size - badge.height))
    return picture
