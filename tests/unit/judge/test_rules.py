from dataclasses import replace

import pytest

from support import captures
from tray import DEFAULT_RULES, Rule, Verdict, classify, hint_for, refusal_to_type
from tray.claude.phrases import Markers
from tray.claude.transcripts.state import TranscriptState
from tray.judge.describe import describe
from tray.judge.turns import turn_of
from tray.model import Colour, Snapshot

LIVE = [name for name in captures.NAMES if "gone" not in captures.load(name)["process"]]
DROPPED = "358-rc-dropped-403-autostart-settled"


@pytest.mark.parametrize("name", LIVE)
def test_a_capture_gets_its_verdict_and_is_typeable_only_when_safe(name):
    seen, expect = captures.observation(name), captures.load(name)["expect"]
    judgement = classify(seen)

    assert judgement.verdict in expect["verdicts"]
    assert judgement.evidence
    assert expect["typeable"] in (None, refusal_to_type(seen) is None)
    assert not (judgement.activity == "ready" and expect["typeable"] is False) or seen.pane.in_mode


def with_lines(name, *lines):
    """The capture with the top of its conversation replaced."""
    capture = captures.load(name)
    capture["screen"][: len(lines)] = lines
    return captures.observation(capture)


def with_notice(name, text):
    capture = captures.load(name)
    for record in capture["transcript"]:
        record |= {"content": text} if record.get("subtype") == "informational" else {}
    return captures.observation(capture)


@pytest.mark.parametrize(
    "quoted",
    [
        "  /rc reconnecting",
        "  Not logged in · run /login",
        "  ✻ API error · retrying in 19s · attempt 1/10",
        "  Remote Control failed · disabled after repeated failures",
        "  ❯ 1. Yes, I trust this folder",
    ],
)
def test_what_the_conversation_quotes_changes_nothing(quoted):
    seen = with_lines("358-rc-connected", *["● It said:", quoted] * 8)

    assert classify(seen)[:3] == ("connected", "connected", "ready")


def test_a_spinner_alone_means_busy():
    seen = captures.observation("358-busy-tool", status=None)

    assert classify(seen).activity == "busy"
    assert refusal_to_type(captures.observation("358-busy-tool", status="idle")) == "it is working"


def test_a_connected_session_with_a_401_needs_login():
    seen = captures.observation("358-api-401-subscription", bridgeSessionId="session_1")

    assert classify(seen)[:2] == ("needs_login", "connected")


def test_a_takeover_notice_counts_after_it_has_scrolled_away():
    seen = with_lines("358-rc-held-superseded-settled", *["● Something else"] * 14)

    assert classify(seen).verdict == "held_elsewhere"


def test_a_permission_dialog_that_quotes_the_trust_prompt_is_not_one():
    capture = captures.load("358-permission-dialog")
    capture["screen"][29] = " echo Yes, I trust this folder"

    assert classify(captures.observation(capture)).verdict == "needs_human"


def test_an_unknown_status_is_unknown():
    seen = captures.observation("358-rc-connected", status="dreaming")

    assert classify(seen).verdict == "unknown"
    assert "dreaming" in refusal_to_type(seen)


def test_an_unknown_notice_is_no_invitation_to_reconnect():
    seen = with_notice(DROPPED, "Remote Control disconnected — something new")

    assert classify(seen).verdict == "unknown"


def test_phrases_are_data():
    seen = with_notice(DROPPED, "Remote Control moved AWAY — run /remote-control to reconnect")

    assert classify(seen).verdict == "reconnectable"
    markers = Markers(held_elsewhere=("moved away",))
    assert classify(replace(seen, markers=markers)).verdict == "held_elsewhere"


def test_the_rule_table_can_be_replaced():
    rules = [Rule(Verdict.NEEDS_HUMAN, lambda seen: "because I say so"), *DEFAULT_RULES]

    judgement = classify(captures.observation(DROPPED), rules)

    assert (judgement.verdict, judgement.evidence) == ("needs_human", "because I say so")


@pytest.mark.parametrize(
    "name", [DROPPED, "358-rc-held-superseded-settled", "358-rc-user-off-command"]
)
def test_the_link_is_remembered_across_clear(name):
    before = captures.observation(name)
    _, memory = describe(before)
    cleared = replace(captures.observation(name, sessionId="new"), transcript=TranscriptState())

    assert classify(cleared).verdict == "unknown"
    assert classify(replace(cleared, memory=memory)).verdict == classify(before).verdict


