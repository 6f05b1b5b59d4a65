"""The recorded screens, as the Herdrs give them: with no cursor, and one with no styles."""

from dataclasses import replace

import pytest

from support.captures import NAMES, observation
from tray.claude.screen import Screen, shows_a_dialog
from tray.judge.describe import describe
from tray.judge.safety import refusal_to_end, refusal_to_press_key
from tray.terminal import Capture


@pytest.mark.parametrize("has_styles", [True, False])
@pytest.mark.parametrize("name", NAMES)
def test_the_verdict_and_the_question_are_the_same_and_nothing_more_is_allowed(name, has_styles):
    whole = observation(name)
    rows = whole.screen.capture.styled_rows if has_styles else whole.screen.lines
    bare = replace(whole, screen=Screen(Capture.from_text("\r\n".join(rows).rstrip())))

    with_it, without = describe(whole)[0], describe(bare)[0]

    assert (without.verdict, without.detail) == (with_it.verdict, with_it.detail)
    assert refusal_to_press_key(bare) == refusal_to_press_key(whole)
    assert refusal_to_end(bare) or not refusal_to_end(whole) or "draft-spaces" in name


# The pointer of /config has no number, so it cannot be found. The session file reports that dialog.
@pytest.mark.parametrize("name", sorted(set(NAMES) - {"358-fullscreen-dialog-config"}))
def test_a_dialog_is_seen_on_the_screen_alone(name):
    whole = observation(name)
    bare = Screen(Capture.from_text("\r\n".join(whole.screen.lines).rstrip()))

    with_it, without = (
        shows_a_dialog(screen, whole.markers, is_server=whole.is_server)
        for screen in (whole.screen, bare)
    )

    assert without == with_it
