"""This module lists the phrases that show Claude Code's states, and finds them in text.

A phrase matches in any case and however the text is wrapped. Most phrases come from a Remote
Control notice, which has the form "what happened — why — what to do".
"""

from dataclasses import dataclass

from tray.base.text import one_line
from tray.claude import commands

_NOTICE_PREFIXES = ("Remote Control", commands.RECONNECT)
# These notices name Remote Control, but do not report the state of the link.
_UNRELATED_NOTICE_PREFIXES = (
    "Remote Control ignored",
    "Remote Control is rejecting",
    "Remote Control doesn’t show",
)
_NO_LONGER_ACTIVE = f"{commands.RECONNECT} is no longer active"
_RECONNECT_ADVICE = f" — run {commands.RECONNECT} to reconnect"


@dataclass(frozen=True)
class Markers:
    """The phrases that verdicts rest on, grouped by meaning. The settings can add to each group."""

    # In a Remote Control notice
    held_elsewhere: tuple[str, ...] = (
        "another connection took over",
        "ended or archived from another device",
        "not started here",
        "no longer reports this session",
        "no longer the active worker",
        "Transport closed (code 4090)",  # from an old release, which does not say who took it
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
    # Left on the screen when a Remote Control server ends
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
    """Return True if the text contains any of the phrases, ignoring case and whitespace."""
    return _last_position(text, phrases) >= 0


def _last_position(text: str, phrases: tuple[str, ...]) -> int:
    """Return where the last of the phrases occurs in the normalized text, or -1 if none does."""
    if not text:
        return -1
    normalized = _normalize(text)
    return max((normalized.rfind(_normalize(phrase)) for phrase in phrases), default=-1)


def _normalize(text: str) -> str:
    """Return the text in lower case and without whitespace, so that wrapping does not matter."""
    return "".join(text.split()).casefold()


def link_notice_in(text: str, *, is_informational: bool) -> str | None:
    """Return the Remote Control notice in text that Claude Code wrote to a transcript, or None.

    `is_informational` says that the text is from an `informational` event, not a command's output.
    """
    is_notice = is_informational and text.startswith(_NOTICE_PREFIXES)
    if is_notice and not text.startswith(_UNRELATED_NOTICE_PREFIXES):
        return text

    # The output of /teleport has a notice as its last line, before the closing tag.
    _, separator, rest = text.partition(f"\n{_NO_LONGER_ACTIVE}")
    if not separator:
        return None
    advice, _, _ = rest.partition("<")
    return _NO_LONGER_ACTIVE + advice


def without_advice(text: str) -> str:
    """Return a notice without its closing "— run /remote-control to reconnect"."""
    return text.removesuffix(_RECONNECT_ADVICE)


def server_mode_death_message(lines: list[str], markers: Markers) -> str | None:
    """Return a message on how a Remote Control server died, or None if its screen shows no error.

    `lines` is that screen, which is all that such a server leaves behind. An error from before a
    deliberate stop is ignored. The message is stored, so it quotes the phrase from `markers` and
    never text from the screen.
    """
    text = "\n".join(lines)
    stop_position = _last_position(text, markers.server_stopped)
    for phrase in markers.server_died:
        if _last_position(text, (phrase,)) > stop_position:
            return f'it died with "{one_line(phrase, limit=160)}"'
    return None
