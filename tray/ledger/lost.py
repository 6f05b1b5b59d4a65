"""This module turns the records of sessions that are not running into what the user is shown.

A lost, parked or closed session becomes an `Absent`. A crashed session becomes a `Session`, since
it is listed among the running ones.
"""

import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from tray import claude
from tray.base import mounts
from tray.base.text import join_names, one_line
from tray.base.this_computer import Clock
from tray.claude import commands, settings
from tray.claude.flags import Invocation
from tray.judge.describe import folder_name
from tray.judge.rules import classify
from tray.judge.safety import refusal_to_type
from tray.ledger import held_back
from tray.ledger.held_back import HoldDecision, UserChoices
from tray.ledger.last_state import (
    LastState,
    hung_folder_of,
    last_state_from_launch,
    last_state_of,
    last_state_without_transcript,
)
from tray.ledger.record import Record
from tray.ledger.states import ON_OFFER, LostWith, State
from tray.model import Absent, Observation, ScanWarning, Session, WarningKind
from tray.terminal import Ability, Pane, ServerList, Terminals, TerminalWait

_MAX_NAME_LENGTH = 80
_SHORT_BOOT_ID_LENGTH = 8
_SECONDS_PER_DAY = 86400
_EXPIRY_NOTICE_SECONDS = 3 * _SECONDS_PER_DAY
_READ_PERIODS_AGAIN_SECONDS = 60  # that reads the settings of every project
_DECIDE_AGAIN_SECONDS = 30

_Shown = TypeVar("_Shown", bound=Session | Absent)


class AbsentSessions(NamedTuple):
    """The recorded sessions that are not running, by what became of them."""

    crashed: list[Session]
    lost: tuple[Absent, ...]  # in the order of their saved panes
    parked: tuple[Absent, ...]  # in the same order
    closed: tuple[Absent, ...]  # the most recent first


class _Described(NamedTuple):
    """A record that is not running, with how it is shown."""

    record: Record
    last_state: LastState | None  # None unless the session is on offer
    shown: Session | Absent


