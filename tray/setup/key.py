"""Our key in Claude Code's keybindings.json, which otherwise stays byte for byte."""

import json
from pathlib import Path
from typing import NamedTuple

from tray.base import files, paths
from tray.base.errors import TrayError
from tray.claude import commands, keybindings
from tray.claude.keybindings import BLOCKS, RECONNECT, Binding
from tray.setup import jsontext
from tray.setup.change import Change
from tray.setup.jsonfile import JsonFile, as_read
from tray.store.notes import Notes


class _Added(NamedTuple):
    chord: str
    original: str | None  # None if there was no file


def file_of(home: Path) -> JsonFile:
    return JsonFile(
        keybindings.keybindings_path(home), keybindings.MAX_SIZE, keybindings.bindings_in
    )


def bound_chord(home: Path) -> str | None:
    """Raises TrayError if the file cannot be read."""
    return keybindings.reconnecting_chord(_bindings(file_of(home).text()))


def installing(home: Path, notes: Notes) -> list[Change]:
    if bound_chord(home):
        return []
    file = file_of(home)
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
        file.rewrite(lambda text: _with_ours(text, chord))

    what = f"bind {chord} to {commands.RECONNECT} in {paths.tilde(file.path)}"
    return [Change(f"{what}, so that Reconnect works mid-turn and over a draft", apply)]


def removing(home: Path, notes: Notes) -> list[Change]:
    """Only what `setup` has added. The same binding may be the user's own."""
    file = file_of(home)
    if (noted := notes.get(_note(file))) is None:
        return []
    chord, original = _Added(*noted)
    if _without_ours(file.text(), chord) == file.text():
        return []

    def apply() -> None:
        is_as_we_left_it = file.text() == _with_ours(as_read(original or ""), chord)
        if not is_as_we_left_it:
            file.rewrite(lambda text: _without_ours(text, chord))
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


def _with_ours(text: str, chord: str) -> str:
    if BLOCKS not in json.loads(text):
        text = jsontext.appended(text, [], [], BLOCKS)
    return jsontext.appended(text, [BLOCKS], keybindings.block_for(chord))


def _without_ours(text: str, chord: str) -> str:
    """The user may have put keys of their own in our block since."""
    for number, block in enumerate(json.loads(text).get(BLOCKS, [])):
        if block[BLOCKS].get(chord) == RECONNECT:
            only_the_key: jsontext.Path = [BLOCKS, chord] if len(block[BLOCKS]) > 1 else []
            return jsontext.without(text, [BLOCKS, number, *only_the_key])
    return text
