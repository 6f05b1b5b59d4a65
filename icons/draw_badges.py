"""Redraws what lies on the icon's corner: python icons/draw_badges.py

Dark on white within a dark rim, a badge shows on any panel. They are drawn ahead of time, since
a font would cost the running tray 3 MB.
"""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

HEIGHT = 148
INK, PAPER = "#1c1c1e", "#ffffff"


def blank(width: int = HEIGHT, rim: int = HEIGHT // 17) -> Image.Image:
    badge = Image.new("RGBA", (width, HEIGHT))
    area = 0, 0, width - 1, HEIGHT - 1
    ImageDraw.Draw(badge).rounded_rectangle(area, HEIGHT // 2, PAPER, INK, rim)
    return badge


def count(text: str) -> Image.Image:
    badge = blank(round(HEIGHT * 1.3) if len(text) > 1 else HEIGHT)
    font, middle = ImageFont.load_default(HEIGHT * 0.86), (badge.width / 2, HEIGHT / 2)
    ImageDraw.Draw(badge).text(middle, text, INK, font, "mm", stroke_width=HEIGHT // 48)
    return badge


def moon() -> Image.Image:
    badge = blank()
    for colour, corners in ((INK, (0.2, 0.2, 0.8, 0.8)), (PAPER, (0.4, 0.15, 0.85, 0.6))):
        ImageDraw.Draw(badge).ellipse([corner * HEIGHT for corner in corners], colour)
    return badge


if __name__ == "__main__":
    badges = {str(number): count(str(number)) for number in range(1, 10)}
    badges |= {"many": count("9+"), "snooze": moon(), "dot": blank(rim=HEIGHT // 9)}
    for name, badge in badges.items():
        badge.save(Path(__file__).with_name(f"badge-{name}.png"), optimize=True)
