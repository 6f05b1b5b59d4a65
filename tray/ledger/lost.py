"""The lost, crashed and closed sessions, as every surface shows them."""

import contextlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tray import claude
from tray.base.text import plain
from tray.base.this_computer import Clock
from tray.claude import commands
from tray.claude.flags import Invocation
from tray.judge.describe import folder_name
from tray.judge.rules import classify
from tray.judge.safety import refusal_to_type
from tray.ledger import conversation, held_back
from tray.ledger.held_back import Decision, LastState, Wishes, as_launched, last_state_of
from tray.ledger.record import Record
from tray.ledger.states import WANTED_BACK, LostWith, State
from tray.model import Absent, Observation, Session
from tray.terminal import Ability, Pane, ServerList, Terminals, TerminalWait


class Absentees(NamedTuple):
    crashed: list[Session]
    lost: tuple[Absent, ...]
    closed: tuple[Absent, ...]


def closed_session(record: Record) -> Absent:
    """Few closed sessions are ever resumed, so their last state is not worked out for a list."""
    back = as_launched(record)
    return _absent(back, held_back.decide(back, Wishes(is_named=True)))


def _absent(back: LastState, decision: Decision) -> Absent:
    record, saved_pane = back.record, back.record.place.saved_pane
    is_lost = record.state is State.LOST
    return Absent(
        id=record.id,
        name=plain(record.name, 80),
        cwd=record.cwd,
        position=saved_pane and plain(saved_pane.position),
        last_seen=record.last_seen,
        flags=back.flags,
        loss=f"{record.run.boot[:8]}/{record.run.process}" if is_lost else "",
        error=record.attempts.error,
        turn=back.turn.turn,
        turn_since=back.turn.since or None,
        held_back=decision.why,
        bypasses=back.bypasses,
        folder_name=folder_name(record.cwd) if record.is_unnamed else None,
        terminal=record.ran_in,
        launcher=decision.launcher_to_offer,
        task=back.task,
    )


def awaited_by(
    record: Record, terminals: Terminals, server_list: ServerList
) -> TerminalWait | None:
    """Return why the session's terminal cannot take it back just now."""
    saved_pane = record.place.saved_pane
    return saved_pane and terminals.awaited(
        record.place.terminal, saved_pane.socket, record.id, server_list
    )


def open_conversations(sessions: Iterable[Session]) -> dict[str, Session]:
    """Return the sessions by id, with those that are being resumed and have no session file yet."""
    found = {}
    for session in sessions:
        seen = session.observation
        if seen and seen.process not in ("gone", "defunct"):
            found[session.id or commands.conversation_resumed(seen.invocation) or ""] = session
    return found


class AbsenteeList:
    """Describes a record again only when it has changed, since that reads its transcript."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._comebacks: dict[Record, LastState] = {}
        self._closed: dict[Record, Absent] = {}
        self._crashed: dict[Record, Session] = {}

    def of(
        self,
        records: Iterable[Record],
        sessions: Sequence[Session],
        *,
        panes: Mapping[int, Pane],
        approved_launchers: Collection[str],
    ) -> Absentees:
        gone = [record for record in records if record.state is not State.RUNNING]
        is_open = open_conversations(sessions) if gone else {}
        gone = sorted((record for record in gone if record.id not in is_open), key=seat_order)
        wanted = [record for record in gone if record.state in WANTED_BACK]
        self._comebacks = {r: self._comebacks.get(r) or last_state_of(r) for r in wanted}
        self._closed = {
            r: self._closed.get(r) or closed_session(r) for r in gone if r.state not in WANTED_BACK
        }
        self._crashed = {
            r: self._crashed.get(r) or self._session(r) for r in wanted if r.state is State.CRASHED
        }
        crashed, lost = [], []
        for record, back in self._comebacks.items():
            has_crashed = record.state is State.CRASHED
            wishes = Wishes(is_named=has_crashed, approved_launchers=approved_launchers)
            decision = held_back.decide(back, wishes)
            if has_crashed:
                session = _in_pane(self._crashed[record], record, panes)
                launcher = decision.launcher_to_offer
                crashed.append(replace(session, held_back=decision.why, launcher=launcher))
            else:
                lost.append(replace(_absent(back, decision), lost_with=self._lost_with(record)))
        closed = sorted(self._closed.values(), key=lambda absent: -absent.last_seen)
        return Absentees(crashed, tuple(lost), tuple(closed))

    def _lost_with(self, record: Record) -> str:
        """A restart often begins with a logout, and that is all that the tray then saw."""
        cause, has_restarted = record.ending.lost_with, record.run.boot != self._clock.boot
        if has_restarted and cause != LostWith.TERMINAL:
            return str(LostWith.RESTART)
        return cause or str(LostWith.TERMINAL)

    def _session(self, record: Record) -> Session:
        turn, since = self._comebacks[record].turn
        seen = Observation(
            record.id,
            process="gone",
            invocation=Invocation("server" if record.is_server else "session"),
            home=Path(record.home),
            cwd=record.cwd,
            death=record.ending.cause,
        )
        verdict, link, activity, because = classify(seen)
        saved_pane, error = record.place.saved_pane, record.attempts.error
        return Session(
            key=record.id,
            id=record.id,
            name=plain(record.name, 80),
            verdict=verdict,
            link=link,
            activity=activity,
            evidence=because,
            refusal=refusal_to_type(seen),
            since=record.last_seen,
            home=record.home,
            cwd=record.cwd,
            position=saved_pane and plain(saved_pane.position),
            detail=f"Not resumed: {error}" if error else _last_doing(record),
            observation=seen,
            turn=turn,
            turn_since=since or None,
            folder_name=folder_name(record.cwd) if record.is_unnamed else None,
            terminal=record.ran_in,
            abilities=Ability(0),
            task=self._comebacks[record].task,
        )


def _last_doing(record: Record) -> str | None:
    """This is read when it is needed and never stored: a command line can hold a secret."""
    with contextlib.suppress(OSError):
        if path := conversation.transcript_of(record):
            return str(claude.post_mortem(path)) or None
    return None


def _in_pane(session: Session, record: Record, panes: Mapping[int, Pane]) -> Session:
    saved_pane = record.place.saved_pane
    same_id = (p for p in panes.values() if saved_pane and p.id == saved_pane.pane)
    pane = next((pane for pane in same_id if pane.server == record.place.server), None)
    if pane is None or session.observation is None:
        return session
    seen = replace(session.observation, pane=pane)
    session = replace(session, pane=pane.id, socket=pane.socket, abilities=pane.abilities)
    return replace(session, position=plain(pane.position), observation=seen)


def seat_order(record: Record) -> tuple[bool, tuple[str, str, int, int], str]:
    saved_pane = record.place.saved_pane
    where = (
        (saved_pane.socket, saved_pane.session, saved_pane.window, saved_pane.number)
        if saved_pane
        else ("", "", 0, 0)
    )
    return saved_pane is None, where, record.id
