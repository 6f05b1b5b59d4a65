"""This module chooses the place in which a session comes back. `pane.py` then makes that pane.

A resumed session gets its own pane back if the shell in it is provably unused. Otherwise it gets
another unused shell in its folder, or a new window, so that no shell in use is ended. A restarted
session gets its own pane if nothing but the shell runs there.
"""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tray.actions.launch import idle_shell
from tray.actions.launch.idle_shell import AtPrompt, ShellUse, Use
from tray.base import processes
from tray.base.errors import Refused
from tray.base.processes import shells
from tray.base.text import one_line
from tray.base.waiting import poll
from tray.claude import commands, flags, saved_flags
from tray.ledger.record import Record, SavedPane
from tray.terminal import Ability, ExpectedPane, NewWindow, Pane, Terminals, ttys

SESSION_FOR_OUTSIDERS = "claude"  # the tmux session for those that ran in no pane
_VACATING_SECONDS = 3  # for a pane to get back to its shell after its session was ended
_OWN_PANE_TRIES = 3  # how often Restart tries the session's own pane before it opens a window


class Replacing(NamedTuple):
    """A place: a pane whose unused shell is replaced."""

    pane: Pane
    expected: ExpectedPane  # what must still hold as it is replaced


class Displacing(NamedTuple):
    """A place: a pane whose shell may be in use, and so is moved to a new window."""

    pane: Pane
    window_for_its_shell: NewWindow


class Rebuilding(NamedTuple):
    """A place: the session's pane in a window that is first split again as it was."""

    saved_pane: SavedPane
    first_pane: NewWindow | Replacing  # a new window, or one with a single unused shell


Destination = AtPrompt | Replacing | Displacing | Rebuilding | NewWindow


def describe_place(place: Destination) -> str:
    """Return the place in words, for a dry run."""
    match place:
        case Replacing() | AtPrompt():
            return one_line(place.pane.position)
        case Displacing():
            return f"{one_line(place.pane.position)}, whose shell moves to a new window"
        case Rebuilding():
            return f"its window of {one_line(place.saved_pane.session)}, rebuilt"
        case NewWindow():
            return f"a new {place.kind} of {one_line(place.session)}"


def socket_for(terminals: Terminals, record: Record) -> str:
    """Return the socket of the terminal server in which the session comes back."""
    saved = record.place.saved_pane
    return terminals.named(record.place.terminal).current_socket(saved.socket if saved else None)


def would_start_one_of(records: Collection[Record], command: Sequence[str]) -> bool:
    """Return True if a restored pane's command line is that of one of these sessions.

    It is if it resumes that conversation by id or name, or names none and has that launch's flags.
    """
    if not flags.split_claude_argv(command):
        return False
    invocation = flags.invocation_of(command)
    if id_or_name := commands.resumed_id_or_name(invocation):
        return any(id_or_name in (record.id, record.name) for record in records)
    its_flags = saved_flags.redact_flags(saved_flags.flags_to_repeat(invocation).words)
    return invocation.kind != "other" and any(one.launch.flags == its_flags for one in records)


def check_no_pane_waits_to_open(terminals: Terminals, record: Record) -> None:
    """Raise Refused if Enter in a pane that cannot be closed could open this conversation again."""
    terminal = terminals.named(record.place.terminal)
    for command in terminal.commands_left_waiting(socket_for(terminals, record)):
        if not would_start_one_of([record], command):
            continue
        invocation = flags.invocation_of(command)
        if commands.reopens_a_conversation(invocation):
            raise Refused(
                f"a pane in {terminal.name} waits for Enter to run "
                f"`{commands.PROGRAM} {one_line(' '.join(commands.selectors_in(invocation)))}`, "
                "which could open the conversation twice",
                advice="Press Esc in that pane, and then resume it again.",
            )


def wait_for_restart_places(
    terminals: Terminals, pane: Pane, record: Record
) -> Iterable[Destination]:
    """Wait for the pane of a session that Restart has just ended, and return the places to try.

    Its own pane comes first, if that is free. Otherwise the place is a new window or tab. In a
    terminal that cannot replace a shell, this may start a hidden shell, and starts the terminal
    again if it has ended with the session.
    """
    if Ability.REPLACE in pane.abilities:
        return _own_pane_then_new_window(terminals, pane)

    ended_at = time.time()
    saved = record.place.saved_pane
    shell_reads = saved.shell_reads if saved else None
    poll(lambda: ttys.shell_at_its_prompt(pane.pid), _VACATING_SECONDS, pause=0.1)
    terminal = terminals.for_pane(pane)
    socket = terminal.current_socket(pane.socket)
    with terminal.server_running(socket):  # starts kitty again, if that was its last tab
        prompt = idle_shell.wait_for_unused_prompt(
            terminals, pane, ignore_input_before=ended_at, read_count_then=shell_reads
        )
    new_tab = _new_tab(socket, pane.session, record)
    return [prompt, new_tab] if prompt else [new_tab]


