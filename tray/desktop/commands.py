"""This module defines the data that passes between the running tray and a desktop.

The tray gives the desktop an `Appearance` to show. The desktop gives the tray a `Command` when the
user clicks something or the system reports an event. Both are the same on every platform.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from tray.actions.offers import Request
from tray.model import Colour, Verdict
from tray.model.groups import Sign


class PlainCommand(Enum):
    """A command that needs no arguments."""

    CHECK_NOW = auto()  # scan at once; also sent after waking from sleep or a network change
    SUMMARY = auto()  # show a summary of the sessions as a notification
    POKED = auto()  # another claude-tray process has changed the store or the installation
    NO_TRAY_ON_GNOME = auto()  # GNOME runs without the extension that shows tray icons
    TRAY_FOUND = auto()  # a panel has accepted the icon
    OPEN_SETTINGS = auto()
    SWITCH_AT_LOGIN = auto()
    SWITCH_AUTO_RECONNECT = auto()
    SWITCH_LONG_TURNS = auto()
    QUIT = auto()  # the user asked the tray to quit
    TERMINATE = auto()  # a signal ends the tray, which may mean a logout
    SHUTDOWN_BEGINS = auto()
    SHUTDOWN_CANCELLED = auto()
    DESKTOP_CHANGED = auto()  # notifications that are not on screen yet should be tried again


@dataclass(frozen=True)
class ShowNextSession:
    """A command to show the next session that needs the user."""

    activation_token: str | None = None  # Wayland's permission to raise a window


@dataclass(frozen=True)
class Snooze:
    """A command to silence all notifications for a while."""

    seconds: float  # 0 ends the snooze


@dataclass(frozen=True)
class Mute:
    """A command to mute or unmute the notifications about one session."""

    session_id: str
    on: bool  # True mutes, and False unmutes


@dataclass(frozen=True)
class AwaitSafeReboot:
    """A command to notify once when a host is safe to reboot, or to call that off."""

    host: str
    on: bool


@dataclass(frozen=True)
class SwitchVerdict:
    """A command to toggle the notifications about one verdict."""

    verdict: Verdict


@dataclass(frozen=True)
class NotificationVanished:
    """A report that a notification left the screen because it expired or its daemon ended."""

    notification_id: str


@dataclass(frozen=True)
class NewLogin:
    """A report that a desktop has appeared whose environment differs from the tray's."""

    variables: Mapping[str, str]  # the login variables of the new desktop


Command = (
    Request
    | PlainCommand
    | ShowNextSession
    | Snooze
    | Mute
    | AwaitSafeReboot
    | SwitchVerdict
    | NotificationVanished
    | NewLogin
)
CommandHandler = Callable[[Command], None]  # hands a command to the running tray


class Entry(NamedTuple):
    """A row of the menu. A row with neither a command nor children is disabled."""

    # Identifies the row among its siblings across updates, so that an open menu keeps working.
    key: str
    label: str = ""  # empty for a separator
    command: Command | None = None
    children: tuple["Entry", ...] = ()  # the rows of the submenu
    checked: bool | None = None  # None for a row without a check box
    sign: Sign | None = None  # the small picture before the label

    @property
    def is_enabled(self) -> bool:
        return self.command is not None or bool(self.children)


class IconState(NamedTuple):
    """The colour of the icon, and what its badge shows."""

    colour: Colour
    number: int = 0  # how many sessions need the user or, if none does, have finished
    is_snoozed: bool = False


class Appearance(NamedTuple):
    """Everything that the tray shows: the icon, its tooltip and the menu."""

    icon_state: IconState
    title: str
    menu: tuple[Entry, ...]
