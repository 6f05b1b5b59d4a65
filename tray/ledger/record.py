"""The ledger's rows: what it takes to bring a conversation back."""

import re
from typing import Any, NamedTuple

from tray.ledger.states import State
from tray.store.database import Store
from tray.store.table import Table
from tray.terminal import TMUX

SERVER_MARK = "CLAUDE_TRAY_SERVER"  # in the environment of a resumed server, its record's id
Pairs = tuple[tuple[str, str], ...]


class Seat(NamedTuple):
    socket: str
    session: str
    window: int
    number: int
    window_name: str | None = None
    pane: str = ""
    pane_pid: int = 0
    layout: str = ""  # of its window, if that is split
    folders: tuple[tuple[int, str], ...] = ()  # of each pane there, by number
    shell_reads: int | None = None  # while the pane's shell waited for the session
    identity: str = ""  # of its pane, in a terminal whose panes outlast a reboot

    @property
    def position(self) -> str:
        return f"{self.session}:{self.window}.{self.number}"


class Launch(NamedTuple):
    """How a session was started, besides its flags."""

    wrapper: tuple[str, ...] = ()  # its arguments go after these words
    folder: str = ""  # the wrapper's
    imposed: tuple[str, ...] = ()  # the flags that the wrapper adds by itself
    variables: Pairs = ()
    secrets: Pairs = ()  # each name with a fingerprint, or with "" where any value will do
    withheld: tuple[str, ...] = ()  # secrets of its shell's that it was started without
    confinement: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()  # in words, what could not be recorded
    is_whole: bool = False  # so a variable that is not named here was not set


class Record(NamedTuple):
    id: str
    name: str
    home: str
    cwd: str
    state: State = State.RUNNING
    is_server: bool = False
    is_unnamed: bool = False
    job: str | None = None  # of a background session
    began_in: str = ""  # its shell's folder, which a session in a worktree has left
    repository: str | None = None  # of its worktree
    config_dir: str | None = None  # CLAUDE_CONFIG_DIR, if it was set
    program: str = ""
    flags: tuple[str, ...] = ()
    launch: Launch = Launch()
    unset_secrets: tuple[str, ...] | None = None  # by a new shell; None until that was tried
    mode: str | None = None
    mode_on_screen: bool = False
    mode_in_transcript: str | None = None
    remote_off: bool = False
    held_elsewhere: bool = False
    has_messages: bool = False  # its transcript was seen to have some
    turn: str | None = None
    turn_since: float = 0
    visited_at: float = 0  # when someone was at its pane, after a turn had finished
    terminal: str = TMUX
    seat: Seat | None = None
    machine: str = ""
    boot: str = ""
    process: str = ""
    host_process: str = ""  # its terminal's server; outside any, the tray that watched it
    login: str = ""  # outside any terminal's server, its desktop's display server
    scanned: bool = False  # a scan has examined the process, and not only the hook
    hooked: bool = False  # the hook saw it start, so it will see it end
    started_at: float = 0
    active_at: float = 0  # the last change of its status
    last_seen: float = 0
    dismissed_at: float = 0
    left_at: float = 0  # by the uptime clock
    provisional: bool = False  # it has ended, and may yet turn out lost
    watcher: str = ""  # the tray that saw it end
    exit_reason: str | None = None  # from the hook
    cause: str | None = None  # of its crash
    error: str | None = None  # of the last resume
    launches: tuple[float, ...] = ()  # by the uptime clock
    owner: str = ""  # the name of its terminal's program
    owner_process: str = ""
    asked_in: str | None = None  # the boot in which a resume was asked for, and had to wait
    started_as: tuple[str, str] | None = None  # the boot and key of the job that we started it in
    former: "Record | None" = None  # as it was before its terminal resumed it

    @property
    def ran_in(self) -> str | None:
        return self.terminal if self.seat else self.owner or None


def ledger_table(store: Store) -> Table[Record]:
    return Table(store, "ledger", _decode, _encode)


def _encode(record: Record) -> dict[str, Any]:
    seat = record.seat and record.seat._asdict()
    former = record.former and _encode(record.former)
    return {**record._asdict(), "seat": seat, "launch": record.launch._asdict(), "former": former}


def _decode(body: dict[str, Any]) -> Record:
    known = _frozen({key: body[key] for key in Record._fields if key in body})
    seat = Seat(**_frozen(known["seat"])) if known.get("seat") else None
    launch = Launch(**_frozen(known["launch"])) if "launch" in known else _from_format_1(body)
    former = _decode(known["former"]) if known.get("former") else None
    known |= {"seat": seat, "launch": launch, "state": State(known["state"]), "former": former}
    record = Record(**known)
    texts = (record.id, record.name, record.home, record.cwd, record.process, *record.flags)
    times = (record.started_at, record.last_seen, record.left_at, *record.launches)
    if {type(text) for text in texts} != {str} or not {type(at) for at in times} <= {int, float}:
        raise TypeError("a field has the wrong type")
    return record


def _frozen(fields: dict[str, Any]) -> dict[str, Any]:
    def as_tuple(items: list[Any]) -> tuple[Any, ...]:
        return tuple(tuple(item) if type(item) is list else item for item in items)

    return fields | {key: as_tuple(value) for key, value in fields.items() if type(value) is list}


def _from_format_1(body: dict[str, Any]) -> Launch:
    """It had only a note on each thing that was left out, such as `$NAME (unless …)`."""
    notes = body.get("left_out", ())
    names = (re.match(r"\$(\w+)", note) for note in notes)
    return Launch(
        secrets=tuple((name[1], "") for name in names if name),
        missing=tuple(note for note in notes if not note.startswith("$")),
    )
