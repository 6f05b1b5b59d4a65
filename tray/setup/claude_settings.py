"""This module adds claude-tray's hook and the reconnect key to a Claude home, and removes them.

The hook goes into settings.json, and the key into keybindings.json. The rest of each file stays
the same, byte for byte. Before editing a file, `setup` stores an undo note about what it held, so
that `setup --remove` can restore it. Every public function that reads one of the files raises
TrayError if the file is unreadable or invalid.
"""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tray.base import files, paths
from tray.base.errors import TrayError
from tray.claude import commands, keybindings
from tray.claude.hooks import EVENTS, settings_entry_for
from tray.claude.keybindings import BINDINGS_FIELD, RECONNECT_ACTION, Binding
from tray.claude.settings import MAX_SIZE, settings_path
from tray.setup import json_edit
from tray.setup.autostart import Change
from tray.setup.json_edit import JsonFile, JsonPath, empty_object_if_blank
from tray.store.table import Notes

UNDO_NOTE_PREFIX = "setup:"  # the path of the edited file follows

_HOOK_ENDING = " hook >/dev/null 2>&1 || true"
_FILE_EXISTED = "file"  # in the undo note of settings.json


def _undo_note_name(file: JsonFile) -> str:
    """Return the name of the note in the store that says what the file held before `setup`."""
    return f"{UNDO_NOTE_PREFIX}{file.path}"


# The hook, in settings.json


class _TrayHook(NamedTuple):
    """A hook in settings.json that runs claude-tray."""

    event: str
    command: str
    path_to_remove: JsonPath  # of the hook, or of its whole group if it is alone there


def hook_command() -> str:
    """Return the hook's shell command, which is silent and succeeds even after an uninstall."""
    return shlex.join(paths.claude_tray_command()) + _HOOK_ENDING


def _was_written_by_setup(command: str) -> bool:
    """Return True if this is the `hook_command` of any installation, with nothing added to it."""
    try:
        words = shlex.split(command.removesuffix(_HOOK_ENDING))
    except ValueError:
        return False
    is_the_script = len(words) == 1 and Path(words[0]).name == paths.APP
    is_the_module = words[1:] == ["-m", "tray"]
    return (is_the_script or is_the_module) and command == shlex.join(words) + _HOOK_ENDING


def is_hook_installed(home: Path) -> bool:
    """Return True if each event has exactly one claude-tray hook, which runs this installation."""
    text = _settings_file(home).text()
    installed = [(hook.event, hook.command) for hook in _tray_hooks(text)]
    expected = [(event, hook_command()) for event in EVENTS]
    return sorted(installed) == sorted(expected)


def changes_to_install_hook(home: Path, notes: Notes) -> list[Change]:
    """Return the change that adds the hook or replaces an outdated one, or [] if it is current.

    Applying the change also stores an undo note, unless the file had a claude-tray hook already.
    """
    if is_hook_installed(home):
        return []
    file = _settings_file(home)
    original_text = file.text()

    def replace_hooks(text: str) -> str:
        return _with_tray_hooks(_without_tray_hooks(text, keep_empty={"hooks", *EVENTS}))

    def apply() -> None:
        # If a hook is there already, the file does not show what it held before the first setup.
        if not any(_tray_hooks(original_text)):
            notes.put(_undo_note_name(file), _existing_parts(file, original_text))
        file.rewrite(replace_hooks)

    events = " and a ".join(EVENTS)
    description = (
        f"add a {events} hook to {paths.with_tilde(file.path)}, "
        f"so that sessions are recorded even while the tray is off: {hook_command()}"
    )
    return [Change(description, apply)]


def changes_to_remove_hook(home: Path, notes: Notes) -> list[Change]:
    """Return the change that removes claude-tray's hooks and the undo note, or [] without hooks.

    The JSON keys that `setup` created go too if they end up empty, and so does a file that it
    created. Without an undo note, the emptied keys go and the file stays.
    """
    file = _settings_file(home)
    if not any(_tray_hooks(file.text())):
        return []

    def apply() -> None:
        undo_note = notes.get(_undo_note_name(file))
        original_parts = {_FILE_EXISTED} if undo_note is None else set(undo_note)
        new_text = file.rewrite(lambda text: _without_tray_hooks(text, keep_empty=original_parts))
        if _FILE_EXISTED not in original_parts and not json.loads(new_text):
            file.delete()
        notes.put(_undo_note_name(file), None)

    return [Change(f"remove claude-tray's hooks from {paths.with_tilde(file.path)}", apply)]


