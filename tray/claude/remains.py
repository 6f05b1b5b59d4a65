"""What Claude Code leaves on the screen when it dies."""

from tray.base.text import plain
from tray.claude.markers import Markers, last_mention


def error_of_server(lines: list[str], markers: Markers) -> str | None:
    """What a server died of. It leaves no file, only its last words."""
    text = "\n".join(lines)
    if last_mention(text, markers.server_died) <= last_mention(text, markers.server_stopped):
        return None
    said = (line for line in reversed(lines) if last_mention(line, markers.server_died) >= 0)
    return plain(next(said, "it died of an error"), 160)
