"""Redraws the artwork in this folder: python icons/draw.py

The mark is a tray that holds a sign. Each colour has a sign of its own, so the state can be read
without seeing colour. It is drawn on a 16-unit grid, and every size has its straight edges on whole
pixels.
"""

from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw

SIZES = (16, 22, 24, 32, 48, 64)
LAUNCHER_SIZES = (48, 256)
CLEAR = "#00000000"
FINE = 16  # canvas pixels to a pixel


class Pen:
    def __init__(self, size: int, colour: str, margin: int = 0) -> None:
        self.canvas = Image.new("RGBA", (size * FINE, size * FINE))
        self.draw, self.colour = ImageDraw.Draw(self.canvas), colour
        self._size, self._margin, self._unit = size, margin, (size - 2 * margin) / 16
        self._scale, self._shift = 1.0, (0.0, 0.0)

    def aside(self) -> None:
        """From now on smaller and in the upper left, which leaves the other corner to a badge."""
        self._scale, self._shift = 0.75, (-1.1, 0.0)

    def _placed(self, numbers: tuple[float, ...]) -> list[float]:
        return [n * self._scale + self._shift[i % 2] for i, n in enumerate(numbers)]

    def exactly(self, *numbers: float) -> list[float]:
        return [(self._margin + n * self._unit) * FINE for n in self._placed(numbers)]

    def snapped(self, *numbers: float) -> list[int]:
        """Rounded from the middle outwards, so that what is symmetric stays so."""
        middle = self._size // 2
        return [(middle + round((n - 8) * self._unit)) * FINE for n in self._placed(numbers)]

    def _length(self, units: float) -> float:
        return units * self._scale * self._unit * FINE

    def box(self, *corners: float, radius: float = 0, fill: str | None = None) -> None:
        left, top, right, bottom = self.snapped(*corners)
        area = left, top, right - 1, bottom - 1
        self.draw.rounded_rectangle(area, self._length(radius), fill or self.colour)

    def stroke(self, width: float, *points: float) -> None:
        self.draw.line(self.exactly(*points), self.colour, round(self._length(width)))
        for x, y in zip(points[::2], points[1::2], strict=True):
            r = width / 2
            self.draw.ellipse(self.exactly(x - r, y - r, x + r, y + r), self.colour)

    def save(self, name: str) -> None:
        small = self.canvas.resize((self._size, self._size), Image.Resampling.BOX)
        small.save(Path(__file__).with_name(f"{name}-{self._size}.png"), optimize=True)


def tray(pen: Pen) -> None:
    pen.box(0, 4, 16, 16, radius=3)
    pen.box(2, 0, 14, 13, radius=1.2, fill=CLEAR)
    pen.box(0, 0, 16, 10, fill=CLEAR)
    pen.box(0, 9, 2, 12, radius=0.8)
    pen.box(14, 9, 16, 12, radius=0.8)


def green(pen: Pen) -> None:
    pen.stroke(2.6, 4.2, 6.6, 7, 9.4, 12.2, 2.2)


def amber(pen: Pen) -> None:
    pen.box(6, 0, 10, 6.8, radius=1.4)
    pen.box(6, 8, 10, 12, radius=1.9)


def red(pen: Pen) -> None:
    pen.stroke(2.8, 4.5, 2.5, 11.5, 9.5)
    pen.stroke(2.8, 11.5, 2.5, 4.5, 9.5)


def blue(pen: Pen) -> None:
    corners = (5.6, 2, 12, 6, 5.6, 10)
    pen.draw.polygon(pen.exactly(*corners), pen.colour)
    pen.stroke(1.2, *corners, *corners[:2])


def grey(pen: Pen) -> None:
    pen.box(4, 6, 12, 8, radius=0.8)


def working(pen: Pen) -> None:
    for left in (3, 7, 11):
        pen.box(left, 6, left + 2, 9, radius=0.6)


def idle(pen: Pen) -> None:
    """An empty tray."""


# Each stands out from a white panel and from a black one.
SIGNS: dict[Callable[[Pen], None], str] = {
    green: "#1fa64a",
    amber: "#d98a00",
    red: "#ef3b36",
    blue: "#2f82f5",
    grey: "#8b9096",
}


def launcher(size: int) -> None:
    """The tray with a prompt in it, on a tile."""
    tile, pen = "#22272e", Pen(size, "#ffffff", margin=size * 10 // 48)
    edge = size * FINE // 24
    area = edge, edge, size * FINE - edge - 1, size * FINE - edge - 1
    face = Image.new("RGBA", pen.canvas.size)
    ImageDraw.Draw(face).rounded_rectangle(area, size * FINE // 5, tile)
    tray(pen)
    pen.colour = "#35c963"
    pen.stroke(2.4, 6, 1.6, 10.6, 5.6, 6, 9.6)
    pen.canvas = Image.alpha_composite(face, pen.canvas)
    pen.save("claude-tray")


if __name__ == "__main__":
    for sign, colour in SIGNS.items():
        for size in SIZES:
            for has_a_badge in (False, True):
                pen = Pen(size, colour)
                tray(pen)
                if has_a_badge:
                    pen.aside()
                sign(pen)
                pen.save(sign.__name__ + "-aside" * has_a_badge)
    for sign in (working, idle):  # for the menu, plain and Retina
        for size in (16, 32):
            pen = Pen(size, SIGNS[green])
            tray(pen)
            sign(pen)
            pen.save(sign.__name__)
    for size in LAUNCHER_SIZES:
        launcher(size)
