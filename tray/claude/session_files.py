"""This module reads the `sessions/<pid>.json` file that each running Claude Code writes.

`SessionFile` is one parsed file, and `SessionFolder` follows all the files of a Claude home. The
functions at the end interpret what a file says its session is doing. Claude Code rewrites a file in
place, so a reader can catch it half written.
"""

import json
import os
import re
import time
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, TypeVar

from tray.base import files, processes
from tray.base.errors import describe_error
from tray.base.log import log_fault
from tray.base.processes import Process
from tray.base.processes.confinement import pid_namespace
from tray.base.text import one_line
from tray.claude import flags
from tray.claude.home import SESSION_ID, default_home, sessions_folder

MAX_SIZE = 2**20  # of a session file, in bytes
_DESKTOP_ENTRYPOINTS = ("claude-desktop", "claude-desktop-3p")
EDITOR_ENTRYPOINTS = ("claude-vscode", *_DESKTOP_ENTRYPOINTS)

_REWRITE_SECONDS = 1.5  # a damaged file that changed this recently may only be half written
_LOAD_RETRIES = 2
_RETRY_SECONDS = 0.01
_START_TOLERANCE_SECONDS = 5  # how much later than `startedAt` its process may seem to have begun
_PID_LIMIT = 2**31
_EPOCH_MS_LIMIT = 3e13  # about the year 2920
# A start time as `ps -o lstart=` prints it: "Thu Dec  3 10:34:41 2026".
_PS_START_TIME = re.compile(r"\s*\w{3} \w{3} +\d+ \d\d:\d\d:\d\d \d{4}\s*")

# The values of `waitingFor`.
_WAITING_AT_OWN_DIALOG = "dialog open"
_WAITING_FOR_TOOL_CALL = ("permission prompt", "input needed")
_WAITS_IN_WORDS = {
    _WAITING_AT_OWN_DIALOG: "at a dialog",
    "permission prompt": "at a permission prompt",
    "input needed": "for your answer",
}

T = TypeVar("T")


@dataclass(frozen=True)
class SessionFile:
    """The content of a `sessions/<pid>.json` file. Times are Unix seconds, and 0 if not given."""

    home: Path
    pid: int
    session_id: str
    cwd: str = ""  # the folder where the session was started
    proc_start: str | None = None  # the process's start time, in the system's own format
    started_at: float = 0
    name: str | None = None
    version: str | None = None
    kind: str | None = None  # "interactive", or "bg" for a background session
    entrypoint: str | None = None  # what runs the session: "cli", "sdk-cli", "claude-vscode"
    status: str | None = None  # "idle", "busy", "waiting" or "shell"
    status_at: float = 0  # when the status was last updated
    waiting_for: str | None = None  # "permission prompt", "input needed" or "dialog open"
    bridge_id: str | None = None  # set while Remote Control is up or retrying
    was_connected: bool = False  # Remote Control is up, or was at some time in this process
    job_id: str | None = None  # the background job id, if this is a background session
    parked_job_id: str | None = None  # the background job that the conversation has moved to
    pane: str | None = None  # the tmux pane where it began, such as "%0", on an unknown server
    pid_domain: str | None = None  # on Linux, the pid namespace that `pid` belongs to
    is_unnamed: bool = False  # Claude Code made the name up, since the user gave none

    @property
    def path(self) -> Path:
        return self.home / f"sessions/{self.pid}.json"

    @property
    def is_interactive(self) -> bool:
        """True for a session that a person can use from a terminal.

        This is False for `claude -p`, the SDK, the children of a Remote Control server, and an
        editor's sessions.
        """
        return self.entrypoint in (None, "cli") and self.kind in (None, "interactive", "bg")

    @property
    def has_editor_entrypoint(self) -> bool:
        """True if the file says that VS Code, a fork of it or the desktop app runs the session."""
        return self.entrypoint in EDITOR_ENTRYPOINTS

    @property
    def has_desktop_entrypoint(self) -> bool:
        """True if the file says that the desktop app runs the session."""
        return self.entrypoint in _DESKTOP_ENTRYPOINTS

    @property
    def is_live(self) -> bool:
        """True if a process with this pid is running, and `belongs_to` takes it for the writer."""
        process = processes.by_pid(self.pid)
        return process is not None and self.belongs_to(process)

    def belongs_to(self, process: Process) -> bool:
        """Return True if this process, which has the file's pid, seems to have written the file.

        With a usable `procStart`, the start times must match. Without one this is a guess: the
        process must be named like Claude Code, and must not be known to be in another pid namespace
        or to have begun after `started_at`. An unknown namespace or time passes.
        """
        start_matches = self.matches_process_start(process.start)
        if start_matches is not None:
            return start_matches

        # Old releases write no `procStart`, so weaker signs have to do.
        # An unreadable namespace becomes "", which every `pid_domain` ends with.
        if self.pid_domain and not self.pid_domain.endswith(pid_namespace(process.pid) or ""):
            return False
        process_began_at = time.time() - processes.age(process)
        if self.started_at and process_began_at > self.started_at + _START_TOLERANCE_SECONDS:
            return False
        return flags.split_claude_argv(processes.argv(process.pid)) is not None

    def matches_process_start(self, start: str) -> bool | None:
        """Return True if the file's `procStart` is the same moment as this `Process.start`.

        Return None if the file has no `procStart` or, on a system without /proc, has it in an
        unknown format.
        """
        if self.proc_start is None:
            return None
        if processes.HAS_PROC:
            return self.proc_start == start
        if not _PS_START_TIME.fullmatch(self.proc_start):
            return None

        # On macOS it is `ps -o lstart=` in UTC. `ps` cuts the time off at whole seconds, whereas
        # `start` is rounded, and so may have been rounded up into the next second.
        for rounding in (0, 0.001):
            moment = time.gmtime(float(start or 0) - rounding)
            if self.proc_start.split() == time.asctime(moment).split():
                return True
        return False


