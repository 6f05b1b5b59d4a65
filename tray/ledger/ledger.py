"""The stored records, and every way in which they are changed."""

import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from tray.base import processes, this_computer
from tray.base.errors import Refused
from tray.base.this_computer import Clock
from tray.ledger import held_back, new_record
from tray.ledger.launch import Launch
from tray.ledger.record import Record, ledger_table
from tray.ledger.states import OVER, WANTED_BACK, Event, State, advance
from tray.ledger.update import LedgerUpdate, review
from tray.ledger.why_it_ended import Circumstances
from tray.model import Session
from tray.store.database import Store
from tray.store.table import Changes, Notes
from tray.terminal import Address, Pane

MOST_LAUNCHES, LAUNCH_SECONDS = 3, 30
_APPROVED_LAUNCHERS = "launchers"  # a note


class Ledger:
    def __init__(self, store: Store, notes: Notes, clock: Clock) -> None:
        self._table, self._notes, self._clock = ledger_table(store), notes, clock
        self.tray = ""  # the key of this process, if it is the tray
        self._machine = this_computer.machine_id()
        self._recorded = LedgerUpdate({}, {}, {}, 0)

    @property
    def error(self) -> str | None:
        return self._table.error

    def records(self) -> Mapping[str, Record]:
        """Return this machine's records. Others may share the home folder, and so the store."""
        rows = self._table.read()
        others = self.of_other_machines()
        return {key: row for key, row in rows.items() if key not in others} if others else rows

    def of_other_machines(self) -> dict[str, Record]:
        rows = self._table.read().items()
        return {
            k: r for k, r in rows if not this_computer.is_same_machine(r.run.machine, self._machine)
        }

    def waiting(self) -> list[Record]:
        """Return the records of the sessions that the user would want back."""
        return [record for record in self.records().values() if record.state in WANTED_BACK]

    def homes(self) -> set[Path]:
        return set(map(Path, {r.home for r in self.records().values() if r.state not in OVER}))

    def addresses(self) -> set[Address]:
        """Return the servers in which a session runs, has just ended, or is wanted back."""
        found = set()
        for record in self.records().values():
            place = record.place
            if place.saved_pane and record.state not in OVER:
                server = place.server if record.run.boot == self._clock.boot else ""
                found.add(Address(place.terminal, place.saved_pane.socket, server))
        return found

    def running(self) -> set[str]:
        """Return the keys of the processes that ran a conversation when they were last seen."""
        runs = (record.run for record in self.records().values() if record.state is State.RUNNING)
        return {run.process for run in runs if run.boot == self._clock.boot}

    def approved_launchers(self) -> frozenset[str]:
        return self._notes.members(_APPROVED_LAUNCHERS)

    def plan_update(self, sessions: Sequence[Session], now: Circumstances) -> LedgerUpdate:
        return review(self.records(), sessions, self._recorded, now)

    def apply_update(self, reviewed: LedgerUpdate) -> bool:
        """Store a review. False, with nothing written, if another process has got in between."""
        before = {**self.of_other_machines(), **reviewed.before}  # a conversation can move here
        is_stored = self._table.swap(before, reviewed.changes)
        self._recorded = reviewed if is_stored else self._recorded
        return is_stored

    def save(self) -> None:
        self._table.save()

    # The tray's part. Its end tells of a logout, and without it a change of mode can go unseen.

    def start_watching(self) -> None:
        me = processes.by_pid(os.getpid())
        self.tray = me.key if me else ""

    def stop_watching(self) -> None:
        """Take the tray's name off the records: it was told to quit, and its end means nothing."""
        tray, self.tray = self.tray, ""

        def released(record: Record) -> Record:
            if record.run.tray == tray:
                record = record.with_run(tray="")
            return record.with_ending(watcher="") if record.ending.watcher == tray else record

        self._change_all(released)

    def note_end_of_tray(self) -> None:
        """Note that a signal or a crash ends the tray. The sessions may go too, or run on."""
        self._change_watched(lambda record: record.with_run(tray_ended_at=self._clock.now()))

    def note_shutdown(self, *, is_announced: bool) -> None:
        """Note that a shutdown has begun, or that it was cancelled."""
        self._change_watched(lambda record: record.with_run(shutdown_announced=is_announced))

    def _change_watched(self, change: Callable[[Record], Record]) -> None:
        def if_watched(record: Record) -> Record:
            is_watched = record.state is State.RUNNING and record.run.tray == self.tray
            return change(record) if is_watched else record

        self._change_all(if_watched)

    def note_keyring(
        self, *, has: Collection[str], of: Collection[str], moved: Collection[str]
    ) -> None:
        """Note which launches the keyring `has`, out `of` those that it was asked about."""

        def marked(launch: Launch) -> Launch:
            if launch.id not in of:
                return launch
            in_clear = "" if launch.id in moved else launch.stored_in_clear
            return launch._replace(in_keyring=launch.id in has, stored_in_clear=in_clear)

        def with_marks(record: Record) -> Record:
            former = record.former and with_marks(record.former)
            return record._replace(launch=marked(record.launch), former=former)

        self._change_all(with_marks)

    # What actions have to tell. Each raises StoreError.

    def note(self, session_id: str, event: Event) -> None:
        self._amend(session_id, lambda record: advance(record, event))

    def note_dismissal(self, session_id: str) -> None:
        def dismissed(record: Record) -> Record:
            record = advance(record, Event.DISMISSED)._replace(dismissed_at=self._clock.now())
            return record.with_attempts(asked_in=None)

        self._amend(session_id, dismissed)

    def note_press(self, session_id: str, *, is_waiting: bool) -> None:
        """Keep a press on Resume for as long as this boot lasts, or forget it."""
        boot = self._clock.boot if is_waiting else None
        self._amend(session_id, lambda record: record.with_attempts(asked_in=boot))

    def note_wish_to_continue(self, session_id: str, at: float) -> None:
        self._amend(session_id, lambda record: record.with_progress(continue_at=at))

    def note_restart(self, session_id: str, *, is_under_way: bool) -> None:
        """While this is set, the session's end is our doing. If we are killed, it has crashed."""
        me = processes.by_pid(os.getpid())
        key = me.key if me and is_under_way else ""
        self._amend(session_id, lambda record: record.with_ending(restarted_by=key))

    def note_start(self, session_id: str, job: str, pane: Pane) -> None:
        """Note that what runs as the process `job`, or under it, was started by us in `pane`."""

        def started(record: Record) -> Record:
            started_as = self._clock.boot, job
            record = record.with_attempts(started_as=started_as, earlier_launch=record.launch.id)
            return record if record.place.saved_pane else new_record.with_saved_pane(record, pane)

        self._amend(session_id, started)

    def note_arrival(self, session_id: str) -> None:
        self._amend(session_id, lambda record: record.with_attempts(earlier_launch=""))

    def note_as_wanted(self, session_id: str) -> None:
        """Stop reporting this session as 'flags lost'."""
        self._amend(session_id, lambda record: record._replace(former=None))

    def note_visit(self, session_id: str) -> None:
        self._amend(session_id, lambda record: record.with_progress(visited_at=self._clock.now()))

    def note_unrecovered(self, session_id: str, names: tuple[str, ...]) -> None:
        self._amend(session_id, lambda record: record.with_attempts(unrecovered=names))

    def note_approved_launcher(self, record: Record) -> None:
        self._notes.add(_APPROVED_LAUNCHERS, [held_back.signature_of(record)])

    def note_failed_restart(self, before: Record, why: str) -> None:
        """Mark the session as crashed: it was not the user's wish that it stay down."""
        down = advance(before, Event.RESTART_FAILED).with_attempts(error=why)
        down = down.with_ending(mode_is_known=before.mode.is_current, restarted_by="")
        self._amend(before.id, lambda now: now if new_record.is_alive(now, self._clock) else down)

    def note_failed_resume(self, before: Record, why: str, *, was_started: bool) -> None:
        def back_on_offer(now: Record) -> Record:
            # A scan may have seen the failed process come and go, and taken that for the end.
            has_been_replaced = now.run.process != before.run.process
            if has_been_replaced and not new_record.is_alive(now, self._clock):
                now = before.with_attempts(launches=now.attempts.launches)
            failures = now.attempts.failures + (1 if was_started else 0)
            return now.with_attempts(error=why, asked_in=None, failures=failures)

        self._amend(before.id, back_on_offer)

    def spend_launch(self, record: Record) -> None:
        """Raise Refused for a conversation that is being started over and over."""

        def spend(rows: Mapping[str, Record]) -> Changes[Record]:
            stored, now = rows.get(record.id, record), self._clock.uptime()
            recent = [at for at in stored.attempts.launches if 0 <= now - at < LAUNCH_SECONDS]
            if len(recent) >= MOST_LAUNCHES:
                wait = math.ceil(recent[0] + LAUNCH_SECONDS - now)
                raise Refused(f"it was started {len(recent)} times just now; try again in {wait} s")
            return {record.id: stored.with_attempts(launches=(*recent, now))}

        self._table.update(spend, strict=True)

    def _amend(self, session_id: str, change: Callable[[Record], Record]) -> None:
        def changes(rows: Mapping[str, Record]) -> Changes[Record]:
            before = rows.get(session_id)
            after = before and change(before)
            return {session_id: after} if after != before else {}

        self._table.update(changes, strict=True)

    def _change_all(self, change: Callable[[Record], Record]) -> None:
        self._table.update(
            lambda rows: {key: new for key, row in rows.items() if (new := change(row)) != row}
        )
