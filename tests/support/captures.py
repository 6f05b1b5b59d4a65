"""Recorded screens as observations."""

import json
from pathlib import Path

from tray.claude.digest import digest_of
from tray.claude.events import Event
from tray.claude.flags import Invocation
from tray.claude.screen import Screen
from tray.claude.session_files import parse_session_file
from tray.model import Observation
from tray.terminal import Capture, Pane

FOLDER = Path(__file__).parents[1] / "captures"
NAMES = sorted(path.stem for path in FOLDER.glob("*.json"))


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def observation(capture, **session_fields):
    capture = load(capture) if isinstance(capture, str) else capture
    pane, now, file = capture["pane"], capture["captured_at"], capture["session_file"]
    is_server = capture["process"].startswith("server")
    size_and_cursor = pane["pane_width"], pane["cursor_x"], pane["cursor_y"]
    text = "\n".join(capture["screen"]) + "\n"
    return Observation(
        key="p1-1",
        pid=1,
        process={"server": "foreground", "server-gone": "gone"}.get(
            capture["process"], capture["process"]
        ),
        invocation=Invocation("server" if is_server else "session"),
        file=parse_session_file(file | session_fields, Path()) if file and not is_server else None,
        transcript=digest_of(map(Event, capture["transcript"]), now),
        pane=Pane("socket", "p2-2", "%0", 3, "work", 0, 0, None, bool(pane["pane_in_mode"])),
        screen=Screen(Capture(text, *size_and_cursor, bool(pane["alternate_on"]))),
        now=now,
    )
