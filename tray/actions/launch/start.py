"""Starting Claude Code as the first job of a pane's shell.

Seeing that a session which was started has come up, and as the same agent.

How many sessions start at once, and which go first.
"""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from tray.actions.launch import environment, idle_shell, plan
from tray.actions.launch.environment import Restored, Restoring
from tray.actions.launch.pane import PaneMaker, Place, PlaceTaken, socket_for
from tray.actions.launch.plan import HeldBack, Plan
from tray.base import processes, waiting
from tray.base.errors import Failed, Refused, StoreError
from tray.base.processes import Process, confinement, shells
from tray.base.secrets import PRIVATE
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.claude import commands, flags, session_files
from tray.claude.screen import Screen
from tray.claude.session_files import SessionFile
from tray.ledger import held_back, new_record
from tray.ledger.states import Event
from tray.scanning.machine import Machine
from tray.terminal import Ability, Pane, PaneStart, TerminalError, Terminals
from tray.terminal.first_job.job import FirstJob, Order, WaitingJob, environment_of_a_new_shell

START_SECONDS = 60
_STEADY_SECONDS = 2


SHELL_SECONDS = 60
_MOST_PLACES = 4


MOST_FAILURES_IN_A_ROW = 3


class Arrived(NamedTuple):
    pane: Pane
    asking: str | None  # a dialog at which it waits

    @property
    def note(self) -> str | None:
        return f"it is waiting for you: {self.asking}" if self.asking else None


def confirm_arrival(terminals: Terminals, plan: Plan, pane: Pane, job: Process) -> Arrived:
    began, steady_since = time.monotonic(), None
    session: Process | None = None
    while processes.by_key(job.key):
        now = time.monotonic()
        # What starts Claude Code can go by its name, so the search is made anew.
        session = _session_in(job) or session
        file = _file_of(session, plan)
        if session and file:
            _check(plan, pane, session)
        screen = _screen(terminals, pane) if file or now - began > 1 else None
        asking = screen.question if screen and screen.offers_a_choice else None
        is_drawn = screen and (
            screen.cursor_in_box or (plan.record.is_server and screen.server_state)
        )
        steady_since = (steady_since or now) if file or asking or is_drawn else None
        if (file and is_drawn) or (steady_since and now - steady_since > _STEADY_SECONDS):
            if session and not file:
                _check(plan, pane, session)
            return Arrived(_as_it_is_now(terminals, pane), asking)
        if now - began > START_SECONDS:
            raise Failed(f"it had not come up in {plain(pane.position)} after {START_SECONDS} s")
        time.sleep(0.1)
    raise with_last_words(Failed("it exited as it started"), terminals, plan, pane)


def with_last_words(error: Failed, terminals: Terminals, plan: Plan, pane: Pane) -> Failed:
    """Add the pane's last lines to the error as a note, which is shown and never stored."""

    def at_rest() -> Screen | None:
        screen = _screen(terminals, pane)
        return screen if screen and screen.capture.cursor_x > 0 else None

    screen = waiting.poll(at_rest, 1) or _screen(terminals, pane)
    lines = [line for line in (screen.lines if screen else ()) if line.strip()]
    said = " ".join(lines[-4:-1] or lines)
    for value in _private_values_of(plan):  # an error can quote what it was given
        said = said.replace(value, PRIVATE)
    if said:
        error.add_note(f'Its pane says: "{plain(said, 200)}"')
    return error


def _private_values_of(plan: Plan) -> list[str]:
    stored, whole = plan.record.launch, plan.launch
    words = {*whole.flags, *whole.sandbox} - {*stored.flags, *stored.sandbox}
    names = {variable.name for variable in stored.variables if variable.value is None}
    values = {one.value for one in whole.variables if one.value and one.name in names}
    return sorted(words | values, key=len, reverse=True)


def _session_in(job: Process) -> Process | None:
    if flags.arguments_of(processes.argv(job.pid)) and not _is_an_interpreter(job):
        return job
    pids = [job.pid, *processes.descendants(job.pid)]
    running = ((pid, flags.arguments_of(processes.argv(pid))) for pid in pids)
    sessions = [pid for pid, words in running if words and flags.invocation(*words).kind != "other"]
    return processes.by_pid(sessions[-1]) if sessions else None


def _is_an_interpreter(process: Process) -> bool:
    """Its npm package can start the real program from a script."""
    argv = processes.argv(process.pid)
    return not flags.arguments_of(argv[:1])


def _file_of(session: Process | None, plan: Plan) -> SessionFile | None:
    home, job = Path(plan.record.home), plan.record.job
    if job:
        files = session_files.list_session_files(home)
        return next((file for file in files if file.job_id == job and file.is_live), None)
    file = session and session_files.reload(home, confinement.inner_pid(session.pid))
    return file if session and file and file.belongs_to(session) else None


