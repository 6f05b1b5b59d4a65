from dataclasses import replace

from tray.app.automatic import ContinueAfterErrors, ResumeAgain
from tray.model import Absent, Outcome, Result, Session, Snapshot, Turn, Verdict

LOST = Absent("id", "api", loss="loss")
STALLED = Session("p1", "id", "api", Verdict.API_STALLED, pane="%1", turn=Turn.INTERRUPTED)


def test_a_resume_is_tried_again_ever_more_slowly_and_then_left():
    again, failed, tries = ResumeAgain(), [Outcome.of(LOST, "resume", Result.FAILED, "")], []
    again.after([LOST], failed, 0)

    for now in range(1, 3600):
        if again.due(Snapshot(lost=(LOST,)), now):
            tries.append(now)
            again.after([LOST], failed, now)

    assert tries == [5, 20, 65, 185, 485]


def test_one_that_is_held_back_is_not_tried_again():
    again = ResumeAgain()
    again.after([LOST], [], 0)

    assert again.due(Snapshot(lost=(replace(LOST, held_back="why"),)), 10) is None


def test_a_lasting_api_error_is_continued_three_times_until_a_turn_ends_well():
    habit = ContinueAfterErrors()

    def tries(session, times):
        return [now for now in times if habit.due(Snapshot((session,)), now)]

    assert tries(STALLED, range(1, 3600)) == [31, 152, 753]
    assert tries(replace(STALLED, turn=Turn.FINISHED), [3600]) == []
    assert tries(replace(STALLED, attended=True), range(3601, 3700)) == []
    assert tries(STALLED, range(3700, 3740)) == [3730]
