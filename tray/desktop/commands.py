"""What the menu, a notification or the system can ask of the running tray.

What the tray shows, apart from how any platform shows it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from tray.actions.offers import Request
from tray.model import Colour, Verdict
from tray.model.groups import Sign


class PlainCommand(Enum):
    CHECK_NOW = auto()  # also after a wake, or a change of network
    SUMMARY = auto()
    POKED = auto()  # by a command that has changed something
    NO_TRAY_ON_GNOME = auto()
    TRAY_FOUND = auto()
    OPEN_SETTINGS = auto()
    SWITCH_AT_LOGIN = auto()
    SWITCH_AUTO_RECONNECT = auto()
    SWITCH_LONG_TURNS = auto()
    QUIT = auto()  # the user's wish
    TERMINATE = auto()  # which may be a logout
    SHUTDOWN_BEGINS = auto()
    SHUTDOWN_CANCELLED = auto()
    DESKTOP_CHANGED = auto()


@dataclass(frozen=True)
class Next:
    activation_token: str | None = None


@dataclass(frozen=True)
class Snooze:
    seconds: float  # 0 ends it


@dataclass(frozen=True)
class Mute:
    session_id: str
    on: bool


@dataclass(frozen=True)
class SwitchVerdict:
    verdict: Verdict


@dataclass(frozen=True)
class Vanished:
    """A notification went down with its daemon, or the daemon let it expire."""

    key: str


@dataclass(frozen=True)
class NewLogin:
    """A desktop has appeared whose environment is not the tray's."""

    variables: Mapping[str, str]


Command = Request | PlainCommand | Next | Snooze | Mute | SwitchVerdict | Vanished | NewLogin
Press = Callable[[Command], None]


class Entry(NamedTuple):
    key: str  # stays the same while the entry means the same, so that an open menu survives
    label: str = ""  # empty for a separator
    command: Command | None = None
    children: tuple["Entry", ...] = ()
    checked: bool | None = None
    sign: Sign | None = None


class IconState(NamedTuple):
    """What the icon shows."""

    colour: Colour
    number: int = 0
    is_snoozed: bool = False


class Appearance(NamedTuple):
    icon_state: IconState
    title: str
    menu: tuple[Entry, ...]
