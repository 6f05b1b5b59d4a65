"""Why a session has its verdict, and a capture of it that is fit for a bug report."""

import json
import time
from pathlib import Path
from typing import Any

from tray.base import files, paths
from tray.base.errors import Refused
from tray.base.text import iso
from tray.claude import bug_reports
from tray.claude.screen import Screen
from tray.judge import facts
from tray.model import Observation, Session, wording


def reasons(session: Session) -> dict[str, str]:
    found = {"because": session.evidence, "detail": session.detail}
    if (seen := session.observation) and seen.process != "gone":
        found |= {
            "link": "{}: {}".format(*facts.link_of(seen)),
            "activity": "{}: {}".format(*facts.activity_of(seen)),
            "typing": f"refused: {session.refusal}" if session.refusal else "safe",
            "key": "bound" if session.has_key else "not bound; `claude-tray setup` adds it",
            "reconnect": session.reconnect_refusal and f"refused: {session.reconnect_refusal}",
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
    rows = screen.capture.text.removesuffix("\n").split("\n") if screen else []
    memory = facts.recall(seen)
    capture = {
        "claude_version": seen.file and seen.file.version,
        "shows": "say here what the session was really doing",
        "expect": {"verdicts": [session.verdict], "typeable": session.refusal is None},
        "captured_at": time.time(),
        "process": "server" if seen.is_server else seen.process,
        "pane": _pane(seen, screen) if screen else None,
        "session_file": seen.file and bug_reports.session_file(seen.file),
        "transcript": bug_reports.records(
            memory.notice, memory.attempts, seen.transcript.error, keep_text
        ),
        "screen": rows if keep_text else [bug_reports.blanked(row) for row in rows],
    }
    text = json.dumps(capture, indent=1, ensure_ascii=False) + "\n"
    files.write_whole(path, text.encode(errors="replace"))


def _pane(seen: Observation, screen: Screen) -> dict[str, Any]:
    return {
        "pane_width": screen.capture.width,
        "pane_height": len(screen.lines),
        "cursor_x": screen.capture.cursor_x,
        "cursor_y": screen.capture.cursor_y,
        "alternate_on": int(bool(screen.capture.alternate)),
        "pane_in_mode": int(seen.pane is not None and seen.pane.in_mode),
        "pane_title": "",
    }
