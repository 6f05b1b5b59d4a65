"""The list of hosts, in hosts.json."""

import difflib
import json
import re
from pathlib import Path
from typing import NamedTuple

from tray.base import files, locks, paths
from tray.base.errors import TrayError, UsageError, reason
from tray.base.text import listed, plain
from tray.model import LOCAL, ScanWarning, Snapshot, WarningKind

FORMAT = 1
_FILE, _MAX_SIZE = "hosts.json", 2**20
_EXPECTED = 'expected {"format": 1, "hosts": [{"name": "…", "target": "…"}]}'


class Remote(NamedTuple):
    name: str
    target: str
    command: str = paths.APP

    @classmethod
    def checked(cls, name: str, target: str, command: str) -> "Remote":
        """Less any space around each, which nobody can see. Raises UsageError."""
        remote = cls(name.strip(), target.strip(), command.strip())
        remote._check()
        return remote

    def _check(self) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,39}", self.name) or self.name.lower() == LOCAL:
            raise UsageError(
                f"the name {self.name[:60]!r} cannot be used: use up to 40 letters, digits, "
                f"dots and dashes, and not {LOCAL!r}"
            )
        if not re.fullmatch(r"[\w\[][\w.@:%/+\[\]-]*", self.target) or "@-" in self.target:
            raise UsageError(
                f"the target {self.target[:60]!r} is none for ssh: give [user@]host or an "
                "ssh:// URL, and put any options in ~/.ssh/config"
            )
        if not self.command.isprintable() or self.command[:1] in ("", "-"):
            raise UsageError(f"the command {self.command[:60]!r} is no path of a program")


def registry_path() -> Path:
    return paths.config_dir() / _FILE


class Registry(NamedTuple):
    remotes: dict[str, Remote]
    mistakes: tuple[str, ...] = ()  # each leaves a host, or all of them, unwatched

    def as_snapshot(self) -> Snapshot:
        """Green would be a lie while a host is not watched."""
        unwatched = [f"a host is not watched: see {_FILE}"] if self.mistakes else []
        warnings = tuple(ScanWarning(WarningKind.FAULT, mistake) for mistake in self.mistakes)
        return Snapshot(blind_spots=tuple(unwatched), scan_warnings=warnings)


def load(last_good: dict[str, Remote] | None = None) -> Registry:
    """A bad row costs only its own host. If the whole file is bad, `last_good` stays in force."""
    try:
        rows = _rows()
    except TrayError as error:
        return Registry(last_good or {}, (str(error),))
    remotes, mistakes = {}, []
    for number, row in enumerate(rows, 1):
        try:
            remote = _remote_in(row)
            if remote.name in remotes:
                mistakes.append(_mistake(number, row, '"name": it takes over from an earlier row'))
            remotes[remote.name] = remote
        except UsageError as error:
            mistakes.append(_mistake(number, row, str(error)))
    return Registry(remotes, tuple(mistakes))


def named(name: str) -> Remote:
    """Raises TrayError."""
    for number, row in reversed(list(enumerate(_rows(), 1))):
        if _is_called(row, name):
            try:
                return _remote_in(row)
            except UsageError as error:
                raise TrayError(_mistake(number, row, str(error))) from None
    raise _unknown(name)


def save(name: str, remote: Remote | None) -> None:
    """Add, replace or with None remove a host. The other rows stay as they are, bad ones too."""
    with locks.lock("hosts", 5, "another claude-tray is changing the hosts"):
        before = _rows()
        rows = [row for row in before if not _is_called(row, name)]
        if remote:
            rows.append(remote_json(remote))
        elif rows == before:
            raise _unknown(name)
        text = json.dumps({"format": FORMAT, "hosts": rows}, indent=2) + "\n"
        files.write_whole(registry_path(), text.encode())


def remote_json(remote: Remote) -> dict[str, str]:
    return {"name": remote.name, "target": remote.target, "command": remote.command}


def _rows() -> list[object]:
    path = registry_path()
    try:
        document = _with_lower_keys(json.loads(files.read_text(path, _MAX_SIZE)))
        if document["format"] != FORMAT:
            given = plain(json.dumps(document["format"]), 40)
            raise ValueError(f"it has format {given}, and this release reads {FORMAT}")
        if isinstance(document["hosts"], list):
            return document["hosts"]
        problem = _EXPECTED
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (KeyError, RecursionError):
        problem = _EXPECTED
    except (OSError, ValueError) as error:
        problem = reason(error)
    raise TrayError(f"{paths.tilde(path)}: {problem}")


def _with_lower_keys(row: object) -> dict[str, object]:
    return {key.lower(): value for key, value in row.items()} if isinstance(row, dict) else {}


def _remote_in(row: object) -> Remote:
    """Raises UsageError, naming the key."""
    given = {"command": paths.APP, **_with_lower_keys(row)}
    if unknown := sorted(given.keys() - Remote._fields):
        raise UsageError(
            f'"{plain(unknown[0], 40)}" is not a key; use {listed(list(Remote._fields))}'
        )
    for key in Remote._fields:
        if not isinstance(given.get(key), str):
            raise UsageError(f'"{key}" must be text' if key in given else f'"{key}" is missing')
    return Remote.checked(*(str(given[key]) for key in Remote._fields))


def _is_called(row: object, name: str) -> bool:
    given = _with_lower_keys(row).get("name")
    return isinstance(given, str) and given.strip().lower() == name.strip().lower()


def _mistake(number: int, row: object, problem: str) -> str:
    name = _with_lower_keys(row).get("name")
    which = f"row {number} ({plain(name, 40)})" if isinstance(name, str) else f"row {number}"
    return f"{paths.tilde(registry_path())}, {which}: {problem}"


def _unknown(name: str) -> UsageError:
    known = list(load().remotes)
    close = difflib.get_close_matches(name, known, 1)
    others = f"there is: {listed(known)}" if known else "add it with `claude-tray hosts add`"
    return UsageError(
        f"no host is called {plain(name, 60)}; {f'did you mean {close[0]}?' if close else others}"
    )