class AbsentSessionLister:
    """Lists the crashed, lost, parked and closed sessions for each scan.

    Describing a record reads its transcript, so that is done only when the record changes. Whether
    a session is held back also depends on files and ports, which are checked every 30 s.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._records: list[Record] = []  # those that were last listed
        self._approved_launchers: Collection[str] = ()
        self._described: dict[str, _Described] = {}  # by conversation id
        self._listed = AbsentSessions(crashed=[], lost=(), parked=(), closed=())
        self._decided_at = -math.inf  # the uptime at which every hold was last decided
        self._periods: dict[str, tuple[int, float]] = {}  # by home: days, and the uptime when read

    def look_again(self) -> None:
        """Make the next `describe` decide every hold afresh, however recently that was done."""
        self._decided_at = -math.inf

    def describe(
        self,
        records: Mapping[str, Record],
        sessions: Sequence[Session],
        *,
        servers: ServerList,
        approved_launchers: Collection[str],
    ) -> AbsentSessions:
        """Return the sessions among the records that do not run, and update the caches.

        A conversation that one of the scan's `sessions` has open is left out. A LEAVING or ENDED
        record is listed as closed. A crashed session is linked to its pane if a server has that.
        """
        open_by_id = open_conversations(sessions)
        absent_records = [
            record
            for record in records.values()
            if record.state is not State.RUNNING and record.id not in open_by_id
        ]
        now = self._clock.uptime()
        is_due = now - self._decided_at > _DECIDE_AGAIN_SECONDS
        must_decide = is_due or approved_launchers != self._approved_launchers
        if must_decide or absent_records != self._records:
            self._approved_launchers = approved_launchers
            self._list(absent_records, records.values(), must_decide=must_decide)
            self._records = absent_records
        if must_decide:
            self._decided_at = now

        crashed = [
            _with_present_pane(session, records[session.key], servers)
            for session in self._listed.crashed
        ]
        return self._listed._replace(crashed=crashed)

    def _list(
        self, absent_records: list[Record], all_records: Collection[Record], *, must_decide: bool
    ) -> None:
        """Describe the records that have changed, and sort all of them into `_listed`.

        With `must_decide`, the holds of the unchanged ones are decided again too.
        """
        described = {}
        for record in sorted(absent_records, key=_saved_pane_order):
            known = self._described.get(record.id)
            was_unreadable = known and known.last_state and known.last_state.hung_folder
            if known is None or known.record != record or (must_decide and was_unreadable):
                known = self._describe_record(record, all_records)
            elif must_decide and known.last_state:
                known = self._with_present_hold(known, all_records)
            elif must_decide and _closed_session_has_its_files_again(known):
                known = self._describe_record(record, all_records)
            described[record.id] = known
        self._described = described

        shown = [known.shown for known in described.values()]
        absent = [session for session in shown if isinstance(session, Absent)]
        closed = [session for session in absent if session.is_closed]
        self._listed = AbsentSessions(
            crashed=[session for session in shown if isinstance(session, Session)],
            lost=tuple(session for session in absent if session.is_lost),
            parked=tuple(session for session in absent if session.is_parked),
            closed=tuple(sorted(closed, key=lambda session: -session.last_seen)),
        )

    def _describe_record(self, record: Record, all_records: Collection[Record]) -> _Described:
        """Return how a record is shown. If it is on offer, this reads its transcript."""
        if record.state not in ON_OFFER:
            return _Described(record, last_state=None, shown=describe_closed_session(record))

        last_state = last_state_of(record)
        shown: Session | Absent
        if record.state is State.CRASHED:
            shown = _describe_crashed(last_state)
        elif record.state is State.LOST:
            shown = replace(_describe_absent(last_state), lost_with=self._cause_of_loss(record))
        else:
            shown = replace(_describe_absent(last_state), is_parked=True)
        return self._with_present_hold(_Described(record, last_state, shown), all_records)

    def _with_present_hold(self, known: _Described, all_records: Collection[Record]) -> _Described:
        """Return a session on offer with why it is held back now, and when its transcript expires.

        If neither has changed, the same object is returned, which later steps compare quickly.
        """
        record, last_state, before = known
        assert last_state is not None
        choices = UserChoices(
            is_named=record.state is not State.LOST, approved_launchers=self._approved_launchers
        )
        shown = _with_hold(before, held_back.decide_hold(last_state, choices))
        if isinstance(shown, Absent) and not mounts.hangs(record.home):
            expires_at = _transcript_expiry(
                last_state, self._cleanup_days(record.home, all_records)
            )
            if expires_at != shown.expires_at:
                shown = replace(shown, expires_at=expires_at)
        return known._replace(shown=shown)

    def _cleanup_days(self, home: str, records: Iterable[Record]) -> int:
        """Return the shortest cleanup period in this home, as it was at most a minute ago."""
        now = self._clock.uptime()
        days, read_at = self._periods.get(home, (0, -math.inf))
        if now - read_at > _READ_PERIODS_AGAIN_SECONDS:
            days = _shortest_cleanup_days(home, records)
            self._periods[home] = (days, now)
        return days

    def _cause_of_loss(self, record: Record) -> str:
        """Return what to tell the user that the session was lost with, as a value of `LostWith`.

        After a reboot that is RESTART, unless the session was recorded as lost with its terminal.
        """
        recorded_cause = record.ending.lost_with
        has_rebooted = record.run.boot != self._clock.boot
        # A reboot often begins with a logout, and the logout is all that the tray saw at the time.
        if has_rebooted and recorded_cause != LostWith.TERMINAL:
            return str(LostWith.RESTART)
        return recorded_cause or str(LostWith.TERMINAL)


def describe_closed_session(record: Record) -> Absent:
    """Return the `Absent` that shows a closed session, with its flags as they were at its launch.

    Few closed sessions are ever resumed, so their last state is not worked out for a list.
    """
    launched = last_state_from_launch(record)
    decision = held_back.decide_hold(launched, UserChoices(is_named=True))
    return _with_hold(_describe_absent(launched), decision)


def expiry_warnings(absent: Iterable[Absent], now: float) -> list[ScanWarning]:
    """Return one warning that names the sessions whose transcript has under 3 days left, if any."""
    expiring = {
        session: session.expires_at
        for session in absent
        if session.expires_at and session.expires_at - now < _EXPIRY_NOTICE_SECONDS
    }
    if not expiring:
        return []
    labels = join_names([session.label for session in expiring])
    first_day = time.strftime("%d %b", time.localtime(min(expiring.values())))
    them = "it" if len(expiring) == 1 else "them"
    text = (
        f"Claude Code may delete {labels} on {first_day}, since it removes unused conversations. "
        f"To keep {them}, resume {them}, or raise {settings.CLEANUP_PERIOD} in its settings."
    )
    return [ScanWarning(WarningKind.TRANSCRIPT_EXPIRES, text)]


def terminal_wait_for(
    record: Record, terminals: Terminals, server_list: ServerList
) -> TerminalWait | None:
    """Return why the session's terminal cannot take it back at present. This does not wait.

    Returns None if the terminal can, or if the record has no saved pane.
    """
    saved_pane = record.place.saved_pane
    if not saved_pane:
        return None
    return terminals.reason_to_wait(
        record.place.terminal,
        recorded=saved_pane.socket,
        conversation=record.id,
        server_list=server_list,
    )


def open_conversations(sessions: Iterable[Session]) -> dict[str, Session]:
    """Return the sessions whose process is alive, by conversation id.

    A session that is being resumed and has no session file yet gets the id on its command line. One
    with no id at all is under "". Of several sessions with the same id, the last is kept.
    """
    by_id = {}
    for session in sessions:
        seen = session.observation
        if seen and seen.process not in ("gone", "defunct"):
            session_id = session.id or commands.resumed_id_or_name(seen.invocation) or ""
            by_id[session_id] = session
    return by_id


def _closed_session_has_its_files_again(closed: _Described) -> bool:
    """Return True if a closed session's folder was gone or did not answer, and is back now."""
    if not closed.shown.files_unavailable:
        return False
    launched = last_state_without_transcript(closed.record)
    return held_back.decide_hold(launched, UserChoices(is_named=True)).unavailable is None


