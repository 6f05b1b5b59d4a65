"""This module finds a Claude home, and knows where each kind of file is kept in it.

Transcripts are in `projects/<slug>/`, where the slug is an encoding of the project's folder.
"""

import json
import os
import re
from pathlib import Path

from tray.base import files, processes
from tray.claude import environment

# An id that is safe to use as a file name: "d9c46865-64c6-4052-b073-6b864e13beda".
SESSION_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,127}")
WORKTREES = "/.claude/worktrees/"  # where Claude Code makes worktrees, inside a project's folder

# A character that a slug replaces with a dash: "/", "." or "é".
# Left uncompiled to keep the hook fast.
_NOT_ALPHANUMERIC = r"[^A-Za-z0-9]"
_MAX_SLUG_LENGTH = 200  # a longer slug is cut here, and gets a hash as its suffix
_BASE_36_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_MAX_FOLDERS_TRIED = 500  # in the search for the folder that has a slug
_MAX_JOB_STATE_SIZE = 2**22


def default_home() -> Path:
    """Return the Claude home that a `claude` started from this process would use."""
    return home_named_by(os.environ.get(environment.HOME))


def home_named_by(config_dir: str | None) -> Path:
    """Return the absolute Claude home for a value of $CLAUDE_CONFIG_DIR; ~/.claude for none."""
    return Path(os.path.abspath(os.path.expanduser(config_dir or "~/.claude")))


def home_of(pid: int) -> Path:
    """Return the Claude home of another process, according to its environment variables.

    If those cannot be read, return this user's ~/.claude.
    """
    variables = processes.environ(pid, (environment.HOME, "HOME"))
    if config_dir := variables.get(environment.HOME):
        folder = os.path.join(processes.cwd(pid) or "", os.path.expanduser(config_dir))
        return home_named_by(folder)
    if user_home := variables.get("HOME"):
        return home_named_by(os.path.join(user_home, ".claude"))
    return home_named_by(None)


def sessions_folder(home: Path) -> Path:
    return home / "sessions"


def credentials_written_at(home: Path) -> float:
    """Return when the credentials file last changed, in Unix seconds, without ever opening it.

    Return 0 if there is no such file, as when a keychain has the credentials.
    """
    try:
        return os.stat(home / ".credentials.json").st_mtime
    except OSError:
        return 0


def encode_slug(folder: str | Path) -> str:
    """Return the name under `projects/` that Claude Code uses for a folder."""
    path = str(folder)
    slug = re.sub(_NOT_ALPHANUMERIC, _dashes_for, path)
    if len(slug) <= _MAX_SLUG_LENGTH:
        return slug
    return f"{slug[:_MAX_SLUG_LENGTH]}-{_base_36(_slug_hash(path))}"


def _dashes_for(character: re.Match[str]) -> str:
    """Return a dash for each UTF-16 unit of the character, since JavaScript counts in those."""
    return "--" if ord(character[0]) > 0xFFFF else "-"


def _slug_hash(path: str) -> int:
    """Return the absolute value of Claude Code's signed 32-bit hash of a path's UTF-16 units."""
    unsigned = 0
    for unit in memoryview(path.encode("utf-16-le", "surrogatepass")).cast("H"):
        unsigned = (unsigned * 31 + unit) % 2**32
    return min(unsigned, 2**32 - unsigned)


def _base_36(number: int) -> str:
    digits = ""
    while number:
        number, digit = divmod(number, 36)
        digits = _BASE_36_DIGITS[digit] + digits
    return digits or "0"


def decode_slug(slug: str) -> str:
    """Return a best guess at a project's folder, since a slug keeps only letters and digits.

    The guess is the folder on this machine that has this slug. If none is found, each `-` is read
    as `/`.
    """
    candidates = ["/"] if slug.startswith("-") else []
    for _ in range(_MAX_FOLDERS_TRIED):
        if not candidates:
            break
        folder = candidates.pop()
        if encode_slug(folder) == slug:
            return folder
        candidates += sorted(_subfolders_leading_to(slug, folder), reverse=True)
    # "--" is most often a slash and the dot of a hidden folder, as in "/.config".
    return slug.replace("--", "/.").replace("-", "/")


def _subfolders_leading_to(slug: str, folder: str) -> list[str]:
    """Return the paths of the subfolders whose own slug is a prefix of `slug`; [] on an error."""
    try:
        with os.scandir(folder) as entries:
            return [
                entry.path
                for entry in entries
                if slug.startswith(encode_slug(entry.path)[:_MAX_SLUG_LENGTH]) and entry.is_dir()
            ]
    except OSError:
        return []


def list_projects(home: Path | None = None) -> list[str]:
    """Return the slugs of the home's projects, sorted; [] if they cannot be listed."""
    try:
        with os.scandir((home or default_home()) / "projects") as entries:
            return sorted(entry.name for entry in entries if entry.is_dir())
    except OSError:
        return []


def likely_transcript_path(session_id: str, home: Path, cwd: str) -> Path:
    """Return the path that the transcript has if the conversation began in `cwd`."""
    return home / f"projects/{encode_slug(cwd)}/{session_id}.jsonl"


def find_transcript(session_id: str, home: Path | None = None, cwd: str = "") -> Path | None:
    """Return the path of a conversation's transcript in any project, or None if there is none.

    With `cwd`, that folder's project is tried first, which usually saves the search.
    """
    home = home or default_home()
    if not SESSION_ID.fullmatch(session_id):
        return None
    if cwd:
        likely_path = likely_transcript_path(session_id, home, cwd)
        if os.path.isfile(likely_path):
            return likely_path
    for slug in list_projects(home):
        path = f"{home}/projects/{slug}/{session_id}.jsonl"
        if os.path.isfile(path):
            return Path(path)
    return None


def background_job_was_stopped(job: str, home: Path) -> bool:
    """Return True if `claude stop` ended the background job with this id; False if unknown.

    Claude Code's own service runs background jobs, and keeps their state and flags under `jobs/`.
    """
    if not SESSION_ID.fullmatch(job):
        return False
    try:
        state = json.loads(files.read_text(home / "jobs" / job / "state.json", _MAX_JOB_STATE_SIZE))
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(state, dict) and state.get("state") == "stopped"
