"""This module decides whether it is safe to type at a session, or to end it.

Each `refusal_to_...` function returns the first obstacle that it finds, or None if the step is
proven safe. They build on each other: `refusal_to_send_to_pane` checks the process and its pane,
`_input_box_refusal` adds the session's status and screen, and the others add what their own step
needs. The order of the checks matters, since callers act on which obstacle they get.
"""

from enum import Enum
from typing import NamedTuple

from tray.base.errors import Refused
from tray.base.text import one_line
from tray.claude.keybindings import SUBMIT_ACTION
from tray.claude.screen import offers_to_run_blocked_call, shows_remote_control_dialog
from tray.claude.session_files import Status, has_background_shell, is_in_background, status_of
from tray.judge import facts, turns
from tray.model import Observation, Session
from tray.terminal import Ability


class Obstacle(Enum):
    """A reason not to type at a session, or to end it. The value is what the user sees."""

    HALTED = "it is not running"
    IN_BACKGROUND = "the conversation has moved to the background"
    BLIND = "its pane cannot be read"
    NO_PANE = "it is not in a tmux pane"
    NESTED = "it runs inside another program in its pane"
    NO_KEYS = "claude-tray cannot send a key to this terminal"
    NO_TYPING = "claude-tray types text only in tmux"
    NOT_IN_FRONT = "it is not in the foreground of its pane"
    COPY_MODE = "the pane is in copy mode"
    SYNCHRONIZED = "its panes are synchronized"
    INPUT_OFF = "input to the pane is turned off"
    SERVER = "it is a Remote Control server, which has no prompt"
    NO_FILE = "it has not finished starting, and may be at a start-up dialog"
    DIALOG = "a dialog is open"
    BUSY = "it is working"
    NOT_IDLE = "it is not idle"
    NO_BOX = "its prompt is not on the screen"
    SHELL_MODE = "the prompt is in shell mode"
    CURSOR_ELSEWHERE = "the cursor is not in its prompt"
    UNSENT_TEXT = "the prompt holds unsent text"
    NO_SUBMIT_KEY = (
        "Enter does not submit its prompt, and neither does any key that claude-tray has"
    )
    BACKGROUND_WORK = "its background work would end with it"
    USAGE_LIMIT = "it is waiting for a usage limit to reset, and would not go on after a restart"
    OFFLINE = "the machine has no network"  # not "this machine", since it may be a host


_DO_IT_YOURSELF = "Go to the session, and type there yourself."
# What the user can do about an obstacle, where that is not obvious from the obstacle itself.
_ADVICE = {
    Obstacle.NO_PANE: _DO_IT_YOURSELF,
    Obstacle.NESTED: _DO_IT_YOURSELF,
    Obstacle.NO_KEYS: _DO_IT_YOURSELF,
    Obstacle.NO_TYPING: _DO_IT_YOURSELF,
    Obstacle.NOT_IN_FRONT: "Close the program in front of it, or run `fg` in its pane.",
    Obstacle.COPY_MODE: "Leave copy mode first.",
    Obstacle.SYNCHRONIZED: "Turn off synchronize-panes in its tmux window first.",
    Obstacle.INPUT_OFF: "Turn it on with tmux's command `select-pane -e`.",
    Obstacle.NO_FILE: "Look at its pane, and answer any dialog.",
    Obstacle.DIALOG: "Answer or close it first.",
    Obstacle.BUSY: "Try again when its turn has ended.",
    Obstacle.NO_BOX: "Close whatever covers the prompt first.",
    Obstacle.SHELL_MODE: "Delete the ! from the prompt first.",
    Obstacle.CURSOR_ELSEWHERE: "Close whatever is open in its pane first.",
    Obstacle.UNSENT_TEXT: "Send or delete that text first.",
    Obstacle.NO_SUBMIT_KEY: f"Bind ctrl+enter to {SUBMIT_ACTION} in its keybindings.json.",
    Obstacle.OFFLINE: "Try again when the network is back.",
}
_OBSTACLE_WITHOUT_ABILITY = {
    Ability.TYPE: Obstacle.NO_TYPING,
    Ability.KEY: Obstacle.NO_KEYS,
    Ability.CAPTURE: Obstacle.BLIND,
}


class Refusal(NamedTuple):
    """The obstacle that makes a step unsafe. `str()` gives the message for the user."""

    obstacle: Obstacle
    message: str | None = None  # a more exact wording, which replaces the obstacle's

    def __str__(self) -> str:
        return self.message or self.obstacle.value

    def as_error(self, kind: type[Refused]) -> Refused:
        """Return an error of this kind, with the refusal's message and advice on the obstacle."""
        return kind(str(self), advice=_ADVICE.get(self.obstacle))


def refusal_to_type(subject: Observation | Session) -> str | None:
    """Return why typing text at this session would be unsafe, or None if it is proven safe.

    An `Observation` is checked by `refusal_to_paste`. A `Session` gives the answer of its scan.
    """
    if isinstance(subject, Session):
        return subject.refusal
    refusal = refusal_to_paste(subject)
    return str(refusal) if refusal else None


def refusal_to_reconnect(seen: Observation) -> Refusal | None:
    """Return why the session cannot be reconnected just now, or None.

    This checks the network, and that it is safe to send the reconnect key or, if none is bound, to
    paste the command. It checks neither the state of the link nor the rate guard.
    """
    refusal = refusal_to_press_key(seen) if seen.key_bindings.reconnect else refusal_to_paste(seen)
    if refusal:
        return refusal
    if seen.home_state.is_offline:
        return Refusal(Obstacle.OFFLINE)
    return None


