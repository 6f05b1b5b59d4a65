"""What the tray shows, apart from how any platform shows it."""

from collections.abc import Callable
from typing import NamedTuple

from tray.actions.offers import Request
from tray.model import Colour

Command = Request | str  # an action on sessions, or the name of one of the app's own
Press = Callable[[Command], None]


class Entry(NamedTuple):
    key: str  # stays the same while the entry means the same, so that an open menu survives
    label: str = ""  # empty for a separator
    command: Command | None = None
    children: tuple["Entry", ...] = ()
    checked: bool | None = None
    colour: Colour | None = None


class Appearance(NamedTuple):
    colour: Colour
    badge: int
    title: str
    menu: tuple[Entry, ...]
