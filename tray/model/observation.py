"""This module defines the input of the rules, an `Observation`, and their result, a `Judgement`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from tray.claude.editors import Editor
from tray.claude.flags import Invocation
from tray.claude.keybindings import KeyBindings
from tray.claude.phrases import DEFAULT_MARKERS, Markers
from tray.claude.screen import Screen
from tray.claude.session_files import SessionFile
from tray.claude.transcripts.conversation import Conversation
from tray.claude.transcripts.state import Notice, TranscriptState
from tray.model.verdicts import Activity, Link, Verdict
from tray.terminal import Pane, TerminalProgram

# "stopped" is suspended, as by Ctrl+Z. "defunct" is dead, in a pane that still says "suspended".
ProcessState = Literal["foreground", "background", "stopped", "defunct", "gone"]


class Memory(NamedTuple):
    """What earlier scans have stored about one process. The field names are the stored keys.

    The link's history is kept here because `/clear` starts a transcript with no trace of it.
    """

    notice: Notice | None = None  # Claude Code's last notice about Remote Control
    noticed_in: str | None = None  # the id of the conversation that held that notice
    up_at: float = 0  # when the link last came up
    attempts: tuple[float, ...] = ()  # the times of the reconnect attempts since `up_at`
    connected: bool = False  # the link was up at the last scan
    verdict: str | None = None  # the verdict of the last scan
    since: float = 0  # when that verdict began
    pending: str | None = None  # while a press waits to reconnect: the `Link` that the press found
    read_at: float = 0  # when the user marked the session as read
    silent_since: float = 0  # in an editor: when the link was first seen to receive nothing
    update_pending: bool = False  # the user has asked for an update, which is not done yet


class HomeState(NamedTuple):
    """The state that a session shares with the other sessions of its Claude home."""

    key_bindings: KeyBindings = KeyBindings()
    signed_in_at: float = 0  # the time of the latest login in this home
    is_offline: bool = False  # this machine has no network
    long_turn: float = 0  # the `long_turn_seconds` setting; 0 is off


class LedgerIdentity(NamedTuple):
    """The id and name that the ledger has for a process without a session file."""

    id: str
    name: str


@dataclass(frozen=True)
class Observation:
    """Everything that is known about one session at one moment: the whole input of `classify`.

    docs/api.md describes the public fields.
    """

    key: str = ""  # the process key: its pid and start time
    pid: int = 0
    process: ProcessState = "foreground"
    invocation: Invocation = field(default=Invocation("session"), repr=False)  # its command line
    home: Path = Path()  # its Claude home
    cwd: str = ""
    file: SessionFile | None = None  # None at a start-up dialog, for example
    transcript: TranscriptState = field(default_factory=TranscriptState)
    pane: Pane | None = None  # None outside a known terminal
    screen: Screen | None = None  # None if it cannot be read
    blind: str | None = None  # why its pane or its transcript could not be read
    death: str | None = None  # how the ledger knows that it died
    memory: Memory = field(default=Memory())
    markers: Markers = field(default=DEFAULT_MARKERS, repr=False)  # the phrases to search for
    now: float = 0  # when it was observed
    known_as: LedgerIdentity | None = None  # set only if it has no session file
    home_state: HomeState = field(default=HomeState(), repr=False)
    terminal_program: TerminalProgram | None = None  # the program that holds its pty
    conversation: Conversation = field(default=Conversation(), repr=False)
    editor: Editor | None = None  # the editor that it runs in, if any
    is_nested: bool = False  # it runs in a terminal inside its pane, such as Neovim's
    grace_until: float = 0  # until this time, a missing file or link is put down to start or exit
    is_in_an_outage: bool = False  # the service does not answer by this session's route
    link_is_silent: bool = False  # its link receives nothing; checked only in an editor
    is_in_safe_mode: bool = False  # it then ignores the key bindings

    @property
    def is_server(self) -> bool:
        """True if the process is a Remote Control server: `claude remote-control`."""
        return self.invocation.kind == "server"

    @property
    def key_bindings(self) -> KeyBindings:
        """The key bindings of its Claude home, or the defaults if it runs in safe mode."""
        return KeyBindings() if self.is_in_safe_mode else self.home_state.key_bindings


class Judgement(NamedTuple):
    """What `classify` concludes from an observation."""

    verdict: Verdict
    link: Link
    activity: Activity
    evidence: str  # the reason for the verdict, in words for the user