# Reading one file


class _UnknownLayout(ValueError):
    """The file is a complete JSON object, but lacks the fields of a session file."""


def parse_session_file(data: object, home: Path) -> SessionFile:
    """Return the `SessionFile` for parsed JSON. Raises ValueError, naming any malformed field."""
    if not isinstance(data, dict):
        raise ValueError("it holds no JSON object")
    pid = _typed_field(data, "pid", int)
    session_id = _typed_field(data, "sessionId", str)
    if pid is None or not 0 < pid < _PID_LIMIT:
        raise ValueError("it has no valid pid")
    if session_id is None or not SESSION_ID.fullmatch(session_id):
        raise ValueError("it has no valid sessionId")
    cwd = _typed_field(data, "cwd", str) or ""
    if b"\0" in os.fsencode(cwd):
        raise ValueError("its cwd is no path")

    pid_domain = data.get("pidDomain")
    return SessionFile(
        home=home,
        pid=pid,
        session_id=session_id,
        cwd=cwd,
        proc_start=_typed_field(data, "procStart", str),
        started_at=_time_field(data, "startedAt"),
        name=_typed_field(data, "name", str),
        version=_typed_field(data, "version", str),
        kind=_typed_field(data, "kind", str),
        entrypoint=_typed_field(data, "entrypoint", str),
        status=_typed_field(data, "status", str),
        status_at=_time_field(data, "statusUpdatedAt"),
        waiting_for=_typed_field(data, "waitingFor", str),
        bridge_id=_typed_field(data, "bridgeSessionId", str) or None,
        was_connected="bridgeSessionId" in data,
        job_id=_typed_field(data, "jobId", str),
        parked_job_id=_typed_field(data, "parkedJobId", str),
        pane=_pane_id_field(data),
        pid_domain=pid_domain if isinstance(pid_domain, str) else None,
        is_unnamed=data.get("nameSource") in ("derived", "auto"),
    )


def _typed_field(data: dict[str, Any], key: str, expected_type: type[T]) -> T | None:
    """Return a field, or None if it is absent or null. Raises ValueError if its type is wrong."""
    value = data.get(key)
    if value is None or type(value) is expected_type:
        return value
    raise ValueError(f"its {key} has the wrong type")


