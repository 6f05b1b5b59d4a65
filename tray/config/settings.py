"""This module reads and checks the optional settings file, config.toml.

`Config` holds the values, and `Settings` keeps them current as the file changes. `_SETTINGS` lists
every setting with the function that checks its value.
"""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from tray.base import files, paths
from tray.base.errors import TrayError, describe_error
from tray.base.text import one_line
from tray.claude import links
from tray.claude.phrases import DEFAULT_MARKERS, Markers
from tray.model import COLOURS, Colour, Verdict

MAX_SIZE = 2**20  # of the file, in bytes
_MAX_DOTS_IN_A_LINE = 200  # tomllib's memory grows with the square of the dots in a key
# The verdicts that the user can choose to be notified about.
NOTIFIABLE = tuple(
    verdict for verdict in Verdict if COLOURS[verdict] not in (Colour.GREEN, Colour.GREY)
)


class ConfigError(TrayError):
    """The settings file cannot be read, or has a mistake."""


@dataclass(frozen=True)
class Config:
    """The values of all settings, with their defaults. See docs/configuration.md."""

    homes: tuple[Path, ...] = ()
    resume: str = "ask"
    auto_reconnect: bool = False
    continue_interrupted: bool = False
    keyring: bool = True
    probe_url: str = links.PROBE_URL
    terminal: tuple[str, ...] = ()
    on_alert: tuple[str, ...] = ()
    files_interval: float = 1
    tmux_interval: float = 4
    host_grace: float = 15
    verdicts: tuple[Verdict, ...] = NOTIFIABLE
    long_turns: bool = True
    long_turn_minutes: float = 2
    markers: Markers = field(default=DEFAULT_MARKERS)

    @property
    def long_turn_seconds(self) -> float:
        """How many seconds a turn must last for its end to be notified, or 0 if none ever is."""
        return self.long_turn_minutes * 60 if self.long_turns else 0


class Settings:
    """The current settings, read again when the file changes.

    If the file gets a mistake, the last valid `config` stays in force and `error` describes it.
    """

    def __init__(self) -> None:
        self.path = config_path()
        self.config = Config()
        self.error: str | None = None
        self._stamp: files.Stamp | None = None
        self._was_ever_valid = False

    def refresh(self) -> Config:
        """Read the file again if it has changed, update `config` and `error`, and return `config`.

        This waits briefly if the file has just become empty or missing, as it does while an editor
        saves. A mistake in the file raises nothing: the last valid settings stay in force.
        """
        files.wait_for_editor_save(self.path, self._stamp)
        stamp = files.stamp(self.path)
        if stamp != self._stamp:
            try:
                self.config = load(self.path)
                self.error = None
            except ConfigError as error:
                self.error = str(error)
            # The stamp is set last, or another thread could take the old settings as current.
            self._stamp = stamp
        if self.error is None:
            self._was_ever_valid = True
        return self.config

    def require_valid(self) -> Config:
        """Refresh and return the settings for an action. Raises ConfigError if never yet valid.

        Once this object has had valid settings, those are returned despite a later mistake.
        Watching can go on with the defaults, but an action must not: the user did not choose them.
        """
        config = self.refresh()
        if not self._was_ever_valid:
            raise ConfigError(f"nothing was done, since the settings have a mistake: {self.error}")
        return config


# Reading the file


def config_path() -> Path:
    """Return the path of config.toml, which need not exist."""
    return paths.config_dir() / "config.toml"


def load(path: Path) -> Config:
    """Return the settings in a file, or the defaults if it does not exist. Raises ConfigError."""
    try:
        return parse(files.read_text(path, MAX_SIZE))
    except (FileNotFoundError, NotADirectoryError):
        return Config()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{paths.with_tilde(path)}: line {line} is not UTF-8") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"{paths.with_tilde(path)}: {describe_error(error)}") from None


