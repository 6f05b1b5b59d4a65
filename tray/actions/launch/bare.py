"""Whether a pane is a bare shell, which can be replaced without costing anyone anything."""

import os
import re
from collections.abc import Collection
from typing import NamedTuple

from tray.base import processes, shells, waiting
from tray.claude import remains
from tray.terminal import Ability, Capture, Expected, Pane, Terminals

_PROMPT_SECONDS = 3
_SIGN = "[$%#>❯›»λ→▶]"
_EMPTY_PROMPT = re.compile(
    rf"(?:(?!{_SIGN} ).)*{_SIGN} ?|➜ +(?:~ +)?(?:git:\(\S+\) )?(?:✗ )?"  # or oh-my-zsh's
)
_CONTINUATION = re.compile(r"[a-z ]*> ?")
_EARLIER_PROMPT = re.compile(rf"(?:\S+ ){{0,2}}\S*{_SIGN}(?: |$)")


class Bare(NamedTuple):
    pane: Pane
    unchanged: Expected  # for its terminal to check as it replaces the shell


def as_bare(
    terminals: Terminals, pane: Pane, folders: Collection[str], *, its_own: bool = False
) -> Bare | None:
    """`its_own`: the session died in this very pane, so what it left there is no sign of use."""
    if Ability.REPLACE not in pane.abilities:
        return None
    if pane.dead:
        return Bare(pane, Expected(dead=True)) if its_own else None
    folder = processes.cwd(pane.pid)
    if pane.in_mode or not folder or folder not in map(os.path.realpath, folders):
        return None
    shell = processes.look(pane.pid)
    if shell is None or not _is_shell(pane):
        return None
    # A shell that has only just begun is still running its start-up files.
    patience = _PROMPT_SECONDS if processes.age(shell) < 2 * _PROMPT_SECONDS else 0
    capture = waiting.poll(lambda: _at_its_prompt(terminals, pane), patience, 0.1)
    if capture is None:
        return None
    if not is_untouched(capture, folder, its_own, terminals.of(pane).was_refilled(pane)):
        return None
    return Bare(
        pane,
        Expected(
            pane.pid,
            capture.program,
            in_mode=False,
            cursor_x=capture.cursor_x,
            cursor_y=capture.cursor_y,
        ),
    )


def as_vacated(terminals: Terminals, before: Pane) -> Bare | None:
    """The pane of a session that we have just ended, once nothing else runs there."""
    pane = terminals.again(before)
    if pane is None or pane.dead:
        return pane and Bare(pane, Expected(dead=True))
    capture = terminals.capture(pane)
    if capture and _is_shell(pane) and not processes.session_members(pane.pid):
        return Bare(pane, Expected(pane.pid, capture.program))
    return None


def _is_shell(pane: Pane) -> bool:
    return shells.is_interactive_shell(processes.argv(pane.pid))


def _at_its_prompt(terminals: Terminals, pane: Pane) -> Capture | None:
    if processes.session_members(pane.pid):
        return None
    capture = terminals.capture(pane)
    return capture if capture and capture.cursor_x else None


def is_untouched(capture: Capture, folder: str, its_own: bool, refilled: bool) -> bool:
    """An empty prompt, and no earlier one."""
    x, y = capture.cursor_x, capture.cursor_y
    row = capture.lines[y].ljust(x + 3)
    before, after = row[:x], row[x : x + 3]
    if its_own:
        before, after = remains.without_the_box(before, after)
    # A folder's name can hold anything.
    prompt = before.replace(os.path.basename(folder), "", 1) if len(before) > 3 else before
    if after.strip() or not _EMPTY_PROMPT.fullmatch(prompt) or _CONTINUATION.fullmatch(before):
        return False
    earlier = [] if refilled and not its_own else capture.lines[:y]
    if its_own:
        earlier = remains.lines_since_it_died(earlier)
    beginning = before.rstrip()[:8]
    return not any(line.startswith(beginning) or _EARLIER_PROMPT.match(line) for line in earlier)
