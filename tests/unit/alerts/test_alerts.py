from dataclasses import replace

import pytest

from tray import Activity, Session, Snapshot, Verdict, hint_for
from tray.alerts import messages, reports
from tray.alerts.episodes import Alerts
from tray.alerts.problems import AlertPolicy
from tray.claude.transcripts.background_work import WorkKind
from tray.model import Absent, BackgroundWork, Host, Link, Outcome, Result, Turn


def session(number, verdict, **more):
    fields = {"pane": f"%{number}", "position": f"work:{number}.0"} | more
    return Session(f"p{number}-1", f"id{number}", f"s{number}", Verdict(verdict), **fields)


class Screen:
    """Runs the alerts second by second, and keeps what a user would see."""

    def __init__(self, **policy):
        self.alerts, self.policy, self.now = Alerts(), AlertPolicy(**policy), 0
        self.raised, self.standing = [], set()
        self.wait(1)

    def wait(self, seconds, *sessions, hosts=()):
        for _ in range(seconds):
            plan = self.alerts.update(Snapshot(sessions, hosts=hosts), self.now, self.policy)
            self.standing = self.standing - set(plan.withdraw) | {a.number for a in plan.announce}
            self.raised += map(messages.alert_message, plan.announce)
            self.now += 1

    @property
    def titles(self):
        return [message.title for message in self.raised]


def test_a_drop_is_told_once_and_withdrawn_when_it_clears():
    screen = Screen()
    screen.wait(600, session(1, "reconnectable"))
    (message,) = screen.raised

    assert message.title == "s1 (work:1) lost Remote Control"
    assert "run /remote-control in work:1" in message.text
    assert message.buttons[0].label == "Reconnect"
    screen.wait(1, session(1, "connected"))
    assert not screen.standing


def test_ten_drops_at_once_make_one():
    screen, drops = Screen(), [session(n, "reconnectable") for n in range(10)]
    screen.wait(1, *drops[:3])
    screen.wait(20, *drops)

    assert screen.titles == ["10 sessions lost Remote Control"]
    assert screen.raised[0].buttons[0].label == "Reconnect all"


def test_a_straggler_joins_the_notification_on_screen():
    screen, drops = Screen(), [session(n, "reconnectable") for n in range(3)]
    screen.wait(500, *drops[:2])
    screen.wait(5, *drops)

    assert len(screen.standing) == 1
    assert screen.titles[-1] == "3 sessions lost Remote Control"


def test_a_logout_makes_one_for_each_account_however_slowly_it_spreads():
    screen = Screen()
    out = [session(n, "needs_login", home=f"/home/{n % 2}") for n in range(6)]
    for number in range(1, 7):
        screen.wait(100, *out[:number])

    assert ["/home/0" in message.body for message in screen.raised] == [True, False]


@pytest.mark.parametrize(
    "retrying", [session(1, "reconnecting"), session(1, "api_stalled", activity=Activity.BUSY)]
)
def test_a_retry_is_news_only_after_five_minutes(retrying):
    screen = Screen()
    screen.wait(299, retrying)
    assert not screen.raised

    screen.wait(10, retrying)
    assert len(screen.raised) == 1


def test_flapping_makes_at_most_one_but_a_problem_that_stays_is_told():
    screen = Screen()
    for _ in range(100):
        screen.wait(5, session(1, "reconnectable"))
        screen.wait(5, session(1, "connected"))
    assert len(screen.raised) == 1

    screen.wait(70, session(1, "reconnectable"))
    assert len(screen.raised) == 2


def test_problems_found_at_start_up_make_one():
    alerts = Alerts()
    found = Snapshot(
        (session(1, "needs_login"), session(2, "needs_human"), session(3, "locked_out"))
    )
    first = alerts.update(found, 0, AlertPolicy())

    (alert,) = alerts.update(found, first.due_at, AlertPolicy()).announce

    assert first.due_at <= 1
    assert messages.alert_message(alert).title == "3 sessions need you"


def test_taking_back_is_never_a_button():
    screen = Screen()
    screen.wait(5, session(1, "held_elsewhere"))

    assert "Take back" not in [button.label for button in screen.raised[0].buttons]


