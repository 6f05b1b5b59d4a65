"""This module defines `Machine`, which scans, and owns the settings, store, terminals and clock.

A scan has two steps. `scan_only` reads and judges, and `save` writes the result to the store. Most
callers want `take_snapshot` or `scan_and_save`, which do both.
"""

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tray import terminal
from tray.base.errors import TrayError
from tray.base.text import one_line
from tray.base.this_computer import Clock
from tray.claude.home import sessions_folder
from tray.claude.session_files import is_in_background
from tray.config import Config, Settings
from tray.judge import describe
from tray.judge.rules import DEFAULT_RULES, Rule
from tray.judge.safety import Obstacle
from tray.ledger.ledger import Ledger
from tray.ledger.lost import AbsentSessionLister, expiry_warnings, terminal_wait_for
from tray.ledger.lost_flags import lost_flags_of
from tray.ledger.private_values import KeyringSync
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.ledger.update import LedgerUpdate
from tray.ledger.why_it_ended import Circumstances, was_mid_turn
from tray.model import (
    LOCAL,
    Absent,
    CostKind,
    Host,
    Link,
    Observation,
    RebootCost,
    ScanWarning,
    Session,
    Snapshot,
    Turn,
    Verdict,
    WarningKind,
)
from tray.scanning.find_sessions import FoundSessions, SessionFinder
from tray.scanning.judging import JudgedSessions, SessionJudge
from tray.scanning.ledger_ids import with_ids_from_the_ledger
from tray.scanning.memory_use import MemoryMeter
from tray.scanning.outages import Outages
from tray.scanning.outdated import InstalledReleases
from tray.scanning.read_session import HomeStateReader, LiveSession
from tray.scanning.reboot_costs import RebootCostFinder
from tray.store import migrations
from tray.store.action_log import ActionLog
from tray.store.database import Store
from tray.store.memory import PendingPresses, PendingUpdates, ReadMarks
from tray.store.rate_guard import RateGuard
from tray.store.table import Notes
from tray.terminal import ServerList, Terminals

_LOCK_TIMEOUT_SECONDS = 30
_MAX_SCAN_TRIES = 3
_LAST_IN_SORT_ORDER = "\U0010ffff"  # the highest code point


class Scope(NamedTuple):
    """How much a scan reads again. By default, that is everything."""

    # If False, the lost sessions and the installed releases are checked only now and then.
    is_thorough: bool = True
    # If given, the names of the files that were written. Then only the sessions that have just
    # changed are read, if that is enough.
    changed_files: frozenset[str] | None = None


THOROUGH_SCAN = Scope()


class Scan(NamedTuple):
    """The result of a scan: the snapshot to show, what was read, and the changes to store."""

    snapshot: Snapshot
    found_sessions: FoundSessions
    judged: JudgedSessions
    ledger_update: LedgerUpdate
    is_partial: bool  # only the sessions whose file had changed were read


