"""Bringing back sessions that no longer run."""

import contextlib
import os
import shlex
from collections.abc import Callable, Iterable, Sequence

from tray.actions.attempt import NothingToDo, left_alone, logged
from tray.actions.launch import placement
from tray.actions.launch.start import PlaceTaken, launch
from tray.base import locks, paths
from tray.base.errors import Refused, StoreError, TrayError
from tray.base.text import plain
from tray.claude import commands, relaunch
from tray.ledger import absent, fate
from tray.ledger.ledger import spend_launch
from tray.ledger.record import Record
from tray.model import Absent, Outcome, Result, Session, Snapshot, targets
from tray.scanning.conversations import record_of_transcript
from tray.scanning.machine import Machine
from tray.store.log import ActionLog
from tray.terminal.tmux import building
from tray.terminal.tmux.panes import Pane

ACTION = "resume"
MOST_FAILURES_IN_A_ROW = 3
Progress = Callable[[Outcome], None]


def restore(
    sessions: Iterable[str] = (), *, apply: bool = False, progress: Progress | None = None
) -> list[Outcome]:
    """Resume the named conversations, or all that were lost. A dry run unless `apply` is true.

    Returns one outcome for each, and passes it to `progress` as soon as it is known.
    """
    named = targets.as_list(sessions)
    return resume_chosen(lambda machine, now: _choose(named, machine, now), apply, progress)


def restart_server_mode(sessions: Iterable[str] = (), *, apply: bool = False) -> list[Outcome]:
    """Start the named `claude remote-control` servers again, or all that died of an error."""
    named = targets.as_list(sessions)

    def choose(machine: Machine, now: Snapshot) -> list[Record | Outcome]:
        if not named:
            records = machine.ledger.records().values()
            return [r for r in records if r.is_server and r.state == "crashed"]
        return [
            one
            if isinstance(one, Outcome) or one.is_server
            else left_alone(absent.absent_of(one), ACTION, Refused("it is not a server"))
            for one in _choose(named, machine, now)
        ]

    return resume_chosen(choose, apply, None)


def dismiss(sessions: Iterable[str] = ()) -> list[Outcome]:
    """Take the named sessions, or all that were lost, off offer. They can still be resumed."""
    named, machine = targets.as_list(sessions), Machine()
    now = machine.scan()
    on_offer: list[Session | Absent] = [*now.lost, *_crashed(now)]
    chosen, unmatched = targets.select(named, on_offer, "dismiss") if named else (now.lost, [])
    outcomes = []
    for one in chosen:
        machine.ledger.amend(
            one.id or "", lambda r: r if r.state == "running" else r._replace(state="closed")
        )
        outcome = Outcome.of(one, "dismiss", Result.DONE, "dismissed")
        outcomes.append(ActionLog().add(one.id or "", outcome))
    return outcomes + unmatched


def _crashed(now: Snapshot) -> list[Session]:
    return [s for s in now.sessions if s.observation and s.observation.process == "gone"]


def _choose(named: Sequence[str], machine: Machine, now: Snapshot) -> list[Record | Outcome]:
    records = machine.ledger.records()
    if not named:
        return [records[lost.id] for lost in now.lost]
    chosen: list[Record | Outcome] = []
    for target in named:
        try:
            one = targets.resolve_first(
                target, [*now.lost, *_crashed(now)], now.sessions, now.closed
            )
            if one.id not in records:
                raise NothingToDo(f"it is already open in {one.place}")
            chosen.append(records[one.id or ""])
        except targets.NoMatch as error:
            try:
                chosen.append(record_of_transcript(target, machine.homes()))
            except targets.NoMatch:
                chosen.append(targets.refusal(target, ACTION, error))
            except Refused as ambiguity:
                chosen.append(targets.refusal(target, ACTION, ambiguity))
        except Refused as error:
            chosen.append(targets.refusal(target, ACTION, error))
    return list(dict.fromkeys(chosen))


def resume_chosen(
    choose: Callable[[Machine, Snapshot], Sequence[Record | Outcome]],
    apply: bool,
    progress: Progress | None,
) -> list[Outcome]:
    """The choice is made under the lock, so that a second process finds the work done."""
    outcomes = []
    with contextlib.ExitStack() as stack:
        if apply:
            stack.enter_context(launch_lock())
        machine = Machine()
        run = _Run(machine, stack)
        for one in choose(machine, machine.scan()):
            outcomes.append(one if isinstance(one, Outcome) else run.handle(one, apply))
            if progress:
                progress(outcomes[-1])
        if apply:
            machine.scan()
    return outcomes


