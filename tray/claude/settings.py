"""Reading Claude Code's own settings."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tray.base import files
from tray.base.text import count
from tray.claude import flags
from tray.claude.flags import flags_in, is_inline
from tray.claude.home import default_home

MAX_SIZE = 2**24
REMOTE_CONTROL_AT_STARTUP = "remoteControlAtStartup"
_CLEANUP, _DEFAULT_CLEANUP_DAYS = "cleanupPeriodDays", 30


def settings_path(home: Path) -> Path:
    return home / "settings.json"


def remote_control_at_startup(home: Path | None = None) -> bool:
    """Whether every new session of this home connects by itself."""
    return _load(settings_path(home or default_home())).get(REMOTE_CONTROL_AT_STARTUP) is True


def connects_at_startup(words: Sequence[str], home: Path, folder: str) -> bool:
    """The same for one session, with these flags."""
    values = (one.get(REMOTE_CONTROL_AT_STARTUP) for one in _in_force(words, home, folder))
    return next((value for value in values if value is not None), None) is True


def bypasses_by_default(words: Sequence[str], home: Path, folder: str) -> bool:
    for settings in _in_force(words, home, folder):
        permissions = settings.get("permissions")
        if isinstance(permissions, dict) and "defaultMode" in permissions:
            return bool(permissions["defaultMode"] == flags.BYPASS_MODE)
    return False


def cleanup_days(home: Path) -> int:
    """For how long an unused transcript is kept."""
    days = _load(settings_path(home)).get(_CLEANUP)
    return days if type(days) is int and 0 <= days < 10**6 else _DEFAULT_CLEANUP_DAYS


def transcript_is_gone(home: Path) -> str:
    """The words for one that there once was."""
    period = count(cleanup_days(home), "day")
    return f"its transcript is gone: Claude Code removes those unused for {period} ({_CLEANUP})"


def has_hook(home: Path, event: str) -> bool:
    hooks = _load(settings_path(home)).get("hooks")
    return isinstance(hooks, dict) and bool(hooks.get(event))


def given_in(words: Sequence[str]) -> str | None:
    values = [f.values[0] for f in flags_in(words) if f.name == "--settings" and f.values]
    return values[-1] if values else None


def given(words: Sequence[str], folder: str) -> dict[str, Any]:
    """Those of `--settings`."""
    value = given_in(words)
    if value is None or is_inline(value):
        return _parse(value or "")
    return _load(Path(folder, os.path.expanduser(value)))


def _in_force(words: Sequence[str], home: Path, folder: str) -> Iterator[dict[str, Any]]:
    """The strongest first."""
    local = Path(folder, ".claude")
    yield given(words, folder)
    yield from map(
        _load, (local / "settings.local.json", settings_path(local), settings_path(home))
    )


def _load(path: Path) -> dict[str, Any]:
    try:
        return _parse(files.read_text(path, MAX_SIZE))
    except (OSError, ValueError):
        return {}


def _parse(text: str) -> dict[str, Any]:
    try:
        settings = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}
