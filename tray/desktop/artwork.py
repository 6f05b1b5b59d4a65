"""The icon's pictures: the artwork in icons/, with a count badge."""

from pathlib import Path

from PIL import Image

from tray.base import paths
from tray.model import Colour

SIZES = (16, 22, 24, 32, 48, 64)
# Three pixels by five, a row to an octal digit. No font is legible in a 16 px icon.
_DIGITS = "75557 26227 71747 71717 55711 74717 74757 71122 75757 75717 02720"
_GLYPHS = dict(zip("0123456789+", _DIGITS.split(), strict=True))


def file_for(colour: Colour, size: int = 64) -> Path:
    return paths.resource("icons") / f"{colour}-{size}.png"


def dot(colour: Colour) -> bytes:
    """A small PNG for a menu entry."""
    return file_for(colour, 16).read_bytes()


def pictures(colour: Colour, badge: int) -> tuple[Image.Image, ...]:
    """The icon in every size, smallest first."""
    return tuple(_picture(colour, badge, size) for size in SIZES)


def _picture(colour: Colour, badge: int, size: int) -> Image.Image:
    with Image.open(file_for(colour, size), formats=["PNG"]) as stored:
        picture = stored.convert("RGBA")
    if badge:
        scale = (size + 2) // 12 if badge < 10 else (size + 8) // 16
        label = _badge("9+" if badge > 99 else str(badge), scale, max(size // 16, 1))
        picture.alpha_composite(label, (size - label.width, size - label.height))
    return picture


def _badge(text: str, scale: int, margin: int) -> Image.Image:
    """White on near-black, which stands out from every icon colour and both kinds of panel."""
    width, height = (4 * len(text) - 1) * scale + 2 * margin, 5 * scale + 2 * margin
    badge = Image.new("RGBA", (width, height), (28, 28, 30, 255))
    for x in (0, width - 1):
        for y in (0, height - 1):
            badge.putpixel((x, y), (28, 28, 30, 110))
    for place, character in enumerate(text):
        for row, bits in enumerate(_GLYPHS[character]):
            for column in range(3):
                if int(bits) & (4 >> column):
                    x, y = margin + (4 * place + column) * scale, margin + row * scale
                    badge.paste((255, 255, 255, 255), (x, y, x + scale, y + scale))
    return badge
