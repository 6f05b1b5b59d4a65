"""The records of sessions that do not run, as every surface shows them."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tray import claude
from tray.base.text import plain
from tray.claude import commands, relaunch, settings
from tray.claude.flags import Invocation
from tray.judge.rules import classify
from tray.judge.safety import refusal_to_type
from tray.ledger import evidence
from tray.ledger.record import Record
from tray.ledger.states import State
from tray.model import Absent, Observation, Session
from tray.terminal import Pane


class Absentees(NamedTuple):
    crashed: list[Session]
    lost: tuple[Absent, ...]
    closed: tuple[Absent, ...]


def flags_for(record: Record) -> list[str]:
    """The flags that it is resumed with: its last state outranks how it was started."""
    if record.is_server:
        return list(record.flags)
    home, digest = Path(record.home), evidence.last_word(record)
    mode = record.mode if digest.mode in (None, record.mode_in_transcript) else digest.mode
    by_default = settings.bypasses_by_default(home, record.cwd)
    words = relaunch.in_mode(record.flags, mode, bypass_is_default=by_default)
    notice = digest.notice
    if record.remote_off or (notice and notice.kind == "off" and notice.at > record.last_seen):
        at_startup = settings.remote_control_at_startup(home)
        words = relaunch.without_remote_control(words, on_at_startup=at_startup)
    has_moved = record.began_in not in ("", record.cwd)
    return relaunch.anchored(words, record.began_in) if has_moved else words


def absent_of(record: Record) -> Absent:
    # Few of the closed are ever resumed, so their transcripts are not read for a list.
    words = flags_for(record) if record.state is State.LOST else record.flags
    return Absent(
        record.id,
        plain(record.name, 80),
        cwd=record.cwd,
        position=record.seat and plain(record.seat.position),
        last_seen=record.last_seen,
        flags=tuple(words),
        loss=f"{record.boot[:8]}/{record.process}" if record.state is State.LOST else "",
        error=record.error,
    )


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
        self._absent: dict[Record, Absent] = {}
        self._crashed: dict[Record, Session] = {}

    def of(
        self, records: Iterable[Record], sessions: Sequence[Session], panes: Mapping[int, Pane]
    ) -> Absentees:
        gone = [record for record in records if record.state is not State.RUNNING]
        is_open = open_conversations(sessions) if gone else {}
        gone = [record for record in gone if record.id not in is_open]
        self._crashed = {
            r: self._crashed.get(r) or self._session(r) for r in gone if r.state is State.CRASHED
        }
        self._absent = {
            r: self._absent.get(r) or absent_of(r) for r in gone if r.state is not State.CRASHED
        }
        lost = sorted((r for r in self._absent if r.state is State.LOST), key=seat_order)
        closed = (absent for r, absent in self._absent.items() if r.state is not State.LOST)
        return Absentees(
            [_in_pane(session, record, panes) for record, session in self._crashed.items()],
            tuple(self._absent[record] for record in lost),
            tuple(sorted(closed, key=lambda absent: -absent.last_seen)),
        )

    def _session(self, record: Record) -> Session:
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
    return replace(session, pane=pane.id, socket=pane.socket, position=place, observation=seen)


def seat_order(record: Record) -> tuple[bool, tuple[str, str, int, int], str]:
    return not record.seat, record.seat[:4] if record.seat else ("", "", 0, 0), record.id
