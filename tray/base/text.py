"""This module makes untrusted text safe to display, and formats counts, lists and times."""

import math
import re
import time
from datetime import UTC, datetime

# Control characters, lone surrogates, and the marks that reorder text on display.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_LOWER_CASE_NAMES = ("claude-tray", "tmux", "kitty", "zellij", "ssh")
_MAX_READ_FACTOR = 8  # `one_line` reads this many times its limit, as whitespace collapses


def printable(text: str) -> str:
    """Return the text with U+FFFD for each character that a terminal or D-Bus would act on.

    Newlines and tabs are kept, and CRLF becomes a newline.
    """
    return _UNSAFE.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 300) -> str:
    """Return the text as one printable line, cut with "…" to at most `limit` characters.

    Each run of whitespace becomes one space.
    """
    line = printable(" ".join(text[: limit * _MAX_READ_FACTOR].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def count_noun(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 session" or "3 sessions"."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def join_names(names: list[str], most: int = 6) -> str:
    """Join up to `most` names with commas, and count the rest: "api, web and 3 more"."""
    shown = ", ".join(names[:most])
    left_out = len(names) - most
    return f"{shown} and {left_out} more" if left_out > 0 else shown


def with_full_stop(text: str) -> str:
    """Return the text with a full stop, unless it ends like a sentence or in a quotation."""
    return text if text.endswith((".", "?", "!", "…", '"', "”")) else f"{text}."


def capitalized(text: str) -> str:
    """Return the text with a capital first letter. `str.capitalize` would also lower the rest."""
    return text[:1].upper() + text[1:]


def as_sentence(clause: str) -> str:
    """Return the clause with a capital letter and a full stop. A program's name keeps its case."""
    if not clause.startswith(_LOWER_CASE_NAMES):
        clause = capitalized(clause)
    return with_full_stop(clause)


def format_duration(seconds: float) -> str:
    """Return a length of time, rounded down: "<1 min", "5 min", "30 h" or "2 days"."""
    minutes = int(max(seconds, 0) // 60)
    hours = minutes // 60
    if minutes == 0:
        return "<1 min"
    if hours == 0:
        return f"{minutes} min"
    if hours < 48:
        return f"{hours} h"
    return f"{hours // 24} days"


def format_bytes(size: int) -> str:
    """Return an amount of memory, such as "212 MB" or "5.1 GB"."""
    megabytes = round(size / 1e6)
    return f"{megabytes} MB" if megabytes < 1000 else f"{megabytes / 1000:.1f} GB"


def time_of_day(moment: float, *, seconds: bool = False) -> str:
    """Format a Unix time as a local time of day, with its date unless that is today."""
    then = datetime.fromtimestamp(moment)
    pattern = "%H:%M:%S" if seconds else "%H:%M"
    if then.date() != datetime.now().date():
        pattern += " on %d %b"
    return then.strftime(pattern)


def time_until(moment: float) -> str:
    """Return how long it is until a Unix time, rounded up: "5 min", "2 h" or "30 h 5 min".

    Unlike a time of day, this stays true when it is read in another time zone.
    """
    all_minutes = max(math.ceil((moment - time.time()) / 60), 1)
    hours, minutes = divmod(all_minutes, 60)
    if hours == 0:
        return f"{minutes} min"
    return f"{hours} h {minutes} min" if minutes else f"{hours} h"


def local_time(iso_time: object) -> str:
    """Return an ISO 8601 time in the user's time zone, as "2027-01-02 15:04:05", or else ""."""
    moment = from_iso(iso_time)
    if moment is None:
        return ""
    return datetime.fromtimestamp(moment).strftime("%Y-%m-%d %H:%M:%S")


def to_iso(moment: float) -> str:
    """Format a Unix time as ISO 8601, in UTC and to the second."""
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def from_iso(value: object) -> float | None:
    """Parse an ISO 8601 time into Unix seconds, taking UTC if it names no zone.

    Returns None for any other value, and for a year outside 1970 to 2999.
    """
    if not isinstance(value, str):
        return None
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        return None
    if not 1970 <= moment.year < 3000:
        return None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return moment.timestamp()


def version_key(version: str) -> tuple[int, ...]:
    """Return the first three numbers of a version, for comparing: "2.1.9" gives (2, 1, 9)."""
    numbers = re.findall(r"\d{1,9}", version)
    return tuple(map(int, numbers[:3]))
