"""The `Ledger` reads the stored records, and stores every change that a scan or an action makes.

The hook does not use this class: it writes its records directly, to stay fast.
"""

import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence

from tray.base import processes, this_computer
from tray.base.errors import Refused
from tray.base.this_computer import Clock
from tray.ledger import held_back, new_record
from tray.ledger.index import Leads, RecordIndex, index_records
from tray.ledger.launch import Launch
from tray.ledger.record import Record, ledger_table
from tray.ledger.states import ON_OFFER, Event, Gone, Purpose, State, advance
from tray.ledger.update import LedgerUpdate, compute_update
from tray.ledger.why_it_ended import Circumstances
from tray.model import Session
from tray.store.database import Store
from tray.store.table import Changes, Notes
from tray.terminal import Pane

# A conversation is started at most this many times within this many seconds.
_MAX_STARTS = 3
_START_WINDOW_SECONDS = 30

_APPROVED_LAUNCHERS_NOTE = "launchers"


class Ledger:
    """The records of all conversations, with a method for each way in which they change.

    Unless its docstring says otherwise, a method that changes one record does nothing if there is
    no such record, and raises StoreError if the store cannot be written.
    """

    def __init__(self, store: Store, notes: Notes, clock: Clock) -> None:
        # The process key of this process if it is the tray, and otherwise "".
        self.tray_process_key = ""
        self._table = ledger_table(store)
        self._notes = notes
        self._clock = clock
        self._machine_id = this_computer.machine_id()
        self._index: RecordIndex | None = None
        self._last_update = LedgerUpdate(before={}, changes={}, running={}, at=0)

    # Reading

    @property
    def error(self) -> str | None:
        """Why the store failed when the records were last read or written, or None if it worked."""
        return self._table.error

    def records(self) -> Mapping[str, Record]:
        """Return this machine's records, by conversation id.

        If the store cannot be read, these are the records last known, and `error` says why.
        """
        return self._read_index().own

    def records_of_other_machines(self) -> Mapping[str, Record]:
        """Return the records of other machines that share the home folder, and so the store."""
        return self._read_index().foreign

    def records_on_offer(self) -> list[Record]:
        """Return the records of the lost, crashed and parked sessions, which are to come back."""
        return [record for record in self.records().values() if record.state in ON_OFFER]

    def leads(self) -> Leads:
        """Return where a scan should look for this machine's sessions that are still open."""
        return self._read_index().leads

    def approved_launchers(self) -> frozenset[str]:
        """Return the signatures of the launchers that the user has agreed to run again."""
        return self._notes.members(_APPROVED_LAUNCHERS_NOTE)

    def _read_index(self) -> RecordIndex:
        """Return the index of the stored rows, which is made again only if they have changed."""
        rows = self._table.read()
        index = self._index
        if index is None or index.rows is not rows:
            index = index_records(rows, machine_id=self._machine_id, boot=self._clock.boot)
            self._index = index
        return index

    # Changes from a scan

    def plan_update(self, sessions: Sequence[Session], now: Circumstances) -> LedgerUpdate:
        """Return the changes that bring the records in step with a scan, without storing them.

        `sessions` are those that the scan found, and `now` is what else it knows of the machine.
        """
        return compute_update(
            records=self.records(),
            sessions=sessions,
            previous_update=self._last_update,
            circumstances=now,
        )

    def apply_update(self, update: LedgerUpdate) -> bool:
        """Store a planned update and return True. If the store fails, it is kept in memory instead.

        Returns False, with nothing written, if one of its rows has changed since it was planned.
        """
        # A conversation can move here from another machine, and then replaces that machine's row.
        before = {**self.records_of_other_machines(), **update.before}
        is_stored = self._table.compare_and_swap(before, update.changes)
        if is_stored:
            self._last_update = update
        return is_stored

    def save(self) -> None:
        """Try to store the changes that were kept in memory while the store was unwritable."""
        self._table.save()

    # Changes from the tray. A record names the tray that watches it, because the end of that tray
    # is a sign of a logout, and because without a tray a change of mode can go unseen.

    def start_watching(self) -> None:
        """Mark this process as the tray, so that its scans name it in the records."""
        self.tray_process_key = _own_process_key()

    def stop_watching(self) -> None:
        """Remove this tray from the stored records, so that quitting is not mistaken for a logout.

        Later scans by this process no longer name it as the tray.
        """
        tray_process_key = self.tray_process_key
        self.tray_process_key = ""

        def without_tray(record: Record) -> Record:
            if record.run.tray == tray_process_key:
                record = record.with_run(tray="")
            if record.ending.watcher == tray_process_key:
                record = record.with_ending(watcher="")
            return record

        self._change_all(without_tray)

    def note_end_of_tray(self) -> None:
        """Store the present time as the tray's end, in each running record that this tray watches.

        Call this when a signal or a crash ends the tray. The sessions may end too, or not.
        """
        self._change_watched(lambda record: record.with_run(tray_ended_at=self._clock.now()))

    def note_shutdown(self, *, is_shutting_down: bool) -> None:
        """Store that the system is shutting down, in each running record that this tray watches.

        With is_shutting_down=False, store that the shutdown was cancelled. No other record changes.
        """
        self._change_watched(lambda record: record.with_run(shutdown_announced=is_shutting_down))

    def note_keyring_contents(
        self, *, checked: Collection[str], present: Collection[str], added: Collection[str]
    ) -> None:
        """Store which launches have their private values in the keyring, and erase needless copies.

        Each argument holds launch ids, and only the `checked` launches change. Their `in_keyring`
        becomes whether they are `present`. Those just `added` lose their `stored_in_clear`.
        """

        def mark_launch(launch: Launch) -> Launch:
            if launch.id not in checked:
                return launch
            stored_in_clear = "" if launch.id in added else launch.stored_in_clear
            return launch._replace(in_keyring=launch.id in present, stored_in_clear=stored_in_clear)

        def mark_record(record: Record) -> Record:
            former = mark_record(record.former) if record.former else None
            return record._replace(launch=mark_launch(record.launch), former=former)

        self._change_all(mark_record)

    # Changes from actions. A change to a record raises StoreError if it cannot be stored.

    def note_event(self, session_id: str, event: Event) -> None:
        """Store the record in the state that the event leads to. See `advance` for what changes."""
        self._change_one(session_id, lambda record: advance(record, event))

    def note_dismissals(self, session_ids: Collection[str]) -> None:
        """Close each of these records that is on offer, and forget any resume that was waiting.

        The time of the dismissal is stored whatever the record's state. All go in one write.
        """

        def dismiss(record: Record) -> Record:
            record = advance(record, Event.DISMISSED)._replace(dismissed_at=self._clock.now())
            return record.with_attempts(asked_in=None)

        def changes(rows: Mapping[str, Record]) -> Changes[Record]:
            return {key: dismiss(rows[key]) for key in session_ids if key in rows}

        self._table.update(changes, strict=True)

    def note_resume_press(self, session_id: str, *, is_waiting: bool) -> None:
        """Store whether a press on Resume is waiting for the session's terminal to open.

        The press lapses with this boot. Does nothing if there is no record. Raises StoreError.
        """
        boot = self._clock.boot if is_waiting else None
        self._change_one(session_id, lambda record: record.with_attempts(asked_in=boot))

    def schedule_continue(self, session_id: str, at: float) -> None:
        """Store that Continue is to be sent at the Unix time `at`, when a usage limit resets."""
        self._change_one(session_id, lambda record: record.with_progress(continue_at=at))

    def note_intent_to_end(self, session_id: str, purpose: Purpose) -> None:
        """Store that this process is about to end the session, in order to restart or park it.

        Once it has ended, a scan takes it for parked, or waits for its restart. If this process
        dies before a restart is done, a scan reports the session as crashed.
        """
        restarter = _own_process_key() if purpose is Purpose.RESTART else ""

        def mark(record: Record) -> Record:
            return record.with_ending(
                purpose=str(purpose), intended_at=self._clock.now(), restarted_by=restarter
            )

        self._change_one(session_id, mark)

    def note_restart_given_up(self, session_id: str) -> None:
        """Store that nobody is restarting the session. If it ends after all, it has crashed."""
        self._change_one(session_id, lambda record: record.with_ending(restarted_by=""))

    def note_parked(self, before: Record) -> None:
        """Store as parked the session whose process this one has just ended.

        `before` is its record, which was up to date when it was ended. So its mode is known even
        if no tray was watching.
        """
        gone = Gone(
            uptime=self._clock.uptime(),
            last_sign_of_life=self._clock.now(),
            parked=True,
            mode_is_known=before.mode.is_current,
        )

        def park_unless_resumed(current: Record) -> Record:
            return advance(before, gone) if current.run.process == before.run.process else current

        self._change_one(before.id, park_unless_resumed)

    def note_start(self, session_id: str, job_process_key: str, pane: Pane) -> None:
        """Store that claude-tray has started the session, and keep its launch in case that fails.

        Claude Code runs as the shell's first job, `job_process_key`, or under it. `pane` becomes
        the saved pane only if the record has none.
        """

        def mark_started(record: Record) -> Record:
            record = record.with_attempts(
                started_as=(self._clock.boot, job_process_key), earlier_launch=record.launch.id
            )
            if record.place.saved_pane:
                return record
            return new_record.with_saved_pane(record, pane)

        self._change_one(session_id, mark_started)

    def note_arrival(self, session_id: str) -> None:
        """Forget a started session's earlier launch, which is not needed now that it has come up.

        The next sync deletes that launch's private values from the keyring. A restart is now over.
        Its mark stays only on a record of the old process, in case no scan ever sees the new one.
        """

        def mark_arrived(record: Record) -> Record:
            if new_record.is_alive(record, self._clock):
                record = record.without_intent_to_end()
            return record.with_attempts(earlier_launch="").with_ending(restarted_by="")

        self._change_one(session_id, mark_arrived)

    def forget_lost_flags(self, session_id: str) -> None:
        """Stop reporting this session as 'flags lost', by erasing `former` from its record."""
        self._change_one(session_id, lambda record: record._replace(former=None))

    def note_visit(self, session_id: str) -> None:
        """Store that the user has just seen the session, so that its last reply counts as read.

        Does nothing if there is no record. Raises StoreError.
        """
        self._change_one(
            session_id, lambda record: record.with_progress(visited_at=self._clock.now())
        )

    def note_unrecovered_variables(self, session_id: str, names: tuple[str, ...]) -> None:
        """Record the private variables that neither the keyring nor the new shell had."""
        self._change_one(session_id, lambda record: record.with_attempts(unrecovered=names))

    def note_approved_launcher(self, record: Record) -> None:
        """Store that the user agreed to run this record's launcher, which must not be None.

        The approval lapses when the launcher's command, or a file that it names, changes.
        """
        self._notes.add(_APPROVED_LAUNCHERS_NOTE, [held_back.launcher_signature(record)])

    def note_failed_restart(self, before: Record, why: str) -> None:
        """Replace the stored record with `before`, marked as crashed, unless its process is alive.

        `before` is the record from before the restart, and `why` is the error. The session counts
        as crashed so that it is offered for a resume: the user did not want it to stay down.
        """
        crashed = advance(before, Event.RESTART_FAILED).with_attempts(error=why)
        crashed = crashed.with_ending(mode_is_known=before.mode.is_current).without_intent_to_end()

        def crashed_unless_alive(current: Record) -> Record:
            if new_record.is_alive(current, self._clock):
                return current
            return crashed.with_attempts(launches=current.attempts.launches)

        self._change_one(before.id, crashed_unless_alive)

    def note_failed_resume(self, before: Record, why: str, *, counts_as_failure: bool) -> None:
        """Store the error `why` of a resume, and forget any press on Resume that was waiting.

        If a scan has meanwhile recorded a new process that has since ended, the record from
        `before` the resume is put back, so that the session stays on offer. With
        `counts_as_failure`, which is False for a refusal, the session goes later in the next Resume
        all.
        """

        def put_back_on_offer(current: Record) -> Record:
            # A scan may have seen the failed process come and go, and taken that for the end.
            has_been_replaced = current.run.process != before.run.process
            if has_been_replaced and not new_record.is_alive(current, self._clock):
                current = before.with_attempts(launches=current.attempts.launches)
            failures = current.attempts.failures
            if counts_as_failure:
                failures += 1
            return current.with_attempts(error=why, asked_in=None, failures=failures)

        self._change_one(before.id, put_back_on_offer)

    def claim_start_attempt(self, record: Record) -> None:
        """Store one more start of the conversation, or raise Refused if it had 3 in the last 30 s.

        A record that is not in the ledger yet is added to it.
        """

        def count_start(rows: Mapping[str, Record]) -> Changes[Record]:
            stored = rows.get(record.id, record)
            uptime = self._clock.uptime()
            recent = [
                started
                for started in stored.attempts.launches
                if 0 <= uptime - started < _START_WINDOW_SECONDS
            ]
            if len(recent) >= _MAX_STARTS:
                oldest = recent[0]
                wait = math.ceil(oldest + _START_WINDOW_SECONDS - uptime)
                raise Refused(
                    f"it has just been started {len(recent)} times; try again in {wait} s"
                )
            return {record.id: stored.with_attempts(launches=(*recent, uptime))}

        self._table.update(count_start, strict=True)

    def _change_one(self, session_id: str, change: Callable[[Record], Record]) -> None:
        """Store the result of `change` on one record, if that exists. Raises StoreError.

        `change` is called again if another process changes the record meanwhile.
        """

        def changes(rows: Mapping[str, Record]) -> Changes[Record]:
            before = rows.get(session_id)
            if before is None:
                return {}
            after = change(before)
            return {session_id: after} if after != before else {}

        self._table.update(changes, strict=True)

    def _change_watched(self, change: Callable[[Record], Record]) -> None:
        """Store the result of `change` on each running record that this tray watches.

        If the store fails, the result is kept in memory.
        """

        def change_if_watched(record: Record) -> Record:
            is_watched = record.state is State.RUNNING and record.run.tray == self.tray_process_key
            return change(record) if is_watched else record

        self._change_all(change_if_watched)

    def _change_all(self, change: Callable[[Record], Record]) -> None:
        """Store the result of `change` on every record, including those of other machines.

        If the store fails, the result is kept in memory.
        """

        def changes(rows: Mapping[str, Record]) -> Changes[Record]:
            changed = {}
            for session_id, before in rows.items():
                after = change(before)
                if after != before:
                    changed[session_id] = after
            return changed

        self._table.update(changes)


def _own_process_key() -> str:
    """Return the process key of this process, or "" if it cannot be read."""
    process = processes.by_pid(os.getpid())
    return process.key if process else ""
