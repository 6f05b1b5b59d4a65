"""Whether a keystroke could land anywhere but where it is meant to."""

from enum import Enum
from typing import NamedTuple

from tray.base.text import plain
from tray.claude.screen import is_about_remote_control, offers_to_allow
from tray.claude.session_files import Status, is_in_background, status_of
from tray.judge import facts
from tray.model import Observation, Session
from tray.terminal import Ability


class Obstacle(Enum):
    """What can stand in the way of typing, with its wording."""

    HALTED = "it is not running"
    IN_BACKGROUND = "the conversation has moved to the background"
    BLIND = "its pane cannot be read"
    NO_PANE = "it is not in a tmux pane"
    NESTED = "it runs inside another program in its pane"
    NO_KEYS = "its terminal cannot send a key to one pane"
    NO_TYPING = "its terminal cannot check a pane and type at it in one step"
    NOT_IN_FRONT = "it is not in the foreground of its pane"
    COPY_MODE = "the pane is in copy mode"
    SYNCHRONIZED = "its panes are synchronized"
    INPUT_OFF = "input to the pane is turned off"
    SERVER = "it is a remote-control server, which has no prompt"
    NO_FILE = "it has no readable session file, so it may be at a start-up dialog"
    DIALOG = "a dialog is open"
    BUSY = "it is busy"
    NOT_IDLE = "it is not idle"
    NO_BOX = "no input box is on its screen"
    SHELL_MODE = "the prompt is in shell mode"
    CURSOR_ELSEWHERE = "the cursor is not in the input box"
    UNSENT_TEXT = "the prompt holds unsent text"
    NO_SUBMIT_KEY = "Enter is bound to something else, and no key that can be sent submits"
    OFFLINE = "this machine has no network"


_WITHOUT = {
    Ability.TYPE: Obstacle.NO_TYPING,
    Ability.KEY: Obstacle.NO_KEYS,
    Ability.CAPTURE: Obstacle.BLIND,
}


class Refusal(NamedTuple):
    obstacle: Obstacle
    exactly: str | None = None  # in place of the obstacle's own wording

    def __str__(self) -> str:
        return self.exactly or self.obstacle.value


def refusal_to_type(subject: Observation | Session) -> str | None:
    """Why typing at this session would be unsafe, or None where it is proven safe."""
    if isinstance(subject, Session):
        return subject.refusal
    refusal = refusal_to_paste(subject)
    return str(refusal) if refusal else None


def refusal_to_reconnect(seen: Observation) -> Refusal | None:
    """With the key where it is bound, and else by pasting."""
    refusal = refusal_to_press_key(seen) if seen.key_bindings.reconnect else refusal_to_paste(seen)
    return refusal or (Refusal(Obstacle.OFFLINE) if seen.home_state.is_offline else None)


def refusal_to_press_key(seen: Observation) -> Refusal | None:
    """A key that is bound to a command needs neither an idle session nor an empty box."""
    return _refusal_at_the_box(seen, Ability.KEY, may_be_busy=True)


def refusal_to_end(seen: Observation) -> Refusal | None:
    """Unless it is proven idle at an empty prompt, work or a draft would end with it."""
    return _refusal_at_the_box(seen, Ability.CAPTURE, may_be_busy=False) or _for_a_draft(seen)


def refusal_to_paste(seen: Observation) -> Refusal | None:
    return refusal_to_press_enter(seen) or _for_a_draft(seen)


def _for_a_draft(seen: Observation) -> Refusal | None:
    return None if seen.screen and seen.screen.is_empty else Refusal(Obstacle.UNSENT_TEXT)


def refusal_to_press_enter(seen: Observation) -> Refusal | None:
    """The same, but for what the box holds."""
    refusal = _refusal_at_the_box(seen, Ability.TYPE, may_be_busy=False)
    return refusal or (None if seen.key_bindings.submit else Refusal(Obstacle.NO_SUBMIT_KEY))


def _refusal_at_the_box(seen: Observation, needs: Ability, *, may_be_busy: bool) -> Refusal | None:
    if refusal := refusal_to_touch(seen, needs):
        return refusal
    if seen.is_server:
        return Refusal(Obstacle.SERVER)
    if seen.file is None:
        return Refusal(Obstacle.NO_FILE)
    status, screen = status_of(seen.file), seen.screen
    is_asked = is_about_remote_control(screen) or offers_to_allow(screen, seen.markers)
    if status is Status.WAITING or is_asked:
        return Refusal(Obstacle.DIALOG)
    if not may_be_busy and (status is Status.BUSY or (screen and screen.is_working)):
        return Refusal(Obstacle.BUSY)
    if status not in (Status.IDLE, Status.BUSY):
        given = plain(seen.file.status or "missing", 40)
        return Refusal(Obstacle.NOT_IDLE, f"its status is {given}, not idle")
    if screen is None or screen.box is None:
        return Refusal(Obstacle.NO_BOX)
    if screen.in_shell_mode:
        return Refusal(Obstacle.SHELL_MODE)
    return None if screen.cursor_in_box else Refusal(Obstacle.CURSOR_ELSEWHERE)


def refusal_to_touch(seen: Observation, needs: Ability = Ability.TYPE) -> Refusal | None:
    """Why a key sent to the pane would not reach this process, and it alone."""
    if seen.process in facts.HALTED:
        return Refusal(Obstacle.HALTED, facts.HALTED[seen.process])
    if is_in_background(seen.file):
        return Refusal(Obstacle.IN_BACKGROUND)
    if seen.blind:
        return Refusal(Obstacle.BLIND, seen.blind)
    if seen.editor:
        return Refusal(Obstacle.NO_PANE, f"claude-tray cannot type in {seen.editor.name}")
    if seen.pane is None:
        owner = (
            seen.terminal_program
            and f"it is in {seen.terminal_program.name}, where claude-tray has no way in"
        )
        return Refusal(Obstacle.NO_PANE, owner)
    if seen.is_nested:
        is_named = (
            seen.terminal_program is not None and seen.terminal_program.name != seen.pane.terminal
        )
        inside = (
            f"it runs inside {seen.terminal_program.name}"
            if seen.terminal_program and is_named
            else None
        )
        return Refusal(Obstacle.NESTED, inside)
    if needs not in seen.pane.abilities:
        return Refusal(_WITHOUT[needs])
    if seen.process != "foreground":
        return Refusal(Obstacle.NOT_IN_FRONT)
    if seen.pane.in_mode:
        return Refusal(Obstacle.COPY_MODE)
    if seen.pane.synchronized:
        return Refusal(Obstacle.SYNCHRONIZED)
    return Refusal(Obstacle.INPUT_OFF) if seen.pane.input_off or seen.pane.dead else None


def is_mid_frame(seen: Observation) -> bool:
    """Whether only its screen is in the way, as when a busy one is caught while it draws."""
    refusal = refusal_to_press_key(seen)
    return refusal is not None and refusal.obstacle in (Obstacle.NO_BOX, Obstacle.CURSOR_ELSEWHERE)
