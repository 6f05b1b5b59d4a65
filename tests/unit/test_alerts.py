from dataclasses import replace

import pytest

from tray import Activity, Session, Snapshot, Verdict
from tray.alerts import messages
from tray.alerts.episodes import Alerts, Policy
from tray.model import Host


def session(number, verdict, **more):
    fields = {"pane": f"%{number}", "position": f"work:{number}.0"} | more
    return Session(f"p{number}-1", f"id{number}", f"s{number}", Verdict(verdict), **fields)


class Screen:
    """Runs the alerts second by second, and keeps what a user would see."""

    def __init__(self, **policy):
        self.alerts, self.policy, self.now = Alerts(), Policy(**policy), 0
        self.raised, self.standing = [], set()
        self.wait(1)

    def wait(self, seconds, *sessions, hosts=()):
        for _ in range(seconds):
            plan = self.alerts.update(Snapshot(sessions, hosts=hosts), self.now, self.policy)
            self.standing = self.standing - set(plan.withdraw) | {a.number for a in plan.announce}
            self.raised += map(messages.about, plan.announce)
            self.now += 1

    @property
    def titles(self):
        return [message.title for message in self.raised]


def test_a_drop_is_told_once_and_withdrawn_when_it_clears():
    screen = Screen()
    screen.wait(600, session(1, "reconnectable"))
    (message,) = screen.raised

    assert message.title == "s1 (work:1) lost Remote Control"
    assert "run /remote-control in work:1" in message.body
    assert message.buttons[0].label == "Reconnect"
    screen.wait(1, session(1, "connected"))
    assert not screen.standing


def test_ten_drops_at_once_make_one():
    screen, drops = Screen(), [session(n, "reconnectable") for n in range(10)]
    screen.wait(2, *drops[:3])
    screen.wait(20, *drops)

    assert screen.titles == ["10 sessions lost Remote Control"]
    assert screen.raised[0].buttons[0].label == "Reconnect all"


def test_a_straggler_joins_the_notification_on_screen():
    screen, drops = Screen(), [session(n, "reconnectable") for n in range(3)]
    screen.wait(5, *drops[:2])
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
        screen.wait(5, session(1, "needs_human"))
        screen.wait(5, session(1, "connected"))
    assert len(screen.raised) == 1

    screen.wait(70, session(1, "needs_human"))
    assert len(screen.raised) == 2


def test_problems_found_at_start_up_make_one():
    alerts = Alerts()
    found = Snapshot(
        (session(1, "needs_login"), session(2, "needs_human"), session(3, "locked_out"))
    )
    first = alerts.update(found, 0, Policy())

    (alert,) = alerts.update(found, first.next_look, Policy()).announce

    assert first.next_look <= 3
    assert messages.about(alert).title == "3 sessions need attention"


def test_taking_back_is_never_a_button():
    screen = Screen()
    screen.wait(5, session(1, "held_elsewhere"))

    assert "Take back" not in [button.label for button in screen.raised[0].buttons]


def test_it_is_held_back_while_the_user_is_in_the_pane():
    screen, waiting = Screen(), session(1, "needs_human")
    screen.wait(100, replace(waiting, attended=True))
    assert not screen.raised

    screen.wait(1, waiting)
    assert len(screen.raised) == 1


def test_what_still_stands_after_a_snooze_is_told():
    screen = Screen(snoozed=True)
    screen.wait(100, session(1, "needs_human"), session(2, "reconnectable"))
    assert not screen.raised

    screen.policy = Policy()
    screen.wait(1, session(1, "needs_human"))
    assert screen.titles == ["s1 (work:1) is waiting for you"]


def test_muted_sessions_and_unchosen_verdicts_are_silent():
    screen = Screen(muted={"id1"}, verdicts=[Verdict.NEEDS_HUMAN])
    screen.wait(
        9, session(1, "needs_human"), session(2, "reconnectable"), session(3, "needs_human")
    )

    assert screen.titles == ["s3 (work:3) is waiting for you"]


@pytest.mark.parametrize(("long_turn", "works", "told"), [(60, 90, 1), (60, 30, 0), (0, 900, 0)])
def test_a_long_turn_that_finishes_is_told_on_request(long_turn, works, told):
    screen = Screen(long_turn=long_turn)
    screen.wait(works, session(1, "connected", activity=Activity.BUSY))
    screen.wait(100, session(1, "connected", activity=Activity.READY))

    assert screen.titles == ["s1 (work:1) finished a long turn"] * told


def test_hosts_that_fall_silent_together_make_one_and_their_sessions_none():
    screen, hosts = Screen(), tuple(Host(name, "unreachable") for name in "abc")
    screen.wait(60, session(1, "unreachable", host="a", stale=True), hosts=hosts)

    assert screen.titles == ["3 hosts do not answer"]
    assert "offline" in screen.raised[0].body
