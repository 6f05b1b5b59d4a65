"""Reading the live part of Claude Code's screen. The conversation above it proves nothing.

Telling a dialog from the screen alone, where no session file says that one is open.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from tray.base.masking import masked
from tray.base.text import plain
from tray.claude import flags
from tray.claude.phrases import Markers, mentions
from tray.terminal import ESCAPE, Capture, unstyled

PROMPTS = ("❯\xa0", ">\xa0", "> ")
_SHELL_PROMPT = "!\xa0"
_PILL = re.compile(r"(?:^|\s\s|· )/rc (active|reconnecting|connecting|failed)…?\s*$")
_NOTICE = re.compile(r"(?:^|\s\s)(Remote Control (?:failed|disconnected) · .*)")
_SPINNER = "·✢✳✶✻✽*∗"
_WORKING = re.compile(r". (?!\w+ for \d+[smh])[^·]*?\S…(?: \(|$)")
_RETRYING = re.compile(r"retrying in \d.*attempt \d+/\d+", re.IGNORECASE)
_COMPLETION = re.compile(r"  (❯ |  )?(/[\w:-]+)(?: \([^)]*\))?(?:\s\s+[^\s/]|\s*$)")
_CHOICE = re.compile(r"\s*❯ (?:\d+\. )?(\S.*)")
_NUMBERED_CHOICE = re.compile(r"\s*❯ \d+\. ")
_DIALOG_RULES = ("───", "▔▔▔", "╭──")
_SEARCH = re.compile(r"\s*(search prompts|no matching prompt):")
_SIDE_ANSWER_KEYS = re.compile(r"\bf to fork · esc to (close|dismiss)", re.IGNORECASE)
_MODES = {
    "bypass permissions on": flags.BYPASS_MODE,
    "accept edits on": "acceptEdits",
    "plan mode on": "plan",
    "auto mode on": "auto",
    "manual mode on": flags.MANUAL_MODE,
    "don't ask on": "dontAsk",
}


class LinkBadge(StrEnum):
    """What the footer says of Remote Control."""

    ACTIVE = "active"
    CONNECTING = "connecting"
    RECONNECTING = "reconnecting"
    FAILED = "failed"

    @property
    def as_drawn(self) -> str:
        return f"/rc {self}"


class Box(NamedTuple):
    """The input box: its first row, and the row of the rule that closes it."""

    top: int
    bottom: int


@dataclass(frozen=True)
class Screen:
    """A capture, read as Claude Code draws it."""

    capture: Capture

    @cached_property
    def lines(self) -> list[str]:
        return self.capture.lines

    @cached_property
    def _rows(self) -> list[str]:
        return self.capture.styled_rows

    def _between(self, start: int, stop: int | None) -> list[str]:
        """Some of `lines`. Most verdicts need few, and the conversation has most of the colours."""
        return [unstyled(row) for row in self._rows[start:stop]]

    @cached_property
    def box(self) -> Box | None:
        """The lowest thing drawn between two rules, if that is a prompt."""
        rules = [n for n, row in enumerate(self._rows) if "─" in row and _is_rule(unstyled(row))]
        # A status line may draw rules of its own below the box.
        for above, below in reversed(list(pairwise(rules))):
            first, *rest = self._between(above + 1, below) or [""]
            is_prompt = (first + " ").startswith((*PROMPTS, _SHELL_PROMPT))
            if is_prompt and all(line[:2] in ("", "  ") for line in rest):
                is_live = below == rules[-1] or above < self.capture.cursor_y < below
                return Box(above + 1, below) if is_live else None
        return None

    @property
    def cursor_in_box(self) -> bool:
        """Where a terminal gives no cursor, the box has it, but for a search of the history."""
        if self.box is None:
            return False
        if not self.capture.has_cursor:
            return not any(_SEARCH.match(line) for line in self.footer)
        return self.box.top <= self.capture.cursor_y < self.box.bottom

    @property
    def in_shell_mode(self) -> bool:
        return self.box is not None and unstyled(self._rows[self.box.top]).startswith(_SHELL_PROMPT)

    @cached_property
    def typed(self) -> list[str]:
        """The rows of the box, without a suggestion that Claude Code has drawn there."""
        if self.box is None:
            return []
        styled = self._rows[self.box.top : self.box.bottom]
        return [_without_suggestion(row)[2:].rstrip(" ") for row in styled]

    @property
    def is_empty(self) -> bool:
        """Whether the box is provably empty, with the cursor in it."""
        at_start = self.cursor_in_box and self.capture.cursor_x in (2, -1)
        return at_start and not self.in_shell_mode and self.typed == [""]

    @property
    def _may_be_fullscreen(self) -> bool:
        return self.capture.alternate is not False

    @cached_property
    def _cursor_row(self) -> int:
        """Without a cursor: that of the last choice that is pointed at, or the last with text."""
        if self.capture.has_cursor:
            return self.capture.cursor_y
        written = [row for row, line in enumerate(self.lines) if line]
        ruled = [row for row in written if self.lines[row].startswith(_DIALOG_RULES)]
        # The conversation has such pointers too, above the dialog's first rule.
        live = [row for row in written if row > max(ruled[:-1] or ruled or [0])]
        pointed = [row for row in live if _NUMBERED_CHOICE.match(self.lines[row])]
        return max(pointed or written or [0])

    @cached_property
    def footer(self) -> list[str]:
        """The lines around the box in which Claude Code reports on itself."""
        if self.box is None:
            return []
        below = [line for line in self._between(self.box.bottom + 1, None) if line]
        above = unstyled(self._rows[self.box.top - 2]) if self.box.top >= 2 else ""
        # The fullscreen renderer puts passing notices above the box, flush right.
        flush_right = above.startswith("   ") and len(above) >= self.capture.width - 2
        return [above, *below] if self._may_be_fullscreen and flush_right else below

    @cached_property
    def pill(self) -> LinkBadge | None:
        """A missing pill proves nothing."""
        top = self._between(0, 5) if self._may_be_fullscreen else []
        header = [line for line in top if line.lstrip(" ")[:1] in ("▝", "▘") and line[:2] != "  "]
        marked = (line for line in self.footer + header if "/rc " in line)
        return next((LinkBadge(found[1]) for found in map(_PILL.search, marked) if found), None)

    @cached_property
    def notice(self) -> str:
        """What the footer says of Remote Control in the seconds after a failure."""
        marked = (line for line in self.footer if "Remote Control" in line)
        return next((found[1] for found in map(_NOTICE.search, marked) if found), "")

    @cached_property
    def awaits_a_reset(self) -> bool:
        """At a usage limit. Esc calls that off."""
        return any("continuing automatically" in line.lower() for line in self.footer)

    @cached_property
    def mode(self) -> str | None:
        marked = (line for line in reversed(self.footer) if "⏵" in line or "⏸" in line)
        line = next(marked, "")
        return next((mode for words, mode in _MODES.items() if words in line), None)

    @cached_property
    def _spinner(self) -> str:
        """The last paragraph above the box, if it is the spinner's."""
        end = self.box.top - 1 if self.box else 0
        for row in range(end - 1, -1, -1):
            if first := unstyled(self._rows[row])[:1].strip():
                return "\n".join(self._between(row, min(row + 3, end))) if first in _SPINNER else ""
        return ""

    @property
    def is_working(self) -> bool:
        return _WORKING.match(self._spinner.partition("\n")[0]) is not None

    @property
    def retrying(self) -> str | None:
        line = " ".join(self._spinner.partition("\n\n")[0].split())
        return line[2:].partition(" · ")[0] if _RETRYING.search(line) else None

    @property
    def completion(self) -> str | None:
        """The command that Enter would run from an open completion menu; "" if it has none."""
        if self.box is None:
            return None
        beside = self.lines[self.box.bottom + 1 :]
        if self.capture.alternate:
            above = self.lines[: max(self.box.top - 1, 0)]
            first = max((row for row, line in enumerate(above) if line[:2] != "  "), default=-1)
            beside = above[first + 1 :] + beside
        if any(line.lstrip().startswith("No commands match") for line in beside):
            return ""
        offered = [found for found in map(_COMPLETION.match, beside) if found]
        chosen = [found for found in offered if found[1] == "❯ "] or offered
        return chosen[0][2] if chosen else None

    @cached_property
    def dialog(self) -> list[str]:
        """The lines of whatever has taken the place of the input box."""
        if self.cursor_in_box:
            return []
        above = self.lines[: self._cursor_row + 1]
        rules = [row for row, line in enumerate(above) if line.startswith(_DIALOG_RULES)]
        lines = self.lines[rules[-1] + 1 if rules else 0 :]
        return [line.strip(" │") for line in lines if line.strip(" │─╌╭╮╰╯")]

    @property
    def choice(self) -> str | None:
        """The selected option of a dialog."""
        return next((found[1] for found in map(_CHOICE.match, self.dialog) if found), None)

    @property
    def choice_line(self) -> str | None:
        """The same, with its pointer and number."""
        return next((line for line in self.dialog if _CHOICE.match(line)), None)

    @property
    def offers_a_choice(self) -> bool:
        return self.choice is not None or any(line.endswith("(y/n)") for line in self.dialog[-2:])

    @property
    def question(self) -> str | None:
        """What a dialog asks, with the lines that lead up to it."""
        lines = masked(
            "\n".join(line for line in self.dialog if "sk-ant-" not in line)
        ).splitlines()
        options = next((row for row, line in enumerate(lines) if _CHOICE.match(line)), len(lines))
        asked = [row for row, line in enumerate(lines[:options]) if line.endswith(("?", "(y/n)"))]
        if not asked:
            return plain(lines[0], 100) if lines else None
        lead = lines[: asked[-1]][:3]
        return " · ".join(plain(line, 70) for line in [*lead, lines[asked[-1]]])

    @property
    def shows_a_side_answer(self) -> bool:
        """Whether the answer to a `/btw` is the last thing above the input box, or in its place."""
        above = self.lines[: self.box.top - 1] if self.box else self.lines
        last_lines = [line for line in above if line.strip()][-2:]
        return any(_SIDE_ANSWER_KEYS.search(line) for line in last_lines)

    @cached_property
    def live_lines(self) -> list[str]:
        """The dialog; or, where the input box stays, all that follows the end of the last turn."""
        if self.box is None:
            return self.dialog if self.offers_a_choice else []
        below: list[str] = []
        for line in map(unstyled, reversed(self._rows[: self.box.top - 1])):
            if line.startswith(tuple(_SPINNER)):
                return [*below, *self.footer]
            if line.startswith(("●", "⏺", "❯")):  # a reply or a prompt, which can quote anything
                break
            below.insert(0, line)
        return self.footer

    @property
    def says_suspended(self) -> bool:
        recent = self.lines[max(self._cursor_row - 10, 0) : self._cursor_row]
        return any(re.match(r"Claude Code (is|has been) suspended", line) for line in recent)

    @property
    def server_is_connecting(self) -> str | None:
        """What a server says while it has no connection."""
        state = self.server_state or ""
        is_connecting = state.startswith(("Reconnecting", "Connecting"))
        return state.partition(" · ")[0] if is_connecting else None

    @property
    def server_state(self) -> str | None:
        """The newest status line of a `claude remote-control` server."""
        lines = (re.match(r"·\S{1,2}· (.+)", line) for line in reversed(self.lines))
        return next((found[1] for found in lines if found), None)


