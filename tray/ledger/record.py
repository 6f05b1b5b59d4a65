"""A `Record` is a conversation's row in the ledger: all that it takes to bring the session back.

A record is stored as JSON, with an object for each of its parts. The field names are the stored
keys (`_STORED_KEYS` lists the exceptions), so renaming a field needs a migration.

Times are Unix timestamps unless a comment says "uptime", and 0 means never. A process is named by
its process key, which is its pid plus its start time; "" means that the process is not known.
"""

from typing import Any, NamedTuple

from tray.base.processes.limits import Limits
from tray.ledger.launch import Launch, Launcher, Service
from tray.ledger.states import State
from tray.store.database import Store
from tray.store.table import Table
from tray.terminal import TMUX

# A resumed Remote Control server is started with the id of its record in this variable.
SERVER_RECORD_VARIABLE = "CLAUDE_TRAY_SERVER"


class SavedPane(NamedTuple):
    """The pane that a session ran in, with the layout of its window."""

    socket: str  # the socket of the terminal's server
    session: str  # the name of the terminal's session, such as a tmux session
    window: int  # the window's number in that session
    number: int  # the pane's number in its window
    window_name: str | None = None
    pane: str = ""  # the terminal's id for the pane, such as "%3"
    pane_pid: int = 0  # the pid of the pane's first process, usually a shell
    layout: str = ""  # the window's layout; empty unless the window is split
    folders: tuple[tuple[int, str], ...] = ()  # the number and folder of each pane, if it is split
    # How many reads the pane's shell had made while it waited for the session. The same count
    # later proves that nobody has typed at the shell. None if it could not be counted.
    shell_reads: int | None = None
    identity: str = ""  # the pane's lasting id, in a terminal whose panes outlast a reboot

    @property
    def position(self) -> str:
        """The pane's position as the user sees it, such as "work:2.0"."""
        return f"{self.session}:{self.window}.{self.number}"


class Place(NamedTuple):
    """Where the session ran. Which of these processes have ended shows why the session ended."""

    terminal: str = TMUX  # the name of the terminal in which the session comes back
    saved_pane: SavedPane | None = None  # None if the session ran in no known pane
    server: str = ""  # the process key of the server that holds the saved pane
    terminal_program: str = ""  # the name of the program that held the session's pty
    terminal_process: str = ""  # the process key of that program
    # The process key of the first process on the pty, which ends when its pane or window is closed.
    first_process: str = ""
    login: str = ""  # the process key of the desktop's display server, which ends at a logout


class Run(NamedTuple):
    """The Claude Code process that the conversation last ran in."""

    machine: str = ""  # the id of the machine, since several can share one store
    boot: str = ""  # the id of the boot in which the process ran
    process: str = ""  # its process key
    started_at: float = 0
    # When its status last changed. An `/exit` from before this time did not end the process.
    active_at: float = 0
    scanned: bool = False  # a scan has examined the process, and not only the hook
    hooked: bool = False  # the hook saw the process start, so the hook should also see it end
    open_twice: bool = False  # a second process has the same conversation open
    tray: str = ""  # the process key of the tray that watches the session
    tray_ended_at: float = 0  # when a signal or a crash ended that tray while the session ran
    shutdown_announced: bool = False  # that tray was told that the system is shutting down


class Mode(NamedTuple):
    """The session's permission mode, as it was last known."""

    name: str | None = None  # None if the mode was never known
    in_transcript: str | None = None  # the transcript's mode at that time, to detect a later change
    is_current: bool = False  # at the last scan, the mode cannot have changed without being seen


class Progress(NamedTuple):
    """Where the conversation stands. This carries over from one process to the next."""

    has_messages: bool = False  # a scan has seen a message in the transcript
    turn: str | None = None  # a value of `Turn`; None if the turn was never known
    turn_since: float = 0  # when the turn entered that state
    visited_at: float = 0  # when someone was last at the session's pane after a turn had finished
    continue_at: float = 0  # when to send a Continue that is waiting for a usage limit to reset
    has_background_work: bool = False  # the session has work that would die with its process


class Ending(NamedTuple):
    """How the session's process ended."""

    left_at: float = 0  # the uptime at which a scan first found the process gone
    provisional: bool = False  # the state is ENDED, and can still become LOST
    watcher: str = ""  # the process key of the tray that saw the end, while that is provisional
    exit_reason: str | None = None  # the reason that Claude Code gave to the SessionEnd hook
    cause: str | None = None  # for a crash, the evidence in words
    lost_with: str = ""  # for a lost session, a value of `LostWith`
    mode_is_known: bool = False  # a tray followed the permission mode until the end
    # These are set just before claude-tray ends the process, so that a failure forgets nothing.
    purpose: str = ""  # a value of `Purpose`
    intended_at: float = 0
    restarted_by: str = ""  # the process key of the claude-tray process that is restarting it


