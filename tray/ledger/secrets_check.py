"""Whether the user's shell sets a session's secrets again, since they are never stored."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from tray.base import secrets
from tray.base.errors import TrayError
from tray.claude import variables
from tray.ledger.record import Record
from tray.terminal import Terminals
from tray.terminal.first_job.rehearsal import rehearse

_AT_ONCE = 8


def unset_in(given: Mapping[str, str], record: Record) -> tuple[str, ...]:
    """The secrets that these variables lack, or have another value for."""
    return tuple(
        name
        for name, mark in record.launch.secrets
        if not given.get(name) or mark not in ("", secrets.fingerprint(name, given[name]))
    )


def tried(records: Iterable[Record], terminals: Terminals, seconds: float) -> list[Record]:
    """Each with the answer. A shell that is too slow counts as setting them, until it is used."""

    def place_of(record: Record) -> tuple[str, str | None, str]:
        return record.terminal, record.seat and record.seat.socket, record.cwd

    def given_at(place: tuple[str, str | None, str]) -> dict[str, str] | None:
        name, socket, folder = place
        try:
            terminal = terminals.named(name)
            start = terminal.pane_start(terminal.socket_for(socket))
            return rehearse(start, folder, variables.OF_A_LAUNCH, seconds, None)
        except (TrayError, OSError):
            return None

    def with_answer(record: Record) -> Record:
        given = answers[place_of(record)]
        return record._replace(unset_secrets=() if given is None else unset_in(given, record))

    records = list(records)
    places = list({place_of(record) for record in records})
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        answers = dict(zip(places, pool.map(given_at, places), strict=True))
    return [with_answer(record) for record in records]
