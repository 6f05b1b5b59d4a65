"""Starting a session at a shell's prompt, in a terminal that cannot replace that shell.

The kernel dates no input of a shell's first seconds, and no such terminal tells who was there. So
the prompt's row must also be one that the same shell draws by itself, out of sight.

Whether a pane's shell can be replaced without costing anyone anything.
"""

import itertools
import re
import time
from enum import Enum, auto
from typing import NamedTuple

from tray.base import processes, waiting
from tray.base.errors import Failed
from tray.base.processes import Process, shells
from tray.base.text import plain
from tray.claude import flags
from tray.ledger.record import Record
from tray.terminal import Ability, ExpectedPane, Pane, Terminals, ttys
from tray.terminal.first_job import job
from tray.terminal.panes import Input

# Keeps a pane of a rebuilt window until its session comes. If we are killed, it becomes a shell.
HOLDER = ("/bin/sh", "-c", 'sleep 300; exec "${SHELL:-/bin/sh}" -l')
_START_UP_SECONDS = 30
_STRAGGLER_SECONDS = 3  # for what start-up files have left running in the background


_PROMPT_SECONDS, _ECHO_SECONDS, _SETTLE_SECONDS = 30, 5, 0.1
_CONTROLS = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|[]P_][^\x07\x1b]*(\x07|\x1b\\)|[ -/]*[0-~])")
_MOST_PIECES = 4  # in which a shell draws one row: a prompt on the right comes after a return


class Use(Enum):
    UNTOUCHED = auto()
    IN_DOUBT = auto()
    IN_USE = auto()


class Found(NamedTuple):
    use: Use
    unchanged: ExpectedPane = ExpectedPane()  # for its terminal to check as it replaces the shell


def use_of(terminals: Terminals, pane: Pane) -> Found:
    if pane.dead or pane.in_mode or Ability.REPLACE not in pane.abilities:
        return Found(Use.IN_USE)
    if tuple(processes.argv(pane.pid)) == HOLDER:  # left by a run that was killed
        return Found(Use.UNTOUCHED, ExpectedPane(pane.pid))
    if not _is_a_shell(pane) or _runs_a_session(pane):
        return Found(Use.IN_USE)
    if terminals.of(pane).input_at(pane).was_typed:
        return Found(Use.IN_USE)
    waiting.poll(lambda: _has_started_up(pane), _START_UP_SECONDS, 0.1)
    unchanged = as_it_is(terminals, pane)  # first, so that a key after the next look changes it
    shell, signs = shells.shell_in_front(pane.pid), terminals.of(pane).input_at(pane)
    if unchanged is None or shell is None or signs.was_typed:
        return Found(Use.IN_USE)
    is_doubtful = signs.is_doubtful or _was_read(pane, signs) or shells.jobs_of(shell)
    return Found(Use.IN_DOUBT if is_doubtful else Use.UNTOUCHED, unchanged)


def use_since_the_death(terminals: Terminals, pane: Pane, record: Record) -> Found:
    """Of the very pane in which the session ran, and which was typed in for that."""
    if pane.dead:
        return Found(Use.UNTOUCHED, ExpectedPane(dead=True))
    unchanged, shell = as_it_is(terminals, pane), shells.shell_in_front(pane.pid)
    if unchanged is None or shell is None or pane.in_mode or shells.jobs_of(shell):
        return Found(Use.IN_USE)
    reads = record.place.saved_pane and record.place.saved_pane.shell_reads
    if shell.pid == pane.pid and reads and reads == shells.reads_by(shell.pid):
        return Found(Use.UNTOUCHED, unchanged)
    signs = terminals.of(pane).input_at(pane)
    last_read = signs.read_at or signs.made_at
    if last_read > record.last_seen:
        return Found(Use.IN_USE)
    is_quiet = not (signs.is_doubtful or signs.was_sent_keys or _was_read(pane, signs))
    was_quiet_since = 0 < last_read < record.last_seen - signs.vague_seconds
    return Found(Use.UNTOUCHED if is_quiet or was_quiet_since else Use.IN_DOUBT, unchanged)


def once_vacated(terminals: Terminals, before: Pane) -> tuple[Pane, ExpectedPane] | None:
    """The pane of a session that we have just ended, once nothing else runs there."""
    pane = terminals.current_pane(before)
    if pane is None or pane.dead:
        return pane and (pane, ExpectedPane(dead=True))
    capture, shell = terminals.capture(pane), shells.shell_in_front(pane.pid)
    if capture and shell and shell.pid == pane.pid and not shells.jobs_of(shell):
        return pane, ExpectedPane(pane.pid, capture.program)
    return None


def as_it_is(terminals: Terminals, pane: Pane) -> ExpectedPane | None:
    capture = terminals.capture(pane)
    if capture is None:
        return None
    cursor_x, cursor_y = capture.cursor_x, capture.cursor_y
    return ExpectedPane(
        pane.pid, capture.program, in_mode=False, cursor_x=cursor_x, cursor_y=cursor_y
    )


def _was_read(pane: Pane, signs: Input) -> bool:
    """On macOS a terminal's dates are trusted only to raise a doubt."""
    return bool(signs.read_at or (not processes.HAS_PROC and ttys.last_read(pane.pid)))


