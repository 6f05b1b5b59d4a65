"""The ledger's rows: what it takes to bring a conversation back."""

from typing import Any, NamedTuple

from tray.ledger.states import State
from tray.store.database import Store
from tray.store.table import Table
from tray.terminal import TMUX


class Seat(NamedTuple):
    socket: str
    session: str
    window: int
    number: int
    window_name: str | None = None
    pane: str = ""
    pane_pid: int = 0

    @property
    def position(self) -> str:
        return f"{self.session}:{self.window}.{self.number}"


class Record(NamedTuple):
    id: str
    name: str
    home: str
    cwd: str
    state: State = State.RUNNING
    is_server: bool = False
    began_in: str = ""  # its shell's folder, which a session in a worktree has left
    config_dir: str | None = None  # CLAUDE_CONFIG_DIR, if it was set
    program: str = ""
    flags: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    mode: str | None = None
    mode_on_screen: bool = False
    mode_in_transcript: str | None = None
    remote_off: bool = False
    terminal: str = TMUX
    seat: Seat | None = None
    boot: str = ""
    process: str = ""
    host_process: str = ""  # its terminal's server; outside any, the tray that watched it
    started_at: float = 0
    last_seen: float = 0
    left_at: float = 0  # by the uptime clock
    exit_reason: str | None = None  # from the hook
    cause: str | None = None  # of its crash
    error: str | None = None  # of the last resume
    launches: tuple[float, ...] = ()  # by the uptime clock


def ledger_table(store: Store) -> Table[Record]:
    return Table(store, "ledger", _decode, _encode)


def _encode(record: Record) -> dict[str, Any]:
    return {**record._asdict(), "seat": record.seat and record.seat._asdict()}


def _decode(body: dict[str, Any]) -> Record:
    known = {key: body[key] for key in Record._fields if key in body}
    lists = {key: tuple(value) for key, value in known.items() if isinstance(value, list)}
    seat = Seat(**known["seat"]) if known.get("seat") else None
    record = Record(**{**known, **lists, "seat": seat, "state": State(known["state"])})
    texts = (record.id, record.name, record.home, record.cwd, record.process, *record.flags)
    times = (record.started_at, record.last_seen, record.left_at, *record.launches)
    if {type(text) for text in texts} != {str} or not {type(at) for at in times} <= {int, float}:
        raise TypeError("a field has the wrong type")
    return record
