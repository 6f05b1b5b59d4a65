"""This module works out how the ledger must change to be in step with one scan. It only reads.

`compute_update` goes through the conversations: those that the scan found running, those that it
did not find, and those that have expired. `running_record.py` has the first of these steps.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tray.base import mounts
from tray.base.this_computer import Clock
from tray.claude.home import SESSION_ID
from tray.judge import facts
from tray.ledger import conversation, new_record, why_it_ended
from tray.ledger.record import Record
from tray.ledger.running_record import inherit_launch_and_pane, refresh_record
from tray.ledger.states import CLOSED_OR_ENDED, ON_OFFER, Event, State, advance, is_undecided
from tray.ledger.why_it_ended import Circumstances, EvidenceCollector
from tray.model import Session
from tray.store.table import Changes, with_changes
from tray.terminal import ttys

INTENT_SECONDS = 90  # a session that runs this long after we meant to end it is not ending
_KEEP_CLOSED_SECONDS = 7 * 86400
_MAX_CLOSED_RECORDS = 200
_RUNNING_OR_LEAVING = (State.RUNNING, State.LEAVING)


class RefreshInputs(NamedTuple):
    """All that a running session's record depends on, besides the session and its stored record."""

    folders: tuple[tuple[int, str], ...]  # the number and folder of each pane in its window
    is_open_twice: bool
    last_input: float  # when its terminal last had input; 0 if its screen can be read instead
    tray: str  # the process key of this process, if it is the tray


class RefreshedRecord(NamedTuple):
    """A running session's up-to-date record, with what it was made from, to allow reuse."""

    session: Session
    record: Record
    inputs: RefreshInputs


class LedgerUpdate(NamedTuple):
    """The changes to the ledger that one scan calls for. Each mapping is by conversation id."""

    before: Mapping[str, Record]  # the records that the changes were worked out from
    changes: Changes[Record]  # the new records; None deletes a record
    running: Mapping[str, RefreshedRecord]  # the conversations that the scan found running
    at: float  # the time of the scan

    @property
    def after(self) -> Mapping[str, Record]:
        """The records with the changes applied."""
        return with_changes(self.before, self.changes) if self.changes else self.before


def compute_update(
    records: Mapping[str, Record],
    sessions: Sequence[Session],
    previous_update: LedgerUpdate,
    circumstances: Circumstances,
) -> LedgerUpdate:
    """Return the changes to the records that a scan's sessions call for, without storing them.

    That includes deleting expired records. `previous_update` is the last update that this process
    stored. To find out why a session ended, this may read its files and its pane.
    """
    clock = circumstances.clock
    sessions_by_id = _group_by_conversation(sessions)
    running = {}
    for session_id, copies in sessions_by_id.items():
        refreshed = _refresh_or_reuse(
            copies,
            stored=records.get(session_id),
            previous=previous_update.running.get(session_id),
            circumstances=circumstances,
        )
        if refreshed:
            running[session_id] = refreshed
    updated = {
        session_id: _without_lapsed_intent(refreshed.record, clock)
        for session_id, refreshed in running.items()
    }

    running_process_keys = {record.run.process for record in updated.values()}
    not_found = [
        record
        for record in records.values()
        if record.id not in sessions_by_id
        and is_undecided(record)
        and not mounts.hangs(record.home)  # which holds the evidence, and is a blind spot
    ]
    exited_ids = why_it_ended.closed_by_exit(
        record
        for record in not_found
        if record.state in _RUNNING_OR_LEAVING and not new_record.is_alive(record, clock)
    )
    for record in not_found:
        updated |= _update_missing_session(
            record,
            records={**records, **updated},
            circumstances=circumstances,
            running_process_keys=running_process_keys,
            seen_at=previous_update.at if record.id in previous_update.running else None,
            exited_ids=exited_ids,
        )

    updated |= _close_taken_over_by_editors({**records, **updated}, sessions)
    changed = {
        session_id: record
        for session_id, record in updated.items()
        if record != records.get(session_id)
    }
    changes = {**_delete_expired(records, clock), **changed}
    return LedgerUpdate(before=records, changes=changes, running=running, at=clock.now())


def _group_by_conversation(sessions: Sequence[Session]) -> dict[str, list[Session]]:
    """Return the live sessions by conversation id, except those in an editor or without an id.

    A list has more than one session if the conversation is open in several processes.
    """
    sessions_by_id: dict[str, list[Session]] = {}
    for session in sessions:
        is_alive = session.observation is not None and session.observation.process != "defunct"
        # An editor stops and restores the sessions in it, so those get no record.
        if session.id and is_alive and not session.in_editor:
            sessions_by_id.setdefault(session.id, []).append(session)
    return sessions_by_id


