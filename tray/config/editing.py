"""This module makes the menu's changes to the user's settings file."""

from collections.abc import MutableMapping
from typing import Any

from tray.base import files
from tray.config import settings
from tray.model import Verdict

# The content of a new settings file, in which every setting is commented out.
TEMPLATE = """\
# The settings of claude-tray. To use one, remove the # before it. A saved change applies at once.

# homes = ["~/.claude-work"]      # Claude homes besides ~/.claude and $CLAUDE_CONFIG_DIR
# resume = "ask"                  # after a reboot: "ask", "auto" or "off"
# continue_interrupted = false    # send sessions that were cut off back to work
# keyring = true                  # keep tokens and other private values in the system keyring
# auto_reconnect = false          # reconnect Remote Control without being asked
# probe_url = "https://api.anthropic.com/api/hello"
# terminal = ["kitty"]            # the terminal that Show opens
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
    """Create the settings file from the template unless it exists, and return its path.

    Raises OSError if the file cannot be written.
    """
    path = settings.config_path()
    if not path.exists():
        files.write_atomically(path, TEMPLATE.encode())
    return str(path)


def toggle_auto_reconnect() -> None:
    """Turn `auto_reconnect` on or off in the settings file. Raises ConfigError or OSError."""
    config = settings.load(settings.config_path())
    _write_setting("auto_reconnect", not config.auto_reconnect)


def turn_on_auto_reconnect() -> None:
    """Set `auto_reconnect` to true in the settings file. Raises OSError."""
    _write_setting("auto_reconnect", True)


def toggle_long_turns() -> None:
    """Turn the notification at the end of a long turn on or off in the settings file.

    A `long_turn_minutes` of 0 is reset to its default. Raises ConfigError or OSError.
    """
    config = settings.load(settings.config_path())
    _write_setting("notifications.long_turns", not config.long_turn_seconds)
    if not config.long_turn_minutes:  # 0 minutes also means off, so restore the default
        _write_setting("notifications.long_turn_minutes", settings.Config.long_turn_minutes)


def toggle_verdict(verdict: Verdict) -> None:
    """Turn one verdict's notifications on or off in the settings file.

    Raises ConfigError if the file has a mistake, and OSError if it cannot be written.
    """
    config = settings.load(settings.config_path())
    enabled = set(config.verdicts).symmetric_difference({verdict})
    names = [str(notifiable) for notifiable in settings.NOTIFIABLE if notifiable in enabled]
    _write_setting("notifications.verdicts", names)


def _write_setting(setting_name: str, value: object) -> None:
    """Set one value in the file, keeping the user's comments, spelling, encoding and line ends.

    The name of a setting in a section is dotted, as in "notifications.long_turns". A missing file
    is created. Raises OSError if the file cannot be read or written.
    """
    import tomlkit  # noqa: PLC0415 - imported here to save memory in an idle tray

    path = settings.config_path()
    data = path.read_bytes() if path.exists() else b""
    encoding = files.encoding_of(data)
    text = data.decode(encoding)
    line_end = "\r\n" if "\r\n" in text else "\n"
    document = tomlkit.parse(text.replace("\r\n", "\n"))

    *sections, name = setting_name.split(".")
    table: MutableMapping[str, Any] = document
    for section in sections:
        table = table.setdefault(_spelling_in(table, section), tomlkit.table())
    table[_spelling_in(table, name)] = value

    edited = tomlkit.dumps(document).replace("\n", line_end)
    files.write_atomically(path, edited.encode(encoding))


def _spelling_in(table: MutableMapping[str, Any], name: str) -> str:
    """Return a name as the user spelled it in a TOML table, or unchanged if it is not there."""
    for written_name in table:
        if settings.normalize_name(written_name) == name:
            return written_name
    return name
