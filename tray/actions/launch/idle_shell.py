"""This module proves that a pane's shell is unused, so that a session can take its place.

In tmux such a shell is replaced: see `use_of`. Other terminals cannot replace a shell, so there
a line that starts the first job is typed at its prompt: see `wait_for_unused_prompt` and
`type_launch_line`.
"""

import itertools
import re
import time
from enum import Enum, auto
from typing import NamedTuple

from tray.base import processes, waiting
from tray.base.errors import Failed
from tray.base.processes import Process, shells
from tray.base.text import one_line
from tray.claude import flags
from tray.ledger.record import Record
from tray.terminal import Ability, ExpectedPane, Pane, Terminals, ttys
from tray.terminal.first_job.job import hidden_shell_prints, is_launch_line_safe_to_type
from tray.terminal.panes import InputSigns

# The command that keeps a pane of a rebuilt window open until its session comes. It turns into a
# shell after 300 s, in case claude-tray is killed before then.
HOLDER = ("/bin/sh", "-c", 'sleep 300; exec "${SHELL:-/bin/sh}" -l')

_START_UP_SECONDS = 30  # for a shell to run its start-up files
_STRAGGLER_SECONDS = 3  # for what those have left running in the background
_PROMPT_SECONDS = 30  # for a shell to draw its first prompt
_ECHO_SECONDS = 5
_SETTLE_SECONDS = 0.1  # a prompt, or a keystroke of the user's, takes a moment to be drawn
# A shell may draw one row in several pieces, such as a right-hand prompt after a carriage return.
_MOST_PIECES = 4
_ESCAPE_SEQUENCE = re.compile(
    r"\x1b(\[[0-?]*[ -/]*[@-~]|[]P_][^\x07\x1b]*(\x07|\x1b\\)|[ -/]*[0-~])"
)


class Use(Enum):
    """The three answers to whether anyone has used a shell."""

    UNTOUCHED = auto()  # it may be replaced
    IN_DOUBT = auto()  # it may be moved aside
    IN_USE = auto()


class ShellUse(NamedTuple):
    """What was found out about a pane's shell."""

    use: Use
    expected: ExpectedPane = ExpectedPane()  # for its terminal to check as it replaces the shell


class AtPrompt(NamedTuple):
    """A place: the prompt of a shell that is proven untouched."""

    pane: Pane
    shell: Process
    screen: str  # as `_normalized` gives it
    read_at: float  # the Unix time of the last input in the pane; 0 if none is on record


def use_of(terminals: Terminals, pane: Pane) -> ShellUse:
    """Wait up to 30 s for the pane's shell to start up, and return whether it has been used.

    A pane that is dead, is in copy mode, cannot be replaced or runs no shell counts as in use. One
    that still runs `HOLDER` counts as untouched.
    """
    if pane.dead or pane.in_mode or Ability.REPLACE not in pane.abilities:
        return ShellUse(Use.IN_USE)
    if tuple(processes.argv(pane.pid)) == HOLDER:  # left by a run that was killed
        return ShellUse(Use.UNTOUCHED, ExpectedPane(pane.pid))
    if not _runs_a_shell(pane) or _runs_claude(pane):
        return ShellUse(Use.IN_USE)
    terminal = terminals.for_pane(pane)
    if terminal.input_signs(pane).was_typed:
        return ShellUse(Use.IN_USE)

    waiting.poll(lambda: _has_started_up(pane), _START_UP_SECONDS, pause=0.1)
    # This comes first, so that a keystroke after the checks below makes the pane differ from it.
    expected = _present_state(terminals, pane)
    shell = shells.foreground_shell(pane.pid)
    signs = terminal.input_signs(pane)
    if expected is None or shell is None or signs.was_typed:
        return ShellUse(Use.IN_USE)
    if signs.is_doubtful or _has_read_input(pane, signs) or shells.jobs_of(shell):
        return ShellUse(Use.IN_DOUBT, expected)
    return ShellUse(Use.UNTOUCHED, expected)


def use_since_the_session_died(terminals: Terminals, pane: Pane, record: Record) -> ShellUse:
    """Return whether the shell that started the session has been used since the session ended.

    A dead pane counts as untouched.
    """
    if pane.dead:
        return ShellUse(Use.UNTOUCHED, ExpectedPane(dead=True))
    expected = _present_state(terminals, pane)
    shell = shells.foreground_shell(pane.pid)
    if expected is None or shell is None or pane.in_mode or shells.jobs_of(shell):
        return ShellUse(Use.IN_USE)

    saved = record.place.saved_pane
    if _has_read_nothing_more(shell, pane, saved.shell_reads if saved else None):
        return ShellUse(Use.UNTOUCHED, expected)

    signs = terminals.for_pane(pane).input_signs(pane)
    last_read = signs.read_at or signs.created_at
    if last_read > record.last_seen:
        return ShellUse(Use.IN_USE)
    never_had_input = not (signs.is_doubtful or signs.was_sent_keys or _has_read_input(pane, signs))
    had_input_only_earlier = 0 < last_read < record.last_seen - signs.resolution_seconds
    if never_had_input or had_input_only_earlier:
        return ShellUse(Use.UNTOUCHED, expected)
    return ShellUse(Use.IN_DOUBT, expected)


