"""This module redacts a session's screen and files, so that a saved capture can be shared."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import islice
from operator import itemgetter
from typing import Any

from tray.claude.flags import Invocation, parse_invocation
from tray.claude.session_files import SessionFile
from tray.claude.transcripts.state import ApiError, Notice
from tray.terminal import STYLE_ESCAPE

# Claude Code's own wording, which the rules read: "/rc failed", "esc to cancel", "plan mode on".
# All other words are blanked, wherever they are on the screen.
_INTERFACE_TEXT = re.compile(
    r"/rc(?: active| reconnecting| connecting| failed)?|Remote Control(?: disconnected| failed)?|"
    r"(?:esc|enter|tab|\?) (?:to|for) (?:cancel|close|confirm|select|interrupt|amend|shortcuts)|"
    r"(?:bypass permissions|accept edits|(?:auto|manual|plan) mode) on|Claude Code|"
    r"retrying in \d+|attempt \d+/\d+|\[Pasted text #\d+|Not logged in|(?<=❯ )\d\.",
    re.IGNORECASE,
)


def blank_row(row: str) -> str:
    """Return a styled screen row with an x for each letter and digit, keeping its colours.

    Claude Code's own wording stays readable. Hyperlink escapes are dropped, since they hold a URL.
    """
    characters = iter(_blanked_text(STYLE_ESCAPE.sub("", row)))
    pieces: list[str] = []
    position = 0
    for escape in STYLE_ESCAPE.finditer(row):
        pieces += islice(characters, escape.start() - position)
        if escape[0].startswith("\x1b["):
            pieces.append(escape[0])
        position = escape.end()
    pieces += characters
    return "".join(pieces)


def _blanked_text(text: str) -> str:
    """Return unstyled text with an x for each letter and digit outside Claude Code's wording."""
    characters = ["x" if character.isalnum() else character for character in text]
    for wording in _INTERFACE_TEXT.finditer(text):
        characters[wording.start() : wording.end()] = wording[0]
    return "".join(characters)


def teammate_invocation() -> Invocation:
    """Return a stand-in command line that the rules take for a teammate in an agent team."""
    return parse_invocation("", ["--agent-id", "capture", "--team-name", "capture"])


def redacted_session_file(file: SessionFile) -> dict[str, Any]:
    """Return the JSON of a session file with only the fields that the rules read.

    The ids of the conversation and of its link are replaced by placeholders.
    """
    fields = {
        "pid": file.pid,
        "sessionId": "capture",
        "startedAt": int(file.started_at * 1000),
        "statusUpdatedAt": int(file.status_at * 1000),
        "version": file.version,
        "kind": file.kind,
        "entrypoint": file.entrypoint,
        "status": file.status,
        "waitingFor": file.waiting_for,
        "parkedJobId": file.parked_job_id,
    }
    document: dict[str, Any] = {key: value for key, value in fields.items() if value is not None}
    if file.was_connected:  # a null here means that the link has dropped
        document["bridgeSessionId"] = "session_capture" if file.bridge_id else file.bridge_id
    return document


def redacted_transcript(
    notice: Notice | None, attempts: Sequence[float], error: ApiError | None, keep_text: bool
) -> list[dict[str, Any]]:
    """Return made-up transcript events that show just this notice, these attempts and this error.

    `attempts` has the times of `/remote-control` commands. The events are oldest first. The error's
    text is replaced unless `keep_text` is set, whereas the notice's text is always kept.
    """
    attempt = _system_event("local_command", commandRun={"command": "remote-control", "args": ""})
    timed_records = [(at, attempt) for at in attempts]
    if notice and notice.kind != "asked":  # no event of its own produces that kind
        timed_records.append((notice.at, _notice_event(notice)))
    if error:
        timed_records.append((error.at, _error_event(error, keep_text=keep_text)))

    timed_records.sort(key=itemgetter(0))  # by time alone, since events cannot be compared
    return [
        {**record, "timestamp": datetime.fromtimestamp(at, UTC).isoformat()}
        for at, record in timed_records
    ]


def _notice_event(notice: Notice) -> dict[str, Any]:
    """Return a transcript event that is read back as this notice."""
    if notice.kind == "up":
        return _system_event("bridge_status")
    if notice.kind == "off":
        return {"type": "bridge-session", "bridgeSessionId": ""}
    return _system_event("informational", notice.text)


def _error_event(error: ApiError, *, keep_text: bool) -> dict[str, Any]:
    """Return a transcript event that is read back as this kind of API error."""
    return {
        "type": "assistant",
        "isApiErrorMessage": True,
        "error": error.kind,
        "message": {"content": error.text if keep_text else "API Error"},
    }


def _system_event(subtype: str, content: str = "", **fields: object) -> dict[str, Any]:
    return {"type": "system", "subtype": subtype, "content": content, **fields}
