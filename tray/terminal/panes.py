"""This module defines the plain data that passes through the `Terminal` interface.

A server is one running instance of a terminal, which is reached at a socket. A field called
`server` holds the process key of that instance.
"""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, Flag, auto
from types import MappingProxyType
from typing import NamedTuple

TMUX = "tmux"
KITTY = "kitty"
ZELLIJ = "zellij"
HERDR = "herdr"
HERDR_APP = "herdr-app"
CMUX = "cmux"

# Terminals that are desktop applications, and so cannot be joined over ssh.
WINDOWED_TERMINALS = (KITTY, HERDR_APP)
# Terminals that resume Claude Code sessions by themselves after a restart.
SELF_RESUMING_TERMINALS = (HERDR, CMUX)
# The same, plus the Herdr app, which does so only with a plugin.
POSSIBLY_SELF_RESUMING_TERMINALS = (*SELF_RESUMING_TERMINALS, HERDR_APP)

# The styling in a capture: colour codes, OSC sequences such as links, and character set shifts.
STYLE_ESCAPE = re.compile(r"\x1b(?:\[[0-9;:]*m|\][^\x1b\x07]*(?:\x1b\\|\x07))|[\x0e\x0f]")


class Ability(Flag):
    """What a terminal can do, beyond listing its panes."""

    CAPTURE = auto()  # read a pane's screen
    KEY = auto()  # check a pane, and then send it bytes in one write
    TYPE = auto()  # check a pane, and paste or send a key in the same step
    REPLACE = auto()  # check a pane, and replace its program in the same step
    OPEN = auto()  # run a program in a new window or tab
    SHOW = auto()  # put a pane in front of the user
    ALL = CAPTURE | KEY | TYPE | REPLACE | OPEN | SHOW


class Keystroke(Enum):
    """A named key, which the terminal encodes for the pane's program."""

    ENTER = auto()
    DOWN = auto()


class Address(NamedTuple):
    """The place where a process runs, according to its environment variables.

    A nested terminal inherits those variables, so an address does not prove which pane it is in.
    """

    terminal: str
    socket: str
    server: str = ""  # the server's process key; empty unless it is known for sure
    pane: str = ""  # the pane's id


_DISPLAY_NAMES = {
    "alacritty": "Alacritty",
    "ghostty": "Ghostty",
    "gnome-terminal": "GNOME Terminal",
    "konsole": "Konsole",
    "nvim": "Neovim",
    "ssh": "a plain ssh login",
    "wezterm": "WezTerm",
}


class TerminalProgram(NamedTuple):
    """The program that holds the other end of a process's pty, such as tmux, xterm or sshd."""

    name: str
    process_key: str  # the program's process key

    @property
    def display_name(self) -> str:
        """The name for use in a sentence, such as "Konsole"."""
        return _DISPLAY_NAMES.get(self.name, self.name)


class Pane(NamedTuple):
    """A pane of a terminal, as it was when its server was listed."""

    socket: str
    server: str  # the server's process key
    id: str  # the server's id for the pane, such as "%3"
    pid: int  # the process that the terminal started in the pane, usually a shell; may be 0 if dead
    session: str  # the tmux session's name; in other terminals, a label such as "herdr/api"
    window: int  # the number of the pane's window or tab
    number: int  # the pane's number within that window
    window_name: str | None  # None unless somebody chose the name
    in_mode: bool = False  # in a tmux mode such as copy mode, or scrolled back
    synchronized: bool = False  # tmux copies the pane's keystrokes to other panes
    input_off: bool = False  # tmux drops the pane's input
    dead: bool = False  # the program has exited, and the pane stays open
    terminal: str = TMUX
    abilities: Ability = Ability.ALL
    layout: str = ""  # the window's layout, in the terminal's format; empty unless it is split
    identity: str = ""  # an id that survives a reboot and is never reused; empty if there is none

    @property
    def position(self) -> str:
        """The pane's place in tmux's notation, such as "work:2.0"."""
        return f"{self.session}:{self.window}.{self.number}"


class Viewer(NamedTuple):
    """Someone's view of a pane, such as an attached tmux client."""

    name: str  # the tmux client's name, which is its tty; empty in other terminals
    pid: int  # the tmux client's pid; in other terminals, the pane's
    last_input: int  # the Unix time of the last keystroke
    pane: str  # the id of the pane in view
    has_focus: bool | None = None  # None if the terminal does not report it


class PaneList(NamedTuple):
    """The panes and viewers of one server."""

    server: str  # the server's process key
    panes: dict[str, Pane]  # by pane id
    printed_at: dict[str, int]  # by pane id, the Unix time of the last output, if known
    viewers: tuple[Viewer, ...] = ()
    resuming: frozenset[str] = frozenset()  # ids of conversations that the server resumes by itself


class ServerFault(NamedTuple):
    """A server that is running but cannot be asked, with the cause."""

    socket: str
    cause: str
    server: str = ""  # the server's process key; empty means any server at that socket


