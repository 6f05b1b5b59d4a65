"""This module sorts out the ledger's rows once, so that not every scan has to go through them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tray.base import this_computer
from tray.ledger.record import Record
from tray.ledger.states import CLOSED_OR_ENDED, State
from tray.terminal import Address


class Leads(NamedTuple):
    """Where the recorded sessions are that are neither closed nor ended."""

    homes: set[Path]  # their Claude homes
    # The terminal servers that hold their saved panes. A server need not be running. If it is from
    # an earlier boot, its process key is "".
    servers: set[Address]
    process_keys: set[str]  # of those that are recorded as running in this boot


@dataclass
class RecordIndex:
    """The ledger's rows, split by machine. Each mapping is by conversation id."""

    rows: Mapping[str, Record]
    own: Mapping[str, Record]
    foreign: Mapping[str, Record]  # of other machines that share the home folder, and so the store
    boot: str  # the id of the present boot

    @cached_property
    def leads(self) -> Leads:
        """The leads to this machine's sessions. Only a whole scan needs them."""
        return _leads_in(self.own, self.boot)


def index_records(rows: Mapping[str, Record], *, machine_id: str, boot: str) -> RecordIndex:
    """Return the index of these rows, for the machine and the boot with these ids."""
    own = {}
    foreign = {}
    for session_id, record in rows.items():
        if this_computer.is_same_machine(record.run.machine, machine_id):
            own[session_id] = record
        else:
            foreign[session_id] = record
    return RecordIndex(rows=rows, own=own, foreign=foreign, boot=boot)


def _leads_in(records: Mapping[str, Record], boot: str) -> Leads:
    """Return the homes, servers and processes of the records that are neither closed nor ended."""
    homes = set()
    servers = set()
    process_keys = set()
    for record in records.values():
        if record.state in CLOSED_OR_ENDED:
            continue
        homes.add(record.home)
        is_from_this_boot = record.run.boot == boot  # an earlier boot's process keys mean nothing
        place = record.place
        if place.saved_pane:
            server = place.server if is_from_this_boot else ""
            servers.add((place.terminal, place.saved_pane.socket, server))
        if is_from_this_boot and record.state is State.RUNNING:
            process_keys.add(record.run.process)
    return Leads(
        homes={Path(home) for home in homes},
        servers={Address(*server) for server in servers},
        process_keys=process_keys,
    )
