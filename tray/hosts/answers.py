"""What a host sends is data: each field is checked, cut to size and made printable."""

import json
import re
import time
from collections.abc import Callable
from enum import StrEnum
from typing import Any, TypeVar

from tray.base.errors import TrayError
from tray.base.text import from_iso, plain
from tray.claude import modes, service
from tray.model import (
    Absent,
    Activity,
    Host,
    Link,
    Outcome,
    Result,
    Session,
    Snapshot,
    Turn,
    Turned,
    Verdict,
    documents,
)
from tray.terminal import Ability

MOST_ROWS = 2000
_SKEW_STEP, _SKEW_SLACK = 60, 45  # ages are shown in minutes
_START = re.compile(rb'\{\s*"(?:format|worst|sessions|lost|hosts)"')
_HANDLE = re.compile(r"[\w%][\w.:-]{0,159}", re.ASCII)
T = TypeVar("T")
E = TypeVar("E", bound=StrEnum)


class OtherFormat(TrayError):
    pass


def document_in(line: bytes) -> documents.Json | None:
    """The JSON document on a line, after any shell noise. None if the line is only noise."""
    start = _START.search(line)
    try:
        text = line[start.start() :].decode(errors="replace") if start else ""
        document = json.JSONDecoder().raw_decode(text)[0]
    except (ValueError, RecursionError):
        return None
    found = document.get("format")
    if type(found) is not int or not 0 <= found < 10**6:
        return None
    if found != documents.FORMAT:
        older = "this machine" if found > documents.FORMAT else "that host"
        raise OtherFormat(
            f"it speaks format {found}, and this claude-tray format {documents.FORMAT}; "
            f"upgrade claude-tray on {older}"
        )
    return dict(document)


def skew_of(document: documents.Json, before: int = 0) -> int:
    """How far its clock is ahead of ours. Coarse, so that a slow answer moves no session's time."""
    ahead = (from_iso(document.get("at")) or time.time()) - time.time()
    return before if abs(ahead - before) < _SKEW_SLACK else round(ahead / _SKEW_STEP) * _SKEW_STEP


def snapshot_of(document: documents.Json, host: str, skew: int = 0) -> Snapshot | None:
    """With its times by our clock."""
    if not isinstance(document.get("sessions"), list):
        return None
    unread: list[str] = []

    def rows(key: str, read: Callable[[documents.Json, str, int], T]) -> tuple[T, ...]:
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

    sessions = tuple({session.key: session for session in rows("sessions", _session)}.values())
    return Snapshot(
        sessions,
        tuple({lost.id: lost for lost in rows("lost", _lost)}.values()),
        tuple({closed.id: closed for closed in rows("closed", _absent)}.values()),
        (Host(host, "up" if sessions else "down"),),
        tuple(f"{host}: {note}" for note in dict.fromkeys(notes("blind_spots") + unread)),
        tuple(f"{host}: {note}" for note in notes("warnings")),
    )


def outcomes_of(document: documents.Json, host: str) -> list[Outcome]:
    return [
        Outcome(
            _text(row, "action", 20) or "",
            _member(row, "result", Result.FAILED),
            _text(row, "message", 600) or "",
            _text(row, "name", 160) or "",
            _handle(row, "id"),
            host,
            _text(row, "position"),
            _turn(row, 0)["turn"],
            tuple(plain(note) for note in _list(row, "notes")[:5] if isinstance(note, str)),
            row.get("pending") is True,
            _folder_name(row),
            _text(row, "terminal", 40),
            _member(row, "verdict", Verdict.UNKNOWN) if row.get("verdict") else None,
            _text(row, "evidence"),
        )
        for row in _list(document, "outcomes")[:MOST_ROWS]
        if isinstance(row, dict)
    ]


def relabelled(document: documents.Json, host: str) -> documents.Json:
    """Over there, it is "local"."""
    lists = [value for value in document.values() if isinstance(value, list)]
    for row in [document, *(row for rows in lists for row in rows)]:
        if isinstance(row, dict) and "host" in row:
            row["host"] = host
    return document