def _present_state(terminals: Terminals, pane: Pane) -> ExpectedPane | None:
    """Return the pane's program and cursor as they are now, or None if it cannot be read."""
    capture = terminals.capture(pane)
    if capture is None:
        return None
    return ExpectedPane(
        pid=pane.pid,
        program=capture.program,
        in_mode=False,
        cursor_x=capture.cursor_x,
        cursor_y=capture.cursor_y,
    )


def _has_read_nothing_more(shell: Process, pane: Pane, reads: int | None) -> bool:
    """Return True if `shell` is the pane's first process, and has still made `reads` read calls.

    `reads` is an earlier count. If that is None or 0, nothing is proven, and the result is False.
    """
    return bool(reads) and shell.pid == pane.pid and reads == shells.read_call_count(shell.pid)


def _has_read_input(pane: Pane, signs: InputSigns) -> bool:
    """Return True if there is a sign that input was ever read in the pane, typed or not."""
    if signs.read_at:
        return True
    # On macOS the tty's access time is no proof of typing, but is enough to doubt the shell.
    return not processes.HAS_PROC and bool(ttys.last_input_time(pane.pid))


def _runs_a_shell(pane: Pane) -> bool:
    """Return True if the pane's program is an interactive shell, or a shell that started one."""
    argv = processes.argv(pane.pid)
    has_started_one = shells.is_shell(argv) and shells.foreground_shell(pane.pid) is not None
    return has_started_one or shells.is_interactive_shell(argv)


def _runs_claude(pane: Pane) -> bool:
    """Return True if Claude Code is among the descendants of the pane's first process."""
    return any(
        flags.split_claude_argv(processes.argv(pid)) for pid in processes.descendants(pane.pid)
    )


def _has_started_up(pane: Pane) -> bool:
    """Return True if the pane's shell seems to have finished its start-up files.

    This is judged by the processes that it runs. A shell that is over 30 s old, or has gone, counts
    as finished. Ending a shell in the middle of those files can leave their locks behind.
    """
    root = processes.by_pid(pane.pid)
    shell = shells.foreground_shell(pane.pid)
    if root is None or processes.age(root) > _START_UP_SECONDS:
        return True
    if shell is None:
        return False
    jobs = shells.jobs_of(shell)
    if any(job.group == shell.group for job in jobs):
        return False
    return not jobs or processes.age(root) > _STRAGGLER_SECONDS


def wait_for_unused_prompt(
    terminals: Terminals,
    pane: Pane,
    *,
    ignore_input_before: float = 0,
    read_count_then: int | None = None,
) -> AtPrompt | None:
    """Wait for the pane's shell to draw its prompt, and return that if it is proven unused.

    Returns None if it is in use, if that cannot be ruled out, or if we cannot type there. For a
    shell that has run the session, `ignore_input_before` is the Unix time at which that ended, and
    `read_count_then` is how many read calls the shell had made while the session ran.

    Unless that count is unchanged, a hidden shell is started, which runs the user's start-up files
    and must draw the same prompt. A dry run skips this proof.
    """
    can_type = (Ability.KEY | Ability.CAPTURE) in pane.abilities and is_launch_line_safe_to_type()
    last_input_at = ttys.last_input_time(pane.pid)  # 0 if none is on record
    if not can_type or pane.in_mode or last_input_at > ignore_input_before:
        return None

    drawn = _wait_for_a_steady_prompt(terminals, pane)
    if drawn is None:
        return None
    shell, rows = drawn

    # `last_input_time` misses what was typed in the shell's first seconds. So the shell must also
    # have read nothing more, or show the same last row as a new shell at which nobody has typed.
    is_proven = (
        _has_read_nothing_more(shell, pane, read_count_then)
        or terminals.is_read_only  # a dry run must start no shell, so it takes the row on trust
        or _a_new_shell_draws(terminals, pane, shell=shell, row=rows[-1])
    )
    if not is_proven:
        return None
    return AtPrompt(pane, shell, screen="".join(rows), read_at=last_input_at)


