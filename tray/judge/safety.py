"""Whether a keystroke could land anywhere but in a session's empty input box. Pure."""

from tray.base.text import plain
from tray.judge import facts
from tray.model import Observation, Session

UNSENT_TEXT = "the prompt holds unsent text"


def refusal_to_type(subject: Observation | Session) -> str | None:
    """Why typing at this session would be unsafe, or None where it is proven safe."""
    if isinstance(subject, Session):
        return subject.refusal
    return refusal_to_press_enter(subject) or _box_is_not_empty(subject)


def refusal_to_press_enter(seen: Observation) -> str | None:
    """The same, but for what the box holds."""
    if refusal := refusal_to_touch(seen):
        return refusal
    if seen.is_server:
        return "it is a remote-control server, which has no prompt"
    if seen.file is None:
        return "it has no readable session file, so it may be at a start-up dialog"
    status = seen.file.status
    if status == "waiting":
        return "a dialog is open"
    if status == "busy" or (seen.screen and seen.screen.is_working):
        return "it is busy"
    if status not in facts.IDLE:
        return f"its status is {plain(status or 'missing', 40)}, not idle"
    if seen.screen is None or seen.screen.box is None:
        return "no input box is on its screen"
    if seen.screen.in_shell_mode:
        return "the prompt is in shell mode"
    return None if seen.screen.cursor_in_box else "the cursor is not in the input box"


def refusal_to_touch(seen: Observation) -> str | None:
    """Why a key sent to the pane would not reach this process, and it alone."""
    if seen.process in facts.HALTED:
        return facts.HALTED[seen.process]
    if facts.is_in_background(seen):
        return "the conversation has moved to the background"
    if seen.blind:
        return seen.blind
    if seen.pane is None:
        return "it is not in a tmux pane"
    if seen.process != "foreground":
        return "it is not in the foreground of its pane"
    if seen.pane.in_mode:
        return "the pane is in copy mode"
    if seen.pane.synchronized:
        return "its panes are synchronized"
    return "input to the pane is turned off" if seen.pane.input_off or seen.pane.dead else None


def _box_is_not_empty(seen: Observation) -> str | None:
    return None if seen.screen and seen.screen.is_empty else UNSENT_TEXT
