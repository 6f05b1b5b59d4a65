"""Whether a pane's shell can be replaced without costing anyone anything."""

from enum import Enum, auto
from typing import NamedTuple

from tray.base import processes, shells, waiting
from tray.base.processes import jobs
from tray.claude import flags
from tray.ledger.record import Record
from tray.terminal import Ability, Expected, Pane, Terminals, ttys
from tray.terminal.panes import Input

# Keeps a pane of a rebuilt window until its session comes. If we are killed, it becomes a shell.
HOLDER = ("/bin/sh", "-c", 'sleep 300; exec "${SHELL:-/bin/sh}" -l')
_START_UP_SECONDS = 30
_STRAGGLER_SECONDS = 3  # for what start-up files have left running in the background


class Use(Enum):
    UNTOUCHED = auto()
    IN_DOUBT = auto()
    IN_USE = auto()


class Found(NamedTuple):
    use: Use
    unchanged: Expected = Expected()  # for its terminal to check as it replaces the shell


def use_of(terminals: Terminals, pane: Pane) -> Found:
    if pane.dead or pane.in_mode or Ability.REPLACE not in pane.abilities:
        return Found(Use.IN_USE)
    if tuple(processes.argv(pane.pid)) == HOLDER:  # left by a run that was killed
        return Found(Use.UNTOUCHED, Expected(pane.pid))
    if not _is_a_shell(pane) or _runs_a_session(pane):
        return Found(Use.IN_USE)
    if terminals.of(pane).input_at(pane).was_typed:
        return Found(Use.IN_USE)
    waiting.poll(lambda: _has_started_up(pane), _START_UP_SECONDS, 0.1)
    unchanged = as_it_is(terminals, pane)  # first, so that a key after the next look changes it
    shell, signs = jobs.shell_in_front(pane.pid), terminals.of(pane).input_at(pane)
    if unchanged is None or shell is None or signs.was_typed:
        return Found(Use.IN_USE)
    is_doubtful = signs.is_doubtful or _was_read(pane, signs) or jobs.jobs_of(shell)
    return Found(Use.IN_DOUBT if is_doubtful else Use.UNTOUCHED, unchanged)


def use_since_the_death(terminals: Terminals, pane: Pane, record: Record) -> Found:
    """Of the very pane in which the session ran, and which was typed in for that."""
    if pane.dead:
        return Found(Use.UNTOUCHED, Expected(dead=True))
    unchanged, shell = as_it_is(terminals, pane), jobs.shell_in_front(pane.pid)
    if unchanged is None or shell is None or pane.in_mode or jobs.jobs_of(shell):
        return Found(Use.IN_USE)
    reads = record.place.seat and record.place.seat.shell_reads
    if shell.pid == pane.pid and reads and reads == jobs.reads_by(shell.pid):
        return Found(Use.UNTOUCHED, unchanged)
    signs = terminals.of(pane).input_at(pane)
    last_read = signs.read_at or signs.made_at
    if last_read > record.last_seen:
        return Found(Use.IN_USE)
    is_quiet = not (signs.is_doubtful or signs.was_sent_keys or _was_read(pane, signs))
    was_quiet_since = 0 < last_read < record.last_seen - signs.vague_seconds
    return Found(Use.UNTOUCHED if is_quiet or was_quiet_since else Use.IN_DOUBT, unchanged)


def once_vacated(terminals: Terminals, before: Pane) -> tuple[Pane, Expected] | None:
    """The pane of a session that we have just ended, once nothing else runs there."""
    pane = terminals.again(before)
    if pane is None or pane.dead:
        return pane and (pane, Expected(dead=True))
    capture, shell = terminals.capture(pane), jobs.shell_in_front(pane.pid)
    if capture and shell and shell.pid == pane.pid and not jobs.jobs_of(shell):
        return pane, Expected(pane.pid, capture.program)
    return None


def as_it_is(terminals: Terminals, pane: Pane) -> Expected | None:
    capture = terminals.capture(pane)
    if capture is None:
        return None
    cursor_x, cursor_y = capture.cursor_x, capture.cursor_y
    return Expected(pane.pid, capture.program, in_mode=False, cursor_x=cursor_x, cursor_y=cursor_y)


def _was_read(pane: Pane, signs: Input) -> bool:
    """On macOS a terminal's dates are trusted only to raise a doubt."""
    return bool(signs.read_at or (not processes.HAS_PROC and ttys.last_read(pane.pid)))


def _is_a_shell(pane: Pane) -> bool:
    argv = processes.argv(pane.pid)
    has_started_one = shells.is_shell(argv) and jobs.shell_in_front(pane.pid) is not None
    return has_started_one or shells.is_interactive_shell(argv)


def _runs_a_session(pane: Pane) -> bool:
    """Return True if Claude Code runs there. Any other job of a young shell may be its start-up."""
    under = processes.descendants(pane.pid)
    return any(flags.arguments_of(processes.argv(pid)) for pid in under)


def _has_started_up(pane: Pane) -> bool:
    """Ending a shell in the middle of its start-up files can leave their locks behind."""
    root, shell = processes.look(pane.pid), jobs.shell_in_front(pane.pid)
    if root is None or processes.age(root) > _START_UP_SECONDS:
        return True
    running = jobs.jobs_of(shell) if shell else []
    if shell is None or any(job.group == shell.group for job in running):
        return False
    return not running or processes.age(root) > _STRAGGLER_SECONDS
