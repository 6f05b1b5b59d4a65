"""This module tells typed text from the suggestion that Claude Code draws in its input box.

Only their styles differ, so this reads the row's colour codes.
"""

from typing import NamedTuple

from tray.terminal import STYLE_ESCAPE

_CHARSET_SHIFTS = {0x0E: None, 0x0F: None}  # for `str.translate`, to delete them


class _Style(NamedTuple):
    """The two text attributes that distinguish a suggestion from typed text."""

    is_dim: bool = False
    is_inverse: bool = False


_PLAIN = _Style()


def without_suggestion(row: str, prompt_width: int) -> str:
    """Return the text of a styled row of the input box, without the suggestion at its end.

    A suggestion is dim, except for its first character, which is inverse to look like a cursor.
    The first `prompt_width` characters are the prompt sign, and are kept even if they are dim.
    """
    if "\x1b" not in row:
        return row.translate(_CHARSET_SHIFTS)

    cells = _styled_characters(row)
    has_suggestion = False
    while len(cells) > prompt_width:
        character, style = cells[-1]
        if character == " ":
            cells.pop()
        elif style.is_dim:
            has_suggestion = True
            cells.pop()
        else:
            if has_suggestion and style.is_inverse:
                cells.pop()
            break
    return "".join(character for character, _ in cells)


def _styled_characters(row: str) -> list[tuple[str, _Style]]:
    """Return each visible character of a row with its style."""
    cells: list[tuple[str, _Style]] = []
    style = _PLAIN
    position = 0
    for escape in STYLE_ESCAPE.finditer(row):
        for character in row[position : escape.start()]:
            cells.append((character, style))
        position = escape.end()
        if escape[0].startswith("\x1b["):
            style = _style_after(escape[0], style)
    for character in row[position:]:
        cells.append((character, style))
    return cells


def _style_after(escape: str, style: _Style) -> _Style:
    """Return the style that results from applying an SGR escape, such as `ESC [2;7m`."""
    is_dim, is_inverse = style
    codes = iter(escape[2:-1].split(";"))
    for code in codes:
        if code in ("", "0"):
            is_dim = is_inverse = False
        elif code == "2":
            is_dim = True
        elif code == "22":
            is_dim = False
        elif code == "7":
            is_inverse = True
        elif code == "27":
            is_inverse = False
        elif code in ("38", "48", "58"):
            # A colour follows, as "5;N" or "2;R;G;B". Its numbers are not attributes.
            color_numbers = 1 if next(codes, "") == "5" else 3
            for _ in range(color_numbers):
                next(codes, "")
    return _Style(is_dim, is_inverse)