def _existing_parts(file: JsonFile, text: str) -> list[str]:
    """Return what exists now, as the undo note for settings.json, whose contents are `text`.

    For example, ["file", "hooks", "Stop"] means that the file exists, with "Stop" under "hooks".
    """
    parts = []
    if file.path.exists():
        parts.append(_FILE_EXISTED)
    hooks = json.loads(text).get("hooks")
    if hooks is not None:
        parts.append("hooks")
        parts.extend(hooks.keys())
    return parts


def _tray_hooks(text: str) -> Iterator[_TrayHook]:
    """Yield the hooks that `setup` of any installation has written into this settings.json.

    Only the events in `EVENTS` are searched, and malformed entries are skipped.
    """
    groups_by_event = json.loads(text).get("hooks", {})
    for event in EVENTS:
        for group_index, group in enumerate(groups_by_event.get(event, ())):
            hooks = group.get("hooks") if isinstance(group, dict) else None
            if not isinstance(hooks, list):
                continue
            for hook_index, hook in enumerate(hooks):
                command = hook.get("command") if isinstance(hook, dict) else None
                if isinstance(command, str) and _was_written_by_setup(command):
                    path: list[str | int] = ["hooks", event, group_index]
                    if len(hooks) > 1:
                        path += ["hooks", hook_index]
                    yield _TrayHook(event, command, path)


def _with_tray_hooks(text: str) -> str:
    """Return the text of settings.json with the hook added for each event."""
    if "hooks" not in json.loads(text):
        text = json_edit.with_member_added(text, path=[], value={}, key="hooks")
    for event in EVENTS:
        if event not in json.loads(text)["hooks"]:
            text = json_edit.with_member_added(text, path=["hooks"], value=[], key=event)
        text = json_edit.with_member_added(
            text, path=["hooks", event], value=settings_entry_for(hook_command())
        )
    return text


def _without_tray_hooks(text: str, keep_empty: set[str]) -> str:
    """Return the text of settings.json without claude-tray's hooks.

    The key of each of `EVENTS`, and "hooks", goes too if it is empty and not in `keep_empty`.
    """
    # Search again after each removal, since that shifts the indexes.
    while hook := next(_tray_hooks(text), None):
        text = json_edit.with_member_removed(text, hook.path_to_remove)
    for event in set(EVENTS) - keep_empty:
        if json.loads(text).get("hooks", {}).get(event) == []:
            text = json_edit.with_member_removed(text, ["hooks", event])
    if "hooks" not in keep_empty and json.loads(text).get("hooks") == {}:
        text = json_edit.with_member_removed(text, ["hooks"])
    return text


def _settings_file(home: Path) -> JsonFile:
    return JsonFile(settings_path(home), MAX_SIZE, _check_settings_shape)


def _check_settings_shape(settings: Any) -> None:
    """Raise ValueError unless the parts of settings.json that get edited have the right types."""
    if not isinstance(settings, dict):
        raise ValueError("it holds no JSON object")
    hooks = settings.get("hooks", {})
    if not isinstance(hooks, dict):
        raise ValueError('"hooks" is not an object')
    for event in EVENTS:
        if not isinstance(hooks.get(event, []), list):
            raise ValueError(f'"hooks.{event}" is not a list')


# The reconnect key, in keybindings.json


def keybindings_file(home: Path) -> JsonFile:
    return JsonFile(
        keybindings.keybindings_path(home), keybindings.MAX_SIZE, keybindings.parse_bindings
    )


def bound_chord(home: Path) -> str | None:
    """Return the first of `RECONNECT_CHORDS` that this home binds only to reconnect, or None.

    Raises TrayError if keybindings.json is unreadable or invalid.
    """
    return keybindings.reconnecting_chord(_read_bindings(keybindings_file(home)))


