"""This module chooses the pane in which a session comes back, and starts the first job there.

A session gets its own pane back if the shell in it is provably unused. Otherwise it gets another
unused shell in its folder, or a new window. No shell that someone has used is ever ended.
"""

import contextlib
import os
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tray.actions.launch import idle_shell
from tray.actions.launch.idle_shell import HOLDER, AtPrompt, ShellUse, Use
from tray.base import processes
from tray.base.errors import Failed, Refused
from tray.base.processes import shells
from tray.base.text import one_line
from tray.base.waiting import poll
from tray.claude import commands, flags, saved_flags
from tray.ledger.record import Record, SavedPane
from tray.terminal import Ability, ExpectedPane, NewWindow, Pane, TerminalError, Terminals, ttys
from tray.terminal.first_job.job import FirstJob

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


class PlaceTaken(Refused):
    """The chosen pane has just come into use."""


class _WindowId(NamedTuple):
    socket: str
    session: str
    window: int


class _ReservedPane(NamedTuple):
    """A pane of a rebuilt window. It runs `HOLDER` until it gets its session or a shell."""

    pane: Pane
    folder: str


class PaneMaker:
    """Chooses and makes the panes of one run, so that no two sessions get the same one."""

    def __init__(self, terminals: Terminals, waiting: Collection[Record] = ()) -> None:
        self.terminals = terminals
        self._waiting = waiting  # the lost sessions, whose own places are kept for them
        self._taken_pids: set[int] = set()
        self._reserved: dict[_WindowId, dict[int, _ReservedPane]] = {}  # by pane number

    def choose_place(self, record: Record) -> Destination:
        """Choose and return the best place for the session, and claim its pane for this run.

        No other session in the run then gets that pane. Nothing is opened yet, but proving a shell
        unused may wait for it, or start a hidden shell.
        """
        if saved := record.place.saved_pane:
            reserved = self._reserved.get(_window_id(saved), {}).get(saved.number)
            if reserved and _is_still_reserved(reserved.pane):
                return Replacing(reserved.pane, ExpectedPane(reserved.pane.pid))

        place = _best_place(self.terminals, record, waiting=self._waiting, taken=self._taken_pids)
        if isinstance(place, Replacing | Displacing | AtPrompt):
            self._taken_pids.add(place.pane.pid)
        return place

    def start_job(self, record: Record, place: Destination, *, folder: str, job: FirstJob) -> Pane:
        """Start the first job in that place, and return its pane.

        This types at a prompt, replaces a shell, or opens or rebuilds a window. Raises PlaceTaken
        if the pane has just come into use, and Failed if it closes at once or Enter was not safe.
        """
        if isinstance(place, AtPrompt):
            if not idle_shell.type_launch_line(self.terminals, place, job.launch_line):
                raise PlaceTaken
            return place.pane
        if isinstance(place, Rebuilding):
            place = self._rebuild_window(record, place)

        pane = self._start_program(record, place, folder=folder, argv=job.argv)
        if saved := record.place.saved_pane:
            self._reserved.get(_window_id(saved), {}).pop(saved.number, None)
        self._taken_pids.add(pane.pid)
        return pane

    def start_shells_in_unused_panes(self) -> None:
        """Give a shell to each pane of a rebuilt window that has got no session.

        All reservations are then forgotten. An error of the terminal is ignored.
        """
        for window in self._reserved.values():
            for pane, folder in window.values():
                if not _is_still_reserved(pane):
                    continue
                _start_shell(self.terminals, Replacing(pane, ExpectedPane(pane.pid)), folder)
        self._reserved.clear()

    def _start_program(
        self,
        record: Record,
        place: Replacing | Displacing | NewWindow,
        *,
        folder: str,
        argv: Sequence[str],
    ) -> Pane:
        """Run `argv` in that place of the record's terminal, and return its pane.

        Raises PlaceTaken if a pane to be replaced has changed, and Failed if the new one has
        closed.
        """
        terminals = self.terminals
        terminal = terminals.named(record.place.terminal)
        if isinstance(place, Replacing):
            if not terminal.replace(place.pane, folder=folder, argv=argv, expected=place.expected):
                self._taken_pids.discard(place.pane.pid)
                raise PlaceTaken
            return _check_it_is_open(terminals.current_pane(place.pane))

        window = place.window_for_its_shell if isinstance(place, Displacing) else place
        pane_id = terminal.open(window, folder, argv)
        panes = terminals.panes_at(record.place.terminal, window.socket)
        new_pane = _check_it_is_open(panes.get(pane_id))
        if isinstance(place, NewWindow):
            return new_pane
        terminal.swap(place.pane, new_pane)
        return _check_it_is_open(terminals.current_pane(new_pane))

    def _rebuild_window(self, record: Record, place: Rebuilding) -> Replacing | NewWindow:
        """Split a window as the record's was, reserve its panes, and return the session's place.

        Each pane runs `HOLDER`. The place is a new window if the session's own pane was not made.
        """
        saved = place.saved_pane
        home = os.path.expanduser("~")
        numbers = [number for number, _ in saved.folders]
        folders = [folder if os.path.isdir(folder) else home for _, folder in saved.folders]

        first = self._start_program(record, place.first_pane, folder=folders[0], argv=HOLDER)
        other_ids = self.terminals.for_pane(first).split(
            first, layout=saved.layout, folders=folders[1:], argv=HOLDER
        )
        panes = self.terminals.panes_at(record.place.terminal, first.socket)

        reserved = {}
        for number, pane_id, folder in zip(numbers, [first.id, *other_ids], folders, strict=False):
            if pane_id in panes:
                reserved[number] = _ReservedPane(panes[pane_id], folder)
                self._taken_pids.add(panes[pane_id].pid)
        self._reserved[_window_id(saved)] = reserved

        if own := reserved.get(saved.number):
            return Replacing(own.pane, ExpectedPane(own.pane.pid))
        return NewWindow(socket_for(self.terminals, record), saved.session)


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
                "which could open it twice. Press Esc in that pane, and then resume it again"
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
        vacated = _wait_until_vacated(terminals, pane)
        if vacated is None:
            break
        yield vacated
    yield NewWindow(pane.socket, pane.session, name=pane.window_name)