def _session(row: documents.Json, host: str, skew: int) -> Session:
    key = _handle(row, "key") or _handle(row, "id") or _handle(row, "pane")
    if key is None:
        raise ValueError("it has no name to be called by")
    url, pid, failed = _text(row, "url"), row.get("pid"), row.get("failed_attempts")
    return Session(
        key,
        _handle(row, "id"),
        _text(row, "name", 80) or key,
        _member(row, "verdict", Verdict.UNKNOWN),
        _member(row, "link", Link.UNKNOWN),
        _member(row, "activity", Activity.UNKNOWN),
        _text(row, "evidence") or "",
        _text(row, "refusal"),
        _moment(row, "since", skew),
        host,
        _text(row, "home") or "",
        _text(row, "cwd") or "",
        pid if type(pid) is int and 0 < pid < 2**31 else None,
        _handle(row, "pane"),
        _text(row, "socket"),
        _text(row, "position"),
        url if url and service.PAGE.fullmatch(url) else None,
        _text(row, "detail"),
        failed if type(failed) is int and 0 < failed < 100 else 0,
        row.get("attended") is True,
        row.get("stale") is True,
        lead=_handle(row, "lead"),
        held_back=_text(row, "held_back", 600),
        has_key=row.get("has_key") is True,
        # A host that knows no key reconnects only where it can type.
        reconnect_refusal=_text(row, "reconnect_refusal" if "has_key" in row else "refusal"),
        pending=pending if isinstance(pending := row.get("pending"), bool) else None,
        stuck=row.get("stuck") is True,
        folder_name=_folder_name(row),
        last_words=_text(row, "last_words"),
        limited_until=_text(row, "limited_until", 40),
        in_view=row.get("in_view", row.get("attended")) is True,
        terminal=_text(row, "terminal", 40),
        abilities=_abilities(row),
        also_open_in=_text(row, "also_open_in"),
        lacks=_text(row, "lacks", 600),
        **_turn(row, skew),
    )


def _absent(row: documents.Json, host: str, skew: int, loss: str = "") -> Absent:
    session_id = _handle(row, "id")
    if session_id is None:
        raise ValueError("it has no id")
    flags = tuple(plain(word) for word in _list(row, "flags")[:100] if isinstance(word, str))
    return Absent(
        session_id,
        _text(row, "name", 80) or session_id,
        host,
        _text(row, "cwd") or "",
        _text(row, "position"),
        _moment(row, "last_seen", skew),
        flags,
        loss,
        _text(row, "error"),
        held_back=_text(row, "held_back", 600),
        bypasses=row.get("bypasses") is True or modes.bypasses(flags),
        folder_name=_folder_name(row),
        terminal=_text(row, "terminal", 40),
        waits_for=_text(row, "waits_for"),
        pending=row.get("pending") is True,
        **_turn(row, skew),
    )


def _abilities(row: documents.Json) -> Ability:
    """A host that names none has only tmux."""
    if "abilities" not in row:
        return Ability.ALL
    named = (one for one in Ability if str(one.name).lower() in _list(row, "abilities"))
    return Ability(sum(one.value for one in named))


def _folder_name(row: documents.Json) -> str | None:
    return _text(row, "title", 80) if row.get("title") != row.get("name") else None


def _turn(row: documents.Json, skew: int) -> dict[str, Any]:
    if "turn" not in row and row.get("activity") == Activity.GATE:  # all that an older host tells
        return {"turn": Turn.WAITING, "turn_since": _moment(row, "since", skew) or None}
    turn, since = Turned.of(_text(row, "turn"), _moment(row, "turn_since", skew))
    return {"turn": turn, "turn_since": since if turn and since else None}


def _lost(row: documents.Json, host: str, skew: int) -> Absent:
    loss = _text(row, "loss", 80) or _text(row, "last_seen", 80) or "lost"
    return _absent(row, host, skew, loss)


def _moment(row: documents.Json, key: str, skew: int) -> float:
    moment = from_iso(row.get(key))
    return max(moment - skew, 0) if moment else 0


def _list(row: documents.Json, key: str) -> list[Any]:
    value = row.get(key)
    return value if isinstance(value, list) else []


def _text(row: documents.Json, key: str, limit: int = 300) -> str | None:
    value = row.get(key)
    return plain(value, limit) if isinstance(value, str) else None


def _handle(row: documents.Json, key: str) -> str | None:
    """These go back to the host as TARGETs, so none can look like an option."""
    value = row.get(key)
    return value if isinstance(value, str) and _HANDLE.fullmatch(value) else None


def _member(row: documents.Json, key: str, default: E) -> E:
    try:
        return type(default)(_text(row, key, 40) or "")
    except ValueError:
        return default
