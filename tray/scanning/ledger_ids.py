"""This module finds in the ledger the conversation of a process that has no session file."""

import os
from collections.abc import Mapping
from dataclasses import replace

from tray.base import processes
from tray.base.processes import confinement
from tray.base.this_computer import Clock
from tray.claude import saved_flags
from tray.ledger import new_record
from tray.ledger.record import SERVER_RECORD_VARIABLE, Record
from tray.ledger.states import ON_OFFER, State
from tray.model import Observation
from tray.model.observation import LedgerIdentity


def with_ids_from_the_ledger(
    observations: list[Observation], records: Mapping[str, Record], clock: Clock
) -> list[Observation]:
    """Return the observations, with `known_as` set on two kinds that have no session file.

    A Remote Control server gets the id of its record, or a new id. A session in a sandbox gets the
    id and name of its record, if it has one. Nothing is stored.
    """
    if all(seen.file for seen in observations):
        return observations
    running = [record for record in records.values() if record.state is State.RUNNING]
    taken_server_ids = {
        record.id for record in running if record.is_server and new_record.is_alive(record, clock)
    }

    identified = []
    for seen in observations:
        if seen.file is None and seen.is_server:
            record = _record_run_by(seen, running, clock)
            server_id = record.id if record else _choose_server_id(seen, records, taken_server_ids)
            taken_server_ids.add(server_id)
            seen = replace(seen, known_as=LedgerIdentity(server_id, name=""))
        elif seen.file is None and (record := _record_of_sandboxed(seen, running, clock)):
            seen = replace(seen, known_as=LedgerIdentity(record.id, record.name))
        identified.append(seen)
    return identified


def _record_run_by(seen: Observation, running: list[Record], clock: Clock) -> Record | None:
    """Return the one of the `running` records that has this process's key in this boot, or None."""
    for record in running:
        if new_record.is_run_by(record, seen.key, clock):
            return record
    return None


def _record_of_sandboxed(seen: Observation, running: list[Record], clock: Clock) -> Record | None:
    """Return the running record of a session that has another pid inside its sandbox, or None.

    Sessions in different sandboxes can have the same inner pid, and then overwrite each other's
    session file. The record is found by the process key, or else by the start time alone.
    """
    process = processes.by_key(seen.key)
    if process is None or confinement.inner_pid(seen.pid) == seen.pid:
        return None
    if own_record := _record_run_by(seen, running, clock):
        return own_record
    for record in running:
        if new_record.has_same_start_time(record, process, clock):
            return record
    return None


def _choose_server_id(seen: Observation, records: Mapping[str, Record], taken: set[str]) -> str:
    """Return an id, not among `taken`, for a Remote Control server that has no running record.

    Claude Code gives such a server no id. It gets that of an earlier server's record in its home
    and folder, if it was resumed from that record or has the same flags. Otherwise it gets the
    first free `_numbered_server_id`.
    """
    # A server that claude-tray resumed has the id of its record in this variable.
    resumed_id = processes.environ(seen.pid, [SERVER_RECORD_VARIABLE]).get(
        SERVER_RECORD_VARIABLE, ""
    )
    resumed = records.get(resumed_id)
    its_flags = saved_flags.redact_flags(saved_flags.flags_to_repeat(seen.invocation).words)
    candidates = []
    for record in records.values():
        is_free = record.is_server and record.id not in taken
        is_in_its_folder = record.home == str(seen.home) and record.cwd == seen.cwd
        if is_free and is_in_its_folder and (record is resumed or record.launch.flags == its_flags):
            candidates.append(record)
    if candidates:
        best = max(candidates, key=lambda record: (record is resumed, record.state in ON_OFFER))
        return best.id

    number = 0
    while _numbered_server_id(seen, number) in taken:
        number += 1
    return _numbered_server_id(seen, number)


def _numbered_server_id(seen: Observation, number: int) -> str:
    """Return a UUID that depends only on the server's Claude home, its folder and `number`.

    `number` tells apart the Remote Control servers in one folder, from 0 up.
    """
    import uuid  # noqa: PLC0415 - slow to import, and few people run such a server

    place = os.fsencode(f"{seen.home}\0{seen.cwd}").hex()
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{place} {number}" if number else place))
