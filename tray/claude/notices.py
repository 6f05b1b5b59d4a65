"""The parts of a Remote Control notice: what happened — why — what to do."""

from tray.claude import commands

_DASH = " — "


def cause_in(text: str) -> str:
    """Why, if this is such a notice; else its first part."""
    parts = text.split(_DASH)
    return parts[1] if len(parts) > 1 and parts[0].startswith("Remote Control") else parts[0]


def without_advice(text: str) -> str:
    return text.removesuffix(f"{_DASH}run {commands.RECONNECT} to reconnect")
