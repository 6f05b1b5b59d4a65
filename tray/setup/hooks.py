"""Our hook in Claude Code's settings.json, which otherwise stays byte for byte."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tray.base import paths
from tray.claude.hooks import EVENTS, entry_for
from tray.claude.settings import MAX_SIZE, settings_path
from tray.setup import jsontext
from tray.setup.change import Change
from tray.setup.jsonfile import JsonFile
from tray.store.notes import Notes

_OURS = re.compile(r"(claude-tray'?|-m tray) hook\b")
_FILE = "file"


def command() -> str:
    """Harmless after an uninstall, too."""
    return f"{shlex.join(paths.own_command())} hook >/dev/null 2>&1 || true"


def is_installed(home: Path) -> bool:
    """Raises TrayError if the settings cannot be read."""
    found = [(str(place[1]), line) for place, line in _ours(_settings(home).text())]
    return sorted(found) == sorted((event, command()) for event in EVENTS)


def installing(home: Path, notes: Notes) -> list[Change]:
    if is_installed(home):
        return []
    file = _settings(home)
    path, text = file.path, file.text()

    def apply() -> None:
        note, hooks = f"setup:{path}", json.loads(text).get("hooks")
        if not any(_ours(text)):
            present = [_FILE] * path.exists() + ["hooks"] * (hooks is not None) + [*(hooks or ())]
            notes.put(note, present)
        file.rewrite(lambda now: _with_ours(_without_ours(now, {"hooks", *EVENTS})))

    what = f"add a {' and a '.join(EVENTS)} hook to {paths.tilde(path)}: {command()}"
    return [Change(what, apply)]


def removing(home: Path, notes: Notes) -> list[Change]:
    file, path = _settings(home), settings_path(home)
    if not any(_ours(file.text())):
        return []

    def apply() -> None:
        present = notes.get(f"setup:{path}")
        present = {_FILE} if present is None else set(present)
        text = file.rewrite(lambda now: _without_ours(now, present))
        if _FILE not in present and not json.loads(text):
            file.delete()
        notes.put(f"setup:{path}", None)

    return [Change(f"remove claude-tray's hooks from {paths.tilde(path)}", apply)]


def _ours(text: str) -> Iterator[tuple[list[str | int], str]]:
    hooks = json.loads(text).get("hooks", {})
    for event in EVENTS:
        for number, group in enumerate(hooks.get(event, ())):
            inner = group.get("hooks") if isinstance(group, dict) else None
            for place, hook in enumerate(inner if isinstance(inner, list) else ()):
                line = hook.get("command") if isinstance(hook, dict) else None
                if isinstance(line, str) and _OURS.search(line):
                    where: list[str | int] = ["hooks", event, number]
                    yield ([*where, "hooks", place] if len(inner or ()) > 1 else where), line


def _with_ours(text: str) -> str:
    if "hooks" not in json.loads(text):
        text = jsontext.appended(text, [], {}, "hooks")
    for event in EVENTS:
        if event not in json.loads(text)["hooks"]:
            text = jsontext.appended(text, ["hooks"], [], event)
        text = jsontext.appended(text, ["hooks", event], entry_for(command()))
    return text


def _without_ours(text: str, keep_empty: set[str]) -> str:
    while found := next(_ours(text), None):
        text = jsontext.without(text, found[0])
    for event in set(EVENTS) - keep_empty:
        if json.loads(text).get("hooks", {}).get(event) == []:
            text = jsontext.without(text, ["hooks", event])
    if "hooks" not in keep_empty and json.loads(text).get("hooks") == {}:
        text = jsontext.without(text, ["hooks"])
    return text


def _settings(home: Path) -> JsonFile:
    return JsonFile(settings_path(home), MAX_SIZE, _check_shape)


def _check_shape(settings: Any) -> None:
    if not isinstance(settings, dict):
        raise ValueError("it holds no JSON object")
    if not isinstance(hooks := settings.get("hooks", {}), dict):
        raise ValueError('"hooks" is not an object')
    for event in EVENTS:
        if not isinstance(hooks.get(event, []), list):
            raise ValueError(f'"hooks.{event}" is not a list')