def _is_rule(line: str) -> bool:
    return line.startswith("─") and line.endswith("─") and line.count("─") >= 3


def _without_suggestion(row: str) -> str:
    """Drop the dim text at the end of a row, and the inverse cursor cell that begins it."""
    if "\x1b" not in row:
        return row.translate({0x0E: None, 0x0F: None})
    cells = list(_cells(row))
    end = len(cells)
    while end > 2 and (cells[end - 1][1] or cells[end - 1][0] == " "):
        end -= 1
    is_suggested = any(dim and character != " " for character, dim, _ in cells[end:])
    if is_suggested and end > 2 and cells[end - 1][2]:
        end -= 1
    return "".join(character for character, _, _ in cells[:end])


def _cells(row: str) -> Iterator[tuple[str, bool, bool]]:
    """Each character of a row, with whether it is dim and whether it is inverse."""
    dim = inverse = False
    position = 0
    for escape in ESCAPE.finditer(row + "\x1b[m"):
        yield from ((character, dim, inverse) for character in row[position : escape.start()])
        position = escape.end()
        codes = iter(escape[0][2:-1].split(";") if escape[0].startswith("\x1b[") else ())
        for code in codes:
            if code in ("38", "48", "58"):  # a colour, whose numbers are no attributes
                for _ in range(1 if next(codes, "") == "5" else 3):
                    next(codes, "")
            dim = code == "2" or (dim and code not in ("", "0", "22"))
            inverse = code == "7" or (inverse and code not in ("", "0", "27"))


def shows_a_dialog(screen: Screen, markers: Markers, *, is_server: bool) -> bool:
    if screen.cursor_in_box or (is_server and screen.server_state):
        return False
    below = "\n".join(screen.lines[screen.capture.cursor_y :])
    is_pointed_at = screen.choice is not None and "❯ " in below and not is_server
    is_worded_as_one = mentions(below, markers.dialog + markers.trust)
    return is_worded_as_one or (is_pointed_at and len(screen.dialog) > 2)


def offers_to_allow(screen: Screen | None, markers: Markers) -> bool:
    """Return True at auto mode's offer to run a call that it has blocked, which no turn awaits."""
    return screen is not None and mentions("\n".join(screen.live_lines), markers.offer_to_allow)


def asks_for_trust(screen: Screen, markers: Markers) -> bool:
    return mentions("\n".join(screen.dialog), markers.trust)


def grants_trust(choice: str, markers: Markers) -> bool:
    return choice.startswith("Yes") and mentions(choice, markers.trust)


def is_about_remote_control(screen: Screen | None) -> bool:
    """Its panel or its first-use dialog. Under either, a file in mid-turn goes on saying `busy`."""
    return screen is not None and screen.dialog[:1] == ["Remote Control"]