def launch_lock() -> contextlib.AbstractContextManager[None]:
    return locks.lock("launch", 900, "another claude-tray is still starting sessions")


def arguments_for(record: Record, flags: Sequence[str]) -> list[str]:
    return commands.serving(flags) if record.is_server else commands.resuming(record.id, flags)


def check_files(record: Record, flags: Sequence[str]) -> list[str]:
    """Raise Refused if it could not start. Returns what the user should know if it can."""
    if not os.path.isdir(record.cwd):
        raise Refused(f"its folder is gone: {plain(paths.tilde(record.cwd))}")
    notes = ["PERMISSIONS BYPASSED"] if relaunch.bypasses(flags) else []
    for flag, path in relaunch.missing_files(flags, record.cwd):
        problem = f"{flag} names {plain(path)}, which is gone"
        if not relaunch.starts_without_the_file_of(flag):
            raise Refused(problem)
        notes.append(problem)
    return notes + ([f"not carried over: {', '.join(record.left_out)}"] if record.left_out else [])


def preview(record: Record, flags: Sequence[str], where: object) -> str:
    given = f"with {plain(shlex.join(flags), 2000)}" if flags else "with no flags"
    return f"in {where}, in {plain(paths.tilde(record.cwd))}, {given}"


class _Run:
    def __init__(self, machine: Machine, stack: contextlib.ExitStack) -> None:
        self._machine, self._ledger, self._stack = machine, machine.ledger, stack
        self._prepared: set[str] = set()
        self._promised: list[Pane] = []
        self._failures = 0

    def handle(self, record: Record, apply: bool) -> Outcome:
        subject, flags = absent.absent_of(record), absent.flags_for(record)
        try:
            self._check(record)
            notes = check_files(record, flags)
            if not apply:
                place = placement.place_for(record, self._ledger.waiting(), self._promised)
                self._promised += [place.bare.pane] if place.bare else []
                plan = "; ".join([f"would be resumed {preview(record, flags, place)}", *notes])
                return Outcome.of(subject, ACTION, Result.PLANNED, plan)
            if self._failures >= MOST_FAILURES_IN_A_ROW:
                raise Refused(f"not tried, after {self._failures} failures in a row")
        except TrayError as error:
            outcome = left_alone(subject, ACTION, error)
            if not apply:
                return outcome
            ActionLog().add(record.id, outcome)
        else:
            outcome = logged(
                subject, ACTION, lambda: "; ".join([self._start(record, flags), *notes])
            )
        if outcome.result in (Result.DONE, Result.FAILED):
            self._failures = 0 if outcome.ok else self._failures + 1
        if not outcome.ok:
            self._keep_on_offer(record, outcome.message)
        return outcome

    def _check(self, record: Record) -> None:
        if twin := absent.open_conversations(self._machine.scan().sessions).get(record.id):
            raise NothingToDo(f"it is already open in {twin.place}")
        if record.state == "running" and fate.is_alive(record):
            raise NothingToDo("it is still running")
        if not fate.can_resume(record):
            raise Refused("it has no messages, so there is nothing to resume")

    def _start(self, record: Record, flags: list[str]) -> str:
        socket = placement.socket_for(record)
        if socket not in self._prepared:
            self._stack.enter_context(building.server(socket))
            if record.state != "crashed":
                building.await_layout(socket)
            self._prepared.add(socket)
            self._check(record)  # tmux-resurrect may have started it
        spend_launch(self._ledger.table, record)
        arguments = arguments_for(record, flags)
        try:
            place = placement.place_for(record, self._ledger.waiting())
            return f"resumed in {launch(record, arguments, place)}"
        except PlaceTaken:
            place = placement.place_for(record, self._ledger.waiting())
            return f"resumed in {launch(record, arguments, place)}"

    def _keep_on_offer(self, record: Record, why: str) -> None:
        """A scan may have seen the failed process come and go, and taken that for its end."""

        def put_back(now: Record) -> Record:
            is_ours = now.process != record.process and not fate.is_alive(now)
            return (record._replace(launches=now.launches) if is_ours else now)._replace(error=why)

        with contextlib.suppress(StoreError):
            self._ledger.amend(record.id, put_back)
