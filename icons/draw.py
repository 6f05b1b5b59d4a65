"""This script redraws the icons in this folder. Run it as: python icons/draw.py

An icon is a tray that holds a sign. Each colour has a different sign, so the state can be read
without seeing colour. Shapes are given on a grid of 16 by 16 units, and at every size the straight
edges fall on whole pixels.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

STATUS_SIZES = (16, 22, 24, 32, 48, 64)
MENU_SIZES = (16, 32)  # plain and Retina
LAUNCHER_SIZES = (48, 256)

GRID_UNITS = 16
OVERSAMPLING = 16  # the canvas is this many times as wide as the icon, which smooths the curves

TRANSPARENT = "#00000000"
GREEN = "#1fa64a"
LAUNCHER_TILE_COLOUR = "#22272e"
LAUNCHER_TRAY_COLOUR = "#ffffff"
LAUNCHER_PROMPT_COLOUR = "#35c963"


class Pen:
    """Draws one icon. Coordinates are in grid units, and are given flat: x, y, x, y and so on."""

    def __init__(self, size: int, colour: str, margin: int = 0) -> None:
        """Start an empty icon of `size` pixels, with `margin` pixels around the grid."""
        self.canvas = Image.new("RGBA", (size * OVERSAMPLING, size * OVERSAMPLING))
        self.colour = colour
        self._draw = ImageDraw.Draw(self.canvas)
        self._size = size
        self._margin = margin
        self._pixels_per_unit = (size - 2 * margin) / GRID_UNITS
        self._scale = 1.0
        self._shift_x = 0.0

    def make_room_for_badge(self) -> None:
        """Draw all later shapes smaller and in the upper left, away from the badge's corner."""
        self._scale = 0.75
        self._shift_x = -1.1

    def box(self, *corners: float, radius: float = 0, fill: str | None = None) -> None:
        """Fill a rounded rectangle (left, top, right, bottom) whose edges are on whole pixels."""
        left, top, right, bottom = self._to_canvas_snapped(*corners)
        area = (left, top, right - 1, bottom - 1)
        self._draw.rounded_rectangle(area, self._to_canvas_length(radius), fill or self.colour)

    def stroke(self, width: float, *points: float) -> None:
        """Draw a line through the points, with round ends and joints."""
        self._draw.line(self._to_canvas(*points), self.colour, round(self._to_canvas_length(width)))
        radius = width / 2
        for x, y in zip(points[::2], points[1::2], strict=True):
            area = self._to_canvas(x - radius, y - radius, x + radius, y + radius)
            self._draw.ellipse(area, self.colour)

    def polygon(self, *points: float) -> None:
        """Fill the polygon that has these corners."""
        self._draw.polygon(self._to_canvas(*points), self.colour)

    def save(self, name: str) -> None:
        """Shrink the canvas to the icon's size, and write it to NAME-SIZE.png in this folder."""
        icon = self.canvas.resize((self._size, self._size), Image.Resampling.BOX)
        icon.save(Path(__file__).with_name(f"{name}-{self._size}.png"), optimize=True)

    def _scale_and_shift(self, coordinates: tuple[float, ...]) -> list[float]:
        """Return the grid coordinates, moved aside if room has been made for a badge."""
        moved = []
        for x, y in zip(coordinates[::2], coordinates[1::2], strict=True):
            moved += [x * self._scale + self._shift_x, y * self._scale]
        return moved

    def _to_canvas(self, *coordinates: float) -> list[float]:
        """Convert grid coordinates to canvas pixels, without rounding."""
        return [
            (self._margin + units * self._pixels_per_unit) * OVERSAMPLING
            for units in self._scale_and_shift(coordinates)
        ]

    def _to_canvas_snapped(self, *coordinates: float) -> list[int]:
        """Convert grid coordinates to canvas pixels, rounded to whole pixels of the icon."""
        # Rounding the distance from the middle keeps a symmetric shape symmetric.
        middle = self._size // 2
        return [
            (middle + round((units - GRID_UNITS / 2) * self._pixels_per_unit)) * OVERSAMPLING
            for units in self._scale_and_shift(coordinates)
        ]

    def _to_canvas_length(self, units: float) -> float:
        """Convert a length in grid units to canvas pixels."""
        return units * self._scale * self._pixels_per_unit * OVERSAMPLING