def test_it_is_held_back_while_the_user_is_in_the_pane():
    screen, waiting = Screen(), session(1, "needs_human")
    screen.wait(100, replace(waiting, in_view=True))
    assert not screen.raised

    screen.wait(1, waiting)
    assert len(screen.raised) == 1


def test_what_still_stands_after_a_snooze_is_told():
    screen = Screen(snoozed=True)
    screen.wait(100, session(1, "needs_human"), session(2, "reconnectable"))
    assert not screen.raised

    screen.policy = AlertPolicy()
    screen.wait(1, session(1, "needs_human"))
    assert screen.titles == ["s1 (work:1) is waiting for you"]


def test_muted_sessions_and_unchosen_verdicts_are_silent():
    screen = Screen(muted={"id1"}, verdicts=[Verdict.NEEDS_HUMAN])
    screen.wait(
        9, session(1, "needs_human"), session(2, "reconnectable"), session(3, "needs_human")
    )

    assert screen.titles == ["s3 (work:3) is waiting for you"]


@pytest.mark.parametrize(("long_turn", "works", "told"), [(60, 90, 1), (60, 30, 0), (0, 900, 0)])
def test_a_long_turn_that_finishes_is_told(long_turn, works, told):
    screen = Screen(long_turn_seconds=long_turn)
    screen.wait(works, session(1, "connected", turn=Turn.WORKING))
    screen.wait(100, session(1, "connected", activity=Activity.READY, turn=Turn.FINISHED))

    assert screen.titles == ["s1 (work:1) finished"] * told


def test_hosts_that_fall_silent_together_make_one_and_their_sessions_none():
    screen, hosts = Screen(), tuple(Host(name, "unreachable") for name in "abc")
    screen.wait(60, session(1, "unreachable", host="a", stale=True), hosts=hosts)

    assert screen.titles == ["3 hosts do not answer"]
    assert "offline" in screen.raised[0].body


def asking(number, question, **more):
    return session(number, "needs_human", detail=question, turn=Turn.WAITING, **more)


def test_a_new_question_is_no_flapping():
    screen = Screen()
    for number in range(3):
        screen.wait(2, asking(1, f"Run {number}?"))
        screen.wait(8, session(1, "connected"))

    assert [message.body for message in screen.raised] == ["Run 0?", "Run 1?", "Run 2?"]


def test_a_question_that_follows_another_with_no_look_between_is_told():
    screen = Screen()
    screen.wait(5, asking(1, "Proceed?", turn_since=1))
    screen.wait(5, asking(1, "Proceed?", turn_since=6))

    assert (len(screen.raised), len(screen.standing)) == (2, 1)


def test_the_notification_follows_who_is_left_with_the_question():
    screen, first, second = Screen(), asking(1, "Push?"), asking(2, "Delete?")
    screen.wait(5, first, second)
    screen.wait(5, second)

    both, left = screen.raised
    assert both.body == "s1 (work:1): Push?\ns2 (work:2): Delete?"
    assert (left.title, left.body) == ("s2 (work:2) is waiting for you", "Delete?")
    assert screen.standing == {1}


def test_a_press_takes_the_drop_off_the_screen_even_where_it_has_to_wait():
    screen, dropped = Screen(), session(1, "reconnectable")
    screen.wait(5, dropped)

    screen.alerts.acted_on([dropped])
    screen.wait(100, replace(dropped, pending=True))

    assert (len(screen.raised), screen.standing) == (1, set())


def test_a_usage_limit_is_told_once_for_each_account():
    screen, limit = Screen(), {"turn": Turn.LIMITED, "limited_until": "6:07 pm"}
    limited = [session(n, "api_stalled", home=f"/home/{n % 2}", **limit) for n in range(6)]
    for number in range(1, 7):
        screen.wait(100, *limited[:number])

    assert [m.text for m in screen.raised] == [
        "It has to wait until 6:07 pm, and then goes on by itself."
    ] * 2
    assert screen.titles[0] == "s0 (work:0) has hit a usage limit"


