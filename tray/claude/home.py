"""The layout of a Claude home.

Background sessions, which Claude Code's own service runs and keeps the flags of.
"""

import contextlib
import json
import os
import re
from pathlib import Path

from tray.base import files, processes
from tray.claude import environment

SESSION_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,127}")
WORKTREES = "/.claude/worktrees/"  # inside a project's folder
_LONGEST_SLUG = 200
_MOST_FOLDERS_TRIED = 500


_MAX_SIZE = 2**22


def default_home() -> Path:
    """The home that a `claude` started from here would use."""
    return home_named_by(os.environ.get(environment.HOME))


def home_named_by(config_dir: str | None) -> Path:
    return Path(os.path.abspath(os.path.expanduser(config_dir or "~/.claude")))


def home_of(pid: int) -> Path:
    """Return the Claude home that this process's own variables name."""
    given = processes.environ(pid, (environment.HOME, "HOME"))
    if config_dir := given.get(environment.HOME):
        folder = os.path.join(processes.cwd(pid) or "", os.path.expanduser(config_dir))
        return home_named_by(folder)
    return home_named_by(given.get("HOME") and os.path.join(given["HOME"], ".claude"))


def sessions_folder(home: Path) -> Path:
    return home / "sessions"


def credentials_written_at(home: Path) -> float:
    """The file is never opened. Where a keychain has them, this is 0."""
    with contextlib.suppress(OSError):
        return os.stat(home / ".credentials.json").st_mtime
    return 0


def encode_slug(folder: str | Path) -> str:
    """The name under `projects/` for a folder."""
    text = str(folder)
    slug = re.sub(r"[^A-Za-z0-9]", lambda found: "--" if ord(found[0]) > 0xFFFF else "-", text)
    if len(slug) <= _LONGEST_SLUG:
        return slug
    hashed = 0
    for unit in memoryview(text.encode("utf-16-le", "surrogatepass")).cast("H"):
        hashed = (hashed * 31 + unit) % 2**32
    number, digits = min(hashed, 2**32 - hashed), ""
    while number:
        number, digit = divmod(number, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{slug[:_LONGEST_SLUG]}-{digits or 0}"


def decode_slug(slug: str) -> str:
    """A best guess at a project's folder, since a slug keeps only letters and digits.

    It is the folder on this machine that has this slug, or failing that each `-` read as `/`.
    """
    folders = ["/"] if slug.startswith("-") else []
    for _ in range(_MOST_FOLDERS_TRIED):
        if not folders:
            break
        if encode_slug(folder := folders.pop()) == slug:
            return folder
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            fitting = (e for e in entries if slug.startswith(encode_slug(e.path)[:_LONGEST_SLUG]))
            folders += sorted((entry.path for entry in fitting if entry.is_dir()), reverse=True)
    return slug.replace("--", "/.").replace("-", "/")


def list_projects(home: Path | None = None) -> list[str]:
    """The slugs of the projects that the home has seen."""
    with contextlib.suppress(OSError), os.scandir((home or default_home()) / "projects") as entries:
        return sorted(entry.name for entry in entries if entry.is_dir())
    return []


def likely_transcript(session_id: str, home: Path, cwd: str) -> Path:
    return home / f"projects/{encode_slug(cwd)}/{session_id}.jsonl"


def find_transcript(session_id: str, home: Path | None = None, cwd: str = "") -> Path | None:
    """The transcript of a session, in whichever project. A known `cwd` makes it quick."""
    home = home or default_home()
    if not SESSION_ID.fullmatch(session_id):
        return None
    if cwd and os.path.isfile(likely := likely_transcript(session_id, home, cwd)):
        return likely
    paths = (f"{home}/projects/{slug}/{session_id}.jsonl" for slug in list_projects(home))
    return next((Path(path) for path in paths if os.path.isfile(path)), None)


def background_job_was_stopped(job: str, home: Path) -> bool:
    """By `claude stop`."""
    try:
        path = home / "jobs" / job / "state.json"
        state = json.loads(files.read_text(path, _MAX_SIZE)) if SESSION_ID.fullmatch(job) else None
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(state, dict) and state.get("state") == "stopped"