def _is_a_shell(pane: Pane) -> bool:
    argv = processes.argv(pane.pid)
    has_started_one = shells.is_shell(argv) and shells.shell_in_front(pane.pid) is not None
    return has_started_one or shells.is_interactive_shell(argv)


def _runs_a_session(pane: Pane) -> bool:
    """Return True if Claude Code runs there. Any other job of a young shell may be its start-up."""
    under = processes.descendants(pane.pid)
    return any(flags.arguments_of(processes.argv(pid)) for pid in under)


def _has_started_up(pane: Pane) -> bool:
    """Ending a shell in the middle of its start-up files can leave their locks behind."""
    root, shell = processes.by_pid(pane.pid), shells.shell_in_front(pane.pid)
    if root is None or processes.age(root) > _START_UP_SECONDS:
        return True
    running = shells.jobs_of(shell) if shell else []
    if shell is None or any(job.group == shell.group for job in running):
        return False
    return not running or processes.age(root) > _STRAGGLER_SECONDS


class AtPrompt(NamedTuple):
    """A shell that is proven untouched."""

    pane: Pane
    shell: Process
    screen: str  # as `_gist` gives it
    read_at: float


def at_its_prompt(
    terminals: Terminals, pane: Pane, since: float = 0, reads: int | None = None
) -> AtPrompt | None:
    """Input from before `since` was for the session. `reads` is the shell's count at that time."""
    can_type = Ability.KEY | Ability.CAPTURE in pane.abilities and job.can_be_typed()
    read_at = ttys.last_read(pane.pid)
    if not can_type or pane.in_mode or read_at > since:
        return None
    found = waiting.poll(lambda: _drawn_prompt(terminals, pane), _still_starting(pane), 0.1)
    if found is None:
        return None
    shell, rows = found
    has_read_nothing = reads and shell.pid == pane.pid and reads == shells.reads_by(shell.pid)
    # A dry run takes the row on trust, since the proof runs the user's start-up files.
    needs_no_proof = has_read_nothing or terminals.is_read_only
    if not (needs_no_proof or _is_its_own_drawing(terminals, pane, shell, rows[-1])):
        return None
    return AtPrompt(pane, shell, "".join(rows), read_at)


def type_launch_line(terminals: Terminals, place: AtPrompt, line: str) -> bool:
    """Type the line, read it back, and press Enter. False, with nothing typed, if it is in use."""
    pane, terminal = place.pane, terminals.of(place.pane)

    def holds_just_the_line() -> bool:
        before, typed, after = "".join(_rows(terminals, pane)).rpartition(_gist(line))
        is_alone = typed and before in place.screen and place.screen.endswith(after)
        return bool(is_alone) and ttys.shell_at_its_prompt(pane.pid) == place.shell

    def goes_on_holding_it() -> bool:
        """A key of the user's that came just after it takes a moment to be drawn."""
        if not holds_just_the_line():
            return False
        time.sleep(_SETTLE_SECONDS)
        return holds_just_the_line()

    is_as_it_was = (
        "".join(_rows(terminals, pane)) == place.screen
        and ttys.last_read(pane.pid) == place.read_at
        and ttys.shell_at_its_prompt(pane.pid) == place.shell
    )
    if not (is_as_it_was and terminal.press(pane, line.encode(), ExpectedPane())):
        return False
    is_read_back = waiting.poll(goes_on_holding_it, _ECHO_SECONDS)
    if not (is_read_back and terminal.press(pane, b"\r", ExpectedPane())):
        raise Failed(
            f"Enter was not pressed: the prompt in {plain(pane.position)} does not hold just the "
            "line that starts it, which is left there"
        )
    return True


def _still_starting(pane: Pane) -> float:
    """For how many seconds it may yet be."""
    root = processes.by_pid(pane.pid)
    is_a_shell = root and shells.is_shell(processes.argv(pane.pid))
    return _PROMPT_SECONDS - processes.age(root) if root and is_a_shell else 0


def _drawn_prompt(terminals: Terminals, pane: Pane) -> tuple[Process, list[str]] | None:
    shell = ttys.shell_at_its_prompt(pane.pid)
    rows = _rows(terminals, pane) if shell else []
    return (shell, rows) if shell and rows else None


def _is_its_own_drawing(terminals: Terminals, pane: Pane, shell: Process, row: str) -> bool:
    def has_that_row(output: str) -> bool:
        pieces = list(filter(None, map(_gist, re.split(r"[\r\n]", _CONTROLS.sub("", output)))))
        runs = (pieces[start : start + _MOST_PIECES] for start in range(len(pieces)))
        return any(row in itertools.accumulate(run) for run in runs)

    terminal = terminals.of(pane)
    return job.new_shell_draws(
        shell,
        terminal.pane_start(pane.socket),
        out_of_sight=terminal.out_of_sight,
        is_wanted=has_that_row,
        seconds=_PROMPT_SECONDS,
    )


def _rows(terminals: Terminals, pane: Pane) -> list[str]:
    capture = terminals.capture(pane)
    return list(filter(None, map(_gist, capture.lines))) if capture else []


def _gist(text: str) -> str:
    """However it was wrapped, and whatever time a clock in the prompt shows."""
    return re.sub(r"\d", "0", re.sub(r"[\s\x00-\x1f]", "", text))
