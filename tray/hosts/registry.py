"""The list of hosts, in hosts.json."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from tray.base import files, locks, paths
from tray.base.errors import TrayError, UsageError, reason
from tray.base.text import listed, plain
from tray.model import LOCAL

FORMAT = 1
_MAX_SIZE = 2**20


class Remote(NamedTuple):
    name: str
    target: str
    command: str = paths.APP

    def checked(self) -> "Remote":
        if not re.fullmatch(r"\w[\w.-]{0,39}", self.name) or self.name.lower() == LOCAL:
            raise UsageError(
                f"{plain(self.name, 60)!r} cannot name a host: use up to 40 letters, digits, dots "
                f"and dashes, and not {LOCAL!r}"
            )
        if not re.fullmatch(r"[\w\[][\w.@:%/+\[\]-]*", self.target) or "@-" in self.target:
            raise UsageError(
                f"{plain(self.target, 60)!r} is no ssh target: give [user@]host or an ssh:// URL, "
                "and put any options in ~/.ssh/config"
            )
        if not self.command.isprintable() or self.command[:1] in ("", "-"):
            raise UsageError(f"{plain(self.command, 60)!r} is not the path of a program")
        return self


def registry_path() -> Path:
    return paths.config_dir() / "hosts.json"


def load() -> dict[str, Remote]:
    """Raises TrayError."""
    path = registry_path()
    try:
        document = json.loads(files.read_text(path, _MAX_SIZE))
        if document["format"] != FORMAT:
            given = plain(json.dumps(document["format"]), 40)
            raise ValueError(f"it has format {given}, and this release reads {FORMAT}")
        remotes = [Remote(**row).checked() for row in document["hosts"]]
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (KeyError, TypeError, AttributeError, RecursionError):
        problem = 'expected {"format": 1, "hosts": [{"name": "…", "target": "…"}]}'
    except (OSError, ValueError, UsageError) as error:
        problem = reason(error)
    else:
        return {remote.name: remote for remote in remotes}
    raise TrayError(f"{paths.tilde(path)}: {problem}")


def named(name: str) -> Remote:
    import difflib

    known = load()
    if found := next((r for r in known.values() if r.name.lower() == name.lower()), None):
        return found
    close = difflib.get_close_matches(name, known, 1)
    others = f"there is: {listed(list(known))}" if known else "add it with `claude-tray hosts add`"
    raise UsageError(
        f"no host is called {plain(name, 60)}; {f'did you mean {close[0]}?' if close else others}"
    )


def save(name: str, remote: Remote | None) -> None:
    with locks.lock("hosts", 5, "another claude-tray is changing the hosts"):
        kept = [one for one in load().values() if one.name.lower() != name.lower()]
        rows = [one._asdict() for one in (*kept, remote) if one]
        text = json.dumps({"format": FORMAT, "hosts": rows}, indent=2) + "\n"
        files.write_whole(registry_path(), text.encode())