def _time_field(data: dict[str, Any], key: str) -> float:
    """Return a field of epoch milliseconds in seconds; 0 if absent. Raises ValueError if bad."""
    milliseconds = data.get(key) or 0
    if type(milliseconds) not in (int, float) or not 0 <= milliseconds < _EPOCH_MS_LIMIT:
        raise ValueError(f"its {key} is no time")
    return float(milliseconds) / 1000


def _pane_id_field(data: dict[str, Any]) -> str | None:
    """Return the pane id, "%0", from a `tmux` field such as "work:@0.%0"; None if absent.

    The tmux session and window in that field are ignored, since they can go stale.
    """
    target = _typed_field(data, "tmux", str) or ""
    _, _, pane_id = target.rpartition(".")
    return pane_id or None


def load(path: str | Path, home: Path) -> SessionFile:
    """Read a session file. Raises OSError if it cannot be read, and ValueError if it is bad."""
    text = files.read_text(path, MAX_SIZE, "replace")
    try:
        data = json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError:
        raise ValueError("it is not valid JSON") from None
    try:
        return parse_session_file(data, home)
    except ValueError as error:
        if isinstance(data, dict):
            raise _UnknownLayout(*error.args) from None
        raise


def _load_with_retries(path: str | Path, home: Path) -> SessionFile:
    """Read a session file. If it may be half written, wait 10 ms and try again, up to twice.

    Raises OSError if it cannot be read, and ValueError if it is bad.
    """
    for _ in range(_LOAD_RETRIES):
        try:
            return load(path, home)
        except ValueError:
            if abs(time.time() - os.path.getmtime(path)) > _REWRITE_SECONDS:
                raise
            time.sleep(_RETRY_SECONDS)
    return load(path, home)


def reload(home: Path, pid: int) -> SessionFile | None:
    """Read the session file of this pid afresh. Return None if it is missing or damaged."""
    try:
        return _load_with_retries(home / f"sessions/{pid}.json", home)
    except (OSError, ValueError):
        return None


# Reading all the files of a home


def list_session_files(home: Path | None = None) -> list[SessionFile]:
    """Return every readable session file of a home, whether or not its process still runs.

    Raises OSError if the `sessions` folder exists and cannot be listed.
    """
    return SessionFolder(home or default_home()).read()


