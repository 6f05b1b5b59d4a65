"""Starting Claude Code as the first job of a pane's shell."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Self

from tray.actions.launch import arrival, environment, line, plan, shell_use
from tray.actions.launch.arrival import Arrived
from tray.actions.launch.environment import Restored, Restoring
from tray.actions.launch.placement import Place, socket_for
from tray.actions.launch.plan import HeldBack, Plan
from tray.actions.launch.seating import PlaceTaken, Seating
from tray.base.errors import Failed, Refused, StoreError
from tray.base.processes import jobs
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.ledger import held_back
from tray.ledger.states import Event
from tray.scanning.machine import Machine
from tray.terminal import Ability, Pane, PaneStart
from tray.terminal.first_job.job import FirstJob, Order, WaitingJob
from tray.terminal.first_job.rehearsal import rehearse

SHELL_SECONDS = 60
_MOST_PLACES = 4


class Start:
    """The start of one session. Its steps are called in the order given here."""

    pane: Pane  # once it is open

    def __init__(self, machine: Machine, cancel: Cancel, planned: Plan, seating: Seating) -> None:
        self.plan = planned
        self._machine, self._cancel, self._seating = machine, cancel, seating
        self._terminals = seating.terminals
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
                self._was_typed = isinstance(place, line.AtPrompt)
                return
        raise Refused("its pane came into use just now")

    def wait_for_shell(self) -> WaitingJob:
        shell = self._job.wait(self.pane.pid, SHELL_SECONDS, self._start_again, self._cancel)
        if shell is None:
            place = plain(self.pane.position)
            message = f"the shell in {place} did not finish starting, and may be waiting for input"
            raise arrival.with_last_words(Failed(message), self._terminals, self.plan, self.pane)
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
        arrived = arrival.confirm(self._terminals, self.plan, self.pane, shell.process)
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
        inner = self.pane._replace(pid=jobs.innermost_leader(self.pane.pid))
        # A shell inside a program such as `script` would only be wrapped again, so it is typed at.
        if Ability.REPLACE not in self.pane.abilities or inner != self.pane:
            if not self._was_typed and (prompt := line.at_its_prompt(self._terminals, inner)):
                line.run(self._terminals, prompt, self._job.line)
            return None
        found = shell_use.use_of(self._terminals, self.pane)
        if found.use is not shell_use.Use.UNTOUCHED:
            return None
        self._terminals.of(self.pane).replace(self.pane, self.plan.folder, argv, found.unchanged)
        self.pane = self._terminals.again(self.pane) or self.pane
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
        second = rehearse(pane_start, planned.folder, SHELL_SECONDS, cancel) or {}
        in_both = doubtful & second.keys()
        left_to_the_shell |= {name for name in in_both if second[name] != shell[name]}
    has_moved = planned.record.place.seat is None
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
    seating = Seating(machine.terminals.patient(cancel), machine.ledger.waiting())
    try:
        with Start(machine, cancel, planned, seating) as start:
            return start.all_at_once([place] if place else ()).pane
    finally:
        seating.fill_the_rest()