def _check(plan: Plan, pane: Pane, session: Process) -> None:
    """End what we have just started if its launcher has changed, and it is not the same agent."""
    record = plan.record
    had = set() if plan.options.force or record.job else set(record.launch.confinement)
    lacking = had - new_record.confinement_of(session, pane.server) if had else set()
    is_resumed = not (plan.is_afresh or record.job or record.is_server)
    resumes = commands.conversation_resumed(flags.invocation_of(processes.argv(session.pid)))
    if not processes.by_key(session.key):
        return
    if lacking:
        fault = f"it came up outside its sandbox (without {', '.join(sorted(lacking))})"
    elif plan.before_the_arguments and is_resumed and resumes != record.id:
        fault = "its launcher started another conversation"
    else:
        return
    with contextlib.suppress(ProcessLookupError):
        os.kill(session.pid, signal.SIGKILL)
    waiting.poll(lambda: not processes.by_key(session.key), 5)
    raise Failed(f"{fault}, and was ended at once")


def _as_it_is_now(terminals: Terminals, pane: Pane) -> Pane:
    with contextlib.suppress(TerminalError):
        return terminals.current_pane(pane) or pane
    return pane


def _screen(terminals: Terminals, pane: Pane) -> Screen | None:
    with contextlib.suppress(TerminalError):
        if capture := terminals.of(pane).capture(pane.socket, [pane.id]).get(pane.id):
            return Screen(capture)
    return None


class Start:
    """The start of one session. Its steps are called in the order given here."""

    pane: Pane  # once it is open

    def __init__(
        self, machine: Machine, cancel: Cancel, planned: Plan, pane_maker: PaneMaker
    ) -> None:
        self.plan = planned
        self._machine, self._cancel, self._seating = machine, cancel, pane_maker
        self._terminals = pane_maker.terminals
        terminal = self._terminals.named(planned.record.place.terminal)
        self._pane_start = terminal.pane_start(socket_for(self._terminals, planned.record))
        self._job = FirstJob(self._pane_start)
        self._was_typed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._job.close()

    def open_pane(self, places: Sequence[Place] = ()) -> None:
        """Take the first of the `places` that is still free; with none, the session's own."""
        record = self.plan.record
        own = (self._seating.place_for(record) for _ in range(_MOST_PLACES))
        for place in places or own:
            with contextlib.suppress(PlaceTaken):
                self.pane = self._seating.occupy(record, place, self.plan.folder, self._job)
                self._was_typed = isinstance(place, idle_shell.AtPrompt)
                return
        raise Refused("its pane came into use just now")

    def wait_for_shell(self) -> WaitingJob:
        shell = self._job.wait(self.pane.pid, SHELL_SECONDS, self._start_again, self._cancel)
        if shell is None:
            place = plain(self.pane.position)
            message = f"the shell in {place} did not finish starting, and may be waiting for input"
            raise with_last_words(Failed(message), self._terminals, self.plan, self.pane)
        return shell

    def check_environment(self, shell: WaitingJob) -> Order:
        """Return what the job is to become. Raises HeldBack if a private variable is lacking."""
        record = self.plan.record
        restored = variables_for(self.plan, shell.environment, self._pane_start, self._cancel)
        with contextlib.suppress(StoreError):  # a restart has ended the old process already
            self._machine.ledger.note_unrecovered(record.id, restored.unrecovered)
        lacking = check_nothing_is_lacking(self.plan, restored)
        self.plan = plan.with_notes(self.plan, *lacking, *restored.notes)
        given = restored.variables | self.plan.variables_of_ours()
        if "PWD" in given:
            given["PWD"] = self.plan.folder
        return Order(self.plan.command(given), self.plan.folder, given, self.plan.launch.limits)

    def start_claude(self, shell: WaitingJob, order: Order) -> None:
        with contextlib.suppress(StoreError):  # as above
            self._machine.ledger.note_start(self.plan.record.id, shell.process.key, self.pane)
        self._job.run(order)

    def confirm_it_came_up(self, shell: WaitingJob) -> Arrived:
        """Raises Failed unless it is seen to come up as planned."""
        arrived = confirm_arrival(self._terminals, self.plan, self.pane, shell.process)
        with contextlib.suppress(StoreError):
            self._machine.ledger.note_arrival(self.plan.record.id)
        if self.plan.is_afresh:  # it goes on under a new id
            self._machine.ledger.note(self.plan.record.id, Event.LEFT)
        return arrived

    def all_at_once(self, places: Sequence[Place] = ()) -> Arrived:
        """Take every step, for a session that has no others to wait for."""
        self.open_pane(places)
        shell = self.wait_for_shell()
        self.start_claude(shell, self.check_environment(shell))
        return self.confirm_it_came_up(shell)

    def _start_again(self, argv: Sequence[str]) -> int | None:
        """Get the job to a shell that has missed it. Returns the pane's pid, if that is new."""
        inner = self.pane._replace(pid=shells.innermost_leader(self.pane.pid))
        # A shell inside a program such as `script` would only be wrapped again, so it is typed at.
        if Ability.REPLACE not in self.pane.abilities or inner != self.pane:
            if not self._was_typed and (prompt := idle_shell.at_its_prompt(self._terminals, inner)):
                idle_shell.type_launch_line(self._terminals, prompt, self._job.line)
            return None
        found = idle_shell.use_of(self._terminals, self.pane)
        if found.use is not idle_shell.Use.UNTOUCHED:
            return None
        self._terminals.of(self.pane).replace(self.pane, self.plan.folder, argv, found.unchanged)
        self.pane = self._terminals.current_pane(self.pane) or self.pane
        return self.pane.pid


