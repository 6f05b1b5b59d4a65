"""Reading what a host sends. It is only data, and `model/documents.py` checks each field."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from tray.base.errors import TrayError
from tray.base.text import from_iso, plain
from tray.model import Absent, Host, Outcome, ScanWarning, Snapshot, WarningKind, json_format

MOST_ROWS = 2000
_SKEW_STEP, _SKEW_SLACK = 60, 45  # ages are shown in minutes
_START = re.compile(rb'\{\s*"format"')
T = TypeVar("T")


class Unusable(TrayError):
    """The host answered, but not as this release of claude-tray does."""

    def __init__(self, why: str, outdated: str) -> None:
        super().__init__(f"{why}; update claude-tray on {outdated}")


def document_in(line: bytes, host: str) -> json_format.Json | None:
    """Return the JSON document on a line, after any shell noise, or None if there is only noise.

    Raises Unusable for a document in another format.
    """
    start = _START.search(line)
    try:
        text = line[start.start() :].decode(errors="replace") if start else ""
        document = json.JSONDecoder().raw_decode(text)[0]
    except (ValueError, RecursionError):
        return None
    found = document.get("format")
    if type(found) is not int or not 0 <= found < 10**6:
        return None
    if found != json_format.FORMAT:
        why = f"it speaks format {found}, and this claude-tray format {json_format.FORMAT}"
        raise Unusable(why, outdated="this machine" if found > json_format.FORMAT else host)
    return dict(document)


def skew_of(document: json_format.Json, before: int = 0) -> int:
    """How far its clock is ahead of ours. Coarse, so that a slow answer moves no session's time."""
    ahead = (from_iso(document.get("at")) or time.time()) - time.time()
    return before if abs(ahead - before) < _SKEW_SLACK else round(ahead / _SKEW_STEP) * _SKEW_STEP


def snapshot_of(document: json_format.Json, host: str, skew: int = 0) -> Snapshot:
    """Read a host's status, with its times by our clock. Raises Unusable if it is no status."""
    if not isinstance(document.get("sessions"), list) or "at" not in document:
        raise Unusable("its status lacks fields that this claude-tray needs", outdated=host)
    unread: list[str] = []

    def rows(key: str, read: Callable[[json_format.Json, str, int], T]) -> tuple[T, ...]:
        given, found = _list(document, key), []
        for row in given[:MOST_ROWS]:
            try:
                found.append(read(row, host, skew))
            except (ValueError, AttributeError):
                unread.append("it sent a session that could not be read")
        unread.extend([f"it sent over {MOST_ROWS} sessions"] * (len(given) > MOST_ROWS))
        return tuple(found)

    def notes(key: str) -> list[str]:
        return [plain(note) for note in _list(document, key)[:5] if isinstance(note, str)]

    sessions = tuple({one.key: one for one in rows("sessions", json_format.session_from)}.values())
    return Snapshot(
        sessions,
        tuple({lost.id: lost for lost in rows("lost", _lost)}.values()),
        tuple({closed.id: closed for closed in rows("closed", _closed)}.values()),
        (Host(host, "up" if sessions else "down"),),
        tuple(f"{host}: {note}" for note in dict.fromkeys(notes("blind_spots") + unread)),
        tuple(ScanWarning(WarningKind.FAULT, f"{host}: {note}") for note in notes("warnings")),
    )


def outcomes_of(document: json_format.Json, host: str) -> list[Outcome]:
    if not isinstance(document.get("outcomes"), list):
        raise Unusable("its answer does not say what was done", outdated=host)
    rows = _list(document, "outcomes")[:MOST_ROWS]
    return [json_format.outcome_from(row, host) for row in rows if isinstance(row, dict)]


def relabelled(document: json_format.Json, host: str) -> json_format.Json:
    """Over there, it is "local"."""
    lists = [value for value in document.values() if isinstance(value, list)]
    for row in [document, *(row for rows in lists for row in rows)]:
        if isinstance(row, dict) and "host" in row:
            row["host"] = host
    return document


def _lost(row: json_format.Json, host: str, skew: int) -> Absent:
    lost = json_format.absent_from(row, host, skew)
    return replace(lost, loss=lost.loss or "lost")


def _closed(row: json_format.Json, host: str, skew: int) -> Absent:
    return replace(json_format.absent_from(row, host, skew), loss="")


def _list(row: json_format.Json, key: str) -> list[Any]:
    value = row.get(key)
    return value if isinstance(value, list) else []
