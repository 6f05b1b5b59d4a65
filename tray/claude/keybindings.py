"""The keys of a Claude home: the one that reconnects, and the one that submits a prompt."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tray.base import files
from tray.claude.flags import Invocation

MAX_SIZE = 2**22
LOAD_SECONDS = 3  # a running session has a changed file by then
BLOCKS = "bindings"  # the file's list, and in each block of that its keys
RECONNECT = "command:remote-control"
# Each does nothing unless it is bound. Another letter could edit the prompt, or answer a dialog.
CHORDS = ("ctrl+alt+shift+r", "ctrl+alt+super+r", "ctrl+alt+shift+super+r")
ENTER = b"\r"
SUBMIT = "chat:submit"
_AT_THE_PROMPT = ("Chat", "Global")
_BITS = {"shift": 1, "alt": 2, "ctrl": 4, "super": 8}
_CODES = {"enter": 13, "tab": 9, "space": 32}
_SYNONYMS = {"control": "ctrl", "return": "enter"}
_SYNONYMS |= dict.fromkeys(("opt", "option", "meta"), "alt")
_SYNONYMS |= dict.fromkeys(("cmd", "command", "win"), "super")

Stroke = frozenset[str]  # a key with its modifiers


class KeyBindings(NamedTuple):
    """Each as the bytes that a terminal sends, or None where there is no such key."""

    reconnect: bytes | None = None
    submit: bytes | None = ENTER
    changed_at: float = 0


class Binding(NamedTuple):
    context: str
    strokes: tuple[Stroke, ...]
    action: str | None


def keybindings_path(home: Path) -> Path:
    return home / "keybindings.json"


def key_bindings_of(home: Path) -> KeyBindings:
    """Claude Code ignores the whole of a file that has a mistake."""
    path = keybindings_path(home)
    try:
        bindings = bindings_in(json.loads(files.read_text(path, MAX_SIZE)))
        changed_at = path.stat().st_mtime
    except (OSError, ValueError, RecursionError):
        return KeyBindings()
    chord = reconnecting_chord(bindings)
    return KeyBindings(
        _bytes_of(_strokes(chord)) if chord else None, _submit_key(bindings), changed_at
    )


def ignores_them(invocation: Invocation) -> bool:
    return invocation.has("--safe-mode")


def bindings_in(document: Any) -> list[Binding]:
    """Raises ValueError, naming the part, for what Claude Code would not load."""
    if not isinstance(document, dict):
        raise ValueError("it holds no JSON object")
    if not isinstance(blocks := document.get(BLOCKS, []), list):
        raise ValueError(f'"{BLOCKS}" is not a list')
    return [binding for number, block in enumerate(blocks, 1) for binding in _in(block, number)]


def reconnecting_chord(bindings: list[Binding]) -> str | None:
    """One of ours that does nothing else. In another context it could answer a dialog."""
    for chord in CHORDS:
        uses = _uses_of(chord, bindings)
        if uses and all(use == Binding("Chat", _strokes(chord), RECONNECT) for use in uses):
            return chord
    return None


def free_chord(bindings: list[Binding]) -> str | None:
    return next((chord for chord in CHORDS if not _uses_of(chord, bindings)), None)


def block_for(chord: str) -> dict[str, object]:
    return {"context": "Chat", BLOCKS: {chord: RECONNECT}}


def _in(block: Any, number: int) -> Iterator[Binding]:
    context, keys = map(block.get, ("context", BLOCKS)) if isinstance(block, dict) else (None, None)
    if not (isinstance(context, str) and isinstance(keys, dict)):
        raise ValueError(f'block {number} needs a "context" and an object of "{BLOCKS}"')
    for chord, action in keys.items():
        if not isinstance(action, str | None):
            raise ValueError(f"block {number} binds a key to what is neither text nor null")
        yield Binding(context, _strokes(chord), action)


def _strokes(chord: str) -> tuple[Stroke, ...]:
    strokes = (stroke.split("+") for stroke in chord.lower().split())
    return tuple(frozenset(_SYNONYMS.get(part, part) for part in parts) for parts in strokes)


def _uses_of(chord: str, bindings: list[Binding]) -> list[Binding]:
    (stroke,) = _strokes(chord)
    return [binding for binding in bindings if stroke in binding.strokes]


def _submit_key(bindings: list[Binding]) -> bytes | None:
    """The last binding of a key wins. An Enter that is bound to null still submits."""
    in_force = {one.strokes: one.action for one in bindings if one.context in _AT_THE_PROMPT}
    if in_force.get(_strokes("enter")) in (None, SUBMIT):
        return ENTER
    own = (_bytes_of(strokes) for strokes, action in in_force.items() if action == SUBMIT)
    return next(filter(None, own), None)


def _bytes_of(strokes: tuple[Stroke, ...]) -> bytes | None:
    """In the CSI u encoding, which Claude Code reads whatever its terminal."""
    sent = b""
    for stroke in strokes:
        key = "+".join(stroke - _BITS.keys())
        code = ord(key) if len(key) == 1 else _CODES.get(key)
        modifiers = sum(_BITS.get(part, 0) for part in stroke)
        if code is None:
            return None
        sent += b"\x1b[%d;%du" % (code, 1 + modifiers)
    return sent
