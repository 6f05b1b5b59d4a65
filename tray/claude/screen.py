"""This module reads the live part of Claude Code's screen: input box, footer, spinner and dialogs.

The conversation above the box proves nothing, since it can quote any text. `Screen` finds the parts
by their layout. The functions after it recognise particular dialogs, which is the only way to see
a dialog that no session file reports.

This runs for every session in every scan, so a part is parsed only when it is asked for.
"""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from tray.base.masking import mask_secrets
from tray.base.text import one_line
from tray.claude import flags
from tray.claude.phrases import Markers, mentions
from tray.claude.suggestions import without_suggestion
from tray.terminal import Capture, unstyled

PROMPT_WIDTH = 2  # the columns of the input box that come before the typed text
_SHELL_PROMPT = "!\xa0"
_PROMPTS = ("❯\xa0", ">\xa0", "> ", _SHELL_PROMPT)
_SPINNER_GLYPHS = tuple("·✢✳✶✻✽*∗")
_MESSAGE_GLYPHS = ("●", "⏺", "❯")  # these begin a reply or a prompt in the conversation
_LOGO_GLYPHS = ("▝", "▘")  # these begin a row of the logo in the header
_DIALOG_RULES = ("───", "▔▔▔", "╭──")
_HEADER_ROWS = 5
_SPINNER_ROWS = 3
_SUSPEND_MESSAGE_ROWS = 10  # how far above the cursor that message is looked for
_MAX_LEAD_LINES = 3  # how many lines from the top of a dialog are quoted with its question

# The end of a footer line: "  /rc connecting…", or "~/proj · /rc active" in the header.
_LINK_BADGE = re.compile(r"(?:^|\s\s|· )/rc (active|reconnecting|connecting|failed)…?\s*$")
# "  Remote Control failed · disabled after repeated failures"
_FAILURE_NOTICE = re.compile(r"(?:^|\s\s)(Remote Control (?:failed|disconnected) · .*)")
# "✢ Brewing… (2s · ↓ 5 tokens)", but not the "✻ Brewed for 2s" of a turn that has ended.
_WORKING = re.compile(r". (?!\w+ for \d+[smh])[^·]*?\S…(?: \(|$)")
# The end of "✻ API error · retrying in 19s · attempt 1/10".
_RETRYING = re.compile(r"retrying in \d.*attempt \d+/\d+", re.IGNORECASE)
# A row of the completion menu: "  ❯ /context    Show what fills the context".
_COMPLETION = re.compile(
    r"  (?P<pointer>❯ |  )?(?P<command>/[\w:-]+)(?: \([^)]*\))?(?:\s\s+[^\s/]|\s*$)"
)
# The selected option of a dialog: "❯ 1. Yes" or "❯ Continue".
_CHOICE = re.compile(r"\s*❯ (?:\d+\. )?(\S.*)")
# The start of "❯ 1. Yes".
_NUMBERED_CHOICE = re.compile(r"\s*❯ \d+\. ")
# The footer during a Ctrl+R search: "  search prompts: fix".
_HISTORY_SEARCH = re.compile(r"\s*(search prompts|no matching prompt):")
# The hint below the answer to a `/btw`: "f to fork · Esc to close".
_SIDE_ANSWER_HINT = re.compile(r"\bf to fork · esc to (close|dismiss)", re.IGNORECASE)
# "Claude Code has been suspended. Run `fg` to bring Claude Code back."
_SUSPENDED = re.compile(r"Claude Code (is|has been) suspended")
# The status line of a Remote Control server: "·/· Reconnecting · retrying in 27.1s".
_SERVER_STATUS = re.compile(r"·\S{1,2}· (.+)")

_MODES_BY_LABEL = {
    "bypass permissions on": flags.BYPASS_MODE,
    "accept edits on": "acceptEdits",
    "plan mode on": "plan",
    "auto mode on": "auto",
    "manual mode on": flags.MANUAL_MODE,
    "don't ask on": "dontAsk",
}


