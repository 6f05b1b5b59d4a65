"""Taking the user to a session: to its pane, or to its page.

Taking the user to a session in an editor or in the desktop app.
"""

import contextlib
import os
import re

from tray.actions.action import SimpleAction
from tray.actions.launch.pane import socket_for
from tray.actions.launch.plan import Plan
from tray.actions.launch.start import start_one
from tray.base import desktop_session, paths, processes
from tray.base.errors import Refused, StoreError
from tray.base.waiting import Cancel
from tray.claude.editors import Editor
from tray.claude.session_files import is_background_job
from tray.ledger.launch import Launch
from tray.model import LOCAL, AnySession, Session, Snapshot, Turn, targets
from tray.scanning.machine import Machine
from tray.terminal import WINDOWED, Ability, Emulator, Pane, TerminalError
from tray.terminal.windows import focus

_BETWEEN_PARTS = re.compile(r" [-—–] ")  # as in "cart.py - shop - Visual Studio Code"
_REMARK = re.compile(r" [(\[].*")  # as in "shop (Workspace)"


class Show(SimpleAction[Session, str]):
    name, label, past_tense = "attach", "Show", "shown"
    effect_is_visible, is_logged = True, False

    def __init__(
        self, machine: Machine, cancel: Cancel | None = None, *, here: bool = False
    ) -> None:
        """With `here`, the caller has a terminal of its own."""
        super().__init__(machine, cancel)
        self._here = here

    @property
    def emulator(self) -> Emulator:
        return Emulator(self.machine.settings.config.terminal, self.activation_token)

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        has_a_window_here = subject.host == LOCAL and targets.is_running(subject)
        if not isinstance(subject, Session):
            return False
        is_on_another_desktop = subject.host != LOCAL and subject.terminal in WINDOWED
        return has_a_window_here or (subject.can(Ability.SHOW) and not is_on_another_desktop)

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def act(self, subject: Session) -> str:
        seen = subject.observation
        if seen and seen.editor:
            return _show_in_editor(subject, seen.editor)
        pane = seen.pane if seen else None
        if seen and seen.file and is_background_job(seen.file) and not pane:
            pane = _attached(self.machine, self.cancel, subject)
        if pane:
            if self._here:  # it may last until its window is closed, which ends us too
                self._note_visit(subject)
            try:
                return self.machine.terminals.of(pane).show(pane, self.emulator, here=self._here)
            except TerminalError as error:
                raise Refused(str(error)) from error
        if seen and seen.blind:
            raise Refused(seen.blind)
        if subject.pid and focus.raise_terminal_of(subject.pid, processes.tty(subject.pid)):
            return "its terminal was raised"
        raise Refused(f"its window of {subject.terminal or 'its terminal'} could not be raised")

    def verify(self, subject: Session, acted: str) -> str:
        self._note_visit(subject)
        return acted

    def _note_visit(self, subject: Session) -> None:
        with contextlib.suppress(StoreError):
            if not subject.in_editor:
                self.machine.ledger.note_visit(subject.id or "")
            elif subject.turn is Turn.FINISHED:
                self.machine.read_marks.mark(subject.key, self.machine.clock.now())


def _attached(machine: Machine, cancel: Cancel, session: Session) -> Pane:
    """A new window with a view of this background session."""
    record, terminals = machine.ledger.records().get(session.id or ""), machine.terminals
    if record is None or not record.job:
        raise Refused("it runs in the background, and has no job to attach to")
    viewer = record.with_place(terminal=terminals.default.name, saved_pane=None)
    launch = Launch(program=record.launch.program, config_dir=record.launch.config_dir)
    with terminals.default.server_running(socket_for(terminals, viewer)):
        return start_one(machine, cancel, Plan(viewer, launch, (), record.cwd))


class OpenPage(SimpleAction[Session, None]):
    """The browser is on this machine, whichever host the session is on."""

    name, label, past_tense = "open", "Open in claude.ai", "opened"
    has_button, effect_is_visible, is_logged = False, True, False

    @staticmethod
    def is_offered(subject: AnySession) -> bool:
        return isinstance(subject, Session) and bool(subject.url)

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def act(self, subject: Session) -> None:
        desktop_session.open_document(subject.url or "")

    def verify(self, subject: Session, acted: None) -> str:
        return self.past_tense


def _show_in_editor(session: Session, editor: Editor) -> str:
    """Raise the session's window, and only then follow the link to its tab. Raises Refused.

    In the window of another workspace, that link would start a new conversation.
    """
    assert session.pid is not None and session.id is not None
    folder = os.path.basename(session.cwd)
    if focus.raise_window_of(session.pid, lambda title: _title_names_folder(folder, title)):
        if not editor.scheme:
            return "its window was raised"
        desktop_session.open_document(editor.link_to(session.id))
        return f"its window was raised, and {editor.name} was asked for its tab"
    if editor.command and paths.which(editor.command):
        desktop_session.start_program([editor.command, session.cwd])
        return f"{editor.name} was asked for the window of {folder}; choose the tab there"
    if focus.raise_terminal_of(session.pid, None):  # a program with one window, of any title
        return "its window was raised"
    raise Refused(f"its window of {editor.name} could not be raised")


def _title_names_folder(folder: str, title: str) -> bool:
    """Return True if the title has the folder as a part, where an editor puts its workspace."""
    parts = _BETWEEN_PARTS.split(title)
    return folder in parts or folder in (_REMARK.sub("", part) for part in parts)
