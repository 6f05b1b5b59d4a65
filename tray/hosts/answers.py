"""What a host sends is data: each field is checked, cut to size and made printable."""

import json
import re
import time
from collections.abc import Callable
from enum import StrEnum
from typing import Any, TypeVar

from tray.base.errors import TrayError
from tray.base.text import from_iso, plain
from tray.claude import service
from tray.model import (
    Absent,
    Activity,
    Host,
    Link,
    Outcome,
    Result,
    Session,
    Snapshot,
    Turned,
    Verdict,
    documents,
)
from tray.terminal import Ability

MOST_ROWS = 2000
_SKEW_STEP, _SKEW_SLACK = 60, 45  # ages are shown in minutes
_START = re.compile(rb'\{\s*"format"')
_HANDLE = re.compile(r"[\w%][\w.:-]{0,159}", re.ASCII)
T = TypeVar("T")
E = TypeVar("E", bound=StrEnum)


class Unusable(TrayError):
    """The host answered, but not as this release of claude-tray does."""

    def __init__(self, why: str, outdated: str) -> None:
        super().__init__(f"{why}; update claude-tray on {outdated}")


def document_in(line: bytes, host: str) -> documents.Json | None:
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
    if found != documents.FORMAT:
        why = f"it speaks format {found}, and this claude-tray format {documents.FORMAT}"
        raise Unusable(why, outdated="this machine" if found > documents.FORMAT else host)
    return dict(document)


def skew_of(document: documents.Json, before: int = 0) -> int:
    """How far its clock is ahead of ours. Coarse, so that a slow answer moves no session's time."""
    ahead = (from_iso(document.get("at")) or time.time()) - time.time()
    return before if abs(ahead - before) < _SKEW_SLACK else round(ahead / _SKEW_STEP) * _SKEW_STEP


def snapshot_of(document: documents.Json, host: str, skew: int = 0) -> Snapshot:
    """Read a host's status, with its times by our clock. Raises Unusable if it is no status."""
    if not isinstance(document.get("sessions"), list) or "at" not in document:
        raise Unusable("its status lacks fields that this claude-tray needs", outdated=host)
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
    if not isinstance(document.get("outcomes"), list):
        raise Unusable("its answer does not say what was done", outdated=host)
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
    key = _handle(row, "key")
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
        reconnect_refusal=_text(row, "reconnect_refusal"),
        pending=row.get("pending") is True,
        stuck=row.get("stuck") is True,
        folder_name=_folder_name(row),
        last_words=_text(row, "last_words"),
        limited_until=_text(row, "limited_until", 40),
        in_view=row.get("in_view") is True,
        terminal=_text(row, "terminal", 40),
        abilities=_abilities(row),
        also_open_in=_text(row, "also_open_in"),
        lacks=_text(row, "lacks", 600),
        launcher=_text(row, "launcher", 40),
        continue_at=_moment(row, "continue_at", skew) if row.get("continue_at") else None,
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
        bypasses=row.get("bypasses") is True,
        folder_name=_folder_name(row),
        terminal=_text(row, "terminal", 40),
        waits_for=_text(row, "waits_for"),
        pending=row.get("pending") is True,
        launcher=_text(row, "launcher", 40),
        lost_with=_text(row, "lost_with", 20),
        **_turn(row, skew),
    )


def _abilities(row: documents.Json) -> Ability:
    named = (one for one in Ability if str(one.name).lower() in _list(row, "abilities"))
    return Ability(sum(one.value for one in named))


def _folder_name(row: documents.Json) -> str | None:
    return _text(row, "title", 80) if row.get("title") != row.get("name") else None


def _turn(row: documents.Json, skew: int) -> dict[str, Any]:
    turn, since = Turned.of(_text(row, "turn"), _moment(row, "turn_since", skew))
    return {"turn": turn, "turn_since": since if turn and since else None}


def _lost(row: documents.Json, host: str, skew: int) -> Absent:
    loss = _text(row, "loss", 80) or "lost"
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