class SessionFolder:
    """A reader of one home's session files, which parses a file again only after it has changed."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.unreadable: set[int] = set()  # the pids in the names of the damaged files
        self._folder = str(sessions_folder(home))
        self._stamps: dict[str, files.Stamp | None] = {}  # by path, as of the last read
        self._files: dict[str, SessionFile] = {}  # by path, as of the last read

    def read(self) -> list[SessionFile]:
        """Return the readable session files, update `unreadable`, and log the damaged files.

        A file that is half written gives its previous content, or is retried for up to 20 ms.
        Raises OSError if the folder exists and cannot be listed.
        """
        previous_stamps = self._stamps
        self._stamps = {}  # if this read fails, the next one parses every file
        stamps = self._current_stamps()

        readable: dict[str, SessionFile] = {}
        unreadable: set[int] = set()
        for path, stamp in stamps.items():
            file = self._files.get(path)
            try:
                if stamp is not None and stamp != previous_stamps.get(path):
                    # Retries are worth the wait only with no earlier content to fall back on.
                    file = load(path, self.home) if file else _load_with_retries(path, self.home)
            except FileNotFoundError:
                continue
            except (OSError, ValueError) as error:
                if file and stamp and _was_just_written(stamp):
                    stamps[path] = None  # half written: keep the last content, and read it again
                else:
                    file = None
                    if _is_worth_logging(path, error):
                        log_fault(f"Skipped {path}: {describe_error(error)}")
            if file:
                readable[path] = file
            elif pid := _pid_in_name(path):
                unreadable.add(pid)

        self._stamps = stamps
        self._files = readable
        self.unreadable = unreadable
        return list(readable.values())

    def _current_stamps(self) -> dict[str, files.Stamp | None]:
        """Return the stamp of each `*.json` file in the folder, by path; None if it just vanished.

        A missing folder gives {}. Raises OSError if the folder exists and cannot be listed.
        """
        try:
            names = os.listdir(self._folder)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        # The *.key files beside them are secrets, and are never opened.
        paths = (f"{self._folder}/{name}" for name in names if name.endswith(".json"))
        return {path: files.stamp(path) for path in paths}


def _was_just_written(stamp: files.Stamp) -> bool:
    """Return True if the file changed so recently that Claude Code may still be writing it."""
    return abs(time.time() - stamp.changed_at_ns / 1e9) < _REWRITE_SECONDS


def _is_worth_logging(path: str, error: Exception) -> bool:
    """Return True if a file that failed to load is named for a pid, and may be hiding a session.

    Complete JSON of an unknown layout counts only if that pid is a running Claude Code, since older
    releases and other tools leave dozens of such files here.
    """
    pid = _pid_in_name(path)
    if pid is None:
        return False
    is_running = flags.split_claude_argv(processes.argv(pid)) is not None
    return is_running or not isinstance(error, _UnknownLayout)


def _pid_in_name(path: str) -> int | None:
    """Return the pid in a path such as "sessions/123.json", or None if the name is not a pid."""
    name = Path(path).stem
    return int(name) if name.isascii() and name.isdigit() and int(name) < _PID_LIMIT else None


# What a file says that its session is doing


class Status(Enum):
    """The `status` of a session file, reduced to the cases that claude-tray tells apart."""

    IDLE = auto()  # no turn is running, though a background shell may be
    BUSY = auto()
    WAITING = auto()  # at a dialog, or for a moment while a slash command runs
    MISSING = auto()  # there is no file, or the file gives no status
    UNRECOGNIZED = auto()  # a status that claude-tray does not know


_STATUSES = {
    "idle": Status.IDLE,
    "shell": Status.IDLE,
    "busy": Status.BUSY,
    "waiting": Status.WAITING,
    None: Status.MISSING,
}


def status_of(file: SessionFile | None) -> Status:
    return _STATUSES.get(file.status if file else None, Status.UNRECOGNIZED)


def has_background_shell(file: SessionFile | None) -> bool:
    """Return True if the session's turn is over, and a command that it started still runs."""
    return file is not None and file.status == "shell"


def says_nothing_runs(file: SessionFile) -> bool:
    """Return True if the file reports neither a turn nor any background work."""
    return file.status == "idle"


def waiting_for(file: SessionFile) -> str:
    """Return what a waiting session waits for; "dialog open" if the file does not say."""
    return file.waiting_for or _WAITING_AT_OWN_DIALOG


def wait_in_words(file: SessionFile) -> str:
    """Return the words that follow "it is waiting", such as "at a permission prompt"."""
    reason = waiting_for(file)
    return _WAITS_IN_WORDS.get(reason, f"for you ({one_line(reason)})")


def may_be_at_own_dialog(file: SessionFile | None) -> bool:
    """Return True if any dialog that is open would be one of Claude Code's own, such as `/model`.

    This is also True with no dialog or no file. It is False if the file names anything else, such
    as a permission prompt or a question from the model, since those can quote any text.
    """
    return file is None or waiting_for(file) == _WAITING_AT_OWN_DIALOG


def is_at_own_dialog(file: SessionFile | None) -> bool:
    """Return True if the session waits at one of Claude Code's own dialogs, such as `/model`."""
    return status_of(file) is Status.WAITING and may_be_at_own_dialog(file)


def is_waiting_on_tool_call(file: SessionFile | None) -> bool:
    """Return True if the session waits at a permission prompt, or at a question from the model."""
    if file is None:
        return False
    return file.status == "waiting" and file.waiting_for in _WAITING_FOR_TOOL_CALL


def is_background_job(file: SessionFile | None) -> bool:
    """Return True if the file is that of a background session, whose `kind` is "bg"."""
    return file is not None and file.kind == "bg"


def job_of(file: SessionFile | None) -> str | None:
    """Return the background job id of a background session, and None for any other session."""
    return file.job_id if file and is_background_job(file) else None


def is_in_background(file: SessionFile | None) -> bool:
    """Return True for a background job, and for a process whose conversation has moved to one."""
    return is_background_job(file) or bool(file and file.parked_job_id)
