"""These actions take the user to a session: to its pane or window, or to its page on claude.ai."""

import contextlib
import os
import re
from collections.abc import Sequence

from tray.actions import runner
from tray.actions.action import Action, AnyTask, Effect, SessionAction, Task
from tray.actions.launch.places import socket_for
from tray.actions.launch.plan import Plan
from tray.actions.launch.start import start_one
from tray.actions.resume import Resume
from tray.base import desktop_session, paths, processes
from tray.base.errors import Failed, Refused, StoreError
from tray.base.waiting import Cancel
from tray.claude.editors import Editor
from tray.claude.session_files import is_background_job
from tray.ledger.launch import Launch
from tray.ledger.lost import open_conversations
from tray.model import LOCAL, Absent, AnySession, Result, Session, Snapshot, Turn, targets
from tray.scanning.machine import Machine
from tray.terminal import WINDOWED_TERMINALS, Ability, Emulator, Pane, TerminalError
from tray.terminal.windows import focus

_TITLE_SEPARATOR = re.compile(r" [-—–] ")  # as in "cart.py - shop - Visual Studio Code"
_TITLE_REMARK = re.compile(r" [(\[].*")  # as in "shop (Workspace)"


class Show(Action[AnySession]):
    """Put a session in front of the user. A parked one is resumed first."""

    name = "attach"
    label = "Show"
    past_tense = "shown"
    effect_is_visible = True
    is_logged = False

    def __init__(
        self, machine: Machine, cancel: Cancel | None = None, *, here: bool = False
    ) -> None:
        super().__init__(machine, cancel)
        self.here = here  # show it in the caller's own terminal

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the session runs on this machine, or has a pane that can be shown.

        So it is for a parked session that is not held back. A session on another host is left out
        if its terminal is a window on that host's desktop.
        """
        is_on_another_desktop = session.host != LOCAL and session.terminal in WINDOWED_TERMINALS
        if isinstance(session, Absent):
            return session.is_parked and not (session.held_back or is_on_another_desktop)
        if session.host == LOCAL:
            return targets.is_running(session) or session.can(Ability.SHOW)
        return session.can(Ability.SHOW) and not is_on_another_desktop

    @property
    def emulator(self) -> Emulator:
        """How to open a new terminal window, if one is needed."""
        return Emulator(self.machine.settings.config.terminal, self.activation_token)

    def find(self, target: str, snapshot: Snapshot) -> AnySession:
        """Return the running, crashed or parked session that a TARGET means, or raise Refused."""
        groups: tuple[Sequence[AnySession], ...] = (snapshot.sessions, snapshot.parked)
        return targets.resolve(target, snapshot, *groups)

    def task_for(self, session: AnySession) -> AnyTask:
        if isinstance(session, Absent):
            return ResumeAndShowOne(self, session)
        return ShowOne(self, session)


class ResumeAndShowOne(Task[Absent]):
    """Resume one parked session, and then show it."""

    action: Show

    def run(self) -> Effect:
        """Run Resume and then Show. Raises Refused or Failed if the session does not come back."""
        (resumed,) = runner.press(Resume(self.machine, self.cancel), [self.session])
        if not resumed.ok:
            error_class = Failed if resumed.result is Result.FAILED else Refused
            raise error_class(resumed.message, advice=resumed.advice)

        running = open_conversations(self.machine.scan_and_save().snapshot.sessions)
        # One that had no messages is now a new conversation, which only its place identifies.
        in_its_place = (one for one in running.values() if one.position == resumed.position)
        session = running.get(self.session.id) or next(in_its_place, None)
        if session is None:
            raise Failed(f"{resumed.message}, but it has ended again")
        try:
            shown = ShowOne(self.action, session).run()
        except Refused as error:  # Refused would claim that nothing was done
            raise Failed(f"{resumed.message}, but {error}") from None
        return Effect(
            f"{resumed.message}; {shown.message}", position=resumed.position, notes=resumed.notes
        )


class ShowOne(Task[Session]):
    """Bring one session's pane or window to the front, and note that the user has seen it."""

    action: Show

    def run(self) -> Effect:
        message = self._bring_to_the_front()
        self._note_visit()
        return Effect(message)

    def _bring_to_the_front(self) -> str:
        """Show the session's editor, pane or terminal window, and return a message that says so.

        A background session gets a new window that attaches to it. Raises Refused if it cannot be
        shown.
        """
        session = self.session
        if seen := session.observation:
            if seen.editor:
                return _show_in_editor(session, seen.editor)
            if seen.pane:
                return self._show_pane(seen.pane)
            if seen.file and is_background_job(seen.file):
                return self._show_pane(self._attach_in_a_new_window())
            if seen.blind:
                raise Refused(seen.blind)
        if session.pid and focus.raise_terminal_of(session.pid, processes.tty(session.pid)):
            return "its terminal was raised"
        token = self.action.activation_token
        if session.pid and focus.ask_terminal_to_raise_itself(session.pid, token):
            return "its terminal was asked to come forward"
        raise Refused(f"its window of {session.terminal or 'its terminal'} could not be raised")

    def _show_pane(self, pane: Pane) -> str:
        """Have the pane's terminal show it, and return a message that says so. Raises Refused.

        With `here`, the visit is stored first, and the call may last until the user detaches.
        """
        if self.action.here:  # showing may then last until the window closes, which ends us too
            self._note_visit()
        terminal = self.machine.terminals.for_pane(pane)
        try:
            return terminal.show(pane, self.action.emulator, here=self.action.here)
        except TerminalError as error:
            raise Refused(str(error)) from error

    def _attach_in_a_new_window(self) -> Pane:
        """Start a Claude Code that attaches to this background session, and return its new pane.

        The default terminal's server is started if need be. Raises Refused if no background job is
        recorded, and Failed if the new Claude Code does not come up.
        """
        record = self.machine.ledger.records().get(self.session.id or "")
        if record is None or not record.job:
            raise Refused("it runs in the background, and Claude Code gives no way to attach to it")
        terminals = self.machine.terminals
        viewer = record.with_place(terminal=terminals.default.name, saved_pane=None)
        launch = Launch(program=record.launch.program, config_dir=record.launch.config_dir)
        plan = Plan(record=viewer, launch=launch, flags=(), folder=record.cwd)
        with terminals.default.server_running(socket_for(terminals, viewer)):
            return start_one(self.machine, self.cancel, plan)

    def _note_visit(self) -> None:
        """Store that the user has seen the session, so that it stops counting as finished.

        An error of the store is ignored.
        """
        with contextlib.suppress(StoreError):
            if not self.session.in_editor:
                self.machine.ledger.note_visit(self.session.id or "")
            elif self.session.turn is Turn.FINISHED:
                self.machine.read_marks.mark(self.session.key, self.machine.clock.now())