def test_a_turn_that_began_before_the_tray_counts_whole_and_is_quoted():
    screen, done = Screen(long_turn_seconds=120), {"turn": Turn.FINISHED, "last_words": "Shall I?"}
    screen.wait(2, session(1, "connected", turn=Turn.WORKING, turn_since=1000))
    screen.wait(5, session(1, "connected", turn_since=1200, **done))
    assert [message.body for message in screen.raised] == ["“Shall I?”"]

    screen.wait(1, session(1, "connected", turn=Turn.IDLE))
    assert not screen.standing


def about(*sessions):
    screen = Screen()
    screen.wait(400, *sessions)
    return screen.raised[-1]


@pytest.mark.parametrize(
    ("troubled", "action"),
    [
        (session(1, "reconnectable"), "Reconnect"),
        (session(1, "no_claude", activity=Activity.CRASHED), "Resume"),
        (session(1, "reconnectable", failed_attempts=2), "Show"),
        (session(1, "locked_out"), "Show"),
        (session(1, "server_mode", activity=Activity.CRASHED), "Show"),
        (session(1, "held_elsewhere"), "Show"),
        (session(1, "api_stalled", turn=Turn.INTERRUPTED), "Show"),
        (asking(1, "Go?", link=Link.DROPPED, pending=False), "Show"),
    ],
)
def test_a_click_does_only_what_is_harmless_and_the_text_says_what(troubled, action):
    message = about(troubled)

    assert message.click.action.label == action
    assert (
        f"Click to {action.lower()} it." in message.text_with_click_hint("Click").splitlines()[:2]
    )


@pytest.mark.parametrize(
    ("troubled", "button", "other_way"),
    [
        (session(1, "reconnectable"), "Press Reconnect", "run /remote-control in work:1."),
        (session(1, "no_claude", activity=Activity.CRASHED), "Press Resume", "Dismiss"),
    ],
)
def test_a_notification_names_either_the_click_or_the_button(troubled, button, other_way):
    message = about(troubled)

    with_a_click = message.text_with_click_hint("Click")

    assert button in message.text and button not in with_a_click
    assert other_way in message.text and other_way in with_a_click


def test_advice_that_is_particular_to_the_session_stays_beside_the_click():
    message = about(session(1, "reconnectable", reconnect_refusal="the pane is in copy mode"))

    assert "the pane is in copy mode" in message.text_with_click_hint("Click")


def test_a_click_on_the_offer_leaves_out_what_is_held_back():
    lost = (Absent("a", "a", loss="1"), Absent("b", "b", loss="1"), Absent("c", "c", held_back="x"))

    offer = messages.resume_offer_message(lost)

    assert offer.needs_highest_urgency and offer.click.sessions == lost[:2]
    assert offer.text_with_click_hint("Click").startswith("Click to resume all 2.")


@pytest.mark.parametrize("verdict", ["reconnectable", "locked_out", "api_stalled", "needs_login"])
def test_codes_are_left_to_explain(verdict):
    message = about(session(1, verdict, evidence="Transport closed (code 404)"))

    assert "404" not in message.text and hint_for(verdict, "work:1") in message.text
    assert message.needs_highest_urgency == (verdict != "api_stalled")


def test_the_newest_question_comes_first_and_takes_the_click():
    screen, old, new = Screen(), asking(1, "Push?", task="Ship"), asking(2, "Delete?", task="Tidy")
    screen.wait(5, old)
    screen.wait(5, old, new)

    assert screen.titles[0] == "s1 (work:1) is waiting for you · Ship"
    assert screen.raised[-1].body == "s2 (work:2) · Tidy — Delete?\ns1 (work:1) · Ship — Push?"
    assert screen.raised[-1].click.sessions == (new,)


def test_reconnect_all_takes_the_one_at_a_dialog_too_with_one_count():
    screen, drops = Screen(), [session(n, "reconnectable", link=Link.DROPPED) for n in (1, 2)]
    at_a_dialog = asking(3, "Go?", link=Link.DROPPED, activity=Activity.GATE)
    screen.wait(5, at_a_dialog, *drops)

    message = next(one for one in screen.raised if "lost" in one.title)

    assert message.title == "3 sessions lost Remote Control"
    assert message.text_with_click_hint("Click").startswith("Click to reconnect all 3.")
    assert len(message.buttons[0].sessions) == 3