def _own_pane_then_new_window(terminals: Terminals, pane: Pane) -> Iterator[Destination]:
    """Yield the pane each time that it is seen to be free, a few times at most, then a new window.

    The pane's program can change just after a look, as the shell takes its terminal back or runs
    the commands of its prompt. The session has been ended by then, so it must still get a place.
    """
    for _ in range(_OWN_PANE_TRIES):
        vacated = wait_until_vacated(terminals, pane)
        if vacated is None:
            break
        yield vacated
    yield NewWindow(pane.socket, pane.session, name=pane.window_name)


def wait_until_vacated(terminals: Terminals, pane: Pane) -> Replacing | None:
    """Wait briefly for the pane to be free, and return it as a place. None if it stays in use."""
    return poll(lambda: _place_if_vacated(terminals, pane), _VACATING_SECONDS, pause=0.1)


def _place_if_vacated(terminals: Terminals, before: Pane) -> Replacing | None:
    """Return the pane as a place if it is now dead or runs only its own shell; else None."""
    pane = terminals.current_pane(before)
    if pane is None:
        return None
    if pane.dead:
        return Replacing(pane, ExpectedPane(dead=True))
    capture = terminals.capture(pane)
    shell = shells.foreground_shell(pane.pid)
    if capture and shell and shell.pid == pane.pid and not shells.jobs_of(shell):
        return Replacing(pane, ExpectedPane(pane.pid, capture.program))
    return None


def best_place(
    terminals: Terminals, record: Record, *, waiting: Collection[Record], taken: Collection[int]
) -> Destination:
    """Return where the session should come back: its own pane, a spare shell or a new window.

    The own places of the `waiting` sessions are kept for them. `taken` has the pids of the panes
    that this run has already given out. Proving a shell unused may wait, or start a hidden shell.
    """
    terminal_name = record.place.terminal
    saved = record.place.saved_pane
    socket = socket_for(terminals, record)
    panes = list(terminals.panes_at(terminal_name, socket).values())
    free = [pane for pane in panes if pane.dead or pane.pid not in taken]
    if saved and Ability.REPLACE not in terminals.named(terminal_name).abilities:
        return _own_prompt(terminals, record, free) or _new_tab(socket, saved.session, record)

    neighbours = [
        other
        for other in waiting
        if other.id != record.id
        and other.place.terminal == terminal_name
        and other.place.saved_pane
        and socket_for(terminals, other) == socket
    ]
    new_window = _new_window(socket, saved, panes=panes, neighbours=neighbours)
    if saved is None:
        return new_window

    # Its window was split, and is now gone or has a single pane.
    window = _panes_in_window(saved, panes)
    ran_in = [pane for pane in free if _ran_in(record, pane)]
    if saved.layout and not ran_in and len(window) <= 1:
        window_folders = [*_folders_of(record), *(folder for _, folder in saved.folders)]
        lone = [pane for pane in window if pane in free and _is_in_folder(pane, window_folders)]
        return Rebuilding(saved, _first_unused(terminals, lone) or new_window)

    # The pane that it ran in, or the one that was restored in its position.
    own = ran_in or [pane for pane in window if pane.number == saved.number and pane in free]
    for pane in own:
        shell_use = _use_of_own_pane(terminals, record, pane)
        if shell_use.use is Use.UNTOUCHED:
            return Replacing(pane, shell_use.expected)
        if shell_use.use is Use.IN_DOUBT:
            return Displacing(pane, new_window._replace(name=None))

    # Another shell in its folder and its tmux session, which no other lost session has a claim to.
    spare = [
        pane
        for pane in free
        if pane.session == saved.session
        and pane not in own
        and _is_in_folder(pane, _folders_of(record))
        and not any(_is_kept_for(neighbour, pane, panes) for neighbour in neighbours)
    ]
    return _first_unused(terminals, spare) or new_window


