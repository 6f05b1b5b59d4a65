"""Background sessions, which Claude Code's own service runs and keeps the flags of."""

import json
from pathlib import Path

from tray.base import files
from tray.claude.home import SESSION_ID

_MAX_SIZE = 2**22


def was_stopped(job: str, home: Path) -> bool:
    """By `claude stop`."""
    try:
        path = home / "jobs" / job / "state.json"
        state = json.loads(files.read_text(path, _MAX_SIZE)) if SESSION_ID.fullmatch(job) else None
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(state, dict) and state.get("state") == "stopped"
