"""This module does all the typing at a session: the reconnect key, pasted text, and Enter.

The caller holds the pane's lock. Every keystroke goes to the terminal together with an
`ExpectedPane`, and the terminal sends it only if the pane still looks like that.
docs/architecture/typing.md has the reasons for each step.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from tray.base import locks, paths, waiting
from tray.base.errors import Failed, NotNow, Refused
from tray.base.text import one_line
from tray.base.waiting import Cancel
from tray.claude.input_box import command_run_instead_of, holds_only
from tray.claude.keybindings import ENTER
from tray.claude.screen import grants_trust
from tray.judge.rules import classify
from tray.judge.safety import (
    refusal_to_paste,
    refusal_to_press_enter,
    refusal_to_press_key,
    refusal_to_send_to_pane,
)
from tray.model import Observation, Session, Verdict
from tray.scanning.read_session import LiveSession
from tray.terminal import Ability, ExpectedPane, Keystroke, NoAnswer, Row, TerminalError

_ECHO_SECONDS = 3  # for the screen to show what was typed
_SETTLE_SECONDS = 0.12  # a completion menu is drawn a frame after the text

# The reconnect key waits for a lull in the user's typing.
_LULL_SECONDS = 2  # since anyone's last keystroke
_STILL_SECONDS = 0.5  # since the input box last changed
_WAIT_FOR_A_LULL_SECONDS = 6
_COMMAND_SECONDS = 0.5  # running a command takes about 0.1 s, in which Claude Code drops keystrokes

_DEAF_SECONDS = 0.3  # a dialog ignores keystrokes for a moment after it is drawn
_MOST_TRUST_KEYSTROKES = 4
_TRY_AGAIN = "Try again in a moment."
_LOOK_AT_THE_PROMPT = "Look at its prompt, and submit or delete what is there."


class LeftInBox(Failed):
    """The text was pasted into the input box, and Enter was not pressed."""


def pane_lock(session: Session, cancel: Cancel) -> AbstractContextManager[None]:
    """Return the lock that lets one action at a time, in any process, use the session's pane.

    The session must have a pane. Entering waits, and raises Refused if the lock stays busy.
    """
    seen = session.observation
    assert seen is not None and seen.pane is not None
    return locks.pane_lock(seen.pane.pid, cancel)


def press_reconnect_key(
    live: LiveSession, seen: Observation, check: Callable[[Observation], None]
) -> Observation:
    """Wait up to 6 s for a lull in the user's typing, and send the reconnect key once.

    `seen` was observed just now, and `check` may raise on each later observation. Returns the last
    observation before the key. Raises NotNow if the key is unsafe or no lull comes, and Failed if
    the terminal does not say whether the key arrived.
    """
    deadline = time.monotonic() + _WAIT_FOR_A_LULL_SECONDS
    last_box = None
    box_changed_at = 0.0
    while True:
        if refusal := refusal_to_press_key(seen):
            raise refusal.as_error(NotNow)
        if not seen.key_bindings.reconnect:
            raise NotNow(
                "the reconnect key is no longer bound",
                advice=f"Run `{paths.APP} setup` to bind it.",
            )
        assert seen.screen is not None

        now = time.monotonic()
        box = (seen.screen.typed, seen.screen.capture.cursor_x)
        if box != last_box:
            last_box = box
            box_changed_at = now

        # Only tmux knows when the last keystroke came. In other terminals, the only sign of a lull
        # is an input box that stays unchanged for that long.
        knows_last_keystroke = seen.pane is not None and Ability.TYPE in seen.pane.abilities
        still_seconds = _STILL_SECONDS if knows_last_keystroke else _LULL_SECONDS
        is_still = now - box_changed_at >= still_seconds
        if is_still and _press_in_a_lull(live, seen, seen.key_bindings.reconnect):
            return seen

        if now >= deadline:
            raise NotNow("someone is typing in it, or its screen keeps changing", advice=_TRY_AGAIN)
        time.sleep(0.1)
        seen = live.observe_before_typing()
        check(seen)


def _press_in_a_lull(live: LiveSession, seen: Observation, keystroke: bytes) -> bool:
    """Send the keystroke, unless the pane has changed or someone has just typed. True if sent.

    The lull is needed because the user may have typed a `!` that is not drawn yet, after which
    Claude Code 2.1.251 would run the command in a shell. Raises Failed if the terminal does not
    answer, and NotNow on any other error of the terminal.
    """
    screen, pane = seen.screen, seen.pane
    assert screen is not None and screen.box is not None and pane is not None
    prompt_sign = Row(screen.box.top, screen.lines[screen.box.top][:2], is_whole=False)
    lull_began = int(time.time()) - _LULL_SECONDS
    expected = _pane_as_seen(seen)._replace(row=prompt_sign, no_keystroke_since=lull_began)
    try:
        return live.terminals.for_pane(pane).send_key(
            pane, keystroke, expected, pause=_COMMAND_SECONDS
        )
    except NoAnswer as error:
        raise Failed(f"{error}, so it is not known whether the key arrived") from error
    except TerminalError as error:
        raise NotNow(str(error)) from error


def submit(live: LiveSession, seen: Observation, text: str, *, pasted: bool = False) -> None:
    """Paste the text into the empty input box, read it back, and press the key that submits.

    `seen` was observed just now. With `pasted`, an earlier attempt already put the text there.
    Raises Refused if nothing reached the pane, LeftInBox if at most the paste did, and Failed if it
    is not known whether Enter arrived.
    """
    if not pasted:
        if refusal := refusal_to_paste(seen):
            raise refusal.as_error(NotNow)
        _paste(live, seen, text)

    seen = _read_back(live, seen, text)

    submit_key = seen.key_bindings.submit
    assert submit_key is not None
    try:
        was_pressed = _press(live, seen, Keystroke.ENTER if submit_key == ENTER else submit_key)
    except NoAnswer as error:
        raise Failed(f"{error}, so it is not known whether Enter arrived") from error
    except TerminalError as error:
        raise LeftInBox(f"Enter was not pressed: {error}", advice=_LOOK_AT_THE_PROMPT) from error
    if not was_pressed:
        raise _left_in_box("its screen changed at the last moment", live.observe())


def _paste(live: LiveSession, seen: Observation, text: str) -> None:
    """Paste the text, if the pane is still as it was seen. Raises NotNow if it is not.

    Raises LeftInBox if the terminal does not answer, and Refused on any other error of it.
    """
    assert seen.pane is not None
    try:
        was_pasted = live.terminals.for_pane(seen.pane).paste(seen.pane, text, _pane_as_seen(seen))
    except NoAnswer as error:
        raise LeftInBox(f"Enter was not pressed: {error}", advice=_LOOK_AT_THE_PROMPT) from error
    except TerminalError as error:
        raise Refused(str(error)) from error
    if not was_pasted:
        raise NotNow("its screen changed just before the text was to be pasted", advice=_TRY_AGAIN)


def _read_back(live: LiveSession, before: Observation, text: str) -> Observation:
    """Wait until the input box has held just the text for a moment, and Enter would submit it.

    `before` was observed before the paste. Returns the observation that shows the text. Raises
    LeftInBox as soon as Enter is unsafe, or if the box does not hold just the text after 3 s.
    """
    deadline = time.monotonic() + _ECHO_SECONDS
    held_since = None
    while True:
        seen = live.observe()
        now = time.monotonic()
        holds_the_text = holds_only(seen.screen, text)

        obstacle = refusal_to_press_enter(seen) or _change_since(before, seen)
        # A screen that is caught while it is redrawn has no box. Any other obstacle is final.
        is_redrawing = seen.screen is not None and not seen.screen.cursor_in_box
        may_pass = is_redrawing and seen.file == before.file and now < deadline
        if obstacle and not may_pass:
            raise _left_in_box(str(obstacle), seen)

        if obstacle or not holds_the_text:
            if now >= deadline:
                raise _left_in_box("the prompt holds something other than the pasted text", seen)
            held_since = None
        elif held_since is not None and now - held_since >= _SETTLE_SECONDS:
            if other_command := command_run_instead_of(text, seen.screen):
                raise _left_in_box(f"Enter would run {other_command}, not {text}", seen)
            return seen

        if held_since is None and holds_the_text:
            held_since = now
        time.sleep(0.04)


def _change_since(before: Observation, seen: Observation) -> str | None:
    """Return what has changed since the paste that makes Enter wrong, or None."""
    assert before.file is not None and seen.file is not None
    if seen.file.session_id != before.file.session_id:
        return "it switched to another conversation"
    if seen.file.bridge_id and not before.file.bridge_id:
        return "it connected in the meantime"
    return None


def _left_in_box(why: str, seen: Observation) -> LeftInBox:
    """Return the error for a paste that was not submitted, with what the input box holds now."""
    left = one_line(" ".join(seen.screen.typed), 80) if seen.screen else ""
    error = LeftInBox(f"Enter was not pressed: {why}", advice=_LOOK_AT_THE_PROMPT)
    # The quote goes in an exception note, which is shown to the user and is never logged.
    error.add_note(
        f'Left in the prompt: "{left}"' if left else "The pasted text may be in its prompt"
    )
    return error


def accept_trust(live: LiveSession) -> None:
    """Pick "Yes" at the folder-trust prompt with Down and Enter. Do nothing if it is not open.

    Raises Failed if it is unsafe to type there, or the prompt is still open after four keystrokes.
    """
    for _ in range(_MOST_TRUST_KEYSTROKES):
        seen = _observe_trust_prompt(live)
        if seen is None or seen.screen is None:
            return
        if refusal := refusal_to_send_to_pane(seen):
            raise Failed(f"the folder-trust prompt was not answered: {refusal}")

        choice = seen.screen.choice or ""
        keystroke = Keystroke.ENTER if grants_trust(choice, seen.markers) else Keystroke.DOWN
        time.sleep(_DEAF_SECONDS)
        _press(live, seen, keystroke, if_showing=seen.screen.choice_line)
        _wait_for_another_choice(live, choice)

    if _observe_trust_prompt(live):
        raise Failed(
            'claude-tray found no "Yes" in the folder-trust prompt', advice="Answer it yourself."
        )


def _observe_trust_prompt(live: LiveSession) -> Observation | None:
    """Observe the session. Return the observation if it is at the folder-trust prompt, or None."""
    seen = live.observe()
    if seen.file is None and classify(seen).verdict is Verdict.NEEDS_TRUST:
        return seen
    return None


def _wait_for_another_choice(live: LiveSession, choice: str) -> None:
    """Wait until the folder-trust prompt closes, or highlights another answer than `choice`.

    After 3 s this returns anyway.
    """

    def has_moved() -> bool:
        seen = _observe_trust_prompt(live)
        return seen is None or seen.screen is None or seen.screen.choice != choice

    waiting.poll(has_moved, _ECHO_SECONDS)


def _press(
    live: LiveSession,
    seen: Observation,
    keystroke: Keystroke | bytes,
    if_showing: str | None = None,
) -> bool:
    """Send the keystroke if the pane's process, width, cursor and cursor row still match `seen`.

    Return True if it was sent. The pane must also take input, and be neither in copy mode nor
    synchronized. `if_showing` is a text that must be on the screen too. Raises TerminalError.
    """
    assert seen.pane is not None
    expected = _pane_as_seen(seen)._replace(text=if_showing)
    return live.terminals.for_pane(seen.pane).send_key(seen.pane, keystroke, expected)


def _pane_as_seen(seen: Observation) -> ExpectedPane:
    """Return the state of the pane in this observation, for its terminal to check as it acts."""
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
