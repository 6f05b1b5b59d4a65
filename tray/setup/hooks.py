"""Our hook in Claude Code's settings.json, which otherwise stays byte for byte."""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tray.base import files, paths
from tray.base.errors import TrayError, reason
from tray.claude.hooks import EVENTS, entry_for
from tray.claude.settings import MAX_SIZE, settings_path
from tray.setup import jsontext
from tray.setup.change import Change
from tray.store.notes import Notes

_OURS = re.compile(r"(claude-tray'?|-m tray) hook\b")
_FILE = "file"


def command() -> str:
    """Harmless after an uninstall, too."""
    return f"{shlex.join(paths.own_command())} hook >/dev/null 2>&1 || true"


def is_installed(home: Path) -> bool:
    """Raises TrayError if the settings cannot be read."""
    found = [(str(place[1]), line) for place, line in _ours(_read(settings_path(home))[0])]
    return sorted(found) == sorted((event, command()) for event in EVENTS)


def installing(home: Path, notes: Notes) -> list[Change]:
    if is_installed(home):
        return []
    path = settings_path(home)
    text = _read(path)[0]

    def apply() -> None:
        note, hooks = f"setup:{path}", json.loads(text).get("hooks")
        if not any(_ours(text)):
            present = [_FILE] * path.exists() + ["hooks"] * (hooks is not None) + [*(hooks or ())]
            notes.put(note, present)
        _rewrite(path, lambda now: _with_ours(_without_ours(now, {"hooks", *EVENTS})))

    what = f"add a {' and a '.join(EVENTS)} hook to {paths.tilde(path)}: {command()}"
    return [Change(what, apply)]


def removing(home: Path, notes: Notes) -> list[Change]:
    path = settings_path(home)
    if not any(_ours(_read(path)[0])):
        return []

    def apply() -> None:
        present = notes.get(f"setup:{path}")
        present = {_FILE} if present is None else set(present)
        text = _rewrite(path, lambda now: _without_ours(now, present))
        if _FILE not in present and not json.loads(text):
            Path(os.path.realpath(path)).unlink()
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


def _rewrite(path: Path, edit: Callable[[str], str]) -> str:
    """Read again first: Claude Code may have written it since the preview."""
    text, encoding = _read(path)
    if path.exists() and not os.access(path, os.W_OK):
        raise TrayError(f"{paths.tilde(path)} is read-only, and was left untouched")
    text = edit(text)
    files.write_whole(path, text.encode(encoding, "surrogateescape"))
    return text


def _read(path: Path) -> tuple[str, str]:
    try:
        data = files.read_limited(path, MAX_SIZE)
        text = data.decode(files.encoding_of(data), "surrogateescape")
        text = text if text.strip() else "{}\n"
        _check_shape(json.loads(text))
    except FileNotFoundError:
        return "{}\n", "utf-8"
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}, column {error.colno}: {error.msg}"
    except (OSError, ValueError, RecursionError) as error:
        problem = reason(error)
    else:
        return text, files.encoding_of(data)
    raise TrayError(f"{paths.tilde(path)} was left untouched: {problem}")


def _check_shape(settings: Any) -> None:
    if not isinstance(settings, dict):
        raise ValueError("it holds no JSON object")
    if not isinstance(hooks := settings.get("hooks", {}), dict):
        raise ValueError('"hooks" is not an object')
    for event in EVENTS:
        if not isinstance(hooks.get(event, []), list):
            raise ValueError(f'"hooks.{event}" is not a list')
