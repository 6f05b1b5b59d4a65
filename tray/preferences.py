"""What the menu changes: settings in the user's file, and snoozes and mutes in the store."""

import time
from collections.abc import MutableMapping
from typing import Any

from tray import config, files
from tray.model import Verdict
from tray.store.notes import Notes

TEMPLATE = """\
# Settings of claude-tray. Each is optional, and a saved change applies at once.

# homes = ["~/.claude-work"]      # Claude homes besides ~/.claude and $CLAUDE_CONFIG_DIR
# resume = "ask"                  # after a restart: "ask", "auto" or "off"
# auto_reconnect = false
# probe_url = "https://api.anthropic.com/api/hello"
# terminal = ["kitty"]            # the command to run is added at the end
# on_alert = ["~/bin/to-phone"]   # gets each alert as JSON on stdin

# [intervals]                     # in seconds
# files = 1
# tmux = 4
# host_grace = 15

# [notifications]
# verdicts = ["reconnectable", "needs_human"]
# long_turn_minutes = 0           # tell when a turn this long ends; 0 is never

# [markers]                       # phrases besides the built-in ones
# held_elsewhere = ["moved to another device"]
"""


def ensure_file() -> str:
    if not (path := config.config_path()).exists():
        files.write_whole(path, TEMPLATE.encode())
    return str(path)


def switch_auto_reconnect() -> None:
    _set("auto_reconnect", not config.load(config.config_path()).auto_reconnect)


def switch_verdict(verdict: Verdict) -> None:
    chosen = set(config.load(config.config_path()).verdicts) ^ {verdict}
    _set("notifications.verdicts", [str(v) for v in config.NOTIFIABLE if v in chosen])


def _set(key: str, value: object) -> None:
    """The user's comments, spelling and line ends are kept."""
    import tomlkit

    path = config.config_path()
    data = path.read_bytes() if path.exists() else b""
    text = data.decode(files.encoding_of(data))
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    table: MutableMapping[str, Any] = document
    *sections, name = key.split(".")
    for section in sections:
        table = table.setdefault(_spelling(table, section), tomlkit.table())
    table[_spelling(table, name)] = value
    edited = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n")
    files.write_whole(path, edited.encode(files.encoding_of(data)))


def _spelling(table: MutableMapping[str, Any], key: str) -> str:
    return next((written for written in table if config.normal_key(written) == key), key)


class Quiet:
    """Snoozes and mutes, which outlast the tray."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes

    @property
    def snoozed_for(self) -> float:
        """Seconds to go. A clock that steps back ends a snooze rather than stretching it."""
        began, seconds = self._notes.get("snooze") or (0, 0)
        elapsed = time.time() - began
        return float(seconds - elapsed) if -1 < elapsed < seconds else 0

    @property
    def muted(self) -> frozenset[str]:
        return self._notes.members("muted")

    def snooze(self, seconds: float) -> None:
        self._notes.put("snooze", [time.time(), seconds] if seconds else None)

    def switch_mute(self, session_id: str) -> None:
        if session_id in self.muted:
            self._notes.discard("muted", session_id)
        else:
            self._notes.add("muted", [session_id])