def refusal_to_press_key(seen: Observation) -> Refusal | None:
    """Return why sending the reconnect key would be unsafe, or None.

    The key is bound to a command, so the session may be busy and its input box may hold a draft.
    """
    return _input_box_refusal(seen, Ability.KEY, may_be_busy=True)


def refusal_to_end(seen: Observation) -> Refusal | None:
    """Return why ending the process could lose a turn, a draft or background work, or None.

    The session must be proven idle at an empty prompt, and must not be waiting for a usage limit.
    """
    if has_background_shell(seen.file):
        message = "a shell that it started still runs in the background, and would end with it"
        return Refusal(Obstacle.BACKGROUND_WORK, message)
    if refusal := _input_box_refusal(seen, Ability.CAPTURE, may_be_busy=False):
        return refusal
    if turns.would_lose_work(seen):
        return Refusal(Obstacle.BACKGROUND_WORK)
    if turns.waits_out_a_limit(seen):
        return Refusal(Obstacle.USAGE_LIMIT)
    return _draft_refusal(seen)


def refusal_to_paste(seen: Observation) -> Refusal | None:
    """Return why pasting text and submitting it would be unsafe, or None.

    The session must be proven idle, with the cursor in its empty input box.
    """
    return refusal_to_press_enter(seen) or _draft_refusal(seen)


def refusal_to_press_enter(seen: Observation) -> Refusal | None:
    """Return why submitting the input box would be unsafe, or None. Its text is not checked."""
    if refusal := _input_box_refusal(seen, Ability.TYPE, may_be_busy=False):
        return refusal
    if not seen.key_bindings.submit:
        return Refusal(Obstacle.NO_SUBMIT_KEY)
    return None


def _draft_refusal(seen: Observation) -> Refusal | None:
    """Return the refusal UNSENT_TEXT, or None if the input box is proven empty."""
    if seen.screen and seen.screen.is_empty:
        return None
    return Refusal(Obstacle.UNSENT_TEXT)


def _input_box_refusal(seen: Observation, needs: Ability, *, may_be_busy: bool) -> Refusal | None:
    """Return why a keystroke might not land in the session's ordinary input box, or None.

    `needs` is the ability that the terminal must have. The session must be idle, unless
    `may_be_busy` is set.
    """
    if refusal := refusal_to_send_to_pane(seen, needs):
        return refusal
    if seen.is_server:
        return Refusal(Obstacle.SERVER)
    if seen.file is None:
        return Refusal(Obstacle.NO_FILE)

    status = status_of(seen.file)
    screen = seen.screen
    # The session file may not say `waiting` for these dialogs.
    shows_a_dialog = shows_remote_control_dialog(screen) or offers_to_run_blocked_call(
        screen, seen.markers
    )
    if status is Status.WAITING or shows_a_dialog:
        return Refusal(Obstacle.DIALOG)
    if not may_be_busy and (status is Status.BUSY or (screen and screen.is_working)):
        return Refusal(Obstacle.BUSY)
    if status not in (Status.IDLE, Status.BUSY):
        status_text = one_line(seen.file.status or "missing", 40)
        return Refusal(
            Obstacle.NOT_IDLE, f"Claude Code gives its status as {status_text}, not as idle"
        )

    if screen is None or screen.box is None:
        return Refusal(Obstacle.NO_BOX)
    if screen.in_shell_mode:
        return Refusal(Obstacle.SHELL_MODE)
    if not screen.cursor_in_box:
        return Refusal(Obstacle.CURSOR_ELSEWHERE)
    return None


def refusal_to_send_to_pane(seen: Observation, needs: Ability = Ability.TYPE) -> Refusal | None:
    """Return why a keystroke sent to the pane would not reach this process alone, or None.

    `needs` is the ability that the terminal must have.
    """
    if seen.process in facts.HALTED_STATES:
        return Refusal(Obstacle.HALTED, facts.HALTED_STATES[seen.process])
    if is_in_background(seen.file):
        return Refusal(Obstacle.IN_BACKGROUND)
    if seen.blind:
        return Refusal(Obstacle.BLIND, seen.blind)
    if seen.editor:
        return Refusal(Obstacle.NO_PANE, f"claude-tray cannot type in {seen.editor.name}")

    program = seen.terminal_program
    if seen.pane is None:
        message = f"claude-tray cannot type in {program.display_name}" if program else None
        return Refusal(Obstacle.NO_PANE, message)
    if seen.is_nested:
        if program and program.name != seen.pane.terminal:
            return Refusal(Obstacle.NESTED, f"it runs inside {program.display_name}")
        return Refusal(Obstacle.NESTED)

    if needs not in seen.pane.abilities:
        return Refusal(_OBSTACLE_WITHOUT_ABILITY[needs])
    if seen.process != "foreground":
        return Refusal(Obstacle.NOT_IN_FRONT)
    if seen.pane.in_mode:
        return Refusal(Obstacle.COPY_MODE)
    if seen.pane.synchronized:
        return Refusal(Obstacle.SYNCHRONIZED)
    if seen.pane.input_off or seen.pane.dead:
        return Refusal(Obstacle.INPUT_OFF)
    return None


def is_mid_frame(seen: Observation) -> bool:
    """Return True if the screen may have been captured while Claude Code was redrawing it.

    This is a guess, made when the only obstacle to a keystroke is that the input box is missing or
    the cursor is outside it.
    """
    refusal = refusal_to_press_key(seen)
    return refusal is not None and refusal.obstacle in (Obstacle.NO_BOX, Obstacle.CURSOR_ELSEWHERE)
