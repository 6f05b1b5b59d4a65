"""All typing at a session. The caller holds the pane's lock. See docs/architecture.md."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from tray.base import locks, waiting
from tray.base.errors import Failed, NotNow, Refused
from tray.base.text import plain
from tray.base.waiting import Cancel
from tray.claude import screen
from tray.claude.input_box import holds_only, run_in_place_of
from tray.claude.keybindings import ENTER
from tray.judge.rules import classify
from tray.judge.safety import (
    refusal_to_press_enter,
    refusal_to_press_key,
    refusal_to_touch,
    refusal_to_type,
)
from tray.model import Observation, Session, Verdict
from tray.scanning.read_session import LiveSession
from tray.terminal import Ability, ExpectedPane, Keystroke, NoAnswer, Row, TerminalError

_ECHO_SECONDS = 3
_SETTLE_SECONDS = 0.12  # a completion menu is drawn a frame after the text
# Before the key: since anyone's last key, and since the box changed. It waits that long for both.
_LULL_SECONDS, _STILL_SECONDS, _PATIENCE_SECONDS = 2, 0.5, 6
_COMMAND_SECONDS = 0.5  # running a command takes about 0.1 s, in which Claude Code drops keys
_DEAF_SECONDS = 0.3  # a dialog ignores keys for a moment after it is drawn


class LeftInBox(Failed):
    """The text was pasted, and Enter was not pressed."""


def pane_lock(session: Session, cancel: Cancel) -> AbstractContextManager[None]:
    seen = session.observation
    assert seen is not None and seen.pane is not None
    return locks.pane_lock(seen.pane.pid, cancel)


def press_bound_key(
    live: LiveSession, seen: Observation, check: Callable[[Observation], None]
) -> Observation:
    """Send the key that reconnects, once. Returns the last look before it.

    `seen` is a look taken just now, and each later one goes through `check`. Raises Refused if
    nothing reached the pane.
    """
    deadline, held, held_since = time.monotonic() + _PATIENCE_SECONDS, None, 0.0
    while True:
        if (refusal := refusal_to_press_key(seen)) or not seen.key_bindings.reconnect:
            raise NotNow(str(refusal or "the key is no longer bound"))
        assert seen.screen is not None
        now, holds = time.monotonic(), (seen.screen.typed, seen.screen.capture.cursor_x)
        if holds != held:
            held, held_since = holds, now
        # Only tmux knows when the last key came. Elsewhere the box has to show the lull.
        knows_keys = seen.pane is not None and Ability.TYPE in seen.pane.abilities
        is_still = now - held_since >= (_STILL_SECONDS if knows_keys else _LULL_SECONDS)
        if is_still and _press_in_a_lull(live, seen, seen.key_bindings.reconnect):
            return seen
        if now >= deadline:
            raise NotNow("someone is typing there, or its screen keeps moving")
        time.sleep(0.1)
        check(seen := live.observe_before_typing())


def submit(live: LiveSession, seen: Observation, text: str, *, pasted: bool = False) -> None:
    """Paste the text into the empty box, read it back, and press Enter or its like.

    `seen` is a look taken just now. With `pasted`, an earlier attempt already put the text there.
    Raises Refused if nothing reached the pane, and LeftInBox if only the paste did.
    """
    if not pasted:
        if refusal := refusal_to_type(seen):
            raise NotNow(refusal)
        _paste(live, seen, text)
    seen = _read_back(live, seen, text)
    try:
        assert seen.key_bindings.submit is not None
        key = Keystroke.ENTER if seen.key_bindings.submit == ENTER else seen.key_bindings.submit
        pressed = _press(live, seen, key)
    except NoAnswer as error:
        raise Failed(f"{error}, so it is not known whether Enter arrived") from error
    except TerminalError as error:
        raise LeftInBox(f"Enter was not pressed: {error}") from error
    if not pressed:
        raise _stopped("the pane changed at the last moment", live.observe())


def accept_trust(live: LiveSession) -> None:
    """Pick "Yes" at the folder-trust prompt, the one dialog that a user can ask us to answer."""

    def at_the_prompt() -> Observation | None:
        seen = live.observe()
        is_there = seen.file is None and classify(seen).verdict is Verdict.NEEDS_TRUST
        return seen if is_there else None

    for _ in range(4):
        if (seen := at_the_prompt()) is None or seen.screen is None:
            return
        if refusal := refusal_to_touch(seen):
            raise Failed(f"the folder-trust prompt was not answered: {refusal}")
        choice = seen.screen.choice or ""
        is_yes = screen.grants_trust(choice, seen.markers)
        time.sleep(_DEAF_SECONDS)
        _press(live, seen, Keystroke.ENTER if is_yes else Keystroke.DOWN, seen.screen.choice_line)

        def has_moved(before: str = choice) -> bool:
            now = at_the_prompt()
            return now is None or now.screen is None or now.screen.choice != before

        waiting.poll(has_moved, _ECHO_SECONDS)
    if at_the_prompt():
        raise Failed("the folder-trust prompt has no answer that claude-tray knows")


def _paste(live: LiveSession, seen: Observation, text: str) -> None:
    assert seen.pane is not None
    try:
        is_pasted = live.terminals.of(seen.pane).paste(seen.pane, text, _unchanged(seen))
    except NoAnswer as error:
        raise LeftInBox(f"{error}; Enter was not pressed") from error
    except TerminalError as error:
        raise Refused(str(error)) from error
    if not is_pasted:
        raise NotNow("the pane changed since it was looked at")


def _read_back(live: LiveSession, before: Observation, text: str) -> Observation:
    """A look in which the box has held just the text for a moment, and Enter would submit it."""
    deadline, held_since = time.monotonic() + _ECHO_SECONDS, None
    while True:
        seen, now = live.observe(), time.monotonic()
        # A screen caught while it is redrawn has no box; anything else is final.
        redrawing = seen.screen is not None and not seen.screen.cursor_in_box
        obstacle = refusal_to_press_enter(seen) or _what_changed(before, seen)
        if obstacle and not (redrawing and seen.file == before.file and now < deadline):
            raise _stopped(str(obstacle), seen)
        if obstacle or not holds_only(seen.screen, text):
            if now >= deadline:
                raise _stopped("the prompt does not hold just what was pasted", seen)
            held_since = None
        elif held_since is not None and now - held_since >= _SETTLE_SECONDS:
            if other := run_in_place_of(text, seen.screen):
                raise _stopped(f"Enter would run {other}, not {text}", seen)
            return seen
        held_since = now if held_since is None and holds_only(seen.screen, text) else held_since
        time.sleep(0.04)


def _what_changed(before: Observation, seen: Observation) -> str | None:
    assert before.file is not None and seen.file is not None
    if seen.file.session_id != before.file.session_id:
        return "it switched to another conversation"
    if seen.file.bridge_id and not before.file.bridge_id:
        return "it connected in the meantime"
    return None


def _stopped(why: str, seen: Observation) -> LeftInBox:
    left = plain(" ".join(seen.screen.typed), 80) if seen.screen else ""
    error = LeftInBox(f"Enter was not pressed: {why}")
    # A note, because what the user typed is for the user to see and not for the log.
    error.add_note(f'Left in the prompt: "{left}"' if left else "The paste may be in its prompt")
    return error


def _press(
    live: LiveSession, seen: Observation, key: Keystroke | bytes, showing: str | None = None
) -> bool:
    assert seen.pane is not None
    expected = _unchanged(seen)._replace(text=showing)
    return live.terminals.of(seen.pane).press(seen.pane, key, expected)


def _unchanged(seen: Observation) -> ExpectedPane:
    """The pane as it was seen, for its terminal to check as it acts."""
    assert seen.pane is not None and seen.screen is not None
    capture = seen.screen.capture
    return ExpectedPane(
        pid=seen.pane.pid,
        program=capture.program,
        dead=False,
        in_mode=False,
        synchronized=False,
        input_off=False,
        width=capture.width,
        cursor_x=capture.cursor_x,
        cursor_y=capture.cursor_y,
        row=Row(capture.cursor_y, seen.screen.lines[capture.cursor_y].rstrip()),
    )


def _press_in_a_lull(live: LiveSession, seen: Observation, key: bytes) -> bool:
    """Never just after a user's key that is not yet drawn: after a `!`, 2.1.251 runs a shell."""
    screen, pane = seen.screen, seen.pane
    assert screen is not None and screen.box is not None and pane is not None
    prompt = Row(screen.box.top, screen.lines[screen.box.top][:2], is_whole=False)
    expected = _unchanged(seen)._replace(row=prompt, no_key_since=int(time.time()) - _LULL_SECONDS)
    try:
        return live.terminals.of(pane).press(pane, key, expected, pause=_COMMAND_SECONDS)
    except NoAnswer as error:
        raise Failed(f"{error}, so it is not known whether the key arrived") from error
    except TerminalError as error:
        raise NotNow(str(error)) from error
