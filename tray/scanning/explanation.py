"""Why a session has its verdict, and a capture of it that is fit for a bug report."""

import json
import re
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tray.base import files, paths
from tray.base.errors import Refused
from tray.base.text import iso
from tray.claude.screen import ESCAPE, Screen
from tray.judge import facts
from tray.model import Observation, Session, wording
from tray.terminal.tmux import panes

# What the rules read. All other words are blanked, wherever on the screen they stand.
_CHROME = re.compile(
    r"/rc(?: active| reconnecting| connecting| failed)?|Remote Control(?: disconnected| failed)?|"
    r"(?:esc|enter|tab|\?) (?:to|for) (?:cancel|close|confirm|select|interrupt|amend|shortcuts)|"
    r"(?:bypass permissions|accept edits|(?:auto|manual|plan) mode) on|Claude Code|"
    r"retrying in \d+|attempt \d+/\d+|\[Pasted text #\d+|Not logged in|(?<=❯ )\d\.",
    re.IGNORECASE,
)


def reasons(session: Session) -> dict[str, str]:
    found = {"because": session.evidence, "detail": session.detail}
    if (seen := session.observation) and seen.process != "gone":
        found |= {
            "link": "{}: {}".format(*facts.link_of(seen)),
            "activity": "{}: {}".format(*facts.activity_of(seen)),
            "typing": f"refused: {session.refusal}" if session.refusal else "safe",
            "process": f"pid {seen.pid}, {seen.process}",
            "version": seen.file.version if seen.file else None,
            "pane": seen.pane and f"{seen.pane.id} on {paths.tilde(seen.pane.socket)}",
        }
    found |= {
        "attempts": f"{session.failed_attempts} failed" if session.failed_attempts else None,
        "since": iso(session.since),
        "id": session.id,
        "folder": paths.tilde(session.cwd),
        "hint": wording.hint_of(session),
    }
    return {heading: text for heading, text in found.items() if text}


def save(session: Session, path: Path, *, keep_text: bool = False) -> None:
    """Write the observation in the format of tests/captures."""
    seen = session.observation
    if seen is None or seen.process == "gone":
        raise Refused(f"{session.label} is not running, so there is nothing to capture")
    screen = seen.screen
    if screen and seen.pane:  # a scan keeps the colours of one row only
        whole = panes.capture_one(seen.pane.socket, seen.pane.id)
        screen = Screen(whole) if whole and Screen(whole).lines == screen.lines else screen
    rows = screen.capture.text.removesuffix("\n").split("\n") if screen else []
    capture = {
        "claude_version": seen.file and seen.file.version,
        "shows": "say here what the session was really doing",
        "expect": {"verdicts": [session.verdict], "typeable": session.refusal is None},
        "captured_at": time.time(),
        "process": "server" if seen.is_server else seen.process,
        "pane": _pane(seen, screen) if screen else None,
        "session_file": _session_file(seen),
        "transcript": _records(seen, keep_text),
        "screen": rows if keep_text else [_blanked(row) for row in rows],
    }
    text = json.dumps(capture, indent=1, ensure_ascii=False) + "\n"
    files.write_whole(path, text.encode(errors="replace"))


def _blanked(row: str) -> str:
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


def _pane(seen: Observation, screen: Screen) -> dict[str, Any]:
    return {
        "pane_width": screen.capture.width,
        "pane_height": len(screen.lines),
        "cursor_x": screen.capture.cursor_x,
        "cursor_y": screen.capture.cursor_y,
        "alternate_on": int(screen.capture.alternate),
        "pane_in_mode": int(seen.pane is not None and seen.pane.in_mode),
        "pane_title": "",
    }


def _session_file(seen: Observation) -> dict[str, Any] | None:
    if (file := seen.file) is None:
        return None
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


def _records(seen: Observation, keep_text: bool) -> list[dict[str, Any]]:
    """Records that say what the transcript said of the link and of the last turn, and no more."""

    def system(subtype: str, content: str = "", **more: object) -> dict[str, Any]:
        return {"type": "system", "subtype": subtype, "content": content, **more}

    memory, error = facts.recall(seen), seen.transcript.error
    ran = system("local_command", commandRun={"command": "remote-control", "args": ""})
    timed = [(at, ran) for at in memory.attempts]
    if (notice := memory.notice) and notice.kind != "asked":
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
