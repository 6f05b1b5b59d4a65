"""Starting Claude Code as the first job of a pane's shell."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Self

from tray.actions.launch import arrival, line, script, shell_use
from tray.actions.launch.arrival import Arrived
from tray.actions.launch.placement import Place, socket_for
from tray.actions.launch.plan import HeldBack, Plan
from tray.actions.launch.seating import PlaceTaken, Seating
from tray.base import processes
from tray.base.errors import Failed, Refused, StoreError
from tray.base.processes import Process
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.ledger import comeback, secrets_check
from tray.ledger.states import Event
from tray.scanning.machine import Machine
from tray.terminal import Ability, Pane
from tray.terminal.first_job.job import FirstJob

SHELL_SECONDS = 60
_MOST_PLACES = 4


class Start:
    """Making one opens its pane. Then: `await_shell`, and `go`."""

    def __init__(
        self,
        machine: Machine,
        cancel: Cancel,
        plan: Plan,
        seating: Seating,
        places: Sequence[Place] = (),
    ) -> None:
        """It takes the first of the `places` that is still free; with none, its own."""
        self.plan = plan
        self._machine, self._cancel, self._terminals = machine, cancel, seating.terminals
        self._process: Process | None = None
        self._script = ""
        terminal = self._terminals.named(plan.record.terminal)
        socket = socket_for(self._terminals, plan.record)
        self._job = FirstJob(terminal.pane_start(socket))
        with contextlib.ExitStack() as on_failure:
            on_failure.enter_context(self._job)
            own = (seating.place_for(plan.record) for _ in range(_MOST_PLACES))
            self._place, self.pane = self._occupy(seating, places or own)
            on_failure.pop_all()

    def _occupy(self, seating: Seating, places: Iterable[Place]) -> tuple[Place, Pane]:
        for place in places:
            with contextlib.suppress(PlaceTaken):
                return place, seating.occupy(self.plan.record, place, self.plan.folder, self._job)
        raise Refused("its pane came into use just now")

    def await_shell(self) -> None:
        """Raises HeldBack if that shell does not set the session's secrets."""
        record = self.plan.record
        self._process = self._job.wait(self.pane.pid, SHELL_SECONDS, self._again, self._cancel)
        if self._process is None:
            place, said = plain(self.pane.position), arrival.last_words(self._terminals, self.pane)
            raise Failed(
                f"the shell in {place} did not finish starting, and may be waiting for input{said}"
            )
        given = processes.environ_matching(self._process.pid, script.NEEDED)
        if (unset := secrets_check.unset_in(given, record)) != (record.unset_secrets or ()):
            self._machine.ledger.note_unset_secrets(record.id, unset)
        lacking = [comeback.without_secret(name) for name in unset]
        if lacking and not self.plan.is_forced:
            raise HeldBack(record, comeback.why_held_back(lacking))
        self.plan = self.plan._replace(notes=tuple(dict.fromkeys([*self.plan.notes, *lacking])))
        self._script = script.script_for(self.plan, given)

    def go(self) -> Arrived:
        """Raises Failed unless it is seen to come up as planned."""
        assert self._process is not None
        with contextlib.suppress(StoreError):  # a restart has ended the old process already
            self._machine.ledger.note_start(self.plan.record.id, self._process.key)
        self._job.run(self._script)
        arrived = arrival.confirm(self._terminals, self.plan, self.pane, self._process)
        if self.plan.is_afresh:  # it goes on under a new id
            self._machine.ledger.note(self.plan.record.id, Event.LEFT)
        return arrived

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._job.close()

    def _again(self, argv: Sequence[str]) -> int | None:
        if Ability.REPLACE not in self.pane.abilities:
            was_typed = isinstance(self._place, line.AtPrompt)
            if not was_typed and (prompt := line.at_its_prompt(self._terminals, self.pane)):
                line.run(self._terminals, prompt, self._job.line)
            return None
        found = shell_use.use_of(self._terminals, self.pane)
        if found.use is not shell_use.Use.UNTOUCHED:
            return None
        self._terminals.of(self.pane).replace(self.pane, self.plan.folder, argv, found.unchanged)
        self.pane = self._terminals.again(self.pane) or self.pane
        return self.pane.pid


def start_one(machine: Machine, cancel: Cancel, plan: Plan, place: Place | None = None) -> Pane:
    """All the steps, for a session that starts by itself. Its server must run."""
    seating = Seating(machine.terminals.patient(cancel), machine.ledger.waiting())
    try:
        with Start(machine, cancel, plan, seating, [place] if place else ()) as start:
            start.await_shell()
            return start.go().pane
    finally:
        seating.fill_the_rest()
