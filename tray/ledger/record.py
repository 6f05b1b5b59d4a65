"""The ledger's rows: what it takes to bring a conversation back."""

from typing import Any, NamedTuple

from tray.base.processes.limits import Limits
from tray.ledger.launch import Launch, Launcher, Service
from tray.ledger.states import State
from tray.store.database import Store
from tray.store.table import Table
from tray.terminal import TMUX

SERVER_MARK = "CLAUDE_TRAY_SERVER"  # in the environment of a resumed server, its record's id


class SavedPane(NamedTuple):
    """A pane, with the layout of its window."""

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


class Place(NamedTuple):
    """Where the session ran. Each process here is named by its key."""

    terminal: str = TMUX  # in which it comes back
    saved_pane: SavedPane | None = None
    server: str = ""  # of its seat
    terminal_program: str = ""  # the name of its terminal's program
    terminal_process: str = ""
    first_process: str = ""  # on its terminal, which ends when its pane or window is closed
    login: str = ""  # its desktop's display server


class Run(NamedTuple):
    """The process that the conversation last ran in."""

    machine: str = ""
    boot: str = ""
    process: str = ""
    started_at: float = 0
    active_at: float = 0  # the last change of its status
    scanned: bool = False  # a scan has examined the process, and not only the hook
    hooked: bool = False  # the hook saw it start, so it will see it end
    open_twice: bool = False
    tray: str = ""  # the process of the tray that watches it
    tray_ended_at: float = 0  # if a signal or a crash ended that tray while the session ran
    shutdown_announced: bool = False  # that tray heard a shutdown begin


class Mode(NamedTuple):
    """The permission mode, as it was last known."""

    name: str | None = None
    in_transcript: str | None = None  # what the transcript said at that time
    is_current: bool = False  # at the last look, it cannot have changed since


class Progress(NamedTuple):
    """Where the conversation stands. This outlasts its processes."""

    has_messages: bool = False
    turn: str | None = None
    turn_since: float = 0
    visited_at: float = 0  # when someone was at its pane, after a turn had finished
    continue_at: float = 0  # Continue was asked for, and waits until a usage limit resets
    has_background_work: bool = False  # which ends with its process


class Ending(NamedTuple):
    """How its process ended."""

    left_at: float = 0  # by the uptime clock
    provisional: bool = False  # it has ended, and may yet turn out lost
    watcher: str = ""  # the tray that saw it end
    exit_reason: str | None = None  # from the hook
    cause: str | None = None  # of its crash
    lost_with: str = ""  # a value of `LostWith`
    mode_is_known: bool = False  # a tray saw its mode until the end
    restarted_by: str = ""  # the process of ours that has set out to restart it


class Attempts(NamedTuple):
    """Our attempts to start it again."""

    error: str | None = None  # of the last one
    failures: int = 0  # how often in a row it was started and did not come up
    launches: tuple[float, ...] = ()  # by the uptime clock
    asked_in: str | None = None  # the boot in which a resume was asked for, and had to wait
    started_as: tuple[str, str] | None = None  # the boot and key of the job that we started it in
    earlier_launch: str = ""  # the id of the launch to go back to, if this start fails
    unrecovered: tuple[str, ...] = ()  # private variables that the last new shell did not have


class Record(NamedTuple):
    id: str
    name: str
    home: str
    cwd: str
    state: State = State.RUNNING
    is_server: bool = False
    is_unnamed: bool = False
    job: str | None = None  # of a background session
    repository: str | None = None  # of its worktree
    remote_off: bool = False
    held_elsewhere: bool = False
    last_seen: float = 0
    dismissed_at: float = 0
    launch: Launch = Launch()
    place: Place = Place()
    run: Run = Run()
    mode: Mode = Mode()
    progress: Progress = Progress()
    ending: Ending = Ending()
    attempts: Attempts = Attempts()
    former: "Record | None" = None  # as it was before its terminal resumed it

    @property
    def ran_in(self) -> str | None:
        return self.place.terminal if self.place.saved_pane else self.place.terminal_program or None

    def with_launch(self, **changes: Any) -> "Record":
        return self._replace(launch=self.launch._replace(**changes))

    def with_place(self, **changes: Any) -> "Record":
        return self._replace(place=self.place._replace(**changes))

    def with_run(self, **changes: Any) -> "Record":
        return self._replace(run=self.run._replace(**changes))

    def with_progress(self, **changes: Any) -> "Record":
        return self._replace(progress=self.progress._replace(**changes))

    def with_ending(self, **changes: Any) -> "Record":
        return self._replace(ending=self.ending._replace(**changes))

    def with_attempts(self, **changes: Any) -> "Record":
        return self._replace(attempts=self.attempts._replace(**changes))


# By the name of the field that holds it.
_PARTS: dict[str, Any] = {
    "launch": Launch,
    "limits": Limits,
    "launcher": Launcher,
    "services": Service,
    "place": Place,
    "saved_pane": SavedPane,
    "run": Run,
    "mode": Mode,
    "progress": Progress,
    "ending": Ending,
    "attempts": Attempts,
    "former": Record,
}

# The fields whose key in the store is not their name.
_STORED_KEYS = {
    "saved_pane": "seat",
    "terminal_program": "owner",
    "terminal_process": "owner_process",
}
_FIELD_NAMES = {key: name for name, key in _STORED_KEYS.items()}


def ledger_table(store: Store) -> Table[Record]:
    return Table(store, "ledger", _decode, _encode)


def _encode(value: Any) -> Any:
    """Return a record as JSON, with an object for each of its parts."""
    if hasattr(value, "_asdict"):
        fields = value._asdict().items()
        return {_STORED_KEYS.get(name, name): _encode(field) for name, field in fields}
    return [_encode(item) for item in value] if isinstance(value, tuple) else value


def _decode(body: dict[str, Any]) -> Record:
    """Raises TypeError, ValueError or KeyError for a damaged row."""
    record: Record = _decoded("former", body)
    run, launch = record.run, record.launch
    texts = (record.id, record.name, record.home, record.cwd, run.process, *launch.flags)
    times = (run.started_at, record.last_seen, record.ending.left_at, *record.attempts.launches)
    if {type(text) for text in texts} != {str} or not {type(at) for at in times} <= {int, float}:
        raise TypeError("a field has the wrong type")
    return record


def _decoded(field: str, value: Any) -> Any:
    if isinstance(value, dict):
        fields: dict[str, Any] = {}
        for key, inner in value.items():
            name = _FIELD_NAMES.get(key) or key
            fields[name] = _decoded(name, inner)
        return _PARTS[field](**fields)
    if isinstance(value, list):
        return tuple(_decoded(field, item) for item in value)
    return State(value) if field == "state" else value
