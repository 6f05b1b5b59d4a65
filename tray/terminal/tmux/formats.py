"""tmux's command and format languages, with text that stays text."""

import os
import re

from tray.terminal.panes import Expected, Pane

_NEEDS_ESCAPE = re.compile(r"[\x00-\x1f!\"$&-+;<>?\[-^`|~\x7f\udc80-\udcff]")
_STORED_ESCAPE = re.compile(r"\\([\\$tn]|[0-3][0-7]{2})")
# Names and screens can hold any character, so fields are parted by words they cannot guess.
_NONCE = os.urandom(5).hex()
_ROW, _FIELD = f"<{_NONCE}<", f">{_NONCE}>"


def command(*words: str) -> str:
    """One line of tmux script in which every word arrives exactly as given."""

    def escape(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in match[0].encode(errors="surrogateescape"))

    return " ".join(f'"{_NEEDS_ESCAPE.sub(escape, word)}"' for word in words)


def literal(text: str) -> str:
    """Text for an argument that tmux expands as a format, where `#(...)` would run."""
    # tmux leaves a run of hashes before `[` as it is, taking it for a style.
    return re.sub(r"#+(?![#\[])", lambda hashes: hashes[0] * 2, text)


def template(variables: str) -> str:
    return _ROW + "".join(f"#{{{name}}}{_FIELD}" for name in variables.split())


def rows(output: str) -> list[list[str]]:
    """The fields of each `template`, and last whatever followed it."""
    return [row.split(_FIELD) for row in output.split(_ROW)[1:]]


def rows_of(variables: str, answer: list[list[str]]) -> list[list[str]]:
    """The fields of one `template` among several, which differ in their number of variables."""
    return [row[:-1] for row in answer if len(row) == len(variables.split()) + 1]


def as_stored(name: str, version: str) -> str:
    """3.4 is the one release that escapes `$` in what it prints."""
    return name.replace("\\$", "$") if version.startswith("3.4") else name


def as_typed(name: str) -> str:
    """tmux stores a name with escapes, and would escape those again."""

    def undo(found: re.Match[str]) -> str:
        code = found[1]
        return chr(int(code, 8)) if code.isdecimal() else {"t": "\t", "n": "\n"}.get(code, code)

    return literal(_STORED_ESCAPE.sub(undo, name))


def condition(pane: Pane, expected: Expected) -> str:
    """A format that is true while the pane is as expected, but for its row."""
    numbers = {
        "pane_pid": expected.pid,
        "pane_dead": expected.dead,
        "pane_in_mode": expected.in_mode,
        "pane_synchronized": expected.synchronized,
        "pane_input_off": expected.input_off,
        "pane_width": expected.width,
        "cursor_x": expected.cursor_x,
        "cursor_y": expected.cursor_y,
    }
    tests = [_equals(name, int(value)) for name, value in numbers.items() if value is not None]
    if expected.program is not None:
        tests.append(f"#{{m/r:^{pattern(expected.program)}$,#{{pane_current_command}}}}")
    if expected.no_key_since is not None:
        is_unseen = f"#{{||:{_equals('window_active_clients', 0)},{_equals('pane_active', 0)}}}"
        tests.append(f"#{{||:{is_unseen},#{{e|<:#{{session_activity}},{expected.no_key_since}}}}}")
    if expected.text is not None:
        tests.append(f"#{{C/r:{pattern(expected.text)}}}")
    combined = _equals("pane_id", pane.id)
    for test in tests:
        combined = f"#{{&&:{test},{combined}}}"
    return combined


def _equals(variable: str, number_or_id: int | str) -> str:
    return f"#{{==:#{{{variable}}},{number_or_id}}}"


def pattern(text: str) -> str:
    """A regular expression for the text that is safe in a format: punctuation matches anything."""
    return re.sub(r"[\x00-\x1f!-/:-@\[-`{-\x7f]", ".", text)