def test_a_drop_after_resume_counts_though_its_notice_is_not_repeated():
    seen = captures.observation(
        DROPPED, startedAt=captures.load(DROPPED)["captured_at"] * 1000 - 5000
    )

    assert classify(seen).verdict == "reconnectable"


def test_a_notice_of_an_earlier_run_does_not_turn_remote_control_on():
    capture = captures.load(DROPPED)
    del capture["session_file"]["bridgeSessionId"]

    seen = captures.observation(capture, startedAt=capture["captured_at"] * 1000 - 5000)

    assert classify(seen).verdict == "local_only"


def test_a_dropped_session_whose_turn_failed_is_reconnectable():
    capture = captures.load(DROPPED)
    failure = {"type": "assistant", "isApiErrorMessage": True, "error": "server_error"}
    capture["transcript"].append(failure | {"message": {"content": "API Error: 500"}})

    assert classify(captures.observation(capture)).verdict == "reconnectable"


def test_a_dropped_link_is_red_behind_a_dialog():
    seen = captures.observation("358-rc-typed-within-10s-of-drop-11s-later")
    session, _ = describe(seen)

    assert (session.verdict, Snapshot((session,)).colour) == ("needs_human", Colour.RED)


@pytest.mark.parametrize(("name", "failed"), [("1", 1), ("3", 3)])
def test_the_users_own_attempts_are_counted(name, failed):
    _, memory = describe(captures.observation(f"358-rc-retry-{name}-while-403"))

    assert len(memory.attempts) == failed


@pytest.mark.parametrize(
    ("name", "asks"),
    [
        (
            "358-permission-dialog",
            "Bash command · Mock command · touch x · Do you want to proceed?",
        ),
        ("358-fullscreen-ask-user-question", "Ask · Colour · Which colour?"),
        (
            "251-api-key-prompt",
            "Detected a custom API key in your environment · Do you want to use this API key?",
        ),
    ],
)
def test_a_waiting_session_says_what_it_asks(name, asks):
    assert describe(captures.observation(name))[0].detail == asks


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("358-rc-typed-autocomplete-off", "/remote-control"),
        ("358-typed-remote-control-unavailable", ""),
        ("358-idle-after-turn", None),
    ],
)
def test_the_completion_that_enter_would_run_is_read(name, runs):
    assert captures.observation(name).screen.completion == runs


def test_a_colour_numbered_two_does_not_make_a_draft_dim():
    capture = captures.load("358-draft-cursor-start")
    capture["screen"][24] = "❯\xa0\x1b[7my\x1b[0m\x1b[38;5;2mes,\x1b[38;2;2;2;2m port it"

    assert refusal_to_type(captures.observation(capture)) == "the prompt holds unsent text"


@pytest.mark.parametrize("verdict", Verdict)
def test_every_problem_has_a_hint(verdict):
    hint = hint_for(verdict, tmux_name="{work}:2")

    assert (hint is None) == (verdict in ("connected", "local_only", "unknown"))
    assert "{work}:2" in hint_for("reconnectable", tmux_name="{work}:2")


OFFER = ["  Auto mode blocked it: it deletes data", "  Allow Claude to run this command?"]


@pytest.mark.parametrize("is_quoted", [False, True])
def test_auto_modes_offer_above_the_input_box_needs_you_and_gets_no_key(is_quoted):
    """The words are those in the program. The place is assumed, since the offer was never seen."""
    capture = captures.load("358-idle-after-turn")
    lines = captures.observation(capture).screen.lines
    turn_ended = max(row for row, line in enumerate(lines) if line.startswith("✻"))
    row = turn_ended if is_quoted else turn_ended + 1
    capture["screen"][row:row] = OFFER
    capture["pane"]["cursor_y"] += len(OFFER)
    seen = captures.observation(capture)

    assert classify(seen).verdict == ("local_only" if is_quoted else "needs_human")
    assert refusal_to_type(seen) == (None if is_quoted else "a dialog is open")


def test_a_turn_that_only_the_screen_shows_is_not_dated_from_the_last_ones_end():
    seen = captures.observation("358-busy-tool", status="idle", statusUpdatedAt=1000)

    assert turn_of(seen, classify(seen).activity, None, 0) == ("working", seen.now)
