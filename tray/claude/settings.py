"""This module reads Claude Code's settings: managed, from `--settings`, a project's and a home's.

A settings file that is missing or damaged counts as empty. `words` is a session's command-line
arguments, and `folder` is its working directory.
"""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tray.base import files
from tray.base.text import count_noun
from tray.claude.flags import BYPASS_MODE, flags_in, is_inline_json
from tray.claude.home import default_home

MANAGED_FOLDER = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)
MAX_SIZE = 2**24  # of a settings file, in bytes
REMOTE_CONTROL_AT_STARTUP = "remoteControlAtStartup"
CLEANUP_PERIOD = "cleanupPeriodDays"
_DEFAULT_CLEANUP_DAYS = 30
_IMPLAUSIBLE_CLEANUP_DAYS = 10**6


def settings_path(home: Path) -> Path:
    return home / "settings.json"


def remote_control_at_startup(home: Path | None = None) -> bool:
    """Return True if the home's settings turn Remote Control on for every new session."""
    return _load(settings_path(home or default_home())).get(REMOTE_CONTROL_AT_STARTUP) is True


def connects_at_startup(words: Sequence[str], home: Path, folder: str) -> bool:
    """Return True if the settings that apply to this session turn Remote Control on at start."""
    # A project can turn it off but not on. `--setting-sources` is left aside, since 2.1.251 ignores
    # it for this setting.
    for path in _project_files(folder).values():
        if _load(path).get(REMOTE_CONTROL_AT_STARTUP) is False:
            return False
    layers = [*_managed_settings(), load_from_flag(words, folder), _load(settings_path(home))]
    return _turns_remote_control_on(layers)


def is_startup_connection_enforced() -> bool:
    """Return True if the managed settings turn Remote Control on, which no flag can undo."""
    return _turns_remote_control_on(_managed_settings())


def bypasses_by_default(words: Sequence[str], home: Path, folder: str) -> bool:
    """Return True if the settings that apply to this session make bypass its default mode."""
    for settings in _settings_by_precedence(words, home, folder):
        permissions = settings.get("permissions")
        if isinstance(permissions, dict) and "defaultMode" in permissions:
            return bool(permissions["defaultMode"] == BYPASS_MODE)
    return False


def cleanup_days(home: Path) -> int:
    """Return for how many days Claude Code keeps an unused transcript, outside of any project."""
    return _cleanup_days_in([*_managed_settings(), _load(settings_path(home))])


def cleanup_days_of_session(words: Sequence[str], home: Path, folder: str) -> int:
    """Return after how many days this session would delete an unused transcript of its home."""
    return _cleanup_days_in(_settings_by_precedence(words, home, folder))


def transcript_gone_message(home: Path) -> str:
    """Return the message that explains why a conversation's transcript has disappeared."""
    period = count_noun(cleanup_days(home), "day")
    return (
        f"its transcript is gone: Claude Code deletes those unused for {period} ({CLEANUP_PERIOD})"
        ", or sooner if any project sets a shorter period"
    )


def has_hook(home: Path, event: str) -> bool:
    """Return True if the home's settings have a hook, ours or not, for an event such as "Stop"."""
    hooks = _load(settings_path(home)).get("hooks")
    return isinstance(hooks, dict) and bool(hooks.get(event))


def settings_flag_value(words: Sequence[str]) -> str | None:
    """Return the value of the last `--settings`, which is the only one that counts, or None."""
    return _last_value_of("--settings", words)


def load_from_flag(words: Sequence[str], folder: str) -> dict[str, Any]:
    """Return the settings that `--settings` gives, inline or in a file; {} if absent or damaged."""
    value = settings_flag_value(words)
    if value is None:
        return {}
    if is_inline_json(value):
        return _parse(value)
    return _load(Path(folder, os.path.expanduser(value)))


def _cleanup_days_in(layers: Iterable[dict[str, Any]]) -> int:
    """Return the first valid `cleanupPeriodDays` in these settings, or the default of 30."""
    for settings in layers:
        days = settings.get(CLEANUP_PERIOD)
        # `isinstance` would accept a bool.
        if type(days) is int and 0 <= days < _IMPLAUSIBLE_CLEANUP_DAYS:
            return days
    return _DEFAULT_CLEANUP_DAYS


def _turns_remote_control_on(layers: Iterable[dict[str, Any]]) -> bool:
    """Return True if the first of these settings to have `remoteControlAtStartup` has it on."""
    for settings in layers:
        value = settings.get(REMOTE_CONTROL_AT_STARTUP)
        if value is not None:
            return value is True
    return False


def _settings_by_precedence(
    words: Sequence[str], home: Path, folder: str
) -> Iterator[dict[str, Any]]:
    """Yield a session's settings, strongest first: managed, `--settings`, local, project and user.

    If the session has `--setting-sources`, the last three count only if that names them.
    """
    yield from _managed_settings()
    yield load_from_flag(words, folder)
    chosen_sources = _last_value_of("--setting-sources", words)
    files_by_source = _project_files(folder) | {"user": settings_path(home)}
    for source, path in files_by_source.items():
        if chosen_sources is None or source in chosen_sources.replace(" ", "").split(","):
            yield _load(path)


def _managed_settings() -> Iterator[dict[str, Any]]:
    """Yield the settings in an administrator's files, strongest first.

    Settings that come from Anthropic's servers or a macOS profile are not read.
    """
    for path in sorted(MANAGED_FOLDER.glob("managed-settings.d/*.json"), reverse=True):
        yield _load(path)
    yield _load(MANAGED_FOLDER / "managed-settings.json")


def _project_files(folder: str) -> dict[str, Path]:
    """Return a project's two settings files, strongest first, by their `--setting-sources` name."""
    project_config = Path(folder, ".claude")
    return {
        "local": project_config / "settings.local.json",
        "project": settings_path(project_config),
    }


def _last_value_of(flag_name: str, words: Sequence[str]) -> str | None:
    """Return the value that this flag was last given, or None."""
    for flag in reversed(flags_in(words)):
        if flag.name == flag_name and flag.values:
            return flag.values[0]
    return None


def _load(path: Path) -> dict[str, Any]:
    """Return the settings in a file, or {} if it is missing or damaged."""
    try:
        return _parse(files.read_text(path, MAX_SIZE))
    except (OSError, ValueError):
        return {}


def _parse(text: str) -> dict[str, Any]:
    """Return the JSON object in the text, or {} if it holds anything else."""
    try:
        settings = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}
