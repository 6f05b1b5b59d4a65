"""The phrases by which Claude Code's states are known. They match in any case, however wrapped.

The parts of a Remote Control notice: what happened — why — what to do.

What Claude Code leaves on the screen when it dies.
"""

from dataclasses import dataclass

from tray.base.text import plain
from tray.claude import commands

_DASH = " — "
_ABOUT_IT = ("Remote Control", commands.RECONNECT)
_ASIDES = ("Remote Control ignored", "Remote Control is rejecting", "Remote Control doesn’t show")
_ENDED = f"{commands.RECONNECT} is no longer active"


@dataclass(frozen=True)
class Markers:
    """The phrases of Claude Code's that verdicts rest on. The settings can add to them."""

    # In a Remote Control notice
    held_elsewhere: tuple[str, ...] = (
        "another connection took over",
        "ended or archived from another device",
        "not started here",
        "no longer reports this session",
        "no longer the active worker",
        "Transport closed (code 4090)",  # an old release, which does not say who has it
    )
    locked_out: tuple[str, ...] = (
        "disabled after repeated failures",
        "until you restart Claude Code",
        "after updating Claude Code",
        "`claude update`",
    )
    other_account: tuple[str, ...] = (
        "account or organization changed",
        "the app running this session",
    )
    login: tuple[str, ...] = ("/login",)
    unavailable: tuple[str, ...] = (
        "disabled by your organization",
        "needs a Claude subscription",
        "not available",
        "not enabled",
        "isn't enabled",
        "only available",
        "was turned off",
        "can't use Remote Control",
        "Remote Control requires",
        "Remote Control cannot start",
        "needs a claude.ai login",
    )
    retry: tuple[str, ...] = (
        "run /remote-control to reconnect",
        "run /remote-control to retry",
        "run /remote-control to connect again",
        "run /remote-control to start a new",
        "/remote-control is no longer active",
        "Retry, or",
    )
    dropped: tuple[str, ...] = (
        "Transport closed",
        "Transport recovery exhausted",
        "Remote Control disconnected:",
        "Remote Control failed to connect",
    )
    # Beside the input box
    logged_out: tuple[str, ...] = ("Not logged in ·", "Login expired ·")
    # In a dialog
    trust: tuple[str, ...] = (
        "Yes, I trust this folder",
        "Trust this folder?",
        "Do you trust the files in this folder",
    )
    dialog: tuple[str, ...] = (
        "enter to confirm",
        "enter to select",
        "enter to continue",
        "esc to cancel",
        "esc to exit",
        "(y/n)",
        "Paste code here",
    )
    limit_menu: tuple[str, ...] = ("wait for limit to reset",)
    # In a dialog, or above the input box
    offer_to_allow: tuple[str, ...] = ("Allow Claude to run this command?", "Run anyway?")
    # Left on the screen by a `claude remote-control` server
    server_died: tuple[str, ...] = (
        "giving up",
        "Poll: Access denied",
        "Re-run `claude remote-control`",
        "] Error:",
        "Killed",
        "SIGKILL",
        "Segmentation fault",
    )
    server_stopped: tuple[str, ...] = ("Environment preserved",)


DEFAULT_MARKERS = Markers()


def mentions(text: str, phrases: tuple[str, ...]) -> bool:
    return last_mention(text, phrases) >= 0


def last_mention(text: str, phrases: tuple[str, ...]) -> int:
    """How far into the text the last of these phrases stands, or -1."""
    if not text:
        return -1
    squeezed = _squeeze(text)
    return max((squeezed.rfind(_squeeze(phrase)) for phrase in phrases), default=-1)


def _squeeze(text: str) -> str:
    return "".join(text.split()).casefold()


def notice_in(text: str, *, is_informational: bool) -> str | None:
    """What a record of Claude Code's own says of the link, if anything."""
    if is_informational and text.startswith(_ABOUT_IT) and not text.startswith(_ASIDES):
        return text
    _, ended, advice = text.partition(f"\n{_ENDED}")  # as /teleport's last line
    return _ENDED + advice.partition("<")[0] if ended else None


def without_advice(text: str) -> str:
    return text.removesuffix(f"{_DASH}run {commands.RECONNECT} to reconnect")


def error_of_server(lines: list[str], markers: Markers) -> str | None:
    """Return the known phrase with which a server died. It leaves no file, only its last words.

    The result is stored, so it is our own phrase and never text from the screen.
    """
    text = "\n".join(lines)
    stopped_at = last_mention(text, markers.server_stopped)
    said = [phrase for phrase in markers.server_died if last_mention(text, (phrase,)) > stopped_at]
    return f'it died with "{plain(said[0], 160)}"' if said else None