class Machine:
    """This machine's sessions, settings and stored state.

    Build one where the program begins, and pass it on. Threads can share it: one scans at a time,
    and a thread that has waited too long for its turn gets a TrayError.
    """

    def __init__(
        self, rules: Sequence[Rule] = DEFAULT_RULES, terminals: Terminals | None = None
    ) -> None:
        """Set up the store, settings and ledger, first migrating a Mac's legacy files. Do not scan.

        `rules` decide the verdicts that are shown. `terminals` defaults to all the supported ones.
        """
        self.rules = tuple(rules)
        self.store = Store()
        self.clock = Clock()
        migrations.migrate_legacy_settings()
        if earlier_store_path := migrations.legacy_store_path(self.store):
            migrations.migrate_legacy_store(Store(earlier_store_path), self.store)

        self.settings = Settings()
        self.terminals = terminals or terminal.supported_terminals()
        self.notes = Notes(self.store)
        self.action_log = ActionLog(self.store)
        self.ledger = Ledger(self.store, self.notes, self.clock)
        self.keyring = KeyringSync(self.ledger, self.settings, self.clock)
        self.rate_guard = RateGuard(self.store, clock=self.clock.uptime)
        self.shutting_down = False  # the tray sets this when the system announces a shutdown
        self.pending_presses = PendingPresses(self.store)
        self.pending_updates = PendingUpdates(self.store)
        self.home_states = HomeStateReader(self.notes)
        self.read_marks = ReadMarks(self.store)
        self.outages = Outages(self.notes, self.clock)

        self._finder = SessionFinder(self.terminals, self.clock, self.home_states)
        self._judge = SessionJudge(self.store, self.clock)
        self._absentees = AbsentSessionLister(self.clock)
        self._releases = InstalledReleases(self.notes, self.clock)
        self._reboot_costs = RebootCostFinder(self.clock)
        self._memory_meter = MemoryMeter(self.clock)
        self._lock = threading.RLock()
        self._last_scan: Scan | None = None
        self._last_saved_scan: Scan | None = None

    def scan_only(self, scope: Scope = THOROUGH_SCAN) -> Scan:
        """Find and judge every session, and work out what became of those that are gone.

        This rereads the settings, and the result becomes `last_scan`. Nothing is written to the
        store until the result is passed to `save`.
        """
        with self._scan_lock():
            if scope.is_thorough:
                self._absentees.look_again()
                self._releases.look_again()
            config = self.settings.refresh()

            last = self._last_scan
            found = None
            if last and scope.changed_files is not None:
                found = self._finder.find_changes(scope.changed_files, config.markers)
                if found and _shows_the_same(found, last.found_sessions):
                    return last
            is_partial = found is not None
            found = found or self._find_all_sessions(config)

            records = self.ledger.records()
            observations = with_ids_from_the_ledger(found.observations, records, self.clock)
            observations = self.outages.mark_affected(observations, config.probe_url)
            found = found._replace(observations=observations)

            other_machines_records = self.ledger.records_of_other_machines().values()
            judged = self._judge.judge(
                found,
                records=records,
                other_machines_keys={record.run.process for record in other_machines_records},
                now=self.clock.now(),
            )

            circumstances = Circumstances(
                clock=self.clock,
                terminals=self.terminals,
                server_list=found.server_list,
                markers=config.markers,
                shutting_down=self.shutting_down,
                has_blind_spot=bool(found.blind_spots),
                tray_process_key=self.ledger.tray_process_key,
            )
            ledger_update = self.ledger.plan_update(judged.sessions, circumstances)
            snapshot = self._build_snapshot(found, judged.sessions, ledger_update.after)
            self._last_scan = Scan(
                snapshot=snapshot,
                found_sessions=found,
                judged=judged,
                ledger_update=ledger_update,
                is_partial=is_partial,
            )
            return self._last_scan

    def save(self, scan: Scan) -> bool:
        """Write a scan's changes to the store. Return False if the scan should be repeated.

        That is so if another process wrote first, in which case only some changes may have been
        stored, or if the scan found a new login, which affects the other sessions of that home.
        """
        with self._scan_lock():
            self.store.upgrade_if_old()
            self.notes.save()
            ledger_was_saved = self.ledger.apply_update(scan.ledger_update)
            memories_were_saved = self._judge.save(scan.judged)
            has_a_new_login = self.home_states.note_new_logins(scan.found_sessions.observations)
            return ledger_was_saved and memories_were_saved and not has_a_new_login

    def scan_and_save(self, scope: Scope = THOROUGH_SCAN) -> Scan:
        """Scan and store the result, up to `_MAX_SCAN_TRIES` times until `save` returns True.

        Return the last scan, even if it could not be saved. If the scan has met a Claude Code of
        an unknown release, that is asked for it, and the scan is repeated.
        """
        with self._scan_lock():
            for _ in range(_MAX_SCAN_TRIES):
                scan = self.scan_only(scope)
                if scan is self._last_saved_scan:
                    break
                if self.save(scan) and not self._releases.ask_unknown_programs():
                    self._last_saved_scan = scan
                    break
                scope = scope._replace(changed_files=None)
            if self.ledger.error:  # records that live only in memory would not outlast a reboot
                costs = (
                    *scan.snapshot.reboot_costs,
                    RebootCost(CostKind.UNKNOWN, self.ledger.error),
                )
                scan = scan._replace(snapshot=replace(scan.snapshot, reboot_costs=costs))
            return scan

    def take_snapshot(self, scope: Scope = THOROUGH_SCAN, *, with_memory: bool = False) -> Snapshot:
        """Scan and save, and return the snapshot with the warnings of the settings and the store.

        This clears the store's notice of past damage, so that warning is returned only once. Call
        this only to show the result to the user. `with_memory` fills in each session's `memory`.
        """
        snapshot = self.scan_and_save(scope).snapshot
        if with_memory:
            snapshot = self._memory_meter.with_memory(snapshot)
        past_event = self.store.damage_notice
        self.store.damage_notice = None

        faults = [self.settings.error, self.ledger.error or self._judge.error]
        warnings = [ScanWarning(WarningKind.FAULT, fault) for fault in faults if fault]
        warnings += snapshot.scan_warnings
        if past_event:
            warnings.append(ScanWarning(WarningKind.PAST_EVENT, past_event))
        return replace(snapshot, scan_warnings=tuple(warnings))

    def last_scan(self) -> Scan:
        """Return the latest scan by any thread, however old, or scan and save if there is none."""
        return self._last_scan or self.scan_and_save()

    def refresh_session(self, process_key: str) -> Snapshot:
        """Read the session with this key again, and return the last snapshot with it up to date.

        That result is not stored, and `last_scan` stays as it is. A whole scan is run and saved
        instead if the last one lacks the session, or if `_judge_again` cannot judge it alone, as
        when it has ended or is in another conversation.
        """
        with self._scan_lock():
            if self._last_scan is not None:
                snapshot = self._last_scan.snapshot
                old = _session_with_key(snapshot, process_key)
                new = self._judge_again(old) if old else None
                if new is not None:
                    sessions = (new if session is old else session for session in snapshot.sessions)
                    return replace(snapshot, sessions=tuple(sessions))
            return self.scan_and_save().snapshot

    def live_session(self, seen: Observation) -> LiveSession:
        """Return an object with which an action can observe this session again and again."""
        return LiveSession(seen, self.terminals, self.clock)

    def homes(self) -> list[Path]:
        """Return the Claude homes that the last scan read, and those of all records, sorted."""
        recorded = {Path(record.home) for record in self.ledger.records().values()}
        return sorted(self._finder.homes | recorded)

    def files_to_follow(self) -> list[Path]:
        """Return the files and folders in which a change should start a scan."""
        session_folders = [sessions_folder(home) for home in self._finder.homes]
        return [self.settings.path, *session_folders]

    def _find_all_sessions(self, config: Config) -> FoundSessions:
        """Find and observe every session, wherever the settings and the ledger say to look."""
        self.home_states.long_turn = config.long_turn_seconds
        leads = self.ledger.leads()
        return self._finder.find(
            {*config.homes, *leads.homes},
            recorded_addresses=leads.servers,
            markers=config.markers,
            recorded_keys=leads.process_keys,
        )

    def _build_snapshot(
        self, found: FoundSessions, running: list[Session], records: Mapping[str, Record]
    ) -> Snapshot:
        """Return the snapshot of the running sessions, and of the recorded ones that do not run.

        This also applies custom rules, marks duplicates and outdated sessions, sorts, and gathers
        the blind spots and the costs of a reboot.
        """
        approved_launchers = self.ledger.approved_launchers()
        crashed, lost, parked, closed = self._absentees.describe(
            records, running, servers=found.server_list, approved_launchers=approved_launchers
        )
        crashed_ids = {session.id for session in crashed}
        alive = [
            _with_recorded_fields(session, records)
            for session in running
            if session.id not in crashed_ids
        ]
        alive = describe.mark_leads(describe.mark_duplicates(alive))
        is_offline = self._misses_the_network(running)
        sessions = self._releases.mark_outdated(alive, records, is_offline=is_offline) + crashed
        if self.rules != DEFAULT_RULES:
            sessions = [describe.with_custom_rules(session, self.rules) for session in sessions]
        sessions = [self._with_next_try(session) for session in sessions]
        sessions.sort(key=lambda session: (session.rank, _pane_order(session), session.key))

        blind_spots = list(found.blind_spots)
        if is_offline:
            blind_spots.append(Obstacle.OFFLINE.value)
        blind_spots += _unexplained_end_blind_spots(records)

        lost_with_waits = tuple(
            self._with_terminal_wait(absent, records[absent.id], found.server_list)
            for absent in lost
        )
        warnings = describe.duplicate_warnings(sessions)
        warnings += expiry_warnings((*lost, *parked), self.clock.now())
        reboot_costs = self._reboot_costs.find(
            sorted(alive, key=_pane_order),
            records,
            blind_spots=found.blind_spots,
            approved_launchers=approved_launchers,
        )
        return Snapshot(
            sessions=tuple(sessions),
            lost=lost_with_waits,
            parked=parked,
            closed=closed,
            hosts=(Host(LOCAL, "up" if sessions else "down"),),
            blind_spots=tuple(blind_spots),
            scan_warnings=tuple(warnings),
            offline_hosts=(LOCAL,) if is_offline else (),
            reboot_costs=reboot_costs,
        )

    def _judge_again(self, session: Session) -> Session | None:
        """Read one session afresh and judge it, or return None if that takes a whole scan.

        It does if the session has ended, cannot be read, has no file, is in another conversation,
        or has moved to the background. This also refreshes `home_states`.
        """
        before = session.observation
        if before is None or before.process == "gone" or before.blind:
            return None
        self.home_states.refresh()
        live = self.live_session(replace(before, home_state=self.home_states.read(before.home)))
        seen = live.observe()
        is_in_the_same_conversation = seen.file is not None and seen.file.session_id == session.id
        if seen.process == "gone" or seen.blind or not is_in_the_same_conversation:
            return None
        if is_in_background(seen.file):  # its pane belongs to another process
            return None

        records = self.ledger.records()
        seen = replace(seen, is_in_an_outage=before.is_in_an_outage)
        judged = self._judge.judge_alone(seen, live.viewer, records)
        judged = _with_recorded_fields(judged, records)
        judged = replace(
            judged,
            also_open_in=session.also_open_in,
            outdated=session.outdated,
            update_refusal=session.update_refusal,
        )
        if self.rules != DEFAULT_RULES:
            judged = describe.with_custom_rules(judged, self.rules)
        return self._with_next_try(judged)

    def _misses_the_network(self, sessions: Sequence[Session]) -> bool:
        """Return True if the network is down, and a session is working or its link is not OFF."""
        return self.home_states.is_offline and any(
            session.link is not Link.OFF or session.turn is Turn.WORKING for session in sessions
        )

    def _with_next_try(self, session: Session) -> Session:
        """Return the session with `next_try` set, if an automatic reconnect has to wait.

        That needs a `reconnectable` session, and `auto_reconnect` on or an automatic last attempt.
        """
        if session.verdict is not Verdict.RECONNECTABLE:
            return session
        wait, was_automatic = self.rate_guard.automatic_wait(session.key)
        # Another machine's tray may be the one that reconnects, whatever the settings here say.
        if wait and (was_automatic or self.settings.config.auto_reconnect):
            return replace(session, next_try=round(self.clock.now() + wait))
        return session

    def _with_terminal_wait(self, lost: Absent, record: Record, server_list: ServerList) -> Absent:
        """Return the lost session with `waits_for` and `pending` set, where they apply.

        `waits_for` is why its terminal cannot take it back yet. `pending` means that a resume was
        asked for in this boot, and had to wait.
        """
        wait = terminal_wait_for(record, self.terminals, server_list)
        waits_for = wait.reason if wait else None
        is_pending = record.attempts.asked_in == self.clock.boot
        if waits_for or is_pending:
            return replace(lost, waits_for=waits_for, pending=is_pending)
        return lost

    @contextlib.contextmanager
    def _scan_lock(self) -> Iterator[None]:
        """Hold the lock that lets one thread scan at a time. The thread that has it can nest this.

        Raises TrayError after waiting `_LOCK_TIMEOUT_SECONDS` for another thread.
        """
        if not self._lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS):
            raise TrayError("the check of your sessions is taking too long")
        try:
            yield
        finally:
            self._lock.release()