class Attempts(NamedTuple):
    """The attempts of claude-tray to start the session again."""

    error: str | None = None  # why the last attempt failed
    failures: int = 0  # how many times in a row the session was started and did not come up
    launches: tuple[float, ...] = ()  # the uptime of each recent start, for the rate limit
    asked_in: str | None = None  # the id of the boot in which a requested resume had to wait
    # The boot id and the process key of the job in which claude-tray started the session.
    started_as: tuple[str, str] | None = None
    # The id of the launch to go back to if the current start fails. The keyring keeps its values.
    earlier_launch: str = ""
    unrecovered: tuple[str, ...] = ()  # the private variables that the last new shell did not have


class Record(NamedTuple):
    """Everything that the ledger knows about one conversation."""

    id: str  # the conversation's id, which is also the row's key
    name: str  # the name under which the session is shown
    home: str  # the session's Claude home
    cwd: str  # the last folder that the session worked in
    state: State = State.RUNNING  # only `advance` changes this
    is_server: bool = False  # this is a Remote Control server (`claude remote-control`)
    is_unnamed: bool = False  # Claude Code made the name up, since the user gave none
    job: str | None = None  # the job id, if this is a background session
    repository: str | None = None  # the main checkout, if `cwd` is in a git worktree
    remote_off: bool = False  # Remote Control was turned off, or never asked for
    held_elsewhere: bool = False  # another device or terminal has the session's Remote Control
    last_seen: float = 0  # the time of the last recorded sign that the session was running
    dismissed_at: float = 0  # when the user dismissed the session
    launch: Launch = Launch()
    place: Place = Place()
    run: Run = Run()
    mode: Mode = Mode()
    progress: Progress = Progress()
    ending: Ending = Ending()
    attempts: Attempts = Attempts()
    # The record from before the terminal resumed the session by itself, to find what it has lost.
    former: "Record | None" = None

    @property
    def terminal_name(self) -> str | None:
        """The name of the terminal that the session ran in, or None if that is not known."""
        if self.place.saved_pane:
            return self.place.terminal
        return self.place.terminal_program or None

    def with_pane_from(self, place: Place) -> "Record":
        """Return a copy with the saved pane of `place`, and that pane's terminal and server."""
        return self.with_place(
            terminal=place.terminal, saved_pane=place.saved_pane, server=place.server
        )

    def without_intent_to_end(self) -> "Record":
        """Return a copy that is no longer marked as being restarted or parked."""
        return self.with_ending(purpose="", intended_at=0, restarted_by="")

    # Each of these returns a copy of the record, with the given fields of one part replaced.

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


# The named tuple that a JSON object decodes to, by the name of the field that holds the object.
_PART_TYPES: dict[str, Any] = {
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

_JSON_CONTAINERS = frozenset({dict, list})


def ledger_table(store: Store) -> Table[Record]:
    """Return the store's table of records, keyed by conversation id."""
    return Table(store, "ledger", decode=_decode_record, encode=_encode)


def _encode(value: Any) -> Any:
    """Return a record or field as JSON data. Named tuples become objects, other tuples lists."""
    if hasattr(value, "_asdict"):
        fields = value._asdict().items()
        return {_STORED_KEYS.get(name, name): _encode(field) for name, field in fields}
    if isinstance(value, tuple):
        return [_encode(item) for item in value]
    return value


def _decode_record(stored: dict[str, Any]) -> Record:
    """Return the record in a stored row.

    Raises TypeError, ValueError, KeyError or AttributeError if the row is damaged.
    """
    record: Record = _decode_object(Record, stored)
    run = record.run
    texts = (record.id, record.name, record.home, record.cwd, run.process, *record.launch.flags)
    times = (run.started_at, record.last_seen, record.ending.left_at, *record.attempts.launches)
    text_types = {type(text) for text in texts}
    time_types = {type(time) for time in times}
    if text_types != {str} or not time_types <= {int, float}:
        raise TypeError("a field has the wrong type")
    return record


def _decode_object(tuple_type: Any, stored: dict[str, Any]) -> Any:
    """Return the named tuple of the given type that a JSON object holds."""
    fields = {}
    for key, value in stored.items():
        name = _FIELD_NAMES.get(key, key)
        # This runs for every field of every record at each start. Most values need no decoding,
        # and not making a call for those saves much of the time.
        if type(value) in _JSON_CONTAINERS or name == "state":
            value = _decode_field(name, value)
        fields[name] = value
    return tuple_type(**fields)


def _decode_field(name: str, value: Any) -> Any:
    """Return a field's value from its JSON data. Objects become named tuples, and lists tuples."""
    if isinstance(value, dict):
        return _decode_object(_PART_TYPES[name], value)
    if isinstance(value, list):
        return tuple([_decode_field(name, item) for item in value])
    if name == "state":
        return State(value)
    return value
