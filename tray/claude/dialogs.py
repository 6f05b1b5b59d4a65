"""Telling a dialog from the screen alone, where no session file says that one is open."""

from tray.claude.markers import Markers, mentions
from tray.claude.screen import Screen


def is_shown(screen: Screen, markers: Markers, *, is_server: bool) -> bool:
    if screen.cursor_in_box or (is_server and screen.server_state):
        return False
    below = "\n".join(screen.lines[screen.capture.cursor_y :])
    is_pointed_at = screen.choice is not None and "❯ " in below and not is_server
    is_worded_as_one = mentions(below, markers.dialog + markers.trust)
    return is_worded_as_one or (is_pointed_at and len(screen.dialog) > 2)


def offers_to_allow(screen: Screen | None, markers: Markers) -> bool:
    """Return True at auto mode's offer to run a call that it has blocked, which no turn awaits."""
    return screen is not None and mentions("\n".join(screen.live_lines), markers.offer_to_allow)


def asks_for_trust(screen: Screen, markers: Markers) -> bool:
    return mentions("\n".join(screen.dialog), markers.trust)


def grants_trust(choice: str, markers: Markers) -> bool:
    return choice.startswith("Yes") and mentions(choice, markers.trust)


def is_about_remote_control(screen: Screen | None) -> bool:
    """Its panel or its first-use dialog. Under either, a file in mid-turn goes on saying `busy`."""
    return screen is not None and screen.dialog[:1] == ["Remote Control"]