class LinkBadge(StrEnum):
    """The state of Remote Control, as shown by the `/rc` badge in the footer or the header."""

    ACTIVE = "active"
    CONNECTING = "connecting"
    RECONNECTING = "reconnecting"
    FAILED = "failed"

    @property
    def screen_text(self) -> str:
        """The badge's text on the screen, such as "/rc active"."""
        return f"/rc {self}"


class InputBox(NamedTuple):
    """The position of the input box on the screen."""

    top: int  # the row of the prompt, just below the upper rule
    bottom: int  # the row of the lower rule


@dataclass(frozen=True)
class Screen:
    """A capture of a pane, split into the parts that Claude Code draws."""

    capture: Capture

    @cached_property
    def lines(self) -> list[str]:
        """Every row of the screen, without colours."""
        return self.capture.lines

    @cached_property
    def _styled_rows(self) -> list[str]:
        return self.capture.styled_rows

    def _lines_between(self, start: int, stop: int | None) -> list[str]:
        """Return `lines[start:stop]` without stripping the colours from the whole screen.

        Most verdicts need few lines, and the conversation holds most of the colour codes.
        """
        return [unstyled(row) for row in self._styled_rows[start:stop]]

    # The input box

    @cached_property
    def box(self) -> InputBox | None:
        """The input box, which is the lowest prompt between two horizontal rules; None if absent.

        The user's status line may draw more rules below the box. If there are any, the box counts
        only while the cursor is in it.
        """
        rule_rows = [
            number
            for number, row in enumerate(self._styled_rows)
            if "─" in row and _is_horizontal_rule(unstyled(row))
        ]
        for upper, lower in reversed(list(pairwise(rule_rows))):
            first, *rest = self._lines_between(upper + 1, lower) or [""]
            # `unstyled` strips the trailing space of an empty "> " prompt.
            is_prompt = (first + " ").startswith(_PROMPTS)
            if is_prompt and all(line[:PROMPT_WIDTH] in ("", "  ") for line in rest):
                is_live = lower == rule_rows[-1] or upper < self.capture.cursor_y < lower
                return InputBox(top=upper + 1, bottom=lower) if is_live else None
        return None

    @property
    def cursor_in_box(self) -> bool:
        """True if the cursor is in the input box.

        Where the terminal reports no cursor, it is taken to be there except in a Ctrl+R search.
        """
        if self.box is None:
            return False
        if not self.capture.has_cursor:
            return not any(_HISTORY_SEARCH.match(line) for line in self.footer)
        return self.box.top <= self.capture.cursor_y < self.box.bottom

    @property
    def in_shell_mode(self) -> bool:
        """True if the input box is in `!` mode, where Enter runs its text in a shell."""
        if self.box is None:
            return False
        return unstyled(self._styled_rows[self.box.top]).startswith(_SHELL_PROMPT)

    @cached_property
    def typed(self) -> list[str]:
        """The rows of text in the input box: [""] if it is empty, and [] if there is no box.

        The prompt sign is left out, and so is a suggestion that Claude Code drew there.
        """
        if self.box is None:
            return []
        rows = self._styled_rows[self.box.top : self.box.bottom]
        return [without_suggestion(row, PROMPT_WIDTH)[PROMPT_WIDTH:].rstrip(" ") for row in rows]

    @property
    def is_empty(self) -> bool:
        """True if the input box has no text, is not in shell mode, and has the cursor at its start.

        Where the terminal reports no cursor, the cursor is assumed to be there, as in
        `cursor_in_box`.
        """
        # The column is -1 where the terminal reports no cursor.
        is_at_start = self.cursor_in_box and self.capture.cursor_x in (PROMPT_WIDTH, -1)
        return is_at_start and not self.in_shell_mode and self.typed == [""]

    @property
    def completion(self) -> str | None:
        """The command that Enter would run from the open completion menu, such as "/context".

        This is "" if the menu says that no command matches, and None if no menu is open.
        """
        if self.box is None:
            return None
        menu_lines = self._possible_menu_lines(self.box)
        if any(line.lstrip().startswith("No commands match") for line in menu_lines):
            return ""

        entries = [entry for entry in map(_COMPLETION.match, menu_lines) if entry]
        for entry in entries:
            if entry["pointer"] == "❯ ":
                return entry["command"]
        return entries[0]["command"] if entries else None

    def _possible_menu_lines(self, box: InputBox) -> list[str]:
        """Return the lines next to the input box in which a completion menu could be drawn."""
        below = self.lines[box.bottom + 1 :]
        if not self.capture.alternate:
            return below
        # The fullscreen renderer draws the menu as indented lines just above the box.
        above = self.lines[: max(box.top - 1, 0)]
        unindented_rows = (row for row, line in enumerate(above) if not line.startswith("  "))
        return above[max(unindented_rows, default=-1) + 1 :] + below

    # The footer

    @property
    def _may_be_fullscreen(self) -> bool:
        """True if the pane is on the alternate screen, or the terminal does not say."""
        return self.capture.alternate is not False

    @cached_property
    def footer(self) -> list[str]:
        """The lines in which Claude Code reports its own state; [] if there is no input box.

        These are the non-blank lines below the box and, in fullscreen, a notice just above it.
        """
        if self.box is None:
            return []
        below = [line for line in self._lines_between(self.box.bottom + 1, None) if line]

        # The fullscreen renderer puts passing notices just above the upper rule, flush right.
        above = unstyled(self._styled_rows[self.box.top - 2]) if self.box.top >= 2 else ""
        is_flush_right = above.startswith("   ") and len(above) >= self.capture.width - 2
        return [above, *below] if self._may_be_fullscreen and is_flush_right else below

    @cached_property
    def pill(self) -> LinkBadge | None:
        """The `/rc` badge, or None. A missing badge proves nothing, since it is often hidden."""
        # The fullscreen renderer shows the badge only in its header, beside the logo.
        top_lines = self._lines_between(0, _HEADER_ROWS) if self._may_be_fullscreen else []
        header = [
            line
            for line in top_lines
            if line.lstrip(" ").startswith(_LOGO_GLYPHS) and not line.startswith("  ")
        ]
        for line in self.footer + header:
            if "/rc " in line and (badge := _LINK_BADGE.search(line)):
                return LinkBadge(badge[1])
        return None

    @cached_property
    def notice(self) -> str:
        """The notice, such as "Remote Control failed · …", briefly in the footer; "" if none."""
        for line in self.footer:
            if "Remote Control" in line and (notice := _FAILURE_NOTICE.search(line)):
                return notice[1]
        return ""

    @cached_property
    def waits_for_limit_reset(self) -> bool:
        """True if the footer says that the session will continue when its usage limit resets."""
        return any("continuing automatically" in line.lower() for line in self.footer)

    @cached_property
    def mode(self) -> str | None:
        """The permission mode that the footer shows, or None if it shows no known mode."""
        for line in reversed(self.footer):
            if "⏵" in line or "⏸" in line:
                return _mode_named_in(line)
        return None

    # The spinner

    @cached_property
    def _spinner_text(self) -> str:
        """The first rows of the last paragraph above the box, if that is the spinner; else ""."""
        upper_rule = self.box.top - 1 if self.box else 0
        for row in range(upper_rule - 1, -1, -1):
            glyph = unstyled(self._styled_rows[row])[:1].strip()
            if not glyph:  # a blank line, or the indented rest of a paragraph
                continue
            if glyph not in _SPINNER_GLYPHS:
                return ""
            return "\n".join(self._lines_between(row, min(row + _SPINNER_ROWS, upper_rule)))
        return ""

    @property
    def is_working(self) -> bool:
        """True if the spinner shows a turn in progress."""
        first_line, _, _ = self._spinner_text.partition("\n")
        return _WORKING.match(first_line) is not None

    @property
    def retrying(self) -> str | None:
        """The error that the spinner says it is retrying after, such as "API error"; else None."""
        paragraph, _, _ = self._spinner_text.partition("\n\n")
        line = " ".join(paragraph.split())
        if not _RETRYING.search(line):
            return None
        error, _, _ = line[2:].partition(" · ")  # past the glyph and its space
        return error

    # Dialogs

    @cached_property
    def cursor_row(self) -> int:
        """The cursor's row, or a guess at it where the terminal reports no cursor.

        The guess is the row of the dialog's selected option, or else the last row with text.
        """
        if self.capture.has_cursor:
            return self.capture.cursor_y
        text_rows = [row for row, line in enumerate(self.lines) if line]
        rule_rows = [row for row in text_rows if self.lines[row].startswith(_DIALOG_RULES)]
        # The conversation has "❯" pointers too, so only rows inside the dialog count. The last
        # rule may be inside the dialog or close it, so the dialog starts at the rule before that.
        dialog_top = max(rule_rows[:-1] or rule_rows, default=0)
        selected_rows = [
            row for row in text_rows if row > dialog_top and _NUMBERED_CHOICE.match(self.lines[row])
        ]
        return max(selected_rows or text_rows, default=0)

    @cached_property
    def dialog(self) -> list[str]:
        """The lines of whatever has replaced the input box, without its frame or blank lines.

        This is [] while the cursor is in the box. Otherwise it is the text below the last
        horizontal rule above the cursor, or the whole screen if there is no such rule, and may be
        no dialog at all.
        """
        if self.cursor_in_box:
            return []
        down_to_cursor = self.lines[: self.cursor_row + 1]
        rule_rows = [
            row for row, line in enumerate(down_to_cursor) if line.startswith(_DIALOG_RULES)
        ]
        first_row = rule_rows[-1] + 1 if rule_rows else 0
        return [line.strip(" │") for line in self.lines[first_row:] if line.strip(" │─╌╭╮╰╯")]

    @property
    def choice(self) -> str | None:
        """The dialog's selected option, such as "Yes"; None if there is none."""
        for line in self.dialog:
            if selected := _CHOICE.match(line):
                return selected[1]
        return None

    @property
    def choice_line(self) -> str | None:
        """The dialog's selected option with its pointer and number, such as "❯ 1. Yes"."""
        return next((line for line in self.dialog if _CHOICE.match(line)), None)

    @property
    def offers_a_choice(self) -> bool:
        """True if the dialog has a selected option, or ends in a "(y/n)" question."""
        return self.choice is not None or any(line.endswith("(y/n)") for line in self.dialog[-2:])

    @property
    def question(self) -> str | None:
        """The dialog's opening lines and its question, as one line with secrets masked.

        A dialog that asks no question gives its first line. This is None if `dialog` has no text.
        """
        without_api_keys = "\n".join(line for line in self.dialog if "sk-ant-" not in line)
        lines = mask_secrets(without_api_keys).splitlines()

        question_row = None
        for row, line in enumerate(lines):
            if _CHOICE.match(line):
                break
            if line.endswith(("?", "(y/n)")):
                question_row = row
        if question_row is None:
            return one_line(lines[0], limit=100) if lines else None

        lead = lines[: min(question_row, _MAX_LEAD_LINES)]
        return " · ".join(one_line(line, limit=70) for line in [*lead, lines[question_row]])

    @property
    def shows_a_side_answer(self) -> bool:
        """True if the answer to a `/btw` is the last thing above the input box, or replaces it."""
        above = self.lines[: self.box.top - 1] if self.box else self.lines
        last_lines = [line for line in above if line.strip()][-2:]
        return any(_SIDE_ANSWER_HINT.search(line) for line in last_lines)

    @cached_property
    def live_lines(self) -> list[str]:
        """The lines that Claude Code itself is showing, as opposed to the conversation.

        Without an input box, these are the lines of a dialog that offers a choice. With a box, they
        are the footer and the lines below the spinner, unless a reply or a prompt follows that.
        """
        if self.box is None:
            return self.dialog if self.offers_a_choice else []
        after_spinner: list[str] = []
        for line in map(unstyled, reversed(self._styled_rows[: self.box.top - 1])):
            if line.startswith(_SPINNER_GLYPHS):
                return [*after_spinner, *self.footer]
            if line.startswith(_MESSAGE_GLYPHS):  # a reply or a prompt can quote anything
                break
            after_spinner.insert(0, line)
        return self.footer

    # Screens with no live input box

    @property
    def says_suspended(self) -> bool:
        """True if "Claude Code has been suspended", as after Ctrl+Z, is just above the cursor."""
        recent = self.lines[max(self.cursor_row - _SUSPEND_MESSAGE_ROWS, 0) : self.cursor_row]
        return any(_SUSPENDED.match(line) for line in recent)

    @property
    def server_mode_connecting_status(self) -> str | None:
        """A Remote Control server's "Connecting" or "Reconnecting" status; None for any other."""
        status_line = self.server_mode_status or ""
        if not status_line.startswith(("Reconnecting", "Connecting")):
            return None
        status, _, _ = status_line.partition(" · ")
        return status

    @property
    def server_mode_status(self) -> str | None:
        """A Remote Control server's newest status line, such as "Connected · proj"; else None."""
        for line in reversed(self.lines):
            if status := _SERVER_STATUS.match(line):
                return status[1]
        return None


