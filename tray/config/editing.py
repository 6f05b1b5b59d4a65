"""What the menu changes in the user's settings file."""

from collections.abc import MutableMapping
from typing import Any

from tray.base import files
from tray.config import settings
from tray.model import Verdict

TEMPLATE = """\
# Settings of claude-tray. Each is optional, and a saved change applies at once.

# homes = ["~/.claude-work"]      # Claude homes besides ~/.claude and $CLAUDE_CONFIG_DIR
# resume = "ask"                  # after a restart: "ask", "auto" or "off"
# continue_interrupted = false    # send those that were cut off back to work
# keyring = true                  # keep tokens and other private values in the system keyring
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
# long_turns = true               # tell when a long turn ends
# long_turn_minutes = 2

# [markers]                       # phrases besides the built-in ones
# held_elsewhere = ["moved to another device"]
"""


def ensure_file() -> str:
    if not (path := settings.config_path()).exists():
        files.write_whole(path, TEMPLATE.encode())
    return str(path)


def switch_auto_reconnect() -> None:
    _set("auto_reconnect", not settings.load(settings.config_path()).auto_reconnect)


def switch_long_turns() -> None:
    config = settings.load(settings.config_path())
    _set("notifications.long_turns", not config.long_turn_seconds)
    if not config.long_turn_minutes:
        _set("notifications.long_turn_minutes", settings.Config.long_turn_minutes)


def switch_verdict(verdict: Verdict) -> None:
    chosen = set(settings.load(settings.config_path()).verdicts) ^ {verdict}
    _set("notifications.verdicts", [str(v) for v in settings.NOTIFIABLE if v in chosen])


def _set(key: str, value: object) -> None:
    """The user's comments, spelling and line ends are kept."""
    import tomlkit  # noqa: PLC0415 - spares an idle tray its memory

    path = settings.config_path()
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
    return next((written for written in table if settings.normal_key(written) == key), key)