def _own_prompt(terminals: Terminals, record: Record, panes: list[Pane]) -> AtPrompt | None:
    """Wait for an unused prompt in the session's own pane, and return it.

    This is for terminals that cannot replace a shell, and may start a hidden shell. Returns None if
    the pane is not among `panes`, or is not proven unused.
    """
    saved = record.place.saved_pane
    assert saved is not None
    for pane in panes:
        if _ran_in(record, pane):
            return idle_shell.wait_for_unused_prompt(
                terminals,
                pane,
                ignore_input_before=record.last_seen,
                read_count_then=saved.shell_reads,
            )
        if pane.identity and pane.identity == saved.identity:
            return idle_shell.wait_for_unused_prompt(terminals, pane)
    return None


def _use_of_own_pane(terminals: Terminals, record: Record, pane: Pane) -> ShellUse:
    """Return whether the shell in the session's own position has been used.

    A restored shell counts as in use if it is in another folder, and otherwise is waited for until
    it has started up.
    """
    if _ran_in(record, pane):
        return idle_shell.use_since_the_session_died(terminals, pane, record)
    if not _is_in_folder(pane, _folders_of(record)):
        return ShellUse(Use.IN_USE)
    return idle_shell.use_of(terminals, pane)


def _first_unused(terminals: Terminals, panes: list[Pane]) -> Replacing | None:
    """Return the first pane whose shell is untouched, or None. May wait for shells to start up."""
    for pane in panes:
        shell_use = idle_shell.use_of(terminals, pane)
        if shell_use.use is Use.UNTOUCHED:
            return Replacing(pane, shell_use.expected)
    return None


def _panes_in_window(saved: SavedPane, panes: list[Pane]) -> list[Pane]:
    """Return the panes that the saved pane's window has now."""
    in_session = [pane for pane in panes if pane.session == saved.session]
    # A restored layout can be older than the record, so a window's name outranks its number.
    number = saved.window
    if saved.window_name:
        named = {pane.window for pane in in_session if pane.window_name == saved.window_name}
        if len(named) == 1:
            number = named.pop()
    return [pane for pane in in_session if pane.window == number]


def _new_window(
    socket: str, saved: SavedPane | None, *, panes: list[Pane], neighbours: list[Record]
) -> NewWindow:
    """Describe a new window with the saved number, or else with one that no other session needs.

    Nothing is opened. `neighbours` are the other lost sessions of this server. Without a saved
    pane, the window is in the tmux session `SESSION_FOR_OUTSIDERS`.
    """
    session = saved.session if saved else SESSION_FOR_OUTSIDERS
    in_use = {pane.window for pane in panes if pane.session == session}
    if saved and saved.window not in in_use:
        return NewWindow(socket, session, number=saved.window, name=saved.window_name)

    claimed = set(in_use)
    for neighbour in neighbours:
        its_pane = neighbour.place.saved_pane
        if its_pane and its_pane.session == session:
            claimed.add(its_pane.window)
    number = max(claimed) + 1 if claimed else None
    return NewWindow(socket, session, number=number, name=saved.window_name if saved else None)


def _new_tab(socket: str, session: str, record: Record) -> NewWindow:
    """Describe a new tab that is named after the record. Nothing is opened."""
    return NewWindow(socket, session, name=one_line(record.name, 80), kind="tab")


def _folders_of(record: Record) -> list[str]:
    """Return the folders in which the session's own shell may have been restored."""
    launch = record.launch
    folders: list[str | None] = [record.cwd, launch.began_in, launch.sandbox_folder]
    if saved := record.place.saved_pane:
        folders.append(dict(saved.folders).get(saved.number))
    if launch.launcher:
        folders.append(launch.launcher.folder)
    return [folder for folder in folders if folder]


def _is_in_folder(pane: Pane, folders: list[str]) -> bool:
    """Return True if the pane's shell is in one of the folders."""
    return processes.cwd(pane.pid) in {os.path.realpath(folder) for folder in folders}


def _ran_in(record: Record, pane: Pane) -> bool:
    """Return True if this is the very pane that the session ran in, and not a restored one."""
    saved = record.place.saved_pane
    if saved is None or pane.server != record.place.server:
        return False
    return pane.id == saved.pane and (pane.dead or pane.pid == saved.pane_pid)


def _is_kept_for(record: Record, pane: Pane, panes: list[Pane]) -> bool:
    """Return True if this other lost session will want the pane back."""
    saved = record.place.saved_pane
    assert saved is not None
    if _ran_in(record, pane):
        return True
    wants_this_number = pane.number == saved.number or bool(saved.layout)
    return wants_this_number and pane in _panes_in_window(saved, panes)
