"""This module checks a pane and acts on it in a single step of the tmux server.

The check is the condition of an `if-shell -F`, and the action is its branch, so the pane cannot
change in between. That is what keeps a keystroke from reaching the wrong pane or the wrong screen.

The conditions use these tmux formats:

    #{==:a,b}  #{&&:a,b}  #{||:a,b}    equal, and, or
    #{e|<:a,b}  #{e|+:a,b}             numeric comparison and arithmetic
    #{m/r:regex,text}                  true if the text matches
    #{C/r:regex}                       the first screen row that matches, counted from 1, or 0
"""

import re

from tray.terminal.panes import ExpectedPane, Pane, Row
from tray.terminal.tmux.client import Client, command

# The words that a script prints, to report which branch it took.
_ACTED = "acted"
_MATCHED_ANOTHER_ROW = "twin"

_BUFFER_SAMPLE_BYTES = 180  # a format sees only the start of a buffer


def run_if_expected(client: Client, pane: Pane, expected: ExpectedPane, action: str) -> bool:
    """Run the tmux script `action` only if the pane is as expected. Returns True if it ran.

    Expected text is matched loosely: punctuation matches any character. Raises `TerminalError` if
    tmux fails, and `NoAnswer` on a timeout, after which the action may or may not have run.
    """
    act_and_report = f"{action} ; {_print(_ACTED)}"
    is_as_expected = _pane_condition(pane, expected)

    def run_guarded(script: str) -> str:
        return client.script(pane.socket, _if_shell(pane, is_as_expected, script))

    if expected.row is None:
        return _ACTED in run_guarded(act_and_report)

    output = run_guarded(_check_row_by_search(pane, expected.row, act_and_report))
    if _MATCHED_ANOTHER_ROW in output:
        # The search stopped at another row with the same text, so test the expected row alone.
        output = run_guarded(_check_row_in_buffer(pane, expected.row, act_and_report))
    return _ACTED in output


def delay_keys_command(pane: Pane, seconds: float) -> str:
    """Return a command that delays the keystrokes of the pane's latest viewer for `seconds`.

    The command puts a wait in that viewer's command queue, where keystrokes queue too. Run it
    through `Client.inside`: `run-shell` cannot be told which viewer to use, and picks the latest
    one of the pane that its caller is inside.
    """
    wait = command("run-shell", "-d", str(seconds))
    return _if_shell(pane, "#{window_active_clients}", command("run-shell", "-b", "-C", wait))


def _pane_condition(pane: Pane, expected: ExpectedPane) -> str:
    """Return a format that is true while the pane is as expected. `expected.row` is left out."""
    expected_numbers = {
        "pane_pid": expected.pid,
        "pane_dead": expected.dead,
        "pane_in_mode": expected.in_mode,
        "pane_synchronized": expected.synchronized,
        "pane_input_off": expected.input_off,
        "pane_width": expected.width,
        "cursor_x": expected.cursor_x,
        "cursor_y": expected.cursor_y,
    }
    tests = [
        _equals(variable, int(value))
        for variable, value in expected_numbers.items()
        if value is not None
    ]
    if expected.program is not None:
        tests.append(f"#{{m/r:^{_safe_regex(expected.program)}$,#{{pane_current_command}}}}")
    if expected.no_keystroke_since is not None:
        is_unseen = f"#{{||:{_equals('window_active_clients', 0)},{_equals('pane_active', 0)}}}"
        is_quiet = f"#{{e|<:#{{session_activity}},{expected.no_keystroke_since}}}"
        tests.append(f"#{{||:{is_unseen},{is_quiet}}}")
    if expected.text is not None:
        tests.append(f"#{{C/r:{_safe_regex(expected.text)}}}")

    condition = _equals("pane_id", pane.id)
    for test in tests:
        condition = f"#{{&&:{test},{condition}}}"
    return condition


def _check_row_by_search(pane: Pane, row: Row, action: str) -> str:
    """Return a script that runs `action` if the first screen row with this text is the given row.

    If the first match is on another row, the script prints `_MATCHED_ANOTHER_ROW` instead. With
    no match at all, it does nothing.
    """
    first_match = f"#{{C/r:{_row_regex(row)}}}"
    is_on_that_row = f"#{{==:{first_match},{row.number + 1}}}"  # a search counts from 1
    report_another_row = _if_shell(pane, first_match, _print(_MATCHED_ANOTHER_ROW))
    return _if_shell(pane, is_on_that_row, action, report_another_row)


def _check_row_in_buffer(pane: Pane, row: Row, action: str) -> str:
    """Return a script that copies the row to a paste buffer, and runs `action` if that matches.

    The buffer is deleted either way. Of a long row, only the start is compared.
    """
    start = row.text.encode()[:_BUFFER_SAMPLE_BYTES].decode(errors="ignore")
    sampled_row = row._replace(text=start, is_whole=row.is_whole and start == row.text)
    # `#{buffer_sample}` shows the row's newline as a backslash and an "n", which ".n" matches.
    regex = _row_regex(sampled_row, end=".n$")
    buffer_matches = f"#{{m/r:{regex},#{{buffer_sample}}}}"

    line = str(row.number)
    delete_buffer = command("delete-buffer")
    # A format can test only the newest unnamed buffer. The limit on those is raised for a moment,
    # so that the new one pushes out none of the user's.
    steps = (
        command("set-option", "-sF", "buffer-limit", "#{e|+:#{buffer-limit},1}"),
        command("capture-pane", "-t", pane.id, "-S", line, "-E", line),
        command("set-option", "-sF", "buffer-limit", "#{e|-:#{buffer-limit},1}"),
        _if_shell(pane, buffer_matches, f"{delete_buffer} ; {action}", delete_buffer),
    )
    return " ; ".join(steps)


def _row_regex(row: Row, end: str = "$") -> str:
    """Return a regex for a screen row that begins with the row's text.

    For a whole row, no visible ASCII character may follow before `end`.
    """
    start = f"^{_safe_regex(row.text)}"
    if row.is_whole:
        return f"{start}[^!-~]*{end}"
    return start


def _safe_regex(text: str) -> str:
    """Return a regex for the text that is safe inside a format.

    Each ASCII punctuation or control character becomes a dot, and so matches any character.
    """
    return re.sub(r"[\x00-\x1f!-/:-@\[-`{-\x7f]", ".", text)


def _equals(variable: str, number_or_id: int | str) -> str:
    """Return a format that is true if the tmux variable has this value, which is not escaped."""
    return f"#{{==:#{{{variable}}},{number_or_id}}}"


def _if_shell(pane: Pane, test: str, *branches: str) -> str:
    """Return a command that runs the first branch if the format `test` is true in the pane.

    Otherwise it runs the second branch, if there is one. No shell is involved.
    """
    return command("if-shell", "-F", "-t", pane.id, test, *branches)


def _print(word: str) -> str:
    """Return a command that prints the word to the client's output."""
    return command("display-message", "-p", word)
