"""Small pieces of wording, and the cleaning that keeps foreign text inert."""

import re
from datetime import UTC, datetime

# Control characters, lone surrogates, and the marks that reorder text on display.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """The text with its lines kept, and nothing left that a terminal or D-Bus would act on."""
    return _UNSAFE.sub("\ufffd", text.replace("\r\n", "\n"))


def plain(text: str, limit: int = 300) -> str:
    """The text as one printable line of at most `limit` characters."""
    line = printable(" ".join(text[: limit * 8].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def listed(names: list[str], most: int = 6) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")


def duration(seconds: float) -> str:
    minutes = int(max(seconds, 0) // 60)
    if minutes < 60:
        return f"{minutes} min" if minutes else "<1 min"
    return f"{minutes // 60} h" if minutes < 48 * 60 else f"{minutes // 1440} days"


def time_of_day(moment: float, *, seconds: bool = False) -> str:
    """Return a coming time in the local zone, with its date unless that is today."""
    then = datetime.fromtimestamp(moment)
    clock = "%H:%M:%S" if seconds else "%H:%M"
    return then.strftime(clock if then.date() == datetime.now().date() else f"{clock} on %d %b")


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def from_iso(value: object) -> float | None:
    """Epoch seconds, or None for anything that is not a believable time."""
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else None
    except ValueError:
        return None
    if moment is None or not 1970 <= moment.year < 3000:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def version_key(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", version)[:3]))
