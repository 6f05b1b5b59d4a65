"""Whether a pane is a bare shell, which can be replaced without costing anyone anything."""

import os
import re
from collections.abc import Collection
from typing import NamedTuple

from tray.base import processes, shells, waiting
from tray.claude import remains
from tray.claude.screen import Screen
from tray.terminal.tmux import client, panes
from tray.terminal.tmux.panes import Pane

_PROMPT_SECONDS = 3
_SIGN = "[$%#>❯›»λ→▶]"
_EMPTY_PROMPT = re.compile(
    rf"(?:(?!{_SIGN} ).)*{_SIGN} ?|➜ +(?:~ +)?(?:git:\(\S+\) )?(?:✗ )?"  # or oh-my-zsh's
)
_CONTINUATION = re.compile(r"[a-z ]*> ?")
_EARLIER_PROMPT = re.compile(rf"(?:\S+ ){{0,2}}\S*{_SIGN}(?: |$)")


class Bare(NamedTuple):
    pane: Pane
    unchanged: list[str]  # conditions for tmux to check as it replaces the shell


def as_bare(pane: Pane, folders: Collection[str], *, its_own: bool = False) -> Bare | None:
    """`its_own`: the session died in this very pane, so what it left there is no sign of use."""
    if pane.dead:
        return Bare(pane, client.equals(pane_dead=1)) if its_own else None
    folder = processes.cwd(pane.pid)
    if pane.in_mode or not folder or folder not in map(os.path.realpath, folders):
        return None
    shell = processes.look(pane.pid)
    if shell is None or not is_shell(pane):
        return None
    # A shell that has only just begun is still running its start-up files.
    patience = _PROMPT_SECONDS if processes.age(shell) < 2 * _PROMPT_SECONDS else 0
    screen = waiting.poll(lambda: _at_its_prompt(pane), patience, 0.1)
    if screen is None or not is_untouched(screen, folder, its_own, _was_refilled(pane)):
        return None
    cursor = client.equals(cursor_x=screen.capture.cursor_x, cursor_y=screen.capture.cursor_y)
    return Bare(
        pane, [*same_program(pane, screen.capture), *cursor, *client.equals(pane_in_mode=0)]
    )


def is_shell(pane: Pane) -> bool:
    return shells.is_interactive_shell(processes.argv(pane.pid))


def same_program(pane: Pane, capture: panes.Capture) -> list[str]:
    return [*client.equals(pane_pid=pane.pid), client.runs(capture.program)]


def _at_its_prompt(pane: Pane) -> Screen | None:
    if processes.session_members(pane.pid):
        return None
    capture = panes.capture_one(pane.socket, pane.id)
    return Screen(capture) if capture and capture.cursor_x else None


def _was_refilled(pane: Pane) -> bool:
    """tmux-resurrect can print a pane's old contents above the new prompt."""
    asking = client.command("display", "-p", "-t", pane.id, "#{pane_start_command}")
    return "pane_contents" in client.script(pane.socket, asking)


def is_untouched(screen: Screen, folder: str, its_own: bool, refilled: bool) -> bool:
    """An empty prompt, and no earlier one."""
    x, y = screen.capture.cursor_x, screen.capture.cursor_y
    row = screen.lines[y].ljust(x + 3)
    before, after = row[:x], row[x : x + 3]
    if its_own:
        before, after = remains.without_the_box(before, after)
    # A folder's name can hold anything.
    prompt = before.replace(os.path.basename(folder), "", 1) if len(before) > 3 else before
    if after.strip() or not _EMPTY_PROMPT.fullmatch(prompt) or _CONTINUATION.fullmatch(before):
        return False
    earlier = [] if refilled and not its_own else screen.lines[:y]
    if its_own:
        earlier = remains.lines_since_it_died(earlier)
    beginning = before.rstrip()[:8]
    return not any(line.startswith(beginning) or _EARLIER_PROMPT.match(line) for line in earlier)
