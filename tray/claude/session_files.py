"""The `sessions/<pid>.json` files, one for each running Claude Code.

What a session file says that its session is doing.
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
from tray.base.errors import reason
from tray.base.log import log_fault
from tray.base.processes import Process
from tray.base.processes.confinement import pid_namespace
from tray.claude import flags
from tray.claude.home import SESSION_ID, default_home, sessions_folder

MAX_SIZE = 2**20
_DESKTOP_ENTRYPOINTS = ("claude-desktop", "claude-desktop-3p")
EDITOR_ENTRYPOINTS = ("claude-vscode", *_DESKTOP_ENTRYPOINTS)
_REWRITE_SECONDS = 1.5
_AS_PS_PRINTS_IT = re.compile(r"\s*\w{3} \w{3} +\d+ \d\d:\d\d:\d\d \d{4}\s*")
T = TypeVar("T")


_OWN_DIALOG = "dialog open"
_ABOUT_A_CALL = ("permission prompt", "input needed")


@dataclass(frozen=True)
class SessionFile:
    """What a running Claude Code writes about itself in `sessions/<pid>.json`."""

    home: Path
    pid: int
    session_id: str
    cwd: str = ""
    proc_start: str | None = None
    started_at: float = 0
    name: str | None = None
    version: str | None = None
    kind: str | None = None
    entrypoint: str | None = None
    status: str | None = None
    status_at: float = 0
    waiting_for: str | None = None
    bridge_id: str | None = None
    was_connected: bool = False
    job_id: str | None = None
    parked_job_id: str | None = None
    pane: str | None = None  # where it began; the file names no server
    pid_domain: str | None = None  # on Linux, the namespace that its pid is of
    is_unnamed: bool = False  # Claude Code has made its name up

    @property
    def path(self) -> Path:
        return self.home / f"sessions/{self.pid}.json"

    @property
    def is_interactive(self) -> bool:
        """False for `claude -p`, the SDK, the children of a server, and an editor's sessions."""
        return self.entrypoint in (None, "cli") and self.kind in (None, "interactive", "bg")

    @property
    def names_an_editor(self) -> bool:
        """Whether it says that VS Code, one of its forks or the desktop app runs it."""
        return self.entrypoint in EDITOR_ENTRYPOINTS

    @property
    def names_the_desktop_app(self) -> bool:
        return self.entrypoint in _DESKTOP_ENTRYPOINTS

    @property
    def is_live(self) -> bool:
        process = processes.by_pid(self.pid)
        return process is not None and self.belongs_to(process)

    def belongs_to(self, process: Process) -> bool:
        """Whether this process wrote the file, and is not a later one with the same pid."""
        if (is_its_start := self.names_start(process.start)) is not None:
            return is_its_start
        if self.pid_domain and not self.pid_domain.endswith(pid_namespace(process.pid) or ""):
            return False
        began = time.time() - processes.age(process)
        if self.started_at and began > self.started_at + 5:
            return False
        return flags.arguments_of(processes.argv(process.pid)) is not None

    def names_start(self, start: str) -> bool | None:
        """Whether its `procStart` is this start of a process. None if it has none that we know."""
        if self.proc_start is None or processes.HAS_PROC:
            return None if self.proc_start is None else self.proc_start == start
        if not _AS_PS_PRINTS_IT.fullmatch(self.proc_start):
            return None
        # On macOS it is `ps -o lstart=` in UTC, which cuts off what our start has rounded.
        moments = (time.gmtime(float(start or 0) - rounding) for rounding in (0, 0.001))
        return self.proc_start.split() in (time.asctime(moment).split() for moment in moments)


def parse_session_file(data: object, home: Path) -> SessionFile:
    """Raises ValueError, naming the field, for anything but a well-formed file."""
    if not isinstance(data, dict):
        raise ValueError("it holds no JSON object")
    pid, session_id = _field(data, "pid", int), _field(data, "sessionId", str)
    if pid is None or not 0 < pid < 2**31:
        raise ValueError("it has no valid pid")
    if session_id is None or not SESSION_ID.fullmatch(session_id):
        raise ValueError("it has no valid sessionId")
    cwd = _field(data, "cwd", str) or ""
    if b"\0" in os.fsencode(cwd):
        raise ValueError("its cwd is no path")
    return SessionFile(
        home,
        pid,
        session_id,
        cwd,
        proc_start=_field(data, "procStart", str),
        started_at=_moment(data, "startedAt"),
        name=_field(data, "name", str),
        version=_field(data, "version", str),
        kind=_field(data, "kind", str),
        entrypoint=_field(data, "entrypoint", str),
        status=_field(data, "status", str),
        status_at=_moment(data, "statusUpdatedAt"),
        waiting_for=_field(data, "waitingFor", str),
        bridge_id=_field(data, "bridgeSessionId", str) or None,
        was_connected="bridgeSessionId" in data,
        job_id=_field(data, "jobId", str),
        parked_job_id=_field(data, "parkedJobId", str),
        pane=(_field(data, "tmux", str) or "").rpartition(".")[2] or None,
        pid_domain=domain if isinstance(domain := data.get("pidDomain"), str) else None,
        is_unnamed=data.get("nameSource") in ("derived", "auto"),
    )


def _field(data: dict[str, Any], key: str, kind: type[T]) -> T | None:
    value = data.get(key)
    if value is None or type(value) is kind:
        return value
    raise ValueError(f"its {key} has the wrong type")