def _shows_the_same(found: FoundSessions, earlier: FoundSessions) -> bool:
    """Return True if nothing that was found gives a reason to judge the sessions again."""
    has_same_viewers = found.viewers == earlier.viewers
    return found.observations == earlier.observations and has_same_viewers and not found.blind_spots


def _session_with_key(snapshot: Snapshot, process_key: str) -> Session | None:
    for session in snapshot.sessions:
        if session.key == process_key:
            return session
    return None


def _unexplained_end_blind_spots(records: Mapping[str, Record]) -> list[str]:
    """Return a blind spot for each session that has ended mid-turn, and may yet prove crashed."""
    return [
        f"{one_line(record.name, 80)} has ended mid-turn, and it is not yet known why"
        for record in records.values()
        if record.state is State.LEAVING and was_mid_turn(record)
    ]


def _with_recorded_fields(session: Session, records: Mapping[str, Record]) -> Session:
    """Return the session with `continue_at` and `lacks` filled in from its record.

    If its pane cannot be read and it has no position, it also gets the recorded one. A record that
    belongs to another process is ignored.
    """
    record = records.get(session.id or "")
    if record is None or record.run.process != session.key:
        return session

    # A session whose terminal cannot be asked is still where it was last seen.
    saved_pane = record.place.saved_pane
    if saved_pane and session.observation and session.observation.blind and not session.position:
        session = replace(session, position=one_line(saved_pane.position))
    if record.progress.continue_at:
        session = replace(session, continue_at=record.progress.continue_at)
    if lost_flags := lost_flags_of(record):
        session = replace(session, lacks=one_line(", ".join(lost_flags), 600))
    return session


def _pane_order(session: Session) -> tuple[str, int, int]:
    """Return a sort key for the position of the session's pane. Sessions without one come last."""
    pane = session.observation.pane if session.observation else None
    if pane is None:
        return _LAST_IN_SORT_ORDER, 0, 0
    return pane.session, pane.window, pane.number