def type_launch_line(terminals: Terminals, prompt: AtPrompt, line: str) -> bool:
    """Type the line at the prompt, read it back, press Enter, and return True.

    Returns False, with nothing typed, if the shell has come into use. Raises Failed if the line was
    typed and Enter was not safe.
    """
    pane = prompt.pane
    terminal = terminals.for_pane(pane)

    def holds_just_the_line() -> bool:
        screen = "".join(_rows_of(terminals, pane))
        before, typed, after = screen.rpartition(_normalized(line))
        if not (typed and before in prompt.screen and prompt.screen.endswith(after)):
            return False
        return ttys.shell_at_its_prompt(pane.pid) == prompt.shell

    def keeps_holding_just_the_line() -> bool:
        if not holds_just_the_line():
            return False
        time.sleep(_SETTLE_SECONDS)
        return holds_just_the_line()

    is_unchanged = (
        "".join(_rows_of(terminals, pane)) == prompt.screen
        and ttys.last_input_time(pane.pid) == prompt.read_at
        and ttys.shell_at_its_prompt(pane.pid) == prompt.shell
    )
    if not (is_unchanged and terminal.send_key(pane, line.encode(), ExpectedPane())):
        return False

    is_read_back = waiting.poll(keeps_holding_just_the_line, _ECHO_SECONDS)
    if not (is_read_back and terminal.send_key(pane, b"\r", ExpectedPane())):
        raise Failed(
            f"Enter was not pressed: the shell in {one_line(pane.position)} holds something other "
            "than the line that starts the session",
            advice="Delete that line, and resume the session again.",
        )
    return True


def _wait_for_a_steady_prompt(terminals: Terminals, pane: Pane) -> tuple[Process, list[str]] | None:
    """Wait until the pane's shell is at its prompt and the screen has stopped changing.

    Returns the shell and the rows as `_rows_of` gives them. Returns None if no prompt is there once
    the shell is 30 s old, or if the screen does not settle within 5 s more.
    """

    def drawn_prompt() -> tuple[Process, list[str]] | None:
        shell = ttys.shell_at_its_prompt(pane.pid)
        rows = _rows_of(terminals, pane) if shell else []
        return (shell, rows) if shell and rows else None

    drawn = waiting.poll(drawn_prompt, _seconds_left_to_start(pane), pause=0.1)
    if drawn is None:
        return None
    # A shell switches to its line editor before it prints its prompt, and the terminal lags too.
    deadline = time.monotonic() + _ECHO_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_SETTLE_SECONDS)
        earlier, drawn = drawn, drawn_prompt()
        if drawn and drawn == earlier:
            return drawn
    return None


def _seconds_left_to_start(pane: Pane) -> float:
    """Return how much longer the pane's shell may take to draw its first prompt.

    The result is 0 or less if its time is up, or the pane's first process is no shell.
    """
    root = processes.by_pid(pane.pid)
    if root is None or not shells.is_shell(processes.argv(pane.pid)):
        return 0
    return _PROMPT_SECONDS - processes.age(root)


def _a_new_shell_draws(terminals: Terminals, pane: Pane, *, shell: Process, row: str) -> bool:
    """Start the same shell out of sight, and return True if it draws `row` within 30 s.

    `row` is the last row of the pane, normalized. A match shows that nothing was typed in it.
    """

    def has_that_row(output: str) -> bool:
        raw_pieces = re.split(r"[\r\n]", _ESCAPE_SEQUENCE.sub("", output))
        pieces = [piece for piece in map(_normalized, raw_pieces) if piece]
        for first in range(len(pieces)):
            joined_in_turn = itertools.accumulate(pieces[first : first + _MOST_PIECES])
            if row in joined_in_turn:
                return True
        return False

    terminal = terminals.for_pane(pane)
    return hidden_shell_prints(
        shell,
        terminal.pane_start(pane.socket),
        out_of_sight=terminal.hidden_shell_variables,
        is_wanted=has_that_row,
        seconds=_PROMPT_SECONDS,
    )


def _rows_of(terminals: Terminals, pane: Pane) -> list[str]:
    """Capture the pane, and return its rows that are not blank, normalized; [] if unreadable."""
    capture = terminals.capture(pane)
    if capture is None:
        return []
    return [row for row in map(_normalized, capture.lines) if row]


def _normalized(text: str) -> str:
    """Return the text without spaces, and with 0 for each digit.

    It then compares equal however it was wrapped, and whatever time a clock in the prompt shows.
    """
    without_spaces = re.sub(r"[\s\x00-\x1f]", "", text)
    return re.sub(r"\d", "0", without_spaces)
