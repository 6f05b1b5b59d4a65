"""This module reads and edits hosts.json, the list of hosts.

Users may edit the file by hand. So its keys may be in any case, and a bad row is reported by its
number while the other rows still count.
"""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from tray.base import files, locks, paths
from tray.base.errors import TrayError, UsageError, describe_error
from tray.base.text import join_names, one_line
from tray.model import LOCAL, ScanWarning, Snapshot, WarningKind

FORMAT = 1
_FILE_NAME = "hosts.json"
_MAX_FILE_BYTES = 2**20
MAX_HOSTS = 500
_LOCK_WAIT_SECONDS = 5
_EXPECTED_SHAPE = 'expected {"format": 1, "hosts": [{"name": "…", "target": "…"}]}'


class Remote(NamedTuple):
    """A host and the way to reach it. The field names are the keys of a row in hosts.json."""

    name: str  # what the user calls the host
    target: str  # ssh's destination: [user@]host, or an ssh:// URL
    command: str = paths.APP  # the name or path of claude-tray on the host

    @classmethod
    def validated(cls, name: str, target: str, command: str) -> "Remote":
        """Return a Remote with each value stripped. Raises UsageError if a value is invalid."""
        remote = cls(name.strip(), target.strip(), command.strip())
        remote._validate()
        return remote

    def _validate(self) -> None:
        """Raise UsageError for a value that is malformed, or could be taken for an option."""
        if not re.fullmatch(r"\w[\w.-]{0,39}", self.name) or self.name.lower() == LOCAL:
            raise UsageError(
                f"the name {self.name[:60]!r} cannot be used: use up to 40 letters, digits, "
                f"dots and dashes, and not {LOCAL!r}"
            )
        if not re.fullmatch(r"[\w\[][\w.@:%/+\[\]-]*", self.target) or "@-" in self.target:
            raise UsageError(
                f"the target {self.target[:60]!r} cannot be used with ssh: give [user@]host or an "
                "ssh:// URL, and put any options in ~/.ssh/config"
            )
        if not self.command or self.command.startswith("-") or not self.command.isprintable():
            raise UsageError(f"the command {self.command[:60]!r} is not the path of a program")


class Registry(NamedTuple):
    """The contents of hosts.json: the usable hosts, and the errors in the file."""

    remotes: dict[str, Remote]  # by name
    errors: tuple[str, ...] = ()  # error messages; each means that some host is not watched

    def errors_as_snapshot(self) -> Snapshot:
        """Return a snapshot with a warning for each error, to merge with those of the hosts.

        If there are any, it also has a blind spot, since the icon must not be green while a host is
        not watched.
        """
        blind_spots = (f"a host is not watched: see {_FILE_NAME}",) if self.errors else ()
        warnings = tuple(ScanWarning(WarningKind.FAULT, error) for error in self.errors)
        return Snapshot(blind_spots=blind_spots, scan_warnings=warnings)


def registry_path() -> Path:
    return paths.config_dir() / _FILE_NAME


def load(last_good: dict[str, Remote] | None = None) -> Registry:
    """Read hosts.json, skipping and reporting each bad row.

    If the whole file is bad, that is reported, and the hosts in `last_good` are returned.
    """
    try:
        rows = _read_rows()
    except TrayError as error:
        return Registry(last_good or {}, (str(error),))

    remotes = {}
    errors = []
    for number, row in enumerate(rows, 1):
        try:
            remote = _parse_row(row)
        except UsageError as error:
            errors.append(_row_error(number, row, str(error)))
            continue
        if remote.name in remotes:
            errors.append(
                _row_error(number, row, '"name": an earlier row has the same name, and is ignored')
            )
        remotes[remote.name] = remote
    return Registry(remotes, tuple(errors))


def find_remote(name: str) -> Remote:
    """Return the host with this name, in any case. Of several such rows, the last one counts.

    Raises UsageError if there is no such host, and TrayError if its row or the file is bad.
    """
    numbered_rows = list(enumerate(_read_rows(), 1))
    for number, row in reversed(numbered_rows):
        if _has_name(row, name):
            try:
                return _parse_row(row)
            except UsageError as error:
                raise TrayError(_row_error(number, row, str(error))) from None
    raise _unknown_host_error(name)