def start_shell_if_dead(terminals: Terminals, pane: Pane, *, folder: str) -> None:
    """Wait for the pane of a session that Park has just ended, and give it a shell if it has none.

    An error of the terminal is ignored.
    """
    if Ability.REPLACE not in pane.abilities:
        return
    with contextlib.suppress(TerminalError):
        vacated = _wait_until_vacated(terminals, pane)
        if vacated and vacated.pane.dead:
            _start_shell(terminals, vacated, folder)


def _start_shell(terminals: Terminals, place: Replacing, folder: str) -> None:
    """Replace what a pane runs with the user's shell. An error of the terminal is ignored."""
    with contextlib.suppress(TerminalError):
        terminal = terminals.for_pane(place.pane)
        pane_start = terminal.pane_start(place.pane.socket)
        shell = pane_start.with_login_variables(pane_start.argv)
        terminal.replace(place.pane, folder=folder, argv=shell, expected=place.expected)


def _wait_until_vacated(terminals: Terminals, pane: Pane) -> Replacing | None:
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


def _best_place(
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


def _window_id(saved: SavedPane) -> _WindowId:
    return _WindowId(saved.socket, saved.session, saved.window)


def _is_still_reserved(pane: Pane) -> bool:
    """Return True if the pane's process lives, and has not turned from `HOLDER` into a shell."""
    argv = processes.argv(pane.pid)
    return processes.by_pid(pane.pid) is not None and not shells.is_interactive_shell(argv)


def _check_it_is_open(pane: Pane | None) -> Pane:
    """Return a pane that was just made. Raises Failed if it has already gone."""
    if pane is None:
        raise Failed("its pane closed at once")
    return pane
