"""Reading Claude Code's own settings."""

import json
from pathlib import Path
from typing import Any

from tray.base import files
from tray.claude.home import default_home

MAX_SIZE = 2**24
REMOTE_CONTROL_AT_STARTUP = "remoteControlAtStartup"


def settings_path(home: Path) -> Path:
    return home / "settings.json"


def remote_control_at_startup(home: Path | None = None) -> bool:
    """Whether every new session of this home connects by itself."""
    return _load(settings_path(home or default_home())).get(REMOTE_CONTROL_AT_STARTUP) is True


def bypasses_by_default(home: Path, folder: str) -> bool:
    local = Path(folder, ".claude")
    for path in (local / "settings.local.json", settings_path(local), settings_path(home)):
        permissions = _load(path).get("permissions")
        if isinstance(permissions, dict) and "defaultMode" in permissions:
            return bool(permissions["defaultMode"] == "bypassPermissions")
    return False


def _load(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(files.read_text(path, MAX_SIZE))
    except (OSError, ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}
