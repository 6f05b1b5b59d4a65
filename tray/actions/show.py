"""Taking the user to a session: to its pane, or to its page."""

from tray.actions.action import Action
from tray.base import opening
from tray.base.errors import Refused
from tray.base.waiting import Cancel
from tray.model import LOCAL, Session, Snapshot, Subject, targets
from tray.scanning.machine import Machine
from tray.terminal import TerminalError, raising


class Show(Action[Session, str]):
    name, label, done = "attach", "Show", "shown"
    is_plain_to_see, is_logged = True, False

    def __init__(
        self, machine: Machine, cancel: Cancel | None = None, *, here: bool = False
    ) -> None:
        """With `here`, the caller has a terminal of its own."""
        super().__init__(machine, cancel)
        self._here = here

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        has_a_window_here = subject.host == LOCAL and targets.is_running(subject)
        return isinstance(subject, Session) and (bool(subject.pane) or has_a_window_here)

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def act(self, subject: Session) -> str:
        seen = subject.observation
        if seen and seen.pane:
            emulator = self.machine.settings.config.terminal
            try:
                return self.machine.terminals.of(seen.pane).show(
                    seen.pane, emulator, here=self._here
                )
            except TerminalError as error:
                raise Refused(str(error)) from error
        if seen and seen.blind:
            raise Refused(seen.blind)
        if subject.pid and raising.raise_terminal_of(subject.pid):
            return "its terminal was raised"
        raise Refused("it is not in a tmux pane, and its terminal could not be raised")

    def verify(self, subject: Session, acted: str) -> str:
        return acted


class OpenPage(Action[Session, None]):
    """The browser is on this machine, whichever host the session is on."""

    name, label, done = "open", "Open in claude.ai", "opened"
    has_button, is_plain_to_see, is_logged = False, True, False

    @staticmethod
    def is_offered(subject: Subject) -> bool:
        return isinstance(subject, Session) and bool(subject.url)

    def find(self, target: str, now: Snapshot) -> Session:
        return targets.resolve(target, now, now.sessions)

    def act(self, subject: Session) -> None:
        opening.document(subject.url or "")

    def verify(self, subject: Session, acted: None) -> str:
        return self.done
