"""The optional settings file."""

import difflib
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from tray.base import files, paths
from tray.base.errors import TrayError, reason
from tray.base.text import plain
from tray.claude import links
from tray.claude.phrases import DEFAULT_MARKERS, Markers
from tray.model import COLOURS, Colour, Verdict

MAX_SIZE = 2**20
NOTIFIABLE = tuple(v for v in Verdict if COLOURS[v] not in (Colour.GREEN, Colour.GREY))


class ConfigError(TrayError):
    pass


@dataclass(frozen=True)
class Config:
    """The settings. See docs/configuration.md."""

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
        """From when a turn's end is news; 0 for never."""
        return self.long_turn_minutes * 60 if self.long_turns else 0


def config_path() -> Path:
    return paths.config_dir() / "config.toml"


def _nearest(word: str, valid: Iterable[str]) -> str:
    names = sorted(valid)
    close = difflib.get_close_matches(word, names, 1, 0.5)
    close = close or [name for name in names if name.endswith("." + word.rpartition(".")[2])]
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(names)}"


def _texts(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError('expected a list of strings, such as ["one", "two"]')
    if any("\0" in item for item in value):
        raise ValueError("a string holds a NUL character")
    return tuple(value)


def _phrases(value: object) -> tuple[str, ...]:
    if not all(phrase.strip() for phrase in _texts(value)):
        raise ValueError("an empty phrase would match everything")
    return _texts(value)


def _command(value: object) -> tuple[str, ...]:
    return tuple(os.path.expanduser(word) for word in _texts(value))


def _homes(value: object) -> tuple[Path, ...]:
    homes = tuple(Path(os.path.expanduser(path)) for path in _texts(value))
    if relative := [str(home) for home in homes if not home.is_absolute()]:
        raise ValueError(f"{plain(relative[0])} must begin with / or ~")
    return homes


def _choice(value: object, valid: Iterable[str]) -> str:
    word = str(value).strip().lower().replace("-", "_")
    if word not in valid:
        raise ValueError(f"{plain(str(value), 40)} is not known; {_nearest(word, valid)}")
    return word


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("expected true or false, without quotes")
    return value


def _number(least: float, most: float) -> Callable[[Any], float]:
    def check(value: Any) -> float:
        if type(value) not in (int, float) or not least <= value <= most:
            raise ValueError(f"expected a number from {least} to {most}, without quotes")
        return float(value)

    return check


def _url(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"(https?://\S+)?", value, re.IGNORECASE):
        raise ValueError('expected a URL that begins with http:// or https://, or "" for none')
    return value


def _verdicts(value: object) -> tuple[Verdict, ...]:
    return tuple(Verdict(_choice(name, NOTIFIABLE)) for name in _texts(value))


# key in the file -> field of Config, and the function that checks the value
_SETTINGS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "homes": ("homes", _homes),
    "resume": ("resume", lambda value: _choice(value, ("ask", "auto", "off"))),
    "auto_reconnect": ("auto_reconnect", _switch),
    "continue_interrupted": ("continue_interrupted", _switch),
    "keyring": ("keyring", _switch),
    "probe_url": ("probe_url", _url),
    "terminal": ("terminal", _command),
    "on_alert": ("on_alert", _command),
    "intervals.files": ("files_interval", _number(0.1, 60)),
    "intervals.tmux": ("tmux_interval", _number(0.1, 300)),
    "intervals.host_grace": ("host_grace", _number(1, 3600)),
    "notifications.verdicts": ("verdicts", _verdicts),
    "notifications.long_turns": ("long_turns", _switch),
    "notifications.long_turn_minutes": ("long_turn_minutes", _number(0, 1440)),
    **{f"markers.{marker.name}": (marker.name, _phrases) for marker in fields(Markers)},
}
_SECTIONS = {key.partition(".")[0] for key in _SETTINGS if "." in key}


def normal_key(key: str) -> str:
    return key.lower().replace("-", "_")


def parse(text: str) -> Config:
    """Raises ValueError, naming the line or the key."""
    import tomllib  # noqa: PLC0415 - slow to import, and most people have no settings

    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    flat: list[tuple[str, object]] = []
    for key, value in document.items():
        if isinstance(value, dict) and normal_key(key) not in _SETTINGS:
            flat += [(f"{key}.{inner}", setting) for inner, setting in value.items()]
        else:
            flat.append((key, value))
    config, given = Config(), set[str]()
    for written, value in flat:
        try:
            config = _with_setting(config, written, value, given)
        except ValueError as error:
            line = _line_of(written, text)
            raise ValueError(f"line {line}: {error}" if line else str(error)) from None
        given.add(normal_key(written))
    return config


def _with_setting(config: Config, written: str, value: object, given: set[str]) -> Config:
    key = normal_key(written)
    if key in _SECTIONS:
        raise ValueError(f"{written} is a section: write [{key}] above its settings")
    if key not in _SETTINGS:
        raise ValueError(f"{plain(written, 60)} is not a setting; {_nearest(key, _SETTINGS)}")
    if key in given:
        raise ValueError(f"{key} is set twice")
    name, check = _SETTINGS[key]
    try:
        checked = check(value)
    except ValueError as error:
        raise ValueError(f"{written}: {error}") from None
    if key.startswith("markers."):
        extended = {name: getattr(config.markers, name) + checked}
        return replace(config, markers=replace(config.markers, **extended))
    return replace(config, **{name: checked})


def _line_of(written: str, text: str) -> int | None:
    """tomllib keeps no places, so each part of the key is looked for after the one before."""
    position = 0
    for part in written.split("."):
        as_a_key = re.compile(rf"^[^#\n]*?(?<![\w-])({re.escape(part)})[\"' \t]*[=.\]]", re.M)
        found = as_a_key.search(text, text.rfind("\n", 0, position) + 1)
        if found is None:
            return None
        position = found.start(1)
    return text.count("\n", 0, position) + 1


def load(path: Path) -> Config:
    try:
        return parse(files.read_text(path, MAX_SIZE))
    except (FileNotFoundError, NotADirectoryError):
        return Config()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{paths.tilde(path)}: line {line} is not UTF-8") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"{paths.tilde(path)}: {reason(error)}") from None


class Settings:
    """The file's settings, kept current. A mistake leaves the last good ones in force."""

    def __init__(self) -> None:
        self.path = config_path()
        self.config = Config()
        self.error: str | None = None
        self._stamp: files.Stamp | None = None
        self._were_ever_good = False

    def refresh(self) -> Config:
        files.await_save(self.path, self._stamp)
        if (stamp := files.stamp(self.path)) != self._stamp:
            try:
                self.config, self.error = load(self.path), None
            except ConfigError as error:
                self.error = str(error)
            self._stamp = stamp  # last, or another thread could go on with what was there before
        self._were_ever_good |= self.error is None
        return self.config

    def to_act_on(self) -> Config:
        """Raises ConfigError while there are no good ones: the defaults are not the user's wish."""
        config = self.refresh()
        if not self._were_ever_good:
            raise ConfigError(f"nothing is done until the settings are mended: {self.error}")
        return config
