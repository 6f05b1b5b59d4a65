"""What the tray shows, apart from how any platform shows it."""

from typing import NamedTuple

from tray.desktop.commands import Command
from tray.model import Colour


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