def variables_for(
    planned: Plan, shell: Mapping[str, str], pane_start: PaneStart, cancel: Cancel
) -> Restored:
    """Return the session's variables, given its new shell's. This may start a second shell."""
    launch = planned.launch
    if planned.options.fresh_environment:
        return environment.from_the_shell(launch, shell)
    launch = environment.with_values_found_in(os.environ, launch)
    left_to_the_shell = set()
    if planned.through_launcher and launch.launcher:  # which sets these again
        left_to_the_shell |= {*launch.launcher.sets}
        left_to_the_shell |= {service.named_by.removeprefix("$") for service in launch.services}
    if doubtful := set(environment.may_be_new_in_every_shell(launch, shell)) - left_to_the_shell:
        second = environment_of_a_new_shell(pane_start, planned.folder, SHELL_SECONDS, cancel) or {}
        in_both = doubtful & second.keys()
        left_to_the_shell |= {name for name in in_both if second[name] != shell[name]}
    has_moved = planned.record.place.saved_pane is None
    restoring = Restoring(launch, shell, left_to_the_shell=left_to_the_shell, has_moved=has_moved)
    return restoring.result()


def check_nothing_is_lacking(planned: Plan, restored: Restored) -> list[str]:
    """Raise HeldBack if private variables are lacking. With force, return the reasons."""
    lacking = held_back.without_variables(restored.unrecovered)
    if lacking and not planned.options.force:
        raise VariablesLacking(planned, restored.unrecovered)
    return lacking


class VariablesLacking(HeldBack):
    def __init__(self, planned: Plan, names: Sequence[str]) -> None:
        why = held_back.sentence(held_back.without_variables(names))
        launcher = planned.launch.launcher
        would_set_them = launcher and launcher.words and set(names) <= set(launcher.sets)
        to_offer = launcher.name if launcher and would_set_them else None
        super().__init__(planned.record, why, to_offer)


def start_one(machine: Machine, cancel: Cancel, planned: Plan, place: Place | None = None) -> Pane:
    """Start a session by itself. Its server must run."""
    pane_maker = PaneMaker(machine.terminals.with_long_timeouts(cancel), machine.ledger.waiting())
    try:
        with Start(machine, cancel, planned, pane_maker) as start:
            return start.all_at_once([place] if place else ()).pane
    finally:
        pane_maker.fill_the_rest()


class Pacing:
    """In each Claude home one session starts alone, until one has come up.

    That one renews the login for all, and shows a fault before it is repeated fifteen times.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._under_way: list[int] = []  # how often each of these sessions has failed before
        self._starting_alone: set[str] = set()
        self._proven: set[str] = set()
        self._failures_in_a_row = 0

    def check(self) -> None:
        if self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
            raise Refused(f"not tried, after {self._failures_in_a_row} failures in a row")

    @contextlib.contextmanager
    def under_way(self, earlier_failures: int) -> Iterator[None]:
        """Count a session in, from the opening of its pane, so that those that failed go last."""
        with self._changed:
            self._under_way.append(earlier_failures)
        try:
            yield
        finally:
            with self._changed:
                self._under_way.remove(earlier_failures)
                self._changed.notify_all()

    @contextlib.contextmanager
    def turn(self, home: str, earlier_failures: int) -> Iterator[None]:
        def may_start() -> bool:
            is_next = earlier_failures <= min(self._under_way, default=0)
            return is_next and (home in self._proven or home not in self._starting_alone)

        with self._changed:
            self._changed.wait_for(may_start)
            self.check()
            self._starting_alone.add(home)
        try:
            yield
            self._proven.add(home)
            self._failures_in_a_row = 0
        except Failed:
            self._failures_in_a_row += 1
            raise
        finally:
            with self._changed:
                self._starting_alone.discard(home)
                self._changed.notify_all()