def parse(text: str) -> Config:
    """Return the settings in TOML text. Raises ValueError, naming the faulty line or setting."""
    import tomllib  # noqa: PLC0415 - slow to import, and most people have no settings

    for number, line_text in enumerate(text.split("\n"), 1):
        if line_text.count(".") > _MAX_DOTS_IN_A_LINE and not line_text.lstrip().startswith("#"):
            raise ValueError(f"line {number} has more than the limit of {_MAX_DOTS_IN_A_LINE} dots")
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None

    config = Config()
    already_set: set[str] = set()
    for written_name, value in _flatten(document):
        try:
            config = _with_setting(config, written_name, value, already_set=already_set)
        except ValueError as error:
            line = _line_number_of(written_name, text)
            raise ValueError(f"line {line}: {error}" if line else str(error)) from None
        already_set.add(normalize_name(written_name))
    return config


def normalize_name(written_name: str) -> str:
    """Return a setting name in its standard spelling: lower case, with _ in place of -."""
    return written_name.lower().replace("-", "_")


def _flatten(document: dict[str, Any]) -> list[tuple[str, object]]:
    """Return each setting's name as written and its value. In a section, that is "section.name"."""
    settings: list[tuple[str, object]] = []
    for name, value in document.items():
        is_section = isinstance(value, dict) and normalize_name(name) not in _SETTINGS
        if is_section:
            for inner_name, inner_value in value.items():
                settings.append((f"{name}.{inner_name}", inner_value))
        else:
            settings.append((name, value))
    return settings


def _with_setting(
    config: Config, written_name: str, value: object, *, already_set: set[str]
) -> Config:
    """Return a copy of `config` with one setting applied.

    Raises ValueError if the setting is unknown or set twice, or if its value is invalid.
    """
    name = normalize_name(written_name)
    if name in _SECTIONS:
        raise ValueError(f"{written_name} is a section: write [{name}] above its settings")
    if name not in _SETTINGS:
        suggestion = _suggestion(name, _SETTINGS)
        raise ValueError(f"{one_line(written_name, 60)} is not a setting; {suggestion}")
    if name in already_set:
        raise ValueError(f"{name} is set twice")

    setting = _SETTINGS[name]
    try:
        parsed = setting.parse(value)
    except ValueError as error:
        raise ValueError(f"{written_name}: {error}") from None

    if name.startswith("markers."):  # the user's phrases are added to the built-in ones
        phrases = getattr(config.markers, setting.attribute) + parsed
        markers = replace(config.markers, **{setting.attribute: phrases})
        return replace(config, markers=markers)
    return replace(config, **{setting.attribute: parsed})


def _line_number_of(written_name: str, text: str) -> int | None:
    """Return the number, from 1, of the line that seems to set a setting, or None if none does.

    tomllib keeps no positions, so each part of the dotted name is searched for in the text,
    starting at the line of the part before it.
    """
    position = 0
    for part in written_name.split("."):
        # The part as a TOML key: outside any comment, and followed by `=`, `.` or `]`.
        pattern = re.compile(rf"^[^#\n]*?(?<![\w-])({re.escape(part)})[\"' \t]*[=.\]]", re.M)
        line_start = text.rfind("\n", 0, position) + 1
        match = pattern.search(text, line_start)
        if match is None:
            return None
        position = match.start(1)
    return text.count("\n", 0, position) + 1


def _suggestion(word: str, valid: Iterable[str]) -> str:
    """Return "did you mean ...?" for a mistyped word, or list the valid ones if none is close."""
    import difflib  # noqa: PLC0415 - needed only after a typing mistake

    names = sorted(valid)
    close = difflib.get_close_matches(word, names, n=1, cutoff=0.5)
    if not close:  # it may be the right name in the wrong section
        without_section = word.rpartition(".")[2]
        close = [name for name in names if name.endswith(f".{without_section}")]
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(names)}"


# Checking values. Each parser returns the value for `Config`, or raises ValueError with a message
# for the user.


def _parse_strings(value: object) -> tuple[str, ...]:
    """Return a list of strings as a tuple. Raises ValueError for anything else, or for a NUL."""
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError('expected a list of strings, such as ["one", "two"]')
    if any("\0" in item for item in value):
        raise ValueError("a string holds a NUL character")
    return tuple(value)


def _parse_phrases(value: object) -> tuple[str, ...]:
    """Return a list of marker phrases as a tuple. Raises ValueError if one is blank."""
    phrases = _parse_strings(value)
    if not all(phrase.strip() for phrase in phrases):
        raise ValueError("an empty phrase would match everything")
    return phrases


