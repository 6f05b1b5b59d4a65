"""Which conversation a process is in, where no session file says so."""

import itertools
import os
import uuid
from collections.abc import Mapping
from dataclasses import replace

from tray.base import processes
from tray.base.clock import Clock
from tray.base.processes import confinement
from tray.claude import saved_flags
from tray.ledger import new_record
from tray.ledger.record import SERVER_MARK, Record
from tray.ledger.states import WANTED_BACK, State
from tray.model import Observation


def identified(
    observations: list[Observation], records: Mapping[str, Record], clock: Clock
) -> list[Observation]:
    if all(seen.file for seen in observations):
        return observations
    running = [record for record in records.values() if record.state is State.RUNNING]
    taken = {r.id for r in running if r.is_server and new_record.is_alive(r, clock)}

    def with_id(seen: Observation) -> Observation:
        own = next((r for r in running if new_record.is_run_by(r, seen.key, clock)), None)
        if seen.is_server:
            server_id = own.id if own else _new_server_id(seen, records, taken)
            taken.add(server_id)
            return replace(seen, known_as=(server_id, ""))
        # Sandboxes give their sessions the same pid, so these write over each other's file.
        process = processes.by_key(seen.key)
        if process is None or confinement.inner_pid(seen.pid) == seen.pid:
            return seen
        from_inside = (r for r in running if new_record.is_known_inside_as(r, process, clock))
        own = own or next(from_inside, None)
        return replace(seen, known_as=(own.id, own.name)) if own else seen

    return [seen if seen.file else with_id(seen) for seen in observations]


def _new_server_id(seen: Observation, records: Mapping[str, Record], taken: set[str]) -> str:
    """A server has no id of its own, so it is numbered among those of its folder."""

    def numbered(number: int) -> str:
        place = os.fsencode(f"{seen.home}\0{seen.cwd}").hex()
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{place} {number}" if number else place))

    resumed = records.get(processes.environ(seen.pid, [SERVER_MARK]).get(SERVER_MARK, ""))
    words = saved_flags.redacted(saved_flags.repeated(seen.invocation).words)
    same_place = (r for r in records.values() if (r.home, r.cwd) == (str(seen.home), seen.cwd))
    free = [r for r in same_place if r.is_server and r.id not in taken]
    if alike := [r for r in free if r is resumed or r.launch.flags == words]:
        return max(alike, key=lambda r: (r is resumed, r.state in WANTED_BACK)).id
    return next(one for one in map(numbered, itertools.count()) if one not in taken)