def set_remote(name: str, remote: Remote | None) -> None:
    """Add or replace the host with this name in hosts.json, or remove it if `remote` is None.

    The other rows stay as they are, even bad ones, and so do any other keys. Raises UsageError if
    there is no host to remove, TrayError if the file is bad or full, and OSError if read-only.
    """
    with locks.lock("hosts", _LOCK_WAIT_SECONDS, "another claude-tray is changing the hosts"):
        document, hosts_key = _read_document()
        old_rows = document[hosts_key]
        rows = [row for row in old_rows if not _has_name(row, name)]
        if remote:
            rows.append(remote_json(remote))
        elif rows == old_rows:
            raise _unknown_host_error(name)
        if len(rows) > MAX_HOSTS:
            raise TrayError(f"{_FILE_NAME} holds at most {MAX_HOSTS} hosts")
        text = json.dumps(document | {hosts_key: rows}, indent=2) + "\n"
        files.write_atomically(registry_path(), text.encode())


def remote_json(remote: Remote) -> dict[str, str]:
    """Return a host as a row of hosts.json."""
    return {"name": remote.name, "target": remote.target, "command": remote.command}


def _read_rows() -> list[object]:
    """Return the unchecked rows of hosts.json. Raises TrayError as `_read_document` does."""
    document, hosts_key = _read_document()
    return list(document[hosts_key])


def _read_document() -> tuple[dict[str, Any], str]:
    """Return the JSON in hosts.json, and its key "hosts" as it is spelled there.

    A missing file has no hosts. Raises TrayError if the file cannot be read, has the wrong shape or
    format, or has too many rows.
    """
    path = registry_path()
    try:
        document = json.loads(files.read_text(path, _MAX_FILE_BYTES))
        values = _with_lowercase_keys(document)
        if values["format"] != FORMAT:
            file_format = one_line(json.dumps(values["format"]), 40)
            raise ValueError(f"it has format {file_format}, and this release reads {FORMAT}")
        rows = values["hosts"]
        if not isinstance(rows, list):
            raise ValueError(_EXPECTED_SHAPE)
        if len(rows) > MAX_HOSTS:
            raise ValueError(f"it has {len(rows)} rows, and the limit is {MAX_HOSTS}")
        spellings = {key.lower(): key for key in document}
        return document, spellings["hosts"]
    except (FileNotFoundError, NotADirectoryError):
        return {"format": FORMAT, "hosts": []}, "hosts"
    except (KeyError, RecursionError):
        problem = _EXPECTED_SHAPE
    except (OSError, ValueError) as error:
        problem = describe_error(error)
    raise TrayError(f"{paths.with_tilde(path)}: {problem}")


def _parse_row(row: object) -> Remote:
    """Return the host in a row of hosts.json. Raises UsageError, which names the key at fault."""
    values = {"command": paths.APP, **_with_lowercase_keys(row)}
    if unknown_keys := values.keys() - Remote._fields:
        unknown_key = one_line(min(unknown_keys), 40)
        raise UsageError(f'"{unknown_key}" is not a key; use {join_names(list(Remote._fields))}')
    for key in Remote._fields:
        if key not in values:
            raise UsageError(f'"{key}" is missing')
        if not isinstance(values[key], str):
            raise UsageError(f'"{key}" must be text')
    return Remote.validated(str(values["name"]), str(values["target"]), str(values["command"]))


def _has_name(row: object, name: str) -> bool:
    """Return True if the row has this name, ignoring case and the space around it."""
    row_name = _with_lowercase_keys(row).get("name")
    return isinstance(row_name, str) and row_name.strip().lower() == name.strip().lower()


def _with_lowercase_keys(value: object) -> dict[str, object]:
    """Return a JSON object with its keys in lower case, or an empty dict for any other value."""
    if not isinstance(value, dict):
        return {}
    return {key.lower(): item for key, item in value.items()}


def _row_error(number: int, row: object, problem: str) -> str:
    """Return the message for a problem in a row, with the file and the row's number and name."""
    name = _with_lowercase_keys(row).get("name")
    row_label = f"row {number} ({one_line(name, 40)})" if isinstance(name, str) else f"row {number}"
    return f"{paths.with_tilde(registry_path())}, {row_label}: {problem}"


def _unknown_host_error(name: str) -> UsageError:
    """Return the error for a name that no host has, with a suggestion from hosts.json."""
    import difflib  # noqa: PLC0415 - needed only after a typing mistake

    known_names = list(load().remotes)
    if close_matches := difflib.get_close_matches(name, known_names, n=1):
        suggestion = f"did you mean {close_matches[0]}?"
    elif known_names:
        suggestion = f"your hosts are: {join_names(known_names)}"
    else:
        suggestion = "you have not added any with `claude-tray hosts add`"
    return UsageError(f"no host is called {one_line(name, 60)}; {suggestion}")