def _parse_command(value: object) -> tuple[str, ...]:
    """Return the words of a command, which is given as a list of strings, with `~` expanded."""
    return tuple(os.path.expanduser(word) for word in _parse_strings(value))


def _parse_homes(value: object) -> tuple[Path, ...]:
    """Return the paths of Claude homes, which must be absolute once `~` is expanded."""
    homes = tuple(Path(os.path.expanduser(path)) for path in _parse_strings(value))
    for home in homes:
        if not home.is_absolute():
            raise ValueError(f"{one_line(str(home))} must begin with / or ~")
    return homes


def _parse_choice(value: object, valid: Iterable[str]) -> str:
    """Return the word in `valid` that the value spells, in any case and with - or _.

    Raises ValueError, with a suggestion, if it spells none of them.
    """
    word = normalize_name(str(value).strip())
    if word not in valid:
        raise ValueError(f"{one_line(str(value), 40)} is not known; {_suggestion(word, valid)}")
    return word


def _parse_resume(value: object) -> str:
    """Return "ask", "auto" or "off", whichever the value spells. Raises ValueError otherwise."""
    return _parse_choice(value, ("ask", "auto", "off"))


def _parse_verdicts(value: object) -> tuple[Verdict, ...]:
    """Return the verdicts that a list names. Raises ValueError if one is not in `NOTIFIABLE`."""
    return tuple(Verdict(_parse_choice(name, NOTIFIABLE)) for name in _parse_strings(value))


def _parse_boolean(value: object) -> bool:
    """Return the value if it is a TOML boolean. Raises ValueError otherwise, even for "true"."""
    if not isinstance(value, bool):
        raise ValueError("expected true or false, without quotes")
    return value


def _parse_url(value: object) -> str:
    """Return the value if it is an HTTP or HTTPS URL, or "" for none. Raises ValueError if not."""
    if not isinstance(value, str) or not re.fullmatch(r"(https?://\S+)?", value, re.IGNORECASE):
        raise ValueError('expected a URL that begins with http:// or https://, or "" for none')
    return value


def _number_parser(minimum: float, maximum: float) -> Callable[[Any], float]:
    """Return a parser for a number from `minimum` to `maximum`, inclusive."""

    def parse_number(value: Any) -> float:
        # isinstance() would accept true and false, since a bool is an int.
        if type(value) not in (int, float) or not minimum <= value <= maximum:
            no_quotes = ", without quotes" if isinstance(value, str) else ""
            raise ValueError(f"expected a number from {minimum} to {maximum}{no_quotes}")
        return float(value)

    return parse_number


class _Setting(NamedTuple):
    """Where a setting's value goes, and how it is checked."""

    attribute: str  # of `Config`, or of `Markers` for a setting in [markers]
    parse: Callable[[Any], Any]


# Every setting, by its name in the file.
_SETTINGS = {
    "homes": _Setting("homes", _parse_homes),
    "resume": _Setting("resume", _parse_resume),
    "auto_reconnect": _Setting("auto_reconnect", _parse_boolean),
    "continue_interrupted": _Setting("continue_interrupted", _parse_boolean),
    "keyring": _Setting("keyring", _parse_boolean),
    "probe_url": _Setting("probe_url", _parse_url),
    "terminal": _Setting("terminal", _parse_command),
    "on_alert": _Setting("on_alert", _parse_command),
    "intervals.files": _Setting("files_interval", _number_parser(0.1, 60)),
    "intervals.tmux": _Setting("tmux_interval", _number_parser(0.1, 300)),
    "intervals.host_grace": _Setting("host_grace", _number_parser(1, 3600)),
    "notifications.verdicts": _Setting("verdicts", _parse_verdicts),
    "notifications.long_turns": _Setting("long_turns", _parse_boolean),
    "notifications.long_turn_minutes": _Setting("long_turn_minutes", _number_parser(0, 1440)),
    **{f"markers.{kind.name}": _Setting(kind.name, _parse_phrases) for kind in fields(Markers)},
}
_SECTIONS = {name.partition(".")[0] for name in _SETTINGS if "." in name}
