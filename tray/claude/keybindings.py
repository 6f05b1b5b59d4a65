"""This module finds the reconnect key and the submit key in a home's `keybindings.json`.

The file has a list of blocks, and each block binds chords to actions in one context:

    {"bindings": [{"context": "Chat", "bindings": {"ctrl+alt+shift+r": "command:remote-control"}}]}

A chord is one keystroke, or several that are separated by spaces.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tray.base import files, processes
from tray.claude.flags import Invocation

_SAFE_MODE_VARIABLE = "CLAUDE_CODE_SAFE_MODE"
MAX_SIZE = 2**22  # of the file, in bytes
LOAD_SECONDS = 3  # a running session loads a changed file within this time
BINDINGS_FIELD = (
    "bindings"  # the JSON key of the list of blocks, and also of the chords in each block
)
RECONNECT_ACTION = "command:remote-control"
SUBMIT_ACTION = "chat:submit"
ENTER = b"\r"
# The candidates for the reconnect key. Each does nothing unless it is bound, whereas a chord with
# another letter could edit the prompt or answer a dialog.
RECONNECT_CHORDS = ("ctrl+alt+shift+r", "ctrl+alt+super+r", "ctrl+alt+shift+super+r")

_INPUT_BOX_CONTEXTS = ("Chat", "Global")
# The numbers of the CSI u encoding.
_MODIFIER_BITS = {"shift": 1, "alt": 2, "ctrl": 4, "super": 8}
_KEY_CODES = {"enter": 13, "tab": 9, "space": 32}
_SYNONYMS = {
    "control": "ctrl",
    "return": "enter",
    "opt": "alt",
    "option": "alt",
    "meta": "alt",
    "cmd": "super",
    "command": "super",
    "win": "super",
}

Keystroke = frozenset[str]  # a key with its modifiers, such as {"ctrl", "r"}


class KeyBindings(NamedTuple):
    """The bytes to send for the reconnect key and for the submit key; None where none is bound."""

    reconnect: bytes | None = None
    submit: bytes | None = ENTER
    changed_at: float = 0  # when the file was last written; 0 without a valid file


class Binding(NamedTuple):
    """One entry of `keybindings.json`: a chord, and what it does in one context."""

    context: str
    keystrokes: tuple[Keystroke, ...]
    action: str | None  # None where the chord is bound to null


def keybindings_path(home: Path) -> Path:
    return home / "keybindings.json"


def read_key_bindings(home: Path) -> KeyBindings:
    """Return the home's reconnect key and submit key.

    A missing or faulty file gives the defaults, since Claude Code ignores all of a file that has a
    mistake.
    """
    path = keybindings_path(home)
    try:
        bindings = parse_bindings(json.loads(files.read_text(path, MAX_SIZE)))
        changed_at = path.stat().st_mtime
    except (OSError, ValueError, RecursionError):
        return KeyBindings()
    chord = reconnecting_chord(bindings)
    return KeyBindings(
        reconnect=_encode(_parse_chord(chord)) if chord else None,
        submit=_submit_key(bindings),
        changed_at=changed_at,
    )


def ignores_key_bindings(invocation: Invocation, pid: int) -> bool:
    """Return True if the session with this command line and pid is in safe mode, and has none."""
    value = processes.environ(pid, [_SAFE_MODE_VARIABLE]).get(_SAFE_MODE_VARIABLE, "")
    return invocation.has("--safe-mode") or value.strip().lower() in ("1", "true", "yes", "on")


def parse_bindings(document: Any) -> list[Binding]:
    """Return the bindings in a parsed `keybindings.json`, in the file's order.

    Raises ValueError, naming the faulty part, for a file that Claude Code would not load.
    """
    if not isinstance(document, dict):
        raise ValueError("it holds no JSON object")
    blocks = document.get(BINDINGS_FIELD, [])
    if not isinstance(blocks, list):
        raise ValueError(f'"{BINDINGS_FIELD}" is not a list')

    bindings: list[Binding] = []
    for number, block in enumerate(blocks, 1):
        bindings += _bindings_in_block(block, number)
    return bindings


def _bindings_in_block(block: Any, number: int) -> Iterator[Binding]:
    """Yield the bindings of one block. Raises ValueError, with the block's number, if it is bad."""
    fields = block if isinstance(block, dict) else {}
    context = fields.get("context")
    actions_by_chord = fields.get(BINDINGS_FIELD)
    if not (isinstance(context, str) and isinstance(actions_by_chord, dict)):
        raise ValueError(f'block {number} needs a "context" and an object of "{BINDINGS_FIELD}"')
    for chord, action in actions_by_chord.items():
        if not isinstance(action, str | None):
            raise ValueError(f"block {number} binds a key to what is neither text nor null")
        yield Binding(context, _parse_chord(chord), action)


