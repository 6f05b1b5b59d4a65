"""What Claude Code leaves on the screen when it dies."""

import re

from tray.base.text import plain
from tray.claude.markers import Markers, last_mention

_LEFT_BEHIND = re.compile(r"───|claude|killed|❯\xa0", re.IGNORECASE)


def without_the_box(before_cursor: str, after_cursor: str) -> tuple[str, str]:
    """A shell draws its prompt over the remains of the input box."""
    return before_cursor.lstrip("─ ").removeprefix("❯\xa0"), after_cursor.replace("─", " ")


def lines_since_it_died(lines: list[str]) -> list[str]:
    remains = [row for row, line in enumerate(lines) if _LEFT_BEHIND.search(line)]
    return lines[remains[-1] + 1 :] if remains else []


def error_of_server(lines: list[str], markers: Markers) -> str | None:
    """What a server died of. It leaves no file, only its last words."""
    text = "\n".join(lines)
    if last_mention(text, markers.server_died) <= last_mention(text, markers.server_stopped):
        return None
    said = (line for line in reversed(lines) if last_mention(line, markers.server_died) >= 0)
    return plain(next(said, "it died of an error"), 160)
