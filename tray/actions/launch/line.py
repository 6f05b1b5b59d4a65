"""Starting a session at a shell's prompt, in a terminal that cannot replace that shell.

The kernel dates no input of a shell's first seconds, and no such terminal tells who was there. So
the prompt's row must also be one that the same shell draws by itself, out of sight.
"""

import itertools
import re
import time
from typing import NamedTuple

from tray.base import processes, shells, waiting
from tray.base.errors import Failed
from tray.base.processes import Process, jobs
from tray.base.text import plain
from tray.terminal import Ability, Expected, Pane, Terminals, ttys
from tray.terminal.first_job import job, rehearsal

_START_UP_SECONDS, _ECHO_SECONDS, _SETTLE_SECONDS = 30, 5, 0.1
_CONTROLS = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|[]P_][^\x07\x1b]*(\x07|\x1b\\)|[ -/]*[0-~])")
_MOST_PIECES = 4  # in which a shell draws one row: a prompt on the right comes after a return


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
    has_read_nothing = reads and shell.pid == pane.pid and reads == jobs.reads_by(shell.pid)
    # A dry run takes the row on trust, since the proof runs the user's start-up files.
    needs_no_proof = has_read_nothing or terminals.is_only_looking
    if not (needs_no_proof or _is_its_own_drawing(terminals, pane, shell, rows[-1])):
        return None
    return AtPrompt(pane, shell, "".join(rows), read_at)


def run(terminals: Terminals, place: AtPrompt, line: str) -> bool:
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
    if not (is_as_it_was and terminal.press(pane, line.encode(), Expected())):
        return False
    is_read_back = waiting.poll(goes_on_holding_it, _ECHO_SECONDS)
    if not (is_read_back and terminal.press(pane, b"\r", Expected())):
        raise Failed(
            f"Enter was not pressed: the prompt in {plain(pane.position)} does not hold just the "
            "line that starts it, which is left there"
        )
    return True


def _still_starting(pane: Pane) -> float:
    """For how many seconds it may yet be."""
    root = processes.look(pane.pid)
    is_a_shell = root and shells.is_shell(processes.argv(pane.pid))
    return _START_UP_SECONDS - processes.age(root) if root and is_a_shell else 0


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
    return rehearsal.draws(
        shell,
        terminal.pane_start(pane.socket),
        out_of_sight=terminal.out_of_sight,
        is_wanted=has_that_row,
        seconds=_START_UP_SECONDS,
    )


def _rows(terminals: Terminals, pane: Pane) -> list[str]:
    capture = terminals.capture(pane)
    return list(filter(None, map(_gist, capture.lines))) if capture else []


def _gist(text: str) -> str:
    """However it was wrapped, and whatever time a clock in the prompt shows."""
    return re.sub(r"\d", "0", re.sub(r"[\s\x00-\x1f]", "", text))