def _with_hold(session: _Shown, decision: HoldDecision) -> _Shown:
    """Return the session, held back as decided. If that changes nothing, return the same object."""
    explanation, launcher = decision.explanation, decision.launcher_to_offer
    if (explanation, launcher) == (session.held_back, session.launcher):
        return session
    files_unavailable = decision.unavailable is not None
    return replace(
        session, held_back=explanation, launcher=launcher, files_unavailable=files_unavailable
    )


def _describe_absent(last_state: LastState) -> Absent:
    """Return the `Absent` that shows a lost, parked or closed session, without its hold."""
    record = last_state.record
    loss_id = ""
    if record.state is State.LOST:
        loss_id = f"{record.run.boot[:_SHORT_BOOT_ID_LENGTH]}/{record.run.process}"
    return Absent(
        id=record.id,
        name=one_line(record.name, _MAX_NAME_LENGTH),
        cwd=record.cwd,
        position=_saved_position(record),
        last_seen=record.last_seen,
        flags=last_state.flags,
        loss=loss_id,
        error=record.attempts.error,
        turn=last_state.turn.turn,
        turn_since=last_state.turn.since or None,
        bypasses=last_state.will_bypass_permissions,
        folder_name=folder_name(record.cwd) if record.is_unnamed else None,
        terminal=record.terminal_name,
        task=last_state.task,
    )


