"""What Claude Code makes of text in its input box."""

import re

from tray.base.errors import UsageError
from tray.claude.keybindings import ENTER, KeyBindings
from tray.claude.screen import Screen
from tray.claude.transcripts import history

MAX_PROMPT = 2**20
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_PLACEHOLDER = re.compile(r"\[Pasted text #\d+(?: \+(\d+) lines?)?\]")
_ARGUMENT_HINT = re.compile(r"  \[\w+\]$")  # after the cursor, and not dim as a suggestion is
_SHORTEST_FOLDED = 200


def as_prompt(text: str) -> str:
    """Raises UsageError for text that Claude Code would take for something other than a prompt."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").strip()
    if not text:
        raise UsageError("the prompt is empty")
    if len(text) > MAX_PROMPT:
        raise UsageError(f"the prompt is longer than the limit of {MAX_PROMPT:,} characters")
    if found := _CONTROL.search(text):
        raise UsageError(
            f"the prompt holds U+{ord(found[0]):04X}, which a terminal takes for a key"
        )
    if text[0] in "!/" or text.lower() in history.EXITS:
        what = "a shell command" if text[0] == "!" else "one of its own commands"
        raise UsageError(f"Claude Code would run that as {what}; begin the prompt with a word")
    return text


def closed_off(prompt: str) -> str:
    """So that Enter submits it: after a backslash it breaks the line, after @word picks a file."""
    is_open_ended = re.search(r"(\\|(^|\s)[@/]\S*)\Z", prompt[-500:])
    return prompt + " " if is_open_ended else prompt


def as_command(command: str, keys: KeyBindings) -> str:
    """A space closes the completion menu, in which 2.1.251 takes no submit key but Enter."""
    return command if keys.submit == ENTER else f"{command} "


def run_in_place_of(text: str, screen: Screen | None) -> str | None:
    """What Enter would run from the completion menu, if that is not this command."""
    completion = screen.completion if screen and text.startswith("/") else None
    return None if completion in (None, text) else completion or "no command"


def holds_only(screen: Screen | None, text: str) -> bool:
    """Whether the box holds just this text, wrapped or folded, with the cursor at its end."""
    if screen is None or screen.box is None or screen.in_shell_mode:
        return False
    rows, capture = screen.typed, screen.capture
    if text.startswith("/"):
        rows = [_ARGUMENT_HINT.sub("", row) for row in rows]
    if capture.cursor_y != screen.box.bottom - 1:
        return False
    beyond = capture.cursor_x - 2 - len(rows[-1])
    if folded := len(rows) == 1 and rows[0] != text and _PLACEHOLDER.fullmatch(rows[0]):
        could_fold = "\n" in text or len(text) > _SHORTEST_FOLDED
        return could_fold and int(folded[1] or 0) == text.count("\n") and beyond == 0
    rest = text.replace("\t", "    ")
    for row in rows:
        if not rest.lstrip().startswith(row.lstrip()) or (row is rows[0] and row[:1] != rest[:1]):
            return False
        rest = rest.lstrip()[len(row.lstrip()) :]
    # Only ASCII is sure to take one cell a character.
    return not rest.strip() and ((beyond <= len(rest) and beyond >= 0) or not rows[-1].isascii())