class ServerList(NamedTuple):
    """The panes of every server that was listed, and the faults of those that could not be."""

    listings: dict[str, PaneList]  # by socket; a server that hangs keeps its last listing
    faults: tuple[ServerFault, ...] = ()

    def all_panes(self) -> list[Pane]:
        """Return the panes of every server, dead ones included."""
        return [pane for listing in self.listings.values() for pane in listing.panes.values()]

    def fault_cause(self, socket: str, server: str) -> str | None:
        """Return why the server at the socket cannot be asked, or None if it has no fault.

        `server` is its process key. An empty one matches only the faults that name no server.
        """
        for fault in self.faults:
            if fault.socket == socket and fault.server in ("", server):
                return fault.cause
        return None


class Capture(NamedTuple):
    """The visible screen of a pane, with its cursor."""

    text: str  # with colour codes
    width: int
    cursor_x: int  # counted from 0; both coordinates are -1 if the terminal does not report them
    cursor_y: int
    alternate: bool | None = False  # True on the alternate screen; None if not reported
    program: str = ""  # the name of the foreground program, if it was asked for

    @classmethod
    def from_text(cls, text: str) -> "Capture":
        """Build a capture from text alone, with no cursor. The longest row sets the width."""
        text = text.replace("\r\n", "\n")
        plain_rows = STYLE_ESCAPE.sub("", text).split("\n")
        width = max(map(len, plain_rows))
        return cls(text=text, width=width, cursor_x=-1, cursor_y=-1, alternate=None)

    @property
    def has_cursor(self) -> bool:
        return self.cursor_y >= 0

    @property
    def styled_rows(self) -> list[str]:
        """The screen's rows, with their colour codes."""
        return self.text.removesuffix("\n").split("\n")

    @property
    def lines(self) -> list[str]:
        """The screen's rows, without colour codes or trailing spaces."""
        return [unstyled(row) for row in self.styled_rows]


def unstyled(row: str) -> str:
    """Return the row without its colour codes and trailing spaces."""
    return STYLE_ESCAPE.sub("", row).rstrip(" ")


class Row(NamedTuple):
    """The text that one row of a screen is expected to hold."""

    number: int  # counted from 0, at the top
    text: str
    is_whole: bool = True  # if False, the row only has to begin with the text


class ExpectedPane(NamedTuple):
    """The state that a pane must still be in when the terminal acts on it.

    A field that is None is not checked. Most fields match those of `Pane` and `Capture`.
    """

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
    text: str | None = None  # text that must be somewhere on the screen
    no_keystroke_since: int | None = None  # a Unix time since which no viewer of the pane has typed


class Emulator(NamedTuple):
    """How to open a window of the user's terminal emulator."""

    command: Sequence[str] = ()  # goes before the command to run; empty to detect an emulator
    activation_token: str | None = None  # lets the new window take the focus under Wayland


class NewWindow(NamedTuple):
    """Where to open a new window or tab, and what to call it."""

    socket: str
    session: str  # as in `Pane.session`; created if it does not exist
    number: int | None = None  # the window number to take, if it is free
    name: str | None = None
    kind: str = "window"  # the terminal's word for a window, for messages


class InputSigns(NamedTuple):
    """The signs that something was typed in a pane."""

    read_at: float | None = None  # roughly when the pane's program last read input, if it has
    was_sent_keys: bool = False  # a script has sent keys to the pane, or pasted there
    may_have_had_a_viewer: bool = False  # someone may have been at the pane at some time
    is_doubtful: bool = False  # someone may have typed there, and left no other sign
    created_at: float = 0  # when the pane's tty was created; 0 if unknown
    # A read within this many seconds after `created_at` or `read_at` may not show in `read_at`.
    resolution_seconds: float = 0

    @property
    def was_typed(self) -> bool:
        """True if a script sent keys, or if input was read and someone may have been there."""
        # A read with nobody there can be the terminal's answer to a query from the shell.
        return self.was_sent_keys or bool(self.read_at and self.may_have_had_a_viewer)


class PaneStart(NamedTuple):
    """The shell that a terminal starts in a new pane, with its environment."""

    shell: str
    command: str = ""  # if set, the shell runs this command instead of being a login shell
    environment: Mapping[str, str] = MappingProxyType({})
    # The current login's variables, which override those that the pane inherits.
    login_variables: Mapping[str, str] = MappingProxyType({})
    is_login: bool = True

    @property
    def argv(self) -> list[str]:
        """The command line that starts the shell."""
        if self.command:
            return [self.shell, "-c", self.command]
        if self.is_login:
            return [self.shell, "-l"]
        return [self.shell]

    def with_login_variables(self, argv: Sequence[str]) -> list[str]:
        """Return a command line that runs `argv` with `login_variables` set."""
        assignments = [f"{name}={value}" for name, value in self.login_variables.items()]
        return ["env", *assignments, *argv] if assignments else list(argv)