def _shortest_cleanup_days(home: str, records: Iterable[Record]) -> int:
    """Return the shortest `cleanupPeriodDays` of this home and of its sessions; 0 if none has one.

    A session cleans up the whole home, by the period of its own project or `--settings`.
    """
    launches = {
        (record.launch.flags, record.cwd)
        for record in records
        if record.home == home and not hung_folder_of(record)
    }
    periods = [settings.cleanup_days(Path(home))]
    for flags, folder in launches:
        periods.append(settings.cleanup_days_of_session(flags, Path(home), folder))
    return min((days for days in periods if days), default=0)


def _transcript_expiry(last_state: LastState, cleanup_days: int) -> float | None:
    """Return the Unix time from which Claude Code may delete the transcript, or None if none."""
    if last_state.transcript_path is None or not cleanup_days:
        return None
    try:
        written_at = last_state.transcript_path.stat().st_mtime
    except OSError:
        return None
    return int(written_at) + cleanup_days * _SECONDS_PER_DAY


def _describe_crashed(last_state: LastState) -> Session:
    """Return the `Session` that shows a crashed session, judged by the usual rules."""
    record = last_state.record
    seen = Observation(
        record.id,
        process="gone",
        invocation=Invocation("server" if record.is_server else "session"),
        home=Path(record.home),
        cwd=record.cwd,
        death=record.ending.cause,
    )
    verdict, link, activity, evidence = classify(seen)
    error = record.attempts.error
    return Session(
        key=record.id,
        id=record.id,
        name=one_line(record.name, _MAX_NAME_LENGTH),
        verdict=verdict,
        link=link,
        activity=activity,
        evidence=evidence,
        refusal=refusal_to_type(seen),
        since=record.last_seen,
        home=record.home,
        cwd=record.cwd,
        position=_saved_position(record),
        detail=f"The last resume failed: {error}" if error else _read_last_activity(last_state),
        observation=seen,
        turn=last_state.turn.turn,
        turn_since=last_state.turn.since or None,
        folder_name=folder_name(record.cwd) if record.is_unnamed else None,
        terminal=record.terminal_name,
        abilities=Ability(0),
        task=last_state.task,
    )


def _saved_position(record: Record) -> str | None:
    """Return the saved pane's position, such as "work:2.0", or None if there is no saved pane."""
    saved_pane = record.place.saved_pane
    return one_line(saved_pane.position) if saved_pane else None


def _read_last_activity(last_state: LastState) -> str | None:
    """Return what the session was doing when it crashed, or None if the transcript does not say.

    This is read when it is needed and never stored, since a command line can hold a secret.
    """
    if last_state.transcript_path is None:
        return None
    try:
        return str(claude.post_mortem(last_state.transcript_path)) or None
    except OSError:
        return None


def _with_present_pane(session: Session, record: Record, servers: ServerList) -> Session:
    """Return a crashed session with the details of its pane, if that pane still exists."""
    pane = _find_saved_pane(record, servers.all_panes())
    if pane is None or session.observation is None:
        return session
    return replace(
        session,
        pane=pane.id,
        socket=pane.socket,
        abilities=pane.abilities,
        position=one_line(pane.position),
        observation=replace(session.observation, pane=pane),
    )


def _find_saved_pane(record: Record, panes: Iterable[Pane]) -> Pane | None:
    """Return the pane that has the id and the server of the record's saved pane, or None."""
    saved_pane = record.place.saved_pane
    if not saved_pane:
        return None
    for pane in panes:
        if pane.id == saved_pane.pane and pane.server == record.place.server:
            return pane
    return None


def _saved_pane_order(record: Record) -> tuple[object, ...]:
    """Return a sort key that orders records by saved pane, and puts those without one last."""
    pane = record.place.saved_pane
    has_no_pane = pane is None
    if not pane:
        return has_no_pane, "", "", 0, 0, record.id
    return has_no_pane, pane.socket, pane.session, pane.window, pane.number, record.id
