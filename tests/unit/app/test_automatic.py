import time
from dataclasses import replace

import pytest

from tray.actions.offers import Request
from tray.actions.resume import Resume
from tray.app.automatic import (
    ContinueAfterApiErrors,
    ContinueAfterUsageLimit,
    ReconnectAutomatically,
    ReconnectWhenFree,
    ResumeWhenTerminalOpens,
    RetryAutomaticResume,
    UpdateWhenIdle,
    all_automations,
)
from tray.config import Config
from tray.model import Absent, Outcome, Result, Session, Snapshot, Turn, Verdict

LOST = Absent("id", "api", loss="loss")
STALLED = Session("p1", "id", "api", Verdict.API_STALLED, pane="%1", turn=Turn.INTERRUPTED)
DROPPED = Session("p1", "id", "api", Verdict.RECONNECTABLE, pane="%1")
AUTOMATIC_RESUME = Request(Resume, (LOST,), automatic=True)
FAILED = [Outcome.for_session(LOST, "resume", Result.FAILED, "")]


def times_due(automation, session, times):
    return [now for now in times if automation.due(Snapshot((session,)), now)]


def test_by_default_only_the_presses_that_wait_are_carried_out():
    enabled = [type(each) for each in all_automations() if each.is_enabled(Config())]

    assert enabled == [
        ReconnectWhenFree,
        ResumeWhenTerminalOpens,
        ContinueAfterUsageLimit,
        UpdateWhenIdle,
    ]


@pytest.mark.parametrize(
    ("kind", "after_a_wake"), [(ReconnectAutomatically, [90, 94]), (ReconnectWhenFree, [])]
)
def test_reconnects_slow_down_and_a_wake_hurries_only_the_automatic_one(kind, after_a_wake):
    automation, session = kind(), replace(DROPPED, pending=True)
    assert times_due(automation, session, range(90)) == [0, 4, 12, 28, 58, 88]

    automation.on_wake()

    assert times_due(automation, session, range(90, 100)) == after_a_wake


def test_the_rate_guard_holds_up_an_automatic_reconnect_but_not_a_press():
    session = replace(DROPPED, pending=True, next_try=1000)

    assert times_due(ReconnectAutomatically(), session, [0]) == []
    assert times_due(ReconnectWhenFree(), session, [0]) == [0]


def test_a_resume_is_tried_again_ever_more_slowly_and_then_left():
    retry, tries = RetryAutomaticResume(), []
    retry.on_outcomes(AUTOMATIC_RESUME, FAILED, 0)

    for now in range(1, 3600):
        if request := retry.due(Snapshot(lost=(LOST,)), now):
            tries.append(now)
            retry.on_outcomes(request, FAILED, now)

    assert tries == [5, 20, 65, 185, 485]


def test_a_resume_that_is_put_off_never_runs_out_of_tries():
    retry = RetryAutomaticResume()

    for now in range(0, 100, 5):
        retry.on_outcomes(AUTOMATIC_RESUME, None, now)
        assert retry.due(Snapshot(lost=(LOST,)), now + 5)


def test_a_resume_that_the_user_pressed_is_not_tried_again():
    retry = RetryAutomaticResume()

    retry.on_outcomes(Request(Resume, (LOST,)), FAILED, 0)

    assert retry.due_at is None


def test_a_session_that_is_held_back_is_not_tried_again():
    retry = RetryAutomaticResume()
    retry.on_outcomes(AUTOMATIC_RESUME, [], 0)

    assert retry.due(Snapshot(lost=(replace(LOST, held_back="why"),)), 10) is None


def test_continue_waits_for_the_usage_limit_and_is_tried_once():
    automation = ContinueAfterUsageLimit()

    assert times_due(automation, replace(STALLED, continue_at=time.time() + 3600), [0]) == []
    assert automation.due_at == pytest.approx(3600, abs=600)
    assert times_due(automation, replace(STALLED, continue_at=1), range(1, 9)) == [1]


def test_a_lasting_api_error_is_continued_three_times_until_a_turn_ends_well():
    automation = ContinueAfterApiErrors()

    assert times_due(automation, STALLED, range(1, 3600)) == [31, 152, 753]
    assert times_due(automation, replace(STALLED, turn=Turn.FINISHED), [3600]) == []
    assert times_due(automation, replace(STALLED, attended=True), range(3601, 3700)) == []
    assert times_due(automation, STALLED, range(3700, 3740)) == [3730]
