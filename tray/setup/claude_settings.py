"""Our hook in Claude Code's settings.json, which otherwise stays byte for byte.

Our key in Claude Code's keybindings.json, which otherwise stays byte for byte.
"""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tray.base import files, paths
from tray.base.errors import TrayError
from tray.claude import commands, keybindings
from tray.claude.hooks import EVENTS, entry_for
from tray.claude.keybindings import BLOCKS, RECONNECT, Binding
from tray.claude.settings import MAX_SIZE, settings_path
from tray.setup import json_edit
from tray.setup.autostart import Change
from tray.setup.json_edit import JsonFile, as_read
from tray.store.table import Notes

_OURS = re.compile(r"(claude-tray'?|-m tray) hook\b")
_FILE = "file"


def hook_command() -> str:
    """Harmless after an uninstall, too."""
    return f"{shlex.join(paths.own_command())} hook >/dev/null 2>&1 || true"


def is_hook_installed(home: Path) -> bool:
    """Raises TrayError if the settings cannot be read."""
    found = [(str(place[1]), line) for place, line in _ours(_settings(home).text())]
    return sorted(found) == sorted((event, hook_command()) for event in EVENTS)


def installing_hook(home: Path, notes: Notes) -> list[Change]:
    if is_hook_installed(home):
        return []
    file = _settings(home)
    path, text = file.path, file.text()

    def apply() -> None:
        note, hooks = f"setup:{path}", json.loads(text).get("hooks")
        if not any(_ours(text)):
            present = [_FILE] * path.exists() + ["hooks"] * (hooks is not None) + [*(hooks or ())]
            notes.put(note, present)
        file.rewrite(lambda now: _with_our_hook(_without_our_hook(now, {"hooks", *EVENTS})))

    what = f"add a {' and a '.join(EVENTS)} hook to {paths.tilde(path)}: {hook_command()}"
    return [Change(what, apply)]


def removing_hook(home: Path, notes: Notes) -> list[Change]:
    file, path = _settings(home), settings_path(home)
    if not any(_ours(file.text())):
        return []

    def apply() -> None:
        present = notes.get(f"setup:{path}")
        present = {_FILE} if present is None else set(present)
        text = file.rewrite(lambda now: _without_our_hook(now, present))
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


def _with_our_hook(text: str) -> str:
    if "hooks" not in json.loads(text):
        text = json_edit.appended(text, [], {}, "hooks")
    for event in EVENTS:
        if event not in json.loads(text)["hooks"]:
            text = json_edit.appended(text, ["hooks"], [], event)
        text = json_edit.appended(text, ["hooks", event], entry_for(hook_command()))
    return text


def _without_our_hook(text: str, keep_empty: set[str]) -> str:
    while found := next(_ours(text), None):
        text = json_edit.without(text, found[0])
    for event in set(EVENTS) - keep_empty:
        if json.loads(text).get("hooks", {}).get(event) == []:
            text = json_edit.without(text, ["hooks", event])
    if "hooks" not in keep_empty and json.loads(text).get("hooks") == {}:
        text = json_edit.without(text, ["hooks"])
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


class _Added(NamedTuple):
    chord: str
    original: str | None  # None if there was no file


def keybindings_file(home: Path) -> JsonFile:
    return JsonFile(
        keybindings.keybindings_path(home), keybindings.MAX_SIZE, keybindings.bindings_in
    )


def bound_chord(home: Path) -> str | None:
    """Raises TrayError if the file cannot be read."""
    return keybindings.reconnecting_chord(_bindings(keybindings_file(home).text()))


def installing_key(home: Path, notes: Notes) -> list[Change]:
    if bound_chord(home):
        return []
    file = keybindings_file(home)
    chord = _free_chord(file)

    def apply() -> None:
        if bound_chord(home):  # two homes can link to one file
            return
        if chord != _free_chord(file):
            raise TrayError(f"{paths.tilde(file.path)} has changed, and was left untouched")
        original = (
            files.read_text(file.path, file.limit, "surrogateescape")
            if file.path.exists()
            else None
        )
        notes.put(_note(file), list(_Added(chord, original)))
        file.rewrite(lambda text: _with_our_key(text, chord))

    what = f"bind {chord} to {commands.RECONNECT} in {paths.tilde(file.path)}"
    return [Change(f"{what}, so that Reconnect works mid-turn and over a draft", apply)]


def removing_key(home: Path, notes: Notes) -> list[Change]:
    """Only what `setup` has added. The same binding may be the user's own."""
    file = keybindings_file(home)
    if (noted := notes.get(_note(file))) is None:
        return []
    chord, original = _Added(*noted)
    if _without_our_key(file.text(), chord) == file.text():
        return []

    def apply() -> None:
        is_as_we_left_it = file.text() == _with_our_key(as_read(original or ""), chord)
        if not is_as_we_left_it:
            file.rewrite(lambda text: _without_our_key(text, chord))
        elif original is None:
            file.delete()
        else:
            file.rewrite(lambda _: original)
        notes.put(_note(file), None)

    return [Change(f"remove the binding of {chord} from {paths.tilde(file.path)}", apply)]


def _note(file: JsonFile) -> str:
    return f"setup:{file.path}"


def _bindings(text: str) -> list[Binding]:
    return keybindings.bindings_in(json.loads(text))


def _free_chord(file: JsonFile) -> str:
    if chord := keybindings.free_chord(_bindings(file.text())):
        return chord
    taken = ", ".join(keybindings.CHORDS)
    raise TrayError(f"{paths.tilde(file.path)} was left untouched: it uses each of {taken}")


def _with_our_key(text: str, chord: str) -> str:
    if BLOCKS not in json.loads(text):
        text = json_edit.appended(text, [], [], BLOCKS)
    return json_edit.appended(text, [BLOCKS], keybindings.block_for(chord))


def _without_our_key(text: str, chord: str) -> str:
    """The user may have put keys of their own in our block since."""
    for number, block in enumerate(json.loads(text).get(BLOCKS, [])):
        if block[BLOCKS].get(chord) == RECONNECT:
            only_the_key: json_edit.JsonPath = [BLOCKS, chord] if len(block[BLOCKS]) > 1 else []
            return json_edit.without(text, [BLOCKS, number, *only_the_key])
    return text
