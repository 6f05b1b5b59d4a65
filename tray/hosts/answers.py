"""This module parses the JSON that a host sends.

A host's answer is untrusted data. Its size is limited here, and `model/json_format.py` checks each
field.
"""

import json
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from tray.base.errors import TrayError
from tray.base.text import from_iso, one_line
from tray.model import (
    Absent,
    CostKind,
    Host,
    Outcome,
    RebootCost,
    ScanWarning,
    Snapshot,
    WarningKind,
    json_format,
)
from tray.model.wording import aimed_at_host

_MAX_ROWS = 2000  # in one list of sessions or outcomes
_MAX_MESSAGES = 5  # in one list of blind spots or warnings
_MAX_WARNING_LENGTH = 600
_FORMAT_NUMBER_LIMIT = 10**6
_SKEW_STEP_SECONDS = 60  # precise enough, since ages are shown in minutes
_SKEW_TOLERANCE_SECONDS = 45
_DOCUMENT_START = re.compile(rb'\{\s*"format"')

T = TypeVar("T")


class UnusableAnswer(TrayError):
    """The host answered in a way that this release of claude-tray cannot use."""

    def __init__(self, why: str, outdated: str) -> None:
        """Word the error so that it tells the user to update the machine `outdated`."""
        super().__init__(f"{why}; update claude-tray on {outdated}")


def parse_document(line: bytes, host: str) -> json_format.Json | None:
    """Return the JSON document on a line, skipping any shell noise, or None if there is none.

    Raises `UnusableAnswer` if the document has another format number than this release.
    """
    start = _DOCUMENT_START.search(line)
    if start is None:
        return None
    text = line[start.start() :].decode(errors="replace")
    try:
        document, _end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return None

    host_format = document.get("format")
    if type(host_format) is not int or not 0 <= host_format < _FORMAT_NUMBER_LIMIT:
        return None
    if host_format != json_format.FORMAT:
        why = f"it answers in format {host_format}, and this machine reads {json_format.FORMAT}"
        raise UnusableAnswer(
            why, outdated="this machine" if host_format > json_format.FORMAT else host
        )
    return dict(document)


def clock_skew(document: json_format.Json, previous_skew: int = 0) -> int:
    """Return how many seconds the host's clock is ahead of this machine's, to the minute.

    If that is within 45 s of `previous_skew`, return `previous_skew`, so that a slow answer does
    not shift the times of the host's sessions. A document without a time counts as not ahead.
    """
    host_time = from_iso(document.get("at")) or time.time()
    seconds_ahead = host_time - time.time()
    if abs(seconds_ahead - previous_skew) < _SKEW_TOLERANCE_SECONDS:
        return previous_skew
    return round(seconds_ahead / _SKEW_STEP_SECONDS) * _SKEW_STEP_SECONDS


def parse_snapshot(document: json_format.Json, host: str, skew: int = 0) -> Snapshot:
    """Return the snapshot in a host's status, with its times converted to this machine's clock.

    `skew` is how many seconds the host's clock is ahead. A session that cannot be read becomes a
    blind spot. Raises `UnusableAnswer` if the document is not a status.
    """
    if not isinstance(document.get("sessions"), list) or "at" not in document:
        raise UnusableAnswer("its status lacks fields that this claude-tray needs", outdated=host)
    read_errors: list[str] = []

    def read_rows(field: str, read_row: Callable[[json_format.Json, str, int], T]) -> list[T]:
        """Parse the list in this field, and add whatever is skipped to `read_errors`."""
        rows = _list_field(document, field)
        parsed = []
        for row in rows[:_MAX_ROWS]:
            try:
                parsed.append(read_row(row, host, skew))
            except (ValueError, AttributeError):
                read_errors.append("it sent a session that could not be read")
        if len(rows) > _MAX_ROWS:
            read_errors.append(f"it sent over {_MAX_ROWS} sessions")
        return parsed

    # The dicts drop any row that the host has sent twice.
    sessions = {
        session.key: session for session in read_rows("sessions", json_format.session_from_json)
    }
    lost = {session.id: session for session in read_rows("lost", _read_lost)}
    parked = {session.id: session for session in read_rows("parked", _read_parked)}
    reboot_costs = read_rows("reboot_costs", json_format.reboot_cost_from_json)
    if "reboot_costs" not in document:
        why = f"the claude-tray on {host} is too old to say what a reboot would cost"
        reboot_costs = [RebootCost(CostKind.UNKNOWN, why, host=host)]
    closed = {session.id: session for session in read_rows("closed", _read_closed)}
    blind_spots = dict.fromkeys(_messages(document, "blind_spots") + read_errors)

    return Snapshot(
        sessions=tuple(sessions.values()),
        lost=tuple(lost.values()),
        parked=tuple(parked.values()),
        closed=tuple(closed.values()),
        hosts=(Host(host, "up" if sessions else "down"),),
        blind_spots=tuple(f"{host}: {text}" for text in blind_spots),
        offline_hosts=(host,) if _list_field(document, "offline_hosts") else (),
        scan_warnings=_warnings_in(document, host),
        reboot_costs=tuple(reboot_costs),
    )


