"""What the tray shows, apart from how any platform shows it."""

from typing import NamedTuple

from tray.desktop.commands import Command
from tray.model import Colour
from tray.model.standing import Sign


class Entry(NamedTuple):
    key: str  # stays the same while the entry means the same, so that an open menu survives
    label: str = ""  # empty for a separator
    command: Command | None = None
    children: tuple["Entry", ...] = ()
    checked: bool | None = None
    sign: Sign | None = None


class Glance(NamedTuple):
    """What the icon shows."""

    colour: Colour
    number: int = 0
    is_snoozed: bool = False


class Appearance(NamedTuple):
    glance: Glance
    title: str
    menu: tuple[Entry, ...]
