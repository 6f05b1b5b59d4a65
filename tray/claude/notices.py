"""The parts of a Remote Control notice: what happened — why — what to do."""

from tray.claude import commands

_DASH = " — "
_ABOUT_IT = ("Remote Control", commands.RECONNECT)
_ASIDES = ("Remote Control ignored", "Remote Control is rejecting", "Remote Control doesn’t show")
_ENDED = f"{commands.RECONNECT} is no longer active"


def notice_in(text: str, *, is_informational: bool) -> str | None:
    """What a record of Claude Code's own says of the link, if anything."""
    if is_informational and text.startswith(_ABOUT_IT) and not text.startswith(_ASIDES):
        return text
    _, ended, advice = text.partition(f"\n{_ENDED}")  # as /teleport's last line
    return _ENDED + advice.partition("<")[0] if ended else None


def without_advice(text: str) -> str:
    return text.removesuffix(f"{_DASH}run {commands.RECONNECT} to reconnect")