def changes_to_install_key(home: Path, notes: Notes) -> list[Change]:
    """Return the change that binds the reconnect key and stores an undo note, or [] if it is bound.

    Raises TrayError if the file is invalid, or its bindings take every chord that could serve.
    Applying the change raises it too if the choice of chord has changed in the meantime.
    """
    if bound_chord(home):
        return []
    file = keybindings_file(home)
    chord = _free_chord(file)

    def apply() -> None:
        if bound_chord(home):  # two homes can link to one file
            return
        if chord != _free_chord(file):
            raise TrayError(f"{paths.with_tilde(file.path)} has changed, and was left untouched")

        original_text = None  # in the undo note, this means that there was no file
        if file.path.exists():
            original_text = files.read_text(file.path, file.max_size, "surrogateescape")
        notes.put(_undo_note_name(file), [chord, original_text])
        file.rewrite(lambda text: _with_reconnect_key(text, chord))

    description = (
        f"bind {chord} to {commands.RECONNECT} in {paths.with_tilde(file.path)}, "
        "so that Reconnect works during a turn, and leaves your unsent text alone"
    )
    return [Change(description, apply)]


def changes_to_remove_key(home: Path, notes: Notes) -> list[Change]:
    """Return the change that unbinds the reconnect key, if `setup` bound it and it is still there.

    A binding without an undo note is the user's own, and stays. A file that has not been edited
    since `setup` gets its original text back, or is deleted if `setup` created it.
    """
    file = keybindings_file(home)
    undo_note = notes.get(_undo_note_name(file))
    if undo_note is None:
        return []
    chord, original_text = undo_note
    current_text = file.text()
    if _without_reconnect_key(current_text, chord) == current_text:
        return []

    def apply() -> None:
        text_after_setup = _with_reconnect_key(empty_object_if_blank(original_text or ""), chord)
        if file.text() != text_after_setup:
            file.rewrite(lambda text: _without_reconnect_key(text, chord))
        elif original_text is None:
            file.delete()
        else:
            file.rewrite(lambda _text: original_text)
        notes.put(_undo_note_name(file), None)

    return [Change(f"remove the binding of {chord} from {paths.with_tilde(file.path)}", apply)]


def _read_bindings(file: JsonFile) -> list[Binding]:
    """Read the bindings in keybindings.json. Raises TrayError if it is unreadable or invalid."""
    return keybindings.parse_bindings(json.loads(file.text()))


def _free_chord(file: JsonFile) -> str:
    """Read the file, and return an unused chord for the reconnect key.

    Raises TrayError if all the candidates are taken, or the file is unreadable or invalid.
    """
    if chord := keybindings.free_chord(_read_bindings(file)):
        return chord
    taken = ", ".join(keybindings.RECONNECT_CHORDS)
    raise TrayError(
        f"{paths.with_tilde(file.path)} was left untouched, "
        f"since every key that Reconnect could use is taken: {taken}"
    )


def _with_reconnect_key(text: str, chord: str) -> str:
    """Return the text of keybindings.json with a new block that binds the chord."""
    if BINDINGS_FIELD not in json.loads(text):
        text = json_edit.with_member_added(text, path=[], value=[], key=BINDINGS_FIELD)
    return json_edit.with_member_added(
        text, path=[BINDINGS_FIELD], value=keybindings.reconnect_block_for(chord)
    )


def _without_reconnect_key(text: str, chord: str) -> str:
    """Return the text of keybindings.json without the chord's first binding to Remote Control.

    The block goes too if it has no other bindings. Without such a binding, the text is unchanged.
    """
    for index, block in enumerate(json.loads(text).get(BINDINGS_FIELD, [])):
        bindings = block[BINDINGS_FIELD]  # the file and each block use the same key
        if bindings.get(chord) != RECONNECT_ACTION:
            continue
        if len(bindings) > 1:
            return json_edit.with_member_removed(
                text, [BINDINGS_FIELD, index, BINDINGS_FIELD, chord]
            )
        return json_edit.with_member_removed(text, [BINDINGS_FIELD, index])
    return text
