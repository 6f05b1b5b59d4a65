"""This script redraws the badges for the icon's corner. Run it as: python icons/draw_badges.py

A badge is dark on white inside a dark rim, so that it shows on any panel. The badges are drawn
ahead of time, since loading a font would cost the running tray 3 MB.
"""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

HEIGHT = 148  # in pixels
DARK = "#1c1c1e"
WHITE = "#ffffff"


def blank_badge(width: int = HEIGHT, rim: int = HEIGHT // 17) -> Image.Image:
    """Return an empty badge: a white disc or pill, with a dark rim that is `rim` pixels wide."""
    badge = Image.new("RGBA", (width, HEIGHT))
    area = (0, 0, width - 1, HEIGHT - 1)
    ImageDraw.Draw(badge).rounded_rectangle(
        area, radius=HEIGHT // 2, fill=WHITE, outline=DARK, width=rim
    )
    return badge


def count_badge(text: str) -> Image.Image:
    """Return a badge that shows a count. It is wider if the text has more than one character."""
    width = round(HEIGHT * 1.3) if len(text) > 1 else HEIGHT
    badge = blank_badge(width)
    font = ImageFont.load_default(HEIGHT * 0.86)
    centre = (badge.width / 2, HEIGHT / 2)
    ImageDraw.Draw(badge).text(
        centre, text, fill=DARK, font=font, anchor="mm", stroke_width=HEIGHT // 48
    )
    return badge


def moon_badge() -> Image.Image:
    """Return a badge with a crescent moon, made of a dark disc that a white one partly covers."""
    badge = blank_badge()
    draw = ImageDraw.Draw(badge)
    draw.ellipse([fraction * HEIGHT for fraction in (0.2, 0.2, 0.8, 0.8)], DARK)
    draw.ellipse([fraction * HEIGHT for fraction in (0.4, 0.15, 0.85, 0.6)], WHITE)
    return badge


def main() -> None:
    """Draw every badge, and write it to badge-NAME.png in this folder."""
    badges = {str(number): count_badge(str(number)) for number in range(1, 10)}
    badges["many"] = count_badge("9+")
    badges["snooze"] = moon_badge()
    badges["dot"] = blank_badge(rim=HEIGHT // 9)
    for name, badge in badges.items():
        badge.save(Path(__file__).with_name(f"badge-{name}.png"), optimize=True)


if __name__ == "__main__":
    main()
