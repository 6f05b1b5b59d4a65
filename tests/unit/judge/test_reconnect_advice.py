"""What is offered and advised, on recorded screens."""

from dataclasses import replace

import pytest

from support import captures
from tray import Verdict
from tray.actions.offers import offered
from tray.actions.restart import Restart
from tray.alerts import messages
from tray.alerts.episodes import Alerts
from tray.alerts.problems import AlertPolicy
from tray.claude.keybindings import KeyBindings
from tray.judge.describe import describe
from tray.judge.safety import Obstacle, refusal_to_press_key, refusal_to_reconnect
from tray.model import HomeState, Memory, Snapshot
from tray.model.hints import hint_of

LIVE = [name for name in captures.NAMES if "gone" not in captures.load(name)["process"]]
DROPPED = "358-rc-dropped-403-autostart-settled"


def named(*words):
    return [name for name in LIVE if any(word in name for word in words)]


@pytest.mark.parametrize(
    "name",
    named("bash-mode", "transcript-view", "editor", "permission", "question", "-dialog-model"),
)
def test_the_key_is_refused_in_shell_mode_in_the_transcript_view_and_at_a_dialog(name):
    assert refusal_to_press_key(captures.observation(name))


@pytest.mark.parametrize("name", named("1-busy", "8-busy", "n-busy", "draft", "vim", "slash-menu"))
def test_the_key_is_not_refused_mid_turn_or_over_a_draft(name):
    assert refusal_to_press_key(captures.observation(name)) is None


@pytest.mark.parametrize("key", [None, b"key"])
@pytest.mark.parametrize("name", LIVE)
def test_a_press_is_advised_only_where_it_would_be_taken(name, key):
    seen = captures.observation(name, bridgeSessionId=None)
    seen = replace(
        seen,
        transcript=captures.observation(DROPPED).transcript,
        home_state=HomeState(KeyBindings(key)),
    )
    session, _ = describe(seen)

    hint = hint_of(session) or ""

    if session.verdict is Verdict.RECONNECTABLE and (refusal := refusal_to_reconnect(seen)):
        assert str(refusal) in hint and "Press Reconnect" not in hint
    else:
        assert ("Press Reconnect" in hint) == (session.verdict is Verdict.RECONNECTABLE)


@pytest.mark.parametrize("pending", [False, True])
def test_a_hidden_prompt_has_advice_for_when_it_stays_hidden(pending):
    transcript_view = captures.observation(named("transcript-view")[0]).screen
    session, _ = describe(replace(captures.observation(DROPPED), screen=transcript_view))

    hint = hint_of(replace(session, pending=pending))

    assert "If the prompt does not come back, run /remote-control" in hint


def test_a_notification_about_several_says_what_is_in_the_way_of_which():
    free = describe(captures.observation(DROPPED, nameSource="user"))[0]
    busy = replace(free, key="p2-2", name="web", reconnect_refusal=Obstacle.BUSY.value)
    alerts, now = Alerts(), Snapshot((replace(free, name="api"), busy))

    (alert,) = [
        a for second in range(5) for a in alerts.update(now, second, AlertPolicy()).announce
    ]

    advice = messages.alert_message(alert).advice
    assert advice.startswith(f"{busy.label}: It cannot be reconnected just now: it is working.")


@pytest.mark.parametrize(("minutes", "is_stuck"), [(29, False), (31, True)])
def test_restart_is_offered_after_half_an_hour_of_reconnecting(minutes, is_stuck):
    seen = captures.observation(named("rc-reconnecting")[0])
    memory = Memory(verdict="reconnecting", since=seen.now - minutes * 60)

    session, _ = describe(replace(seen, memory=memory))

    assert session.verdict == "reconnecting"
    assert (Restart in offered(session)) == hint_of(session).startswith("Restart") == is_stuck