def _moment(data: dict[str, Any], key: str) -> float:
    value = data.get(key) or 0
    if type(value) not in (int, float) or not 0 <= value < 3e13:
        raise ValueError(f"its {key} is no time")
    return float(value) / 1000


def load(path: str | Path, home: Path) -> SessionFile:
    """Raises OSError or ValueError."""
    text = files.read_text(path, MAX_SIZE, "replace")
    try:
        parsed = json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError:
        raise ValueError("it is not valid JSON") from None
    try:
        return parse_session_file(parsed, home)
    except ValueError as error:
        if isinstance(parsed, dict):
            raise _OtherLayout(*error.args) from None
        raise


class _OtherLayout(ValueError):
    """The file is whole, and has other fields."""


def _is_worth_a_word(path: str, error: Exception) -> bool:
    """Older releases and other tools leave files here by the dozen, and those hide no session."""
    if (pid := _pid_in_name(path)) is None:
        return False
    is_live = flags.arguments_of(processes.argv(pid)) is not None
    return is_live or not isinstance(error, _OtherLayout)


def _pid_in_name(path: str) -> int | None:
    name = Path(path).stem
    return int(name) if name.isascii() and name.isdigit() and int(name) < 2**31 else None


def _load_patiently(path: str | Path, home: Path) -> SessionFile:
    """Load a file that may be half written, since it is written in place. Raises as `load` does."""
    for _ in range(2):
        try:
            return load(path, home)
        except ValueError:
            if abs(time.time() - os.path.getmtime(path)) > _REWRITE_SECONDS:
                raise
            time.sleep(0.01)
    return load(path, home)


def reload(home: Path, pid: int) -> SessionFile | None:
    """The file of this pid as it is now, or None."""
    try:
        return _load_patiently(home / f"sessions/{pid}.json", home)
    except (OSError, ValueError):
        return None


def list_session_files(home: Path | None = None) -> list[SessionFile]:
    """Every readable session file of a home, live or not."""
    return SessionFolder(home or default_home()).read()


class SessionFolder:
    """The session files of one home. Only those that changed are read again."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self._folder = str(sessions_folder(home))
        self._stamps: dict[str, files.Stamp | None] = {}
        self._files: dict[str, SessionFile] = {}
        self.unreadable: set[int] = set()  # the pids that damaged files are named for

    def read(self) -> list[SessionFile]:
        """Raises OSError if the folder is there and cannot be listed."""
        previous, self._stamps = self._stamps, {}
        stamps, found, unreadable = self._stamp_all(), {}, set()
        for path, stamp in stamps.items():
            known = self._files.get(path)
            try:
                if stamp is not None and stamp != previous.get(path):
                    known = load(path, self.home) if known else _load_patiently(path, self.home)
            except FileNotFoundError:
                continue
            except (OSError, ValueError) as error:
                if known and stamp and abs(time.time() - stamp[2] / 1e9) < _REWRITE_SECONDS:
                    stamps[path] = None  # caught half written: keep the last, and look again
                else:
                    known = None
                    if _is_worth_a_word(path, error):
                        log_fault(f"Skipped {path}: {reason(error)}")
            if known:
                found[path] = known
            elif pid := _pid_in_name(path):
                unreadable.add(pid)
        self._stamps, self._files, self.unreadable = stamps, found, unreadable
        return list(found.values())

    def _stamp_all(self) -> dict[str, files.Stamp | None]:
        try:
            names = os.listdir(self._folder)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        # The *.key files beside them are secrets, and are never opened.
        paths = (f"{self._folder}/{name}" for name in names if name.endswith(".json"))
        return {path: files.stamp(path) for path in paths}


class Status(Enum):
    IDLE = auto()
    BUSY = auto()
    WAITING = auto()  # at a dialog, or for a moment while a slash command runs
    MISSING = auto()  # there is no file, or it gives none
    NEW = auto()  # to claude-tray


_STATUSES = {
    "idle": Status.IDLE,
    "shell": Status.IDLE,
    "busy": Status.BUSY,
    "waiting": Status.WAITING,
    None: Status.MISSING,
}


def status_of(file: SessionFile | None) -> Status:
    return _STATUSES.get(file.status if file else None, Status.NEW)


def has_background_shell(file: SessionFile | None) -> bool:
    """Whether its turn is over, and a command that it started still runs."""
    return file is not None and file.status == "shell"


def says_nothing_runs(file: SessionFile) -> bool:
    return file.status == "idle"


def waiting_for(file: SessionFile) -> str:
    return file.waiting_for or _OWN_DIALOG


def may_be_at_own_dialog(file: SessionFile | None) -> bool:
    """False at a tool's permission dialog or question, which can quote anything."""
    return file is None or waiting_for(file) == _OWN_DIALOG


def asks_about_a_call(file: SessionFile | None) -> bool:
    """Whether it waits at a tool's permission dialog, or at a question of the model's."""
    return file is not None and file.status == "waiting" and file.waiting_for in _ABOUT_A_CALL


def is_at_own_dialog(file: SessionFile | None) -> bool:
    return status_of(file) is Status.WAITING and may_be_at_own_dialog(file)


def is_background_job(file: SessionFile | None) -> bool:
    return file is not None and file.kind == "bg"


def job_of(file: SessionFile | None) -> str | None:
    return file.job_id if file and is_background_job(file) else None


def is_in_background(file: SessionFile | None) -> bool:
    """Whether it is a background job, or the front process that such a job has left behind."""
    return is_background_job(file) or bool(file and file.parked_job_id)
