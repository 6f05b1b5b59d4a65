"""This module prepares text for Claude Code's input box, and checks what that box holds."""

import re

from tray.base.errors import UsageError
from tray.claude.keybindings import ENTER, KeyBindings
from tray.claude.screen import PROMPT_WIDTH, Screen
from tray.claude.transcripts import history

MAX_PROMPT_LENGTH = 2**20  # characters
_MAX_NEVER_COLLAPSED = 200  # a one-line paste of up to this length is never shown as a placeholder
_ENDING_LENGTH = 500  # how much of a prompt's end is searched for `_OPEN_ENDING`

# A control character such as "\x1b", or a lone surrogate. Tab and newline are allowed.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# A final backslash, or a last word that opens a menu, as in "read @src/ma" or "try /mod".
_OPEN_ENDING = re.compile(r"(\\|(^|\s)[@/]\S*)\Z")
# What the box shows for a long paste: "[Pasted text #1 +199 lines]".
_PASTE_PLACEHOLDER = re.compile(r"\[Pasted text #\d+(?: \+(?P<newlines>\d+) lines?)?\]")
# The "  [name]" in "/remote-control  [name]". It follows the cursor, but unlike a suggestion it
# is not dim.
_ARGUMENT_HINT = re.compile(r"  \[\w+\]$")


def validate_prompt(text: str) -> str:
    """Return the text as a prompt to send: stripped, and with Unix line endings.

    Raises UsageError if it is empty or too long, or if Claude Code would take it for keystrokes or
    a command.
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n").strip()
    if not text:
        raise UsageError("the prompt is empty")
    if len(text) > MAX_PROMPT_LENGTH:
        raise UsageError(f"the prompt is longer than the limit of {MAX_PROMPT_LENGTH:,} characters")
    if control := _CONTROL_CHARACTER.search(text):
        raise UsageError(
            f"the prompt holds U+{ord(control[0]):04X}, which a terminal would take for a key press"
        )
    if text.startswith(("!", "/")) or text.lower() in history.EXIT_COMMANDS:
        what = "a shell command" if text.startswith("!") else "one of its own commands"
        raise UsageError(f"Claude Code would run that as {what}. Put another word before it.")
    return text


def make_submittable(prompt: str) -> str:
    """Return the prompt, with a space added if Enter would otherwise not submit it.

    After a backslash Enter starts a new line, and after `@word` or `/word` it picks from a menu.
    """
    return prompt + " " if _OPEN_ENDING.search(prompt[-_ENDING_LENGTH:]) else prompt


def command_to_paste(command: str, keys: KeyBindings) -> str:
    """Return the text to paste so that the user's submit key runs this slash command."""
    # A space closes the completion menu, in which 2.1.251 accepts no submit key but Enter.
    return command if keys.submit == ENTER else f"{command} "


def command_run_instead_of(text: str, screen: Screen | None) -> str | None:
    """Return the other command that Enter would run from the completion menu instead of `text`.

    Return "no command" if the menu has no match. Return None if Enter would submit `text` itself,
    or if there is no screen to check.
    """
    if screen is None or not text.startswith("/"):
        return None
    completion = screen.completion
    if completion is None or completion == text:
        return None
    return completion or "no command"


def holds_only(screen: Screen | None, text: str) -> bool:
    """Return True if the input box shows just this text, with the cursor at its end.

    The text may be wrapped over several rows, or collapsed to a "[Pasted text …]" placeholder, of
    which only the line count can be checked. False in shell mode, or without a screen or a cursor.
    """
    if screen is None or screen.box is None or screen.in_shell_mode:
        return False
    rows = screen.typed
    if text.startswith("/"):
        rows = [_ARGUMENT_HINT.sub("", row) for row in rows]
    if screen.capture.cursor_y != screen.box.bottom - 1:
        return False
    cursor_gap = screen.capture.cursor_x - PROMPT_WIDTH - len(rows[-1])  # columns after the text

    if len(rows) == 1 and rows[0] != text:
        placeholder = _PASTE_PLACEHOLDER.fullmatch(rows[0])
        if placeholder:
            return _can_stand_for(placeholder, text) and cursor_gap == 0

    remainder = _text_left_after(rows, text)
    if remainder is None or remainder.strip():
        return False
    # The cursor may be past trailing spaces, which the rows do not show. Its column can be checked
    # only for ASCII, since other characters may not take one cell each.
    return 0 <= cursor_gap <= len(remainder) or not rows[-1].isascii()


def _can_stand_for(placeholder: re.Match[str], text: str) -> bool:
    """Return True if Claude Code could have collapsed a paste of this text to this placeholder."""
    could_collapse = "\n" in text or len(text) > _MAX_NEVER_COLLAPSED
    return could_collapse and int(placeholder["newlines"] or 0) == text.count("\n")


def _text_left_after(rows: list[str], text: str) -> str | None:
    """Return what remains of the text after the part that the rows show; None if they differ.

    Whitespace between rows is ignored, since wrapping changes it.
    """
    remainder = text.replace("\t", "    ")  # as Claude Code shows a tab
    for number, row in enumerate(rows):
        if not remainder.lstrip().startswith(row.lstrip()):
            return None
        # Wrapping cannot explain a space or an empty row before the text.
        if number == 0 and row[:1] != remainder[:1]:
            return None
        remainder = remainder.lstrip()[len(row.lstrip()) :]
    return remainder
