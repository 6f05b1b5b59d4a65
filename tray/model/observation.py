"""What is seen of a session, and what is concluded from that."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from tray.claude.editors import Editor
from tray.claude.flags import Invocation
from tray.claude.keybindings import KeyBindings, ignores_them
from tray.claude.phrases import DEFAULT_MARKERS, Markers
from tray.claude.screen import Screen
from tray.claude.session_files import SessionFile
from tray.claude.transcripts.conversation import Conversation
from tray.claude.transcripts.state import Notice, TranscriptState
from tray.model.verdicts import Activity, Link, Verdict
from tray.terminal import Pane, TerminalProgram

ProcessState = Literal["foreground", "background", "stopped", "defunct", "gone"]


class Memory(NamedTuple):
    """What is remembered of one process, since `/clear` leaves no trace in the transcript."""

    notice: Notice | None = None
    noticed_in: str | None = None  # the conversation that the notice stood in
    up_at: float = 0
    attempts: tuple[float, ...] = ()
    connected: bool = False
    verdict: str | None = None
    since: float = 0
    pending: str | None = None  # the link that a press found, and that is yet to be mended
    read_at: float = 0  # when the user marked it as read
    silent_since: float = 0  # of a link in an editor


class HomeState(NamedTuple):
    """What a session shares with the others of its Claude home."""

    key_bindings: KeyBindings = KeyBindings()
    signed_in_at: float = 0
    is_offline: bool = False
    long_turn: float = 0  # seconds, from the settings; 0 is off


@dataclass(frozen=True)
class Observation:
    """Everything known of one session at one moment: the whole input of `classify`."""

    key: str = ""  # of its process
    pid: int = 0
    process: ProcessState = "foreground"
    invocation: Invocation = field(default=Invocation("session"), repr=False)
    home: Path = Path()
    cwd: str = ""
    file: SessionFile | None = None
    transcript: TranscriptState = field(default_factory=TranscriptState)
    pane: Pane | None = None
    screen: Screen | None = None
    blind: str | None = None  # why its pane could not be read
    death: str | None = None  # how the ledger knows that it died
    memory: Memory = field(default=Memory())
    markers: Markers = field(default=DEFAULT_MARKERS, repr=False)
    now: float = 0
    known_as: tuple[str, str] | None = None  # with no session file, its id and name in the ledger
    home_state: HomeState = field(default=HomeState(), repr=False)
    terminal_program: TerminalProgram | None = None
    conversation: Conversation = field(default=Conversation(), repr=False)
    editor: Editor | None = None
    is_nested: bool = False  # in a terminal that a program in its pane has made, as Neovim does
    grace_until: float = 0  # until then it has only just started, or has just removed its file
    is_in_an_outage: bool = False  # the service does not answer by its route
    link_is_silent: bool = False  # it receives nothing; only looked up in an editor

    @property
    def is_server(self) -> bool:
        return self.invocation.kind == "server"

    @property
    def key_bindings(self) -> KeyBindings:
        return KeyBindings() if ignores_them(self.invocation) else self.home_state.key_bindings


class Judgement(NamedTuple):
    verdict: Verdict
    link: Link
    activity: Activity
    evidence: str
