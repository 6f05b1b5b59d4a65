"""The records of sessions that do not run, as every surface shows them."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tray import claude
from tray.base.text import plain
from tray.claude import commands, modes
from tray.claude.flags import Invocation
from tray.judge.describe import folder_name
from tray.judge.rules import classify
from tray.judge.safety import refusal_to_type
from tray.ledger import evidence
from tray.ledger.comeback import Comeback, comeback_of, held_back, unrecorded
from tray.ledger.record import Record
from tray.ledger.states import WANTED_BACK, State
from tray.model import Absent, Observation, Session
from tray.terminal import Ability, Pane, Survey, Terminals


class Absentees(NamedTuple):
    crashed: list[Session]
    lost: tuple[Absent, ...]
    closed: tuple[Absent, ...]


def absent_of(record: Record) -> Absent:
    return _absent(_comeback(record))


def _comeback(record: Record) -> Comeback:
    # Few of the closed are ever resumed, so their transcripts are not read for a list.
    if record.state in WANTED_BACK:
        return comeback_of(record)
    missing = tuple(unrecorded(record))
    return Comeback(record, record.flags, modes.bypasses(record.flags), differences=missing)


def _absent(comeback: Comeback) -> Absent:
    record, is_lost = comeback.record, comeback.record.state is State.LOST
    return Absent(
        record.id,
        plain(record.name, 80),
        cwd=record.cwd,
        position=record.seat and plain(record.seat.position),
        last_seen=record.last_seen,
        flags=comeback.flags,
        loss=f"{record.boot[:8]}/{record.process}" if is_lost else "",
        error=record.error,
        turn=comeback.turn.turn,
        turn_since=comeback.turn.since or None,
        held_back=held_back(comeback, is_named=not is_lost),
        bypasses=comeback.bypasses,
        folder_name=folder_name(record.cwd) if record.is_unnamed else None,
        terminal=record.ran_in,
    )


def awaited_by(record: Record, terminals: Terminals, survey: Survey) -> str | None:
    seat = record.seat
    return seat and terminals.awaited(record.terminal, seat.socket, record.id, survey)


def open_conversations(sessions: Iterable[Session]) -> dict[str, Session]:
    """By id, with those that are being resumed and have no session file yet."""
    found = {}
    for session in sessions:
        seen = session.observation
        if seen and seen.process not in ("gone", "defunct"):
            found[session.id or commands.conversation_resumed(seen.invocation) or ""] = session
    return found


class AbsenteeList:
    """Describes a record again only when it has changed, since that reads its transcript."""

    def __init__(self) -> None:
        self._comebacks: dict[Record, Comeback] = {}
        self._closed: dict[Record, Absent] = {}
        self._crashed: dict[Record, Session] = {}

    def of(
        self, records: Iterable[Record], sessions: Sequence[Session], panes: Mapping[int, Pane]
    ) -> Absentees:
        gone = [record for record in records if record.state is not State.RUNNING]
        is_open = open_conversations(sessions) if gone else {}
        gone = sorted((record for record in gone if record.id not in is_open), key=seat_order)
        wanted = [record for record in gone if record.state in WANTED_BACK]
        self._comebacks = {r: self._comebacks.get(r) or comeback_of(r) for r in wanted}
        self._closed = {
            r: self._closed.get(r) or absent_of(r) for r in gone if r.state not in WANTED_BACK
        }
        self._crashed = {
            r: self._crashed.get(r) or self._session(r) for r in wanted if r.state is State.CRASHED
        }
        crashed = [
            replace(_in_pane(one, r, panes), held_back=held_back(self._comebacks[r], is_named=True))
            for r, one in self._crashed.items()
        ]
        return Absentees(
            crashed,
            tuple(_absent(one) for r, one in self._comebacks.items() if r.state is State.LOST),
            tuple(sorted(self._closed.values(), key=lambda absent: -absent.last_seen)),
        )

    def _session(self, record: Record) -> Session:
        turn, since = self._comebacks[record].turn
        seen = Observation(
            record.id,
            process="gone",
            invocation=Invocation("server" if record.is_server else "session"),
            home=Path(record.home),
            cwd=record.cwd,
            death=record.cause,
        )
        verdict, link, activity, because = classify(seen)
        return Session(
            record.id,
            record.id,
            plain(record.name, 80),
            verdict,
            link,
            activity,
            because,
            refusal_to_type(seen),
            record.last_seen,
            home=record.home,
            cwd=record.cwd,
            position=record.seat and plain(record.seat.position),
            detail=f"Not resumed: {record.error}" if record.error else _last_doing(record),
            observation=seen,
            turn=turn,
            turn_since=since or None,
            folder_name=folder_name(record.cwd) if record.is_unnamed else None,
            terminal=record.ran_in,
            abilities=Ability(0),
        )


def _last_doing(record: Record) -> str | None:
    """Read when it is needed and never stored: a command line can hold a secret."""
    with contextlib.suppress(OSError):
        if path := evidence.transcript_of(record):
            return str(claude.post_mortem(path)) or None
    return None


def _in_pane(session: Session, record: Record, panes: Mapping[int, Pane]) -> Session:
    seat = record.seat
    same_id = (p for p in panes.values() if seat and p.id == seat.pane)
    pane = next((pane for pane in same_id if pane.server == record.host_process), None)
    if pane is None or session.observation is None:
        return session
    seen = replace(session.observation, pane=pane)
    place = plain(pane.position)
    session = replace(session, pane=pane.id, socket=pane.socket, abilities=pane.abilities)
    return replace(session, position=place, observation=seen)


def seat_order(record: Record) -> tuple[bool, tuple[str, str, int, int], str]:
    return not record.seat, record.seat[:4] if record.seat else ("", "", 0, 0), record.id
