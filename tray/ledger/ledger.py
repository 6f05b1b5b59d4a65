"""Keeping the ledger in step with each scan."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tray.base import processes
from tray.base.errors import Refused
from tray.claude import relaunch
from tray.claude.home import SESSION_ID
from tray.claude.markers import Markers
from tray.claude.statuses import is_background_job
from tray.judge import facts
from tray.ledger import entry, fate
from tray.ledger.record import Record, ledger_table
from tray.model import Link, Observation, Session
from tray.store.database import Store
from tray.store.table import Changes, Table

KEPT_SECONDS = 7 * 86400
MOST_CLOSED = 200
MOST_LAUNCHES, LAUNCH_SECONDS = 3, 30
QUIET = ("closed", "ended")


class Ledger:
    def __init__(self, store: Store | None = None, *, keeper: str = "") -> None:
        """`keeper` is the tray's process, which stands in for the server of a session outside tmux:
        a logout ends both, and a closed terminal only one.
        """
        self.table = ledger_table(store or Store())
        self.shutting_down = False
        self._keeper = keeper
        self._learnt: dict[str, tuple[Observation, Record]] = {}

    def records(self) -> Mapping[str, Record]:
        return self.table.read()

    def waiting(self) -> list[Record]:
        """Those that the user would want back."""
        return [record for record in self.records().values() if record.state in ("lost", "crashed")]

    def homes(self) -> set[Path]:
        return set(map(Path, {r.home for r in self.records().values() if r.state not in QUIET}))

    def sockets(self) -> set[str]:
        return {
            r.seat.socket
            for r in self.records().values()
            if r.seat and r.state in ("running", "crashed")
        }

    def amend(self, session_id: str, change: Callable[[Record], Record]) -> None:
        """Raises StoreError."""
        self.table.update(
            lambda rows: {session_id: change(rows[session_id])} if session_id in rows else {},
            strict=True,
        )

    def release(self) -> None:
        """The tray was told to quit, so its end says nothing about any session."""
        self.table.update(
            lambda rows: {
                record.id: record._replace(host_process="")
                for record in rows.values()
                if self._keeper and record.host_process == self._keeper
            }
        )
        self._keeper = ""

    def reconcile(self, sessions: Sequence[Session], markers: Markers, *, blind: bool) -> None:
        running: dict[str, list[Session]] = {}
        for session in sessions:
            if session.id and session.observation and session.observation.process != "defunct":
                running.setdefault(session.id, []).append(session)
        watched, now = self._learnt, fate.Circumstances(markers, self.shutting_down, blind)
        learnt: dict[str, tuple[Observation, Record]] = {}

        def changes(rows: Mapping[str, Record]) -> dict[str, Record | None]:
            new: dict[str, Record] = {}
            for session_id, copies in running.items():
                last = rows.get(session_id)
                # A conversation that is open twice stays with the process that was recorded.
                session = next((s for s in copies if last and s.key == last.process), copies[0])
                seen, known = session.observation, watched.get(session_id)
                is_same = known and known[0] is seen and known[1] == last
                record = last if is_same else self._learn(session, last)
                if record and seen:
                    new[session_id], learnt[session_id] = record, (seen, record)
            busy = {record.process for record in new.values()}
            for record in rows.values():
                if record.id not in running and record.state in ("running", "leaving", "crashed"):
                    its_own = now._replace(was_watched=record.id in watched)
                    new |= _absent(record, {**rows, **new}, busy, its_own)
            return {**_expired(rows), **{k: v for k, v in new.items() if v != rows.get(k)}}

        self.table.update(changes)
        self._learnt = learnt

    def _learn(self, session: Session, last: Record | None) -> Record | None:
        seen = session.observation
        assert seen is not None and session.id is not None
        if last and last.state == "running" and entry.is_run_by(last, seen.key):
            record = last
        elif process := processes.by_key(seen.key):
            record = entry.first_record(session.id, process, seen.invocation, seen.home)
            record = record._replace(launches=last.launches if last else ())
            if last and is_background_job(seen.file):
                record = _inheriting(record, last)
        else:
            return last
        record = _in_its_mode(record, seen)._replace(
            name=session.name,
            # The process follows a move to a worktree, which the session file does not.
            cwd=processes.cwd(seen.pid) or record.cwd or seen.cwd,
            started_at=(seen.file and seen.file.started_at) or record.started_at,
            remote_off=_wants_no_link(session, seen, record.remote_off),
        )
        if seen.pane:
            record = entry.seated(record, seen.pane)
        elif not record.seat:  # a pane that cannot be seen just now is not forgotten
            keeper = record.host_process if processes.by_key(record.host_process) else ""
            record = record._replace(host_process=self._keeper or keeper)
        return record if record == last else record._replace(last_seen=time.time())


def _in_its_mode(record: Record, seen: Observation) -> Record:
    """The footer shows Shift+Tab at once, and the transcript only with the next prompt."""
    shown, filed = seen.screen.mode if seen.screen else None, seen.transcript.mode
    if not shown and record.mode_on_screen:
        shown = relaunch.MANUAL if seen.screen and seen.screen.is_empty else record.mode
    return record._replace(
        mode=shown or filed, mode_on_screen=bool(shown), mode_in_transcript=filed
    )


def _wants_no_link(session: Session, seen: Observation, before: bool) -> bool:
    if session.link is Link.OFF:
        notice = facts.current_notice(seen)
        return notice is not None and notice.kind == "off"
    return before if session.link is Link.UNKNOWN else session.link is Link.HELD_ELSEWHERE


def _absent(
    record: Record, rows: Mapping[str, Record], busy: set[str], now: fate.Circumstances
) -> dict[str, Record]:
    """The new state of a record that no session answers to, and of the one it went on as."""
    closed = record._replace(state="closed", last_seen=time.time())
    heir = fate.last_word(record).continued_in if record.state != "crashed" else None
    if heir and heir != record.id and SESSION_ID.fullmatch(heir):
        known = rows.get(heir) or record._replace(id=heir, exit_reason=None)
        known = _inheriting(known, record)
        is_gone = known.state == "running" and not fate.is_alive(known)
        return {record.id: closed, heir: fate.judged(known, now) if is_gone else known}
    if not fate.is_alive(record):
        return {record.id: fate.judged(record, now)}
    has_switched = record.process in busy  # by /clear or /resume
    return {record.id: closed} if has_switched else {}


def _inheriting(background: Record, front: Record) -> Record:
    """A background process has neither the user's flags nor a pane."""
    place = front if front.seat and not background.seat else background
    return background._replace(
        flags=front.flags,
        left_out=front.left_out,
        program=front.program,
        seat=place.seat,
        host_process=place.host_process,
    )


def _expired(rows: Mapping[str, Record]) -> dict[str, None]:
    quiet = sorted((r.last_seen, r.id) for r in rows.values() if r.state in QUIET)
    too_old = time.time() - KEPT_SECONDS
    surplus = len(quiet) - MOST_CLOSED
    return {key: None for n, (at, key) in enumerate(quiet) if at < too_old or n < surplus}


def spend_launch(ledger: Table[Record], record: Record) -> None:
    """Raise Refused for a conversation that is being started over and over."""

    def spend(rows: Mapping[str, Record]) -> Changes[Record]:
        stored, now = rows.get(record.id, record), processes.uptime()
        recent = [at for at in stored.launches if 0 <= now - at < LAUNCH_SECONDS]
        if len(recent) >= MOST_LAUNCHES:
            wait = math.ceil(recent[0] + LAUNCH_SECONDS - now)
            raise Refused(f"it was started {len(recent)} times just now; try again in {wait} s")
        return {record.id: stored._replace(launches=(*recent, now))}

    ledger.update(spend, strict=True)