def test_one_that_reconnect_all_cannot_take_is_in_every_count():
    by_hand = session(3, "reconnectable", pane=None, refusal="it is not in a tmux pane")
    listed = (session(1, "reconnectable"), session(2, "reconnectable"), by_hand)
    message = about(*listed)
    done = [Outcome.for_session(one, "reconnect", Result.DONE, "reconnected") for one in listed[:2]]

    report = reports.build_report(message.click, done, Snapshot(listed)).message

    assert message.title == "3 sessions lost Remote Control"
    assert message.text_with_click_hint("Click").startswith("Click to reconnect 2 of the 3.")
    assert report.title == "2 of 3 sessions reconnected" and "Run /remote-control" in report.body


@pytest.mark.parametrize(
    "meanwhile", [{"verdict": Verdict.RECONNECTABLE}, {"verdict": Verdict.UNKNOWN, "stale": True}]
)
def test_a_limit_is_not_told_again_after_a_reconnect(meanwhile):
    screen = Screen()
    limited = session(1, "api_stalled", turn=Turn.INTERRUPTED, limited_until="Jan 3")
    screen.wait(100, limited)
    screen.wait(300, replace(limited, **meanwhile))
    screen.wait(300, limited)

    assert screen.titles.count("s1 (work:1) has hit a usage limit") == 1


def test_a_short_turn_long_after_one_that_was_stopped_is_silent():
    screen = Screen(long_turn_seconds=120)
    screen.wait(2, session(1, "connected", turn=Turn.WORKING, turn_since=1000))
    screen.wait(600, session(1, "connected", turn=Turn.IDLE, turn_since=1002))
    screen.wait(1, session(1, "connected", turn=Turn.WORKING, turn_since=1602))
    screen.wait(9, session(1, "connected", turn=Turn.FINISHED, turn_since=1602.2))

    assert not screen.raised


TESTS, SERVER = (BackgroundWork(WorkKind.SHELL, name, 1) for name in ("the tests", "the server"))


def replied(at, *background):
    fields = {"turn_since": at, "background": background, "last_words": "Started."}
    return session(1, "connected", turn=Turn.FINISHED, **fields)


def test_a_long_turn_that_leaves_work_running_says_both():
    screen = Screen(long_turn_seconds=120)
    screen.wait(2, session(1, "connected", turn=Turn.WORKING, turn_since=1000))
    screen.wait(9, replied(1200, SERVER))

    (message,) = screen.raised
    assert message.title == "s1 (work:1) replied"
    assert message.body == "Still running: the server.\n“Started.”"


def test_the_reply_after_background_work_is_told_and_those_during_it_are_not():
    screen = Screen(long_turn_seconds=120)
    screen.wait(9, replied(1000, TESTS, SERVER))
    screen.wait(9, replied(1010, TESTS, SERVER))
    screen.wait(2, replied(1010, SERVER))
    assert not screen.raised

    screen.wait(9, replied(1030, SERVER))
    screen.wait(9, replied(1040))

    assert screen.titles == ["s1 (work:1) replied", "s1 (work:1) finished"]


def test_an_outage_is_told_once_whichever_host_has_it():
    screen = Screen()

    screen.wait(300, *(session(n, "unknown", host="box", outage=True) for n in range(3)))

    assert screen.titles == ["Your phone may not reach 3 sessions"]


def test_the_reply_after_background_work_is_told_though_it_is_written_late():
    screen = Screen(long_turn_seconds=120)
    screen.wait(9, replied(1000, TESTS))
    screen.wait(1, session(1, "connected", turn=Turn.WORKING, turn_since=1030))
    screen.wait(1, replied(1000))
    screen.wait(9, replied(1031))

    assert screen.titles == ["s1 (work:1) finished"]


def test_a_short_turn_long_after_work_was_stopped_is_silent():
    screen = Screen(long_turn_seconds=120)
    screen.wait(9, replied(1000, SERVER))
    screen.wait(60, replied(1000))
    screen.wait(9, replied(1070))

    assert not screen.raised