def reconnecting_chord(bindings: list[Binding]) -> str | None:
    """Return the first of `RECONNECT_CHORDS` that reconnects and does nothing else, or None.

    The chord must be bound only in the input box, since in another context it could answer a
    dialog.
    """
    for chord in RECONNECT_CHORDS:
        uses = _bindings_using(chord, bindings)
        if uses and all(
            use == Binding("Chat", _parse_chord(chord), RECONNECT_ACTION) for use in uses
        ):
            return chord
    return None


def free_chord(bindings: list[Binding]) -> str | None:
    """Return the first of `RECONNECT_CHORDS` that no binding uses, or None."""
    for chord in RECONNECT_CHORDS:
        if not _bindings_using(chord, bindings):
            return chord
    return None


def reconnect_block_for(chord: str) -> dict[str, object]:
    """Return the block for `keybindings.json` that makes this chord the reconnect key."""
    return {"context": "Chat", BINDINGS_FIELD: {chord: RECONNECT_ACTION}}


def _parse_chord(chord: str) -> tuple[Keystroke, ...]:
    """Return the keystrokes of a chord such as "ctrl+x Return", with one spelling for each key."""
    return tuple(
        frozenset(_SYNONYMS.get(part, part) for part in keystroke.split("+"))
        for keystroke in chord.lower().split()
    )


def _bindings_using(chord: str, bindings: list[Binding]) -> list[Binding]:
    """Return the bindings that use this one-keystroke chord, alone or as part of a sequence."""
    (keystroke,) = _parse_chord(chord)
    return [binding for binding in bindings if keystroke in binding.keystrokes]


def _submit_key(bindings: list[Binding]) -> bytes | None:
    """Return the bytes of a key that submits a prompt: Enter, unless that has another action.

    Return None if Enter has another action, and no key that can be sent is bound to submit.
    """
    # The last binding of a chord wins.
    actions = {
        binding.keystrokes: binding.action
        for binding in bindings
        if binding.context in _INPUT_BOX_CONTEXTS
    }
    if actions.get(_parse_chord("enter")) in (
        None,
        SUBMIT_ACTION,
    ):  # Enter submits even if bound to null
        return ENTER
    for keystrokes, action in actions.items():
        if action == SUBMIT_ACTION and (encoded := _encode(keystrokes)):
            return encoded
    return None


def _encode(keystrokes: tuple[Keystroke, ...]) -> bytes | None:
    """Return the bytes that send these keystrokes, or None if a key has no known code.

    The bytes are in the CSI u encoding, which Claude Code reads whatever its terminal is.
    """
    encoded = b""
    for keystroke in keystrokes:
        key = "+".join(keystroke - _MODIFIER_BITS.keys())
        code = ord(key) if len(key) == 1 else _KEY_CODES.get(key)
        if code is None:
            return None
        modifiers = sum(_MODIFIER_BITS.get(part, 0) for part in keystroke)
        encoded += b"\x1b[%d;%du" % (code, 1 + modifiers)
    return encoded