def draw_tray(pen: Pen) -> None:
    """Draw the open tray that every icon has: a box that is hollowed out, with rounded rims."""
    pen.box(0, 4, 16, 16, radius=3)
    pen.box(2, 0, 14, 13, radius=1.2, fill=TRANSPARENT)
    pen.box(0, 0, 16, 10, fill=TRANSPARENT)
    pen.box(0, 9, 2, 12, radius=0.8)
    pen.box(14, 9, 16, 12, radius=0.8)


def draw_tick(pen: Pen) -> None:
    pen.stroke(2.6, 4.2, 6.6, 7, 9.4, 12.2, 2.2)


def draw_exclamation_mark(pen: Pen) -> None:
    pen.box(6, 0, 10, 6.8, radius=1.4)
    pen.box(6, 8, 10, 12, radius=1.9)


def draw_cross(pen: Pen) -> None:
    pen.stroke(2.8, 4.5, 2.5, 11.5, 9.5)
    pen.stroke(2.8, 11.5, 2.5, 4.5, 9.5)


def draw_play_triangle(pen: Pen) -> None:
    top, tip, bottom = (5.6, 2), (12, 6), (5.6, 10)
    pen.polygon(*top, *tip, *bottom)
    pen.stroke(1.2, *top, *tip, *bottom, *top)  # the outline rounds the corners


def draw_dash(pen: Pen) -> None:
    pen.box(4, 6, 12, 8, radius=0.8)


def draw_three_dots(pen: Pen) -> None:
    for left in (3, 7, 11):
        pen.box(left, 6, left + 2, 9, radius=0.6)


def draw_nothing(pen: Pen) -> None:
    """Leave the tray empty."""


class Icon(NamedTuple):
    """One icon, which is drawn in several sizes."""

    name: str  # the start of its file names
    colour: str
    draw_sign: Callable[[Pen], None]


# Each colour stands out from a white panel and from a black one.
STATUS_ICONS = (
    Icon("green", GREEN, draw_tick),
    Icon("amber", "#d98a00", draw_exclamation_mark),
    Icon("red", "#ef3b36", draw_cross),
    Icon("blue", "#2f82f5", draw_play_triangle),
    Icon("grey", "#8b9096", draw_dash),
)
MENU_ICONS = (
    Icon("working", GREEN, draw_three_dots),
    Icon("idle", GREEN, draw_nothing),
)


def save_icon(icon: Icon, size: int, *, with_room_for_badge: bool = False) -> None:
    """Draw and save an icon. The variant with room for a badge is saved as NAME-aside."""
    pen = Pen(size, icon.colour)
    draw_tray(pen)
    if with_room_for_badge:
        pen.make_room_for_badge()
    icon.draw_sign(pen)
    pen.save(f"{icon.name}-aside" if with_room_for_badge else icon.name)


def save_launcher_icon(size: int) -> None:
    """Draw and save the application's icon: the tray with a prompt in it, on a dark tile."""
    pen = Pen(size, LAUNCHER_TRAY_COLOUR, margin=size * 10 // 48)
    draw_tray(pen)
    pen.colour = LAUNCHER_PROMPT_COLOUR
    pen.stroke(2.4, 6, 1.6, 10.6, 5.6, 6, 9.6)

    # The tile is a separate layer, since hollowing out the tray would cut a hole in it.
    canvas_size = size * OVERSAMPLING
    inset = canvas_size // 24
    area = (inset, inset, canvas_size - inset - 1, canvas_size - inset - 1)
    tile = Image.new("RGBA", pen.canvas.size)
    ImageDraw.Draw(tile).rounded_rectangle(area, canvas_size // 5, LAUNCHER_TILE_COLOUR)
    pen.canvas = Image.alpha_composite(tile, pen.canvas)
    pen.save("claude-tray")


def main() -> None:
    """Draw and save every icon in every size."""
    for icon in STATUS_ICONS:
        for size in STATUS_SIZES:
            save_icon(icon, size)
            save_icon(icon, size, with_room_for_badge=True)
    for icon in MENU_ICONS:
        for size in MENU_SIZES:
            save_icon(icon, size)
    for size in LAUNCHER_SIZES:
        save_launcher_icon(size)


if __name__ == "__main__":
    main()
