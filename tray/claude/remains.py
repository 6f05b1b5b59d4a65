"""What Claude Code leaves on the screen when it dies."""

from tray.base.text import plain
from tray.claude.markers import Markers, last_mention


def error_of_server(lines: list[str], markers: Markers) -> str | None:
    """Return the known phrase with which a server died. It leaves no file, only its last words.

    The result is stored, so it is our own phrase and never text from the screen.
    """
    text = "\n".join(lines)
    stopped_at = last_mention(text, markers.server_stopped)
    said = [phrase for phrase in markers.server_died if last_mention(text, (phrase,)) > stopped_at]
    return f'it died with "{plain(said[0], 160)}"' if said else None
