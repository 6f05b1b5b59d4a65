"""What passes through the Terminal interface: plain data, in no terminal's own format.

A server is one running instance of a terminal, which is reached at a socket.
"""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, Flag, auto
from types import MappingProxyType
from typing import NamedTuple

TMUX, KITTY, ZELLIJ = "tmux", "kitty", "zellij"
HERDR, HERDR_APP, CMUX = "herdr", "herdr-app", "cmux"
WINDOWED = (KITTY, HERDR_APP)  # so they cannot be joined over ssh
RESUME_BY_THEMSELVES = (HERDR, CMUX)
MAY_RESUME = (*RESUME_BY_THEMSELVES, HERDR_APP)  # the app does so with a plugin
ESCAPE = re.compile(r"\x1b(?:\[[0-9;:]*m|\][^\x1b\x07]*(?:\x1b\\|\x07))|[\x0e\x0f]")


class Ability(Flag):
    """What a terminal can do, beyond listing its panes."""

    CAPTURE = auto()
    KEY = auto()  # check a pane, and then send it bytes in one write
    TYPE = auto()  # check a pane, and paste or press in the same step
    REPLACE = auto()  # check a pane, and replace its program in the same step
    OPEN = auto()
    SHOW = auto()
    ALL = CAPTURE | KEY | TYPE | REPLACE | OPEN | SHOW


class Keystroke(Enum):
    ENTER = auto()
    DOWN = auto()


class Address(NamedTuple):
    """Where a process says that it runs. Nested terminals inherit that, so it proves no pane."""

    terminal: str
    socket: str
    server: str = ""  # the key of the server's process, where that is known for sure
    pane: str = ""


class TerminalProgram(NamedTuple):
    """The program that holds the other end of a process's terminal."""

    name: str
    key: str  # of its process


class Pane(NamedTuple):
    socket: str
    server: str  # the key of the server's process
    id: str
    pid: int
    session: str
    window: int
    number: int
    window_name: str | None  # only one that somebody chose
    in_mode: bool = False
    synchronized: bool = False
    input_off: bool = False
    dead: bool = False
    terminal: str = TMUX
    abilities: Ability = Ability.ALL
    layout: str = ""  # of its window, if that is split; only its own terminal reads it
    identity: str = ""  # which it keeps across a reboot, and which no other pane gets

    @property
    def position(self) -> str:
        return f"{self.session}:{self.window}.{self.number}"


class Viewer(NamedTuple):
    """Someone's view of a pane."""

    name: str
    pid: int
    last_input: int
    pane: str
    has_focus: bool | None = None  # None where its terminal does not tell


class PaneList(NamedTuple):
    """What one server has."""

    server: str
    panes: dict[str, Pane]
    printed_at: dict[str, int]  # by pane, the second of its last output, where that is known
    viewers: tuple[Viewer, ...] = ()
    resuming: frozenset[str] = frozenset()  # conversations that it is bringing back by itself


class ServerFault(NamedTuple):
    """A server that lives, and cannot be asked."""

    socket: str
    cause: str
    server: str = ""  # empty for whichever is at that socket


class ServerList(NamedTuple):
    listings: dict[str, PaneList]  # by socket; for a server that hangs, the last that it gave
    troubles: tuple[ServerFault, ...] = ()

    def trouble_with(self, socket: str, server: str) -> str | None:
        its_own = (t for t in self.troubles if t.socket == socket and t.server in ("", server))
        return next((trouble.cause for trouble in its_own), None)


class Capture(NamedTuple):
    text: str  # with colour codes
    width: int
    cursor_x: int  # the cursor is at -1, -1 where a terminal does not say
    cursor_y: int
    alternate: bool | None = False  # None where a terminal does not say
    program: str = ""  # in the foreground, if it was asked for

    @classmethod
    def of_text(cls, text: str) -> "Capture":
        """From a terminal that gives nothing else."""
        rows = text.replace("\r\n", "\n")
        return cls(rows, max(map(len, ESCAPE.sub("", rows).split("\n"))), -1, -1, None)

    @property
    def has_cursor(self) -> bool:
        return self.cursor_y >= 0

    @property
    def styled_rows(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n")

    @property
    def lines(self) -> list[str]:
        return [unstyled(row) for row in self.styled_rows]


def unstyled(row: str) -> str:
    return ESCAPE.sub("", row).rstrip(" ")


class Row(NamedTuple):
    number: int
    text: str
    is_whole: bool = True  # or only how it begins


class ExpectedPane(NamedTuple):
    """What must still hold of a pane as the terminal acts on it. What is None is not checked."""

    pid: int | None = None
    program: str | None = None
    dead: bool | None = None
    in_mode: bool | None = None
    synchronized: bool | None = None
    input_off: bool | None = None
    width: int | None = None
    cursor_x: int | None = None
    cursor_y: int | None = None
    row: Row | None = None
    text: str | None = None  # anywhere on the screen
    no_key_since: int | None = None  # from anyone who has the pane in view


class Emulator(NamedTuple):
    """How to open a window of the user's terminal emulator."""

    command: Sequence[str] = ()  # empty for whichever is found
    activation_token: str | None = None  # which lets a window take the focus under Wayland


class NewWindow(NamedTuple):
    socket: str
    session: str  # created if need be
    number: int | None = None  # used if it is free
    name: str | None = None
    kind: str = "window"  # as its terminal calls it


class Input(NamedTuple):
    """The signs that something was typed in a pane."""

    read_at: float | None = None  # about when its program last read any
    was_sent_keys: bool = False  # by a script
    had_a_visitor: bool = False  # someone may have been there at some time
    is_doubtful: bool = False  # someone may have typed there, and left no other sign
    made_at: float = 0
    vague_seconds: float = 0  # for this long after either time, a read may have gone undated

    @property
    def was_typed(self) -> bool:
        """A read with nobody there can be the terminal's answer to the shell's own query."""
        return self.was_sent_keys or bool(self.read_at and self.had_a_visitor)


class PaneStart(NamedTuple):
    """What a terminal starts in a new pane."""

    shell: str
    command: str = ""  # which that shell runs, in place of being a login shell
    environment: Mapping[str, str] = MappingProxyType({})
    desktop: Mapping[str, str] = MappingProxyType({})  # the present login's, to go on top
    is_login: bool = True

    @property
    def argv(self) -> list[str]:
        options = ["-c", self.command] if self.command else ["-l"] * self.is_login
        return [self.shell, *options]

    def on_this_desktop(self, argv: Sequence[str]) -> list[str]:
        given = [f"{name}={value}" for name, value in self.desktop.items()]
        return ["env", *given, *argv] if given else list(argv)