def _show_in_editor(session: Session, editor: Editor) -> str:
    """Raise the editor's window for the session, and return a message that says what was done.

    If a window's title names the folder, it is raised, and the link to the session's tab is
    followed. In any other workspace that link would start a new conversation, so otherwise the
    editor's command is run on the folder, or failing that any window of the editor is raised.
    Raises Refused if none of this works.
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
    """Return True if the folder's name is one part of the title, as "shop" in "a.py - shop"."""
    parts = _TITLE_SEPARATOR.split(title)
    return any(folder in (part, _TITLE_REMARK.sub("", part)) for part in parts)


class OpenPage(SessionAction):
    """Open a session's Remote Control page in this machine's browser, whichever host it is on."""

    name = "open"
    label = "Open in claude.ai"
    past_tense = "opened"
    has_button = False
    effect_is_visible = True
    is_logged = False

    @staticmethod
    def is_offered(session: AnySession) -> bool:
        """Return True if the URL of the session's page on claude.ai is known."""
        return isinstance(session, Session) and bool(session.url)

    def task_for(self, session: Session) -> AnyTask:
        return OpenOnePage(self, session)


class OpenOnePage(Task[Session]):
    """Open one session's page on claude.ai in this machine's browser."""

    def run(self) -> Effect:
        desktop_session.open_document(self.session.url or "")
        return Effect(self.action.past_tense)
