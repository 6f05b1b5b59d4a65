"""What lies on the icon's corner. Dark on white within a dark rim, it shows on any panel."""

from PIL import Image, ImageDraw, ImageFont

_INK, _PAPER = "#1c1c1e", "#ffffff"
_FINE = 4  # a badge is drawn larger and scaled down, which smooths it


def count(number: int, icon_size: int) -> Image.Image:
    """For 0, a mere dot."""
    text = str(number)
    if not number:
        return _smoothed(_blank(round(icon_size * 0.44), round(icon_size * 0.44)))
    height = round(icon_size * 0.58)
    badge = _blank(round(height * 1.3) if len(text) > 1 else height, height)
    font, middle = ImageFont.load_default(badge.height * 0.86), (badge.width / 2, badge.height / 2)
    ImageDraw.Draw(badge).text(middle, text, _INK, font, "mm", stroke_width=badge.height // 36)
    return _smoothed(badge)


def moon(icon_size: int) -> Image.Image:
    badge = _blank(round(icon_size * 0.58), round(icon_size * 0.58))
    for colour, corners in ((_INK, (0.2, 0.2, 0.8, 0.8)), (_PAPER, (0.4, 0.15, 0.85, 0.6))):
        ImageDraw.Draw(badge).ellipse([corner * badge.width for corner in corners], colour)
    return _smoothed(badge)


def _blank(width: int, height: int) -> Image.Image:
    badge = Image.new("RGBA", (width * _FINE, height * _FINE))
    area, rim = (0, 0, badge.width - 1, badge.height - 1), max(badge.height // 20, 3)
    ImageDraw.Draw(badge).rounded_rectangle(area, badge.height // 2, _PAPER, _INK, rim)
    return badge


def _smoothed(badge: Image.Image) -> Image.Image:
    return badge.resize((badge.width // _FINE, badge.height // _FINE), Image.Resampling.BOX)