def parse_outcomes(document: json_format.Json, host: str) -> list[Outcome]:
    """Return the outcomes in a host's answer. Raises UnusableAnswer if it has no list of them."""
    if not isinstance(document.get("outcomes"), list):
        raise UnusableAnswer("its answer does not say what was done", outdated=host)
    rows = document["outcomes"][:_MAX_ROWS]
    return [json_format.outcome_from_json(row, host) for row in rows if isinstance(row, dict)]


def set_host_name(document: json_format.Json, host: str) -> None:
    """Set every "host" field of the document, and of the rows in its lists, to `host`, in place.

    A host calls itself "local", which would be wrong on this machine. It does so in
    "offline_hosts" too. A command in a row's "advice" gets `--host`.
    """
    if _list_field(document, "offline_hosts"):
        document["offline_hosts"] = [host]
    rows = [document]
    for value in document.values():
        if isinstance(value, list):
            rows += value
    for row in rows:
        if isinstance(row, dict) and "host" in row:
            row["host"] = host
            if isinstance(row.get("advice"), str):
                row["advice"] = aimed_at_host(row["advice"], host)


def _read_lost(row: json_format.Json, host: str, skew: int) -> Absent:
    """Parse a row of the "lost" list. The session counts as lost, whatever the row says."""
    lost = json_format.absent_from_json(row, host, skew)
    return replace(lost, loss=lost.loss or "lost", is_parked=False)


def _read_parked(row: json_format.Json, host: str, skew: int) -> Absent:
    """Parse a row of the "parked" list. The session counts as parked, whatever the row says."""
    return replace(json_format.absent_from_json(row, host, skew), loss="", is_parked=True)


def _read_closed(row: json_format.Json, host: str, skew: int) -> Absent:
    """Parse a row of the "closed" list. The session counts as closed, whatever the row says."""
    return replace(json_format.absent_from_json(row, host, skew), loss="", is_parked=False)


def _warnings_in(document: json_format.Json, host: str) -> tuple[ScanWarning, ...]:
    """Return a status's first few warnings, each after the host's name.

    One whose kind is unknown or was not sent, as by an earlier release, counts as a fault.
    """
    kinds = _list_field(document, "warning_kinds")
    warnings = []
    for index, text in enumerate(_list_field(document, "warnings")[:_MAX_MESSAGES]):
        sent_kind = kinds[index] if index < len(kinds) else None
        kind = WarningKind(sent_kind) if sent_kind in list(WarningKind) else WarningKind.FAULT
        if isinstance(text, str):
            warnings.append(ScanWarning(kind, f"{host}: {one_line(text, _MAX_WARNING_LENGTH)}"))
    return tuple(warnings)


def _messages(document: json_format.Json, field: str) -> list[str]:
    """Return the first few texts of the list in this field, each as one printable line."""
    values = _list_field(document, field)[:_MAX_MESSAGES]
    return [one_line(value) for value in values if isinstance(value, str)]


def _list_field(document: json_format.Json, field: str) -> list[Any]:
    """Return the list in this field, or an empty list if the field is missing or no list."""
    value = document.get(field)
    return value if isinstance(value, list) else []
