"""A session's screen and files as they can be shared: what the rules read, and no more."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from tray.claude.flags import Invocation, invocation
from tray.claude.session_files import SessionFile
from tray.claude.transcripts.state import ApiError, Notice
from tray.terminal import ESCAPE

# What the rules read. All other words are blanked, wherever on the screen they stand.
_CHROME = re.compile(
    r"/rc(?: active| reconnecting| connecting| failed)?|Remote Control(?: disconnected| failed)?|"
    r"(?:esc|enter|tab|\?) (?:to|for) (?:cancel|close|confirm|select|interrupt|amend|shortcuts)|"
    r"(?:bypass permissions|accept edits|(?:auto|manual|plan) mode) on|Claude Code|"
    r"retrying in \d+|attempt \d+/\d+|\[Pasted text #\d+|Not logged in|(?<=❯ )\d\.",
    re.IGNORECASE,
)


def blanked(row: str) -> str:
    """The same cells with the same attributes, and an x for each letter and digit."""
    visible = ESCAPE.sub("", row)
    kept = {index for found in _CHROME.finditer(visible) for index in range(*found.span())}
    cells = (c if i in kept or not c.isalnum() else "x" for i, c in enumerate(visible))
    pieces, position = [], 0
    for escape in ESCAPE.finditer(row + "\x0f"):
        pieces += [next(cells) for _ in row[position : escape.start()]]
        pieces += [escape[0]] if escape[0].startswith("\x1b[") else []  # a hyperlink holds a URL
        position = escape.end()
    return "".join(pieces)


def teammate() -> Invocation:
    """How one is started, as far as the rules care."""
    return invocation("", ["--agent-id", "capture", "--team-name", "capture"])


def session_file(file: SessionFile) -> dict[str, Any]:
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
    link = {"bridgeSessionId": file.bridge_id and "session_capture"} if file.was_connected else {}
    return {key: value for key, value in fields.items() if value is not None} | link


def records(
    notice: Notice | None, attempts: Sequence[float], error: ApiError | None, keep_text: bool
) -> list[dict[str, Any]]:
    """Records that say what the transcript said of the link and of the last turn, and no more."""

    def system(subtype: str, content: str = "", **more: object) -> dict[str, Any]:
        return {"type": "system", "subtype": subtype, "content": content, **more}

    ran = system("local_command", commandRun={"command": "remote-control", "args": ""})
    timed = [(at, ran) for at in attempts]
    if notice and notice.kind != "asked":
        off = {"type": "bridge-session", "bridgeSessionId": ""}
        said = system("informational", notice.text)
        timed.append(
            (notice.at, {"up": system("bridge_status"), "off": off}.get(notice.kind, said))
        )
    if error:
        message = {"content": error.text if keep_text else "API Error"}
        failure = {"isApiErrorMessage": True, "error": error.kind, "message": message}
        timed.append((error.at, {"type": "assistant", **failure}))
    return [
        {**record, "timestamp": datetime.fromtimestamp(at, UTC).isoformat()}
        for at, record in sorted(timed, key=lambda pair: pair[0])
    ]