def shows_a_dialog(screen: Screen, markers: Markers, *, is_server: bool) -> bool:
    """Return True if the screen alone suggests an open dialog, by its wording or its "❯" pointer.

    Only the rows from the cursor down are searched. `is_server` says that the screen is a Remote
    Control server's, where only wording counts.
    """
    if screen.cursor_in_box or (is_server and screen.server_mode_status):
        return False
    from_cursor_down = "\n".join(screen.lines[screen.cursor_row :])
    has_pointer = screen.choice is not None and "❯ " in from_cursor_down and not is_server
    has_dialog_wording = mentions(from_cursor_down, markers.dialog + markers.trust)
    return has_dialog_wording or (has_pointer and len(screen.dialog) > 2)


def offers_to_run_blocked_call(screen: Screen | None, markers: Markers) -> bool:
    """Return True if the screen shows auto mode's offer to run a tool call that it blocked.

    Unlike a permission prompt, the offer does not hold up a turn.
    """
    return screen is not None and mentions("\n".join(screen.live_lines), markers.offer_to_allow)


def asks_for_trust(screen: Screen, markers: Markers) -> bool:
    """Return True if the open dialog is the folder-trust prompt."""
    return mentions("\n".join(screen.dialog), markers.trust)


def grants_trust(choice: str, markers: Markers) -> bool:
    """Return True if this option of a dialog is "Yes, I trust this folder" or the like."""
    return choice.startswith("Yes") and mentions(choice, markers.trust)


def shows_remote_control_dialog(screen: Screen | None) -> bool:
    """Return True if the Remote Control panel or its first-use dialog is open.

    Only the screen shows this during a turn, since the session file keeps saying `busy`.
    """
    return screen is not None and screen.dialog[:1] == ["Remote Control"]


def _is_horizontal_rule(line: str) -> bool:
    """Return True for a line of "─". The input box's upper rule may have a name in the middle."""
    return line.startswith("─") and line.endswith("─") and line.count("─") >= 3


def _mode_named_in(line: str) -> str | None:
    """Return the permission mode whose label is in this footer line, or None."""
    for label, mode in _MODES_BY_LABEL.items():
        if label in line:
            return mode
    return None
