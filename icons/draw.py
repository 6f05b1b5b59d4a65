"""Redraws the artwork in this folder: python icons/draw.py

Each colour has a shape of its own, so the state can be read without seeing colour. Every size is
drawn large and scaled down once, on a 16-unit grid that puts the strokes on whole pixels.
"""

from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw

SIZES = (16, 22, 24, 32, 48, 64)
UNIT = 64  # canvas pixels to a grid unit
WHITE, INK = "#ffffff", "#2b2100"


def at(*numbers: float) -> list[float]:
    return [number * UNIT for number in numbers]


def stroke(pen: ImageDraw.ImageDraw, colour: str, width: float, *points: float) -> None:
    pen.line(at(*points), fill=colour, width=int(width * UNIT), joint="curve")
    for x, y in zip(points[::2], points[1::2], strict=True):
        pen.ellipse(at(x - width / 2, y - width / 2, x + width / 2, y + width / 2), fill=colour)


def green(pen: ImageDraw.ImageDraw) -> None:
    pen.ellipse(at(1, 1, 15, 15), fill="#1f9d45")
    stroke(pen, WHITE, 2, 4.8, 8.3, 7, 10.5, 11.2, 5.8)


def amber(pen: ImageDraw.ImageDraw) -> None:
    corners = (8, 2, 14.5, 14, 1.5, 14)
    stroke(pen, "#b97800", 2.4, *corners, *corners[:2])
    pen.polygon(at(*corners), fill="#f5a800")
    stroke(pen, "#f5a800", 1.4, *corners, *corners[:2])
    pen.rectangle(at(7, 5, 9, 10), fill=INK)
    pen.rectangle(at(7, 11, 9, 13), fill=INK)


def red(pen: ImageDraw.ImageDraw) -> None:
    pen.polygon(at(5, 1, 11, 1, 15, 5, 15, 11, 11, 15, 5, 15, 1, 11, 1, 5), fill="#e0312d")
    stroke(pen, WHITE, 2, 5.5, 5.5, 10.5, 10.5)
    stroke(pen, WHITE, 2, 10.5, 5.5, 5.5, 10.5)


def blue(pen: ImageDraw.ImageDraw) -> None:
    pen.rounded_rectangle(at(1, 1, 15, 15), 2.5 * UNIT, fill="#2b7bea")
    pen.polygon(at(5, 4, 12, 8, 5, 12), fill=WHITE)


def grey(pen: ImageDraw.ImageDraw) -> None:
    pen.ellipse(at(1, 1, 15, 15), outline="#8b9096", width=2 * UNIT)
    pen.rectangle(at(5, 7, 11, 9), fill="#8b9096")


SHAPES: tuple[Callable[[ImageDraw.ImageDraw], None], ...] = (green, amber, red, blue, grey)

if __name__ == "__main__":
    for shape in SHAPES:
        canvas = Image.new("RGBA", (16 * UNIT, 16 * UNIT))
        shape(ImageDraw.Draw(canvas))
        for size in SIZES:
            small = canvas.resize((size, size), Image.Resampling.BOX)
            small.save(Path(__file__).with_name(f"{shape.__name__}-{size}.png"), optimize=True)
