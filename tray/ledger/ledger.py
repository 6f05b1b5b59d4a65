"""The stored records, and every way in which they are changed."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tray.base import identity, processes
from tray.base.clock import Clock
from tray.base.errors import Refused
from tray.ledger.evidence import Circumstances, is_alive
from tray.ledger.record import Record, ledger_table
from tray.ledger.review import Review, review
from tray.ledger.states import OVER, WANTED_BACK, Event, State, advance
from tray.model import Session
from tray.store.database import Store
from tray.store.table import Changes
from tray.terminal import Address

MOST_LAUNCHES, LAUNCH_SECONDS = 3, 30


class Ledger:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._table, self._clock = ledger_table(store), clock
        self.keeper = ""
        self._machine = identity.this_machine()
        self._recorded = Review({}, {}, {}, 0)

    @property
    def error(self) -> str | None:
        return self._table.error

    def records(self) -> Mapping[str, Record]:
        """This machine's. Others may share the home folder, and with it the store."""
        rows = self._table.read()
        others = self.of_other_machines()
        return {key: row for key, row in rows.items() if key not in others} if others else rows

    def of_other_machines(self) -> dict[str, Record]:
        rows = self._table.read().items()
        return {k: r for k, r in rows if not identity.are_the_same(r.machine, self._machine)}

    def waiting(self) -> list[Record]:
        """Those that the user would want back."""
        return [record for record in self.records().values() if record.state in WANTED_BACK]

    def homes(self) -> set[Path]:
        return set(map(Path, {r.home for r in self.records().values() if r.state not in OVER}))

    def addresses(self) -> set[Address]:
        """The servers in which a session runs, or is wanted back."""
        servers = {
            (r.terminal, r.seat.socket, r.host_process if r.boot == self._clock.boot else "")
            for r in self.records().values()
            if r.seat and r.state in (State.RUNNING, *WANTED_BACK)
        }
        return {Address(*server) for server in servers}

    def review(self, sessions: Sequence[Session], now: Circumstances) -> Review:
        return review(self.records(), sessions, self._recorded, now)

    def record(self, reviewed: Review) -> bool:
        """False, with nothing written, if another process has changed one of those records."""
        before = {**self.of_other_machines(), **reviewed.before}  # a conversation can move here
        is_stored = self._table.swap(before, reviewed.changes)
        self._recorded = reviewed if is_stored else self._recorded
        return is_stored

    def save(self) -> None:
        self._table.save()

    def keep(self) -> None:
        """Let this process, the tray, stand in for the terminal of each session outside one.

        A logout ends both, and a closed window only one.
        """
        me = processes.look(os.getpid())
        self.keeper = me.key if me else ""

    def release(self) -> None:
        """The tray was told to quit, so its end says nothing about any session."""
        keeper, self.keeper = self.keeper, ""

        def released(record: Record) -> Record:
            host, watcher = (key * (key != keeper) for key in (record.host_process, record.watcher))
            return record._replace(host_process=host, watcher=watcher)

        self._table.update(
            lambda rows: {k: new for k, row in rows.items() if (new := released(row)) != row}
        )

    # What actions have to tell. Each raises StoreError.

    def note(self, session_id: str, event: Event) -> None:
        self._amend(session_id, lambda record: advance(record, event))

    def note_dismissal(self, session_id: str) -> None:
        now = self._clock.now()
        self._amend(
            session_id,
            lambda r: advance(r, Event.DISMISSED)._replace(dismissed_at=now, asked_in=None),
        )

    def note_press(self, session_id: str, *, is_waiting: bool) -> None:
        """A press on Resume waits for as long as this boot lasts."""
        boot = self._clock.boot if is_waiting else None
        self._amend(session_id, lambda record: record._replace(asked_in=boot))

    def note_start(self, session_id: str, job: str) -> None:
        """What runs as the process `job`, or under it, is our doing and not its terminal's."""
        self._amend(session_id, lambda record: record._replace(started_as=(self._clock.boot, job)))

    def note_as_wanted(self, session_id: str) -> None:
        """However it differs from how it ran before its terminal resumed it."""
        self._amend(session_id, lambda record: record._replace(former=None))

    def note_visit(self, session_id: str) -> None:
        self._amend(session_id, lambda record: record._replace(visited_at=self._clock.now()))

    def note_unset_secrets(self, session_id: str, names: tuple[str, ...]) -> None:
        self._amend(session_id, lambda record: record._replace(unset_secrets=names))

    def note_failed_restart(self, before: Record, why: str) -> None:
        """It was not the user's wish that it stay down, so it must not pass as closed."""
        down = advance(before, Event.RESTART_FAILED)._replace(error=why)
        self._amend(before.id, lambda now: now if is_alive(now, self._clock) else down)

    def note_failed_resume(self, before: Record, why: str) -> None:
        def back_on_offer(now: Record) -> Record:
            # A scan may have seen the failed process come and go, and taken that for the end.
            if now.process != before.process and not is_alive(now, self._clock):
                now = before._replace(launches=now.launches, unset_secrets=now.unset_secrets)
            return now._replace(error=why, asked_in=None)

        self._amend(before.id, back_on_offer)

    def spend_launch(self, record: Record) -> None:
        """Raise Refused for a conversation that is being started over and over."""

        def spend(rows: Mapping[str, Record]) -> Changes[Record]:
            stored, now = rows.get(record.id, record), self._clock.uptime()
            recent = [at for at in stored.launches if 0 <= now - at < LAUNCH_SECONDS]
            if len(recent) >= MOST_LAUNCHES:
                wait = math.ceil(recent[0] + LAUNCH_SECONDS - now)
                raise Refused(f"it was started {len(recent)} times just now; try again in {wait} s")
            return {record.id: stored._replace(launches=(*recent, now))}

        self._table.update(spend, strict=True)

    def _amend(self, session_id: str, change: Callable[[Record], Record]) -> None:
        self._table.update(
            lambda rows: {session_id: change(rows[session_id])} if session_id in rows else {},
            strict=True,
        )