def _refresh_or_reuse(
    copies: Sequence[Session],
    *,
    stored: Record | None,
    previous: RefreshedRecord | None,
    circumstances: Circumstances,
) -> RefreshedRecord | None:
    """Return the up-to-date record of a conversation that is open in the sessions `copies`.

    `previous` is the last scan's result, which is reused if nothing that it depends on has changed.
    Returns None if the conversation has no record yet and its process has just ended.
    """
    session = _session_to_record(copies, stored)
    seen = session.observation
    assert seen is not None

    folders: tuple[tuple[int, str], ...] = ()
    if seen.pane:
        listing = circumstances.server_list.listings.get(seen.pane.socket)
        folders = new_record.window_folders(seen.pane, listing.panes.values() if listing else ())
    inputs = RefreshInputs(
        folders=folders,
        is_open_twice=len(copies) > 1,
        last_input=0 if seen.screen else ttys.last_input_time(seen.pid),
        tray=circumstances.tray_process_key,
    )
    # Compared as tuples for speed: a tuple does not look inside members that are the same object.
    if previous and previous == (session, stored, inputs) and previous.session.observation is seen:
        return previous

    record = refresh_record(
        session,
        stored,
        folders=inputs.folders,
        is_open_twice=inputs.is_open_twice,
        clock=circumstances.clock,
        tray=circumstances.tray_process_key,
    )
    return RefreshedRecord(session, record, inputs) if record else None


def _session_to_record(copies: Sequence[Session], stored: Record | None) -> Session:
    """Return the session whose process is already recorded, or else the first of the copies."""
    if stored:
        for session in copies:
            if session.key == stored.run.process:
                return session
    return copies[0]


def _without_lapsed_intent(record: Record, clock: Clock) -> Record:
    """Return a running session's record without a mark that a failed restart or park has left.

    The mark stays for a while, since a process that got its signal can be slow to end.
    """
    ending = record.ending
    if ending.purpose and abs(clock.now() - ending.intended_at) > INTENT_SECONDS:
        return record.without_intent_to_end()
    return record


def _update_missing_session(
    record: Record,
    *,
    records: Mapping[str, Record],
    circumstances: Circumstances,
    running_process_keys: set[str],
    seen_at: float | None,
    exited_ids: set[str],
) -> dict[str, Record]:
    """Return the new records, by id, for a conversation that the scan did not find.

    If the conversation went on under another id, it is closed, and the result has that successor's
    record too. Otherwise, if its process has ended, the evidence decides its state. If the process
    is alive, the record is closed if that runs another conversation, and else the result is empty.

    `seen_at` is the time of the previous scan if that found the session running, and else None.
    `exited_ids` are the conversations whose history ends in an `/exit`.
    """
    clock = circumstances.clock

    def advance_as_gone(ended: Record) -> Record:
        if ended.state is State.RUNNING:
            ended = conversation.mark_lost_background_work(ended)
        collector = EvidenceCollector(
            ended, circumstances, all_records=records.values(), exited_ids=exited_ids
        )
        return advance(ended, collector.collect(seen_at))

    closed = advance(record, Event.LEFT)._replace(last_seen=clock.now())
    if successor_id := _successor_id(record):
        successor = records.get(successor_id)
        if successor is None:
            successor = record._replace(id=successor_id)
            successor = successor.with_ending(exit_reason=None).with_run(hooked=False)
        successor = inherit_launch_and_pane(successor, record)
        if successor.state is State.RUNNING and not new_record.is_alive(successor, clock):
            successor = advance_as_gone(successor)
        return {record.id: closed, successor_id: successor}

    if not new_record.is_alive(record, clock):
        return {record.id: advance_as_gone(record)}
    if record.run.process in running_process_keys:  # it has switched by /clear or /resume
        return {record.id: closed}
    return {}


def _successor_id(record: Record) -> str | None:
    """Return the id under which the transcript says the conversation went on, or None.

    A conversation gets a new id when its session moves to the background. Only a RUNNING or LEAVING
    record is checked.
    """
    if record.state not in _RUNNING_OR_LEAVING:
        return None
    continued_in = conversation.final_transcript_state(record).continued_in
    if continued_in and continued_in != record.id and SESSION_ID.fullmatch(continued_in):
        return continued_in
    return None


def _close_taken_over_by_editors(
    records: Mapping[str, Record], sessions: Sequence[Session]
) -> dict[str, Record]:
    """Return a closed copy, by id, of each record on offer that was carried on in an editor.

    Having the conversation open is not enough: the editor's session must have exchanged messages.
    """
    closed = {}
    for session in sessions:
        if (
            session.in_editor
            and session.observation
            and facts.has_exchanged_messages(session.observation)
        ):
            record = records.get(session.id or "")
            if record and record.state in ON_OFFER:
                closed[record.id] = advance(record, Event.DISMISSED)
    return closed


def _delete_expired(records: Mapping[str, Record], clock: Clock) -> dict[str, None]:
    """Return changes that delete closed or ended records: after 7 days, or past the newest 200."""
    oldest_first = sorted(
        (max(record.last_seen, record.dismissed_at), record.id)
        for record in records.values()
        if record.state in CLOSED_OR_ENDED
    )
    cutoff = clock.now() - _KEEP_CLOSED_SECONDS
    surplus = len(oldest_first) - _MAX_CLOSED_RECORDS
    deletions: dict[str, None] = {}
    for index, (closed_at, session_id) in enumerate(oldest_first):
        if closed_at < cutoff or index < surplus:
            deletions[session_id] = None
    return deletions
