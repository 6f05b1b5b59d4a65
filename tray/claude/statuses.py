"""What a session file says that its session is doing."""

from enum import Enum, auto

from tray.claude.session_files import SessionFile

_OWN_DIALOG = "dialog open"
_ABOUT_A_CALL = ("permission prompt", "input needed")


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
